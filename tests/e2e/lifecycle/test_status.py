"""`sealift status` against a real API server and registry: drift, failed pods and missing credentials."""

import base64
import json

import pytest
import yaml

from sealift.kubernetes.objects import create_object
from tests.support.installation import APP_IMAGE, PULL_SECRET_NAME, Installation

SITE_SECRET = "site-secret-value"
# The API server stores many of these values in another form: quantities, zero values, defaults and tolerations.
MANIFESTS = """
- {apiVersion: v1, kind: Namespace, metadata: {name: team, labels: {tier: gold}}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: model, namespace: team}
  spec:
    replicas: 2
    paused: false
    selector: {matchLabels: {app: model}}
    template:
      metadata: {labels: {app: model}}
      spec:
        hostNetwork: false
        automountServiceAccountToken: false
        containers:
          - name: main
            image: APP_IMAGE
            args: [serve]
            ports: [{containerPort: 80}]
            env:
              - {name: EMPTY, value: ""}
              - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            resources: {limits: {cpu: 0.5, memory: 1024Mi, nvidia.com/gpu: 1}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: autoscaled, namespace: team}
  spec:
    replicas: 1
    selector: {matchLabels: {app: autoscaled}}
    template:
      metadata: {labels: {app: autoscaled}}
      spec: {containers: [{name: main, image: APP_IMAGE}]}
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: autoscaled, namespace: team}
  spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: autoscaled}}
- apiVersion: v1
  kind: Service
  metadata: {name: model, namespace: team}
  spec: {selector: {app: model}, ports: [{name: udp, port: 53, protocol: UDP}, {name: tcp, port: 53}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: tool, namespace: team}
  spec:
    tolerations: [{key: nvidia.com/gpu, operator: Exists}]
    containers: [{name: main, image: APP_IMAGE, resources: {requests: {cpu: 0.1}}}]
- {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: team}, data: {size: 1Gi}}
- apiVersion: v1
  kind: Secret
  metadata: {name: database, namespace: team}
  stringData: {user: literal-value, url: "db://${sealift:secrets.database}@host"}
""".replace("APP_IMAGE", APP_IMAGE)


def set_site_secret(project):
    project.run_pulumi("config", "set", "--secret", "--path", "sealift:secrets.database", stdin=SITE_SECRET)


@pytest.fixture(scope="module")
def prod(project, cluster, registry, fake_upstream):
    fake_upstream.publish_image(APP_IMAGE)
    installation = Installation(project, cluster, registry)
    installation.write_and_lock({"knative": False}, *yaml.safe_load(MANIFESTS))
    installation.configure()
    set_site_secret(project)
    installation.run_up()
    return installation


def run_kubectl(installation, *arguments):
    installation.cluster.run_kubectl(*arguments, "--namespace=team")


def apply_patch(installation, resource, patch):
    run_kubectl(installation, "patch", resource, "--patch", json.dumps(patch))


def get_drifted_paths(installation):
    """Return the field paths that `status` reports as drifted, by object."""
    findings = [*findings for findings in installation.get_status()["parts"].values()]
    prefix = "the object differs from the stack in "
    return {
        finding["place"]: set(finding["cause"].removeprefix(prefix).split(", "))
        for finding in findings
        if finding["cause"].startswith(prefix)
    }


def test_status_ignores_defaults_autoscalers_and_unplanned_fields(prod):
    run_kubectl(prod, "scale", "deployment/autoscaled", "--replicas=3")
    run_kubectl(prod, "set", "env", "deployment/model", "ADDED=1")
    run_kubectl(prod, "label", "configmap/settings", "added=1")
    for name in ("autoscaled", "model"):
        run_kubectl(prod, "rollout", "status", f"deployment/{name}")
    audit_position = prod.cluster.get_audit_position()

    assert prod.list_findings() == []
    assert prod.cluster.list_writes(audit_position) == []


