"""The annotations that restart pods. A dictionary of applied manifests replaces Pulumi's state."""

import json
from unittest.mock import Mock

import pulumi
import pytest
from pulumi.runtime.rpc import wrap_rpc_secret
from pydantic import SecretStr

from sealift.components.config_revisions import ConfigRevisionTracker
from sealift.core.fields import get_field
from sealift.kubernetes.config_references import CONFIG_REVISIONS_ANNOTATION, RESTART_ANNOTATION
from sealift.kubernetes.objects import ObjectKey, create_object

SECRET_VARIABLES = {"containers": [{"envFrom": [{"secretRef": {"name": "db"}}]}]}


def build_secret(value, **fields):
    return create_object("v1", "Secret", "db", "team", data={"key": SecretStr(value)}, **fields)


def build_deployment(pod_spec=SECRET_VARIABLES, namespace="team"):
    return create_object("apps/v1", "Deployment", "web", namespace, spec={"template": {"spec": pod_spec}})


def apply_manifests(state, *manifests):
    """Update `state` with `manifests`, and return the last one as it is applied."""
    tracker = ConfigRevisionTracker(dict(state).get)
    for manifest in map(tracker.annotate_manifest, manifests):
        stored_text = json.dumps(manifest, default=lambda secret: wrap_rpc_secret(secret.get_secret_value()))
        state[ObjectKey.from_object(manifest)] = json.loads(stored_text)
    return manifest


def get_revisions(workload):
    return get_field(workload, "spec", "template", "metadata", "annotations", CONFIG_REVISIONS_ANNOTATION)


def test_pod_template_changes_once_for_each_change_of_data():
    state = {}
    workloads = [apply_manifests(state, build_secret(value), build_deployment()) for value in "aabba"]
    assert workloads[:2] == [build_deployment()] * 2
    assert [get_revisions(workload) for workload in workloads[2:]] == ["Secret/db=1", "Secret/db=1", "Secret/db=2"]


def test_restart_follows_update_that_stopped_after_secret():
    state = {}
    apply_manifests(state, build_secret("a"), build_deployment())
    apply_manifests(state, build_secret("b"))
    assert get_revisions(apply_manifests(state, build_secret("b"), build_deployment())) == "Secret/db=1"


def test_config_map_with_unresolved_output_is_not_annotated():
    stored_manifest = create_object("v1", "ConfigMap", "sealift", "kube-system", data={"token": "abc"})
    manifest = stored_manifest | {"data": {"token": Mock(spec=pulumi.Output)}}
    assert ConfigRevisionTracker(lambda _key: stored_manifest).annotate_manifest(manifest) is manifest


def test_disabling_restarts_keeps_pod_template():
    state = {}
    for value in "ab":
        enabled_workload = apply_manifests(state, build_secret(value), build_deployment())
    workload = build_deployment()
    workload["metadata"]["annotations"] = {RESTART_ANNOTATION: "false"}
    assert apply_manifests(state, build_secret("c"), workload)["spec"] == enabled_workload["spec"]


@pytest.mark.parametrize(
    ("secret_type", "workload"),
    [
        ("kubernetes.io/dockerconfigjson", build_deployment({"volumes": [{"secret": {"secretName": "db"}}]})),
        ("Opaque", build_deployment({"imagePullSecrets": [{"name": "db"}]})),
        ("Opaque", build_deployment({"volumes": [{"configMap": {"name": "db"}}]})),
        ("Opaque", build_deployment(namespace="other")),
        ("Opaque", build_deployment() | {"apiVersion": "batch/v1", "kind": "Job"}),
        (
            "Opaque",
            build_deployment()
            | {
                "apiVersion": "serving.knative.dev/v1",
                "kind": "Service",
                "spec": {"template": {"metadata": {"name": "web-1"}, "spec": SECRET_VARIABLES}},
            },
        ),
    ],
    ids=["registry-password", "pull-secret", "other-kind", "other-namespace", "job", "named-revision"],
)
def test_workload_is_not_restarted(secret_type, workload):
    state = {}
    for value in "ab":
        assert apply_manifests(state, build_secret(value, type=secret_type), workload) == workload
