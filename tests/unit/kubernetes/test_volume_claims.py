"""Comparison of a RuntimeComponent's storage with its StatefulSet."""

import pytest

from sealift.kubernetes.volume_claims import has_claim_template_changed


@pytest.mark.parametrize(
    ("storage", "expected"),
    [
        ({"size": "1.5Gi", "mountPath": "/data"}, False),
        ({"size": "1610612736"}, False),
        ({"size": "1.5G"}, True),
        ({"size": "1.5Gi", "className": "fast"}, True),
    ],
)
def test_claim_templates_are_compared_by_value(storage, expected):
    claim_spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1536Mi"}}}
    stateful_set = {"spec": {"volumeClaimTemplates": [{"metadata": {"name": "pvc"}, "spec": claim_spec}]}}
    component = {"spec": {"statefulSet": {"storage": storage}}}
    assert has_claim_template_changed(component, stateful_set) is expected