def test_status_needs_only_read_access(prod):
    run_kubectl(prod, "create", "serviceaccount", "reader")
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]
    prod.apply_objects(create_object("rbac.authorization.k8s.io/v1", "ClusterRole", "reader", rules=rules))
    run_kubectl(prod, "create", "clusterrolebinding", "reader", "--clusterrole=reader", "--serviceaccount=team:reader")
    original_kubeconfig = prod.project.kubeconfig.read_text()
    token = prod.cluster.run_kubectl("create", "token", "reader", "--namespace=team").strip()
    prod.project.kubeconfig.write_text(original_kubeconfig.replace(prod.cluster.token, token))
    try:
        assert prod.list_findings() == []
        run_kubectl(prod, "scale", "deployment/model", "--replicas=1")
        assert get_drifted_paths(prod) == {"Deployment team/model": {"spec.replicas"}}
    finally:
        prod.project.kubeconfig.write_text(original_kubeconfig)
        run_kubectl(prod, "scale", "deployment/model", "--replicas=2")


def test_status_reports_drift_in_planned_fields_and_refresh_repairs_it(prod):
    container = {"name": "main", "args": ["serve", "--debug"], "resources": {"limits": {"nvidia.com/gpu": 2}}}
    pod_spec = {"automountServiceAccountToken": None, "containers": [container]}
    apply_patch(prod, "deployment/model", {"spec": {"replicas": 1, "template": {"spec": pod_spec}}})
    apply_patch(prod, "configmap/settings", {"data": {"size": "1024Mi"}})
    apply_patch(prod, "service/model", {"spec": {"selector": {"app": "other"}}})
    apply_patch(prod, "secret/database", {"stringData": {"user": "edited-value"}})
    run_kubectl(prod, "label", "namespace/team", "tier-")
    run_kubectl(prod, "scale", "deployment/autoscaled", "--replicas=0")

    assert get_drifted_paths(prod) == {
        "Namespace team": {"metadata.labels.tier"},
        "ConfigMap team/settings": {"data.size"},
        "Secret team/database": {"data.user"},
        "Service team/model": {"spec.selector.app"},
        "Deployment team/autoscaled": {"spec.replicas"},
        "Deployment team/model": {
            "spec.replicas",
            "spec.template.spec.automountServiceAccountToken",
            "spec.template.spec.containers[0].args",
            "spec.template.spec.containers[0].resources.limits.nvidia.com/gpu",
        },
    }
    output = prod.project.run_sealift("status", "-s", "prod", check=False).stdout
    assert "Run `pulumi up --refresh -s prod`." in output
    for value in (SITE_SECRET, "literal-value", "edited-value"):
        assert value not in output
        assert base64.b64encode(value.encode()).decode() not in output

    prod.run_up("--refresh")
    assert prod.list_findings() == []


def test_status_reports_an_entry_that_was_added_to_a_selector(prod):
    apply_patch(prod, "service/model", {"spec": {"selector": {"track": "canary"}}})
    try:
        assert prod.list_findings() == [
            "Service team/model: another client added spec.selector.track to a planned value"
        ]
    finally:
        apply_patch(prod, "service/model", {"spec": {"selector": {"track": None}}})


def test_status_without_credentials_does_not_report_images_as_missing(prod):
    run_kubectl(prod, "delete", "secret", PULL_SECRET_NAME)
    try:
        registry_findings, *_ = prod.get_status()["parts"].values()
    finally:
        prod.run_up("--refresh")
    (finding,) = registry_findings
    assert finding["cause"].startswith("cannot check 1 of 1 images")
    assert "an anonymous user may not read the image" in finding["cause"]
    assert "PRIVATE_REGISTRY_USERNAME" in finding["cure"]


def test_status_reports_an_evicted_pod(prod):
    eviction = json.dumps({"status": {"phase": "Failed", "reason": "Evicted"}})
    run_kubectl(prod, "patch", "pod/tool", "--subresource=status", "--patch", eviction)
    try:
        assert prod.list_findings() == ["Pod team/tool: pod failed: Evicted"]
    finally:
        run_kubectl(prod, "delete", "pod/tool")
        prod.run_up("--refresh")


def test_program_errors_name_the_stack_in_their_hints(prod):
    prod.project.run_pulumi("config", "rm", "sealift:secrets")
    try:
        output = prod.project.run_pulumi("preview", check=False).stdout
    finally:
        set_site_secret(prod.project)
    assert "--path 'sealift:secrets[\"database\"]' -s prod`" in output
