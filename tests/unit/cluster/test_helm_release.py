"""Drift of the objects in the operator's Helm release."""

from sealift.cluster.helm_release import find_release_drift
from sealift.core.fields import merge_mappings
from sealift.kubernetes.objects import create_object
from tests.support.fake_cluster import build_helm_secret, create_fake_snapshot, list_locations_and_codes


def build_operator_deployment(image):
    spec = {"replicas": 1, "template": {"spec": {"containers": [{"image": image}]}}}
    return create_object("apps/v1", "Deployment", "operator", "knative-operator", spec=spec)


ROLE = create_object("rbac.authorization.k8s.io/v1", "ClusterRole", "role")
DEPLOYMENT = build_operator_deployment("operator:1")
RELEASE_SECRET = build_helm_secret(manifests=[ROLE, DEPLOYMENT])


def list_release_drift(*live_objects):
    return list(find_release_drift(create_fake_snapshot(RELEASE_SECRET, *live_objects)))


def test_unmodified_release_has_no_drift():
    assert list_release_drift(ROLE, DEPLOYMENT) == []


def test_release_drift_reports_a_missing_object_and_a_stopped_deployment():
    stopped_deployment = merge_mappings(DEPLOYMENT, {"spec": {"replicas": 0}})
    assert list_locations_and_codes(list_release_drift(stopped_deployment)) == [
        ("ClusterRole role", "object-missing"),
        ("Deployment knative-operator/operator", "workload-scaled-to-zero"),
    ]


def test_release_drift_names_both_images():
    (finding,) = list_release_drift(ROLE, build_operator_deployment("operator:2"))
    assert finding.code == "helm-image-changed"
    assert "operator:1" in finding.message
    assert "operator:2" in finding.message


def test_release_drift_reports_only_the_status_of_an_unfinished_revision():
    (finding,) = list_release_drift(build_helm_secret(status="pending-upgrade", revision=2))
    assert finding.code == "helm-release-unfinished"
    assert "pending-upgrade" in finding.message
