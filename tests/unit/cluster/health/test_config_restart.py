"""The health of a RuntimeComponent that restarts for a changed ConfigMap or Secret."""

import pytest

from sealift.cluster.health.readiness import check_health
from sealift.kubernetes.config_references import CONFIG_REVISIONS_ANNOTATION
from sealift.kubernetes.objects import create_object
from tests.support.fake_cluster import create_fake_snapshot


@pytest.mark.parametrize(
    ("template_revisions", "expected_codes"), [("Secret/db=1", ["workload-not-reconciled"]), ("Secret/db=2", [])]
)
def test_component_is_ready_only_after_operator_has_copied_revisions(template_revisions, expected_codes):
    component = create_object("rc.app.stacks/v1beta2", "RuntimeComponent", "app", "team", spec={})
    component["metadata"]["annotations"] = {CONFIG_REVISIONS_ANNOTATION: "Secret/db=2"}
    live_component = component | {"status": {"conditions": [{"type": "Reconciled", "status": "True"}]}}
    template = {"metadata": {"annotations": {CONFIG_REVISIONS_ANNOTATION: template_revisions}}}
    status = {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}
    deployment = create_object("apps/v1", "Deployment", "app", "team", spec={"template": template}, status=status)
    snapshot = create_fake_snapshot(live_component, deployment)
    assert [finding.code for finding in check_health([component], snapshot)] == expected_codes
