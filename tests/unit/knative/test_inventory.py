"""The inventory of the objects that the Knative Operator creates."""

from sealift.knative.inventory import create_inventory
from sealift.kubernetes.objects import ObjectKey


def test_inventory_has_the_job_name_that_the_operator_generates():
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": "migrate-"}}
    (entry,) = create_inventory("serving", "1.18.0", [job])
    assert entry["key"] == ObjectKey("batch", "Job", "knative-serving", "migrate-serving-1.18.0")
