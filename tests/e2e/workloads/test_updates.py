"""Updates of RuntimeComponents and RuntimeOperations, and their failure modes, in a cluster without Knative."""

import re

import pytest

from sandbox.objects import is_condition_true
from tests.support.fleets import run_expecting_rejection
from tests.support.workload_samples import (
    CURRENT_RCO,
    LEGACY_RCO,
    SAMPLE_IMAGES,
    format_manifest,
    format_runtime_component,
    get_rco_api_version,
)

NAMESPACE_METADATA = "namespace: shop"


class ComponentStack:
    """The stack `shop`, which installs only the Runtime Component Operator and the workloads in one file."""

    def __init__(self, cluster, project, registry, rco_version, **rco_settings):
        self.cluster = cluster
        self.project = project
        self.rco_version = rco_version
        contents = {
            "knative": False,
            "runtimeComponents": {"version": rco_version, **rco_settings},
            "images": SAMPLE_IMAGES[0],
            "internal": f"{registry.host}/team/",
        }
        self.contents_directory = project.write_contents("shop", contents)
        (self.contents_directory / "workloads").mkdir(exist_ok=True)
        project.configure_stack("shop", cluster, registry, online=True)

    def format_component(self, name, spec="", **options):
        return format_runtime_component(spec, self.rco_version, name=name, metadata=NAMESPACE_METADATA, **options)

    def format_operation(self, name, command):
        body = f"spec: {{podName: ledger-0, command: [sh, -c, '{command}']}}"
        return format_manifest(
            get_rco_api_version(self.rco_version), "RuntimeOperation", name, body, NAMESPACE_METADATA
        )

    def write_workloads(self, *manifests):
        (self.contents_directory / "workloads" / "all.yaml").write_text("".join(manifests))

    def run_update(self, *manifests, check=True):
        """Replace the workloads with `manifests`, and run `sealift lock` and `pulumi up`."""
        self.write_workloads(*manifests)
        self.project.run_sealift("lock", "-s", "shop")
        return self.project.run_pulumi("up", "--yes", "--skip-preview", check=check)

    def run_failing_update(self, *manifests):
        """Run an update that must fail before its timeout, and return its diagnostics."""
        result = self.run_update(*manifests, check=False)
        assert result.returncode != 0, result.stdout
        assert "not ready after" not in result.stdout
        return result.stdout.partition("Diagnostics:")[2]

    def list_pods(self, component_name):
        """Return the pods of a component that are not terminating."""
        pods = self.cluster.get_object("pods", namespace="shop")["items"]
        component_pods = [pod for pod in pods if pod["metadata"]["name"].startswith(component_name)]
        return [pod for pod in component_pods if "deletionTimestamp" not in pod["metadata"]]


@pytest.fixture
def create_stack(upstream_directory, fake_upstream, registry, start_cluster, create_project):
    """A factory for stacks in separate projects that share one cluster."""
    fake_upstream.publish_image(SAMPLE_IMAGES[0])
    cluster = start_cluster()

    def create_component_stack(rco_version, **rco_settings):
        return ComponentStack(
            cluster, create_project(), registry, fake_upstream.publish_rco(rco_version), **rco_settings
        )

    yield create_component_stack
    cluster.stop()


@pytest.mark.parametrize("rco_version", [LEGACY_RCO, pytest.param(CURRENT_RCO, marks=pytest.mark.stress)])
def test_update_waits_for_new_pods_and_reports_what_blocks_them(create_stack, registry, rco_version):
    stack = create_stack(rco_version, watch="shop")
    storage = "statefulSet: {storage: {size: 1Gi}}"
    mistyped_ledger = stack.format_component("ledger", storage, image=f"{registry.host}/team/ledger:lastest")
    output = stack.run_failing_update(
        stack.format_component("web"), stack.format_component("archive", storage), mistyped_ledger
    )
    assert re.search(r"Pod shop/ledger-0: cannot pull \S+ledger:lastest", output)

    missing_secret = "env: [{name: A, valueFrom: {secretKeyRef: {name: missing, key: a}}}]"
    ledger = stack.format_component("ledger", storage)
    resized_archive = stack.format_component("archive", storage.replace("1Gi", "2Gi"))
    output = stack.run_failing_update(stack.format_component("web", missing_secret), resized_archive, ledger)
    assert re.search(r"Pod shop/ledger-0: .*old revision", output)
    assert "kubectl delete pod -n shop ledger-0" in output
    assert re.search(r'Pod shop/web-\S+: .*secret "missing" not found', output)
    assert re.search(r"RuntimeComponent shop/archive: .*storage", output)

    stack.cluster.run_kubectl("delete", "pod", "-n", "shop", "ledger-0", "--wait=false")
    archive = stack.format_component("archive", storage.replace("1Gi", "1024Mi"))
    stack.run_update(stack.format_component("web", "env: [{name: A, value: b}]"), archive, ledger)
    (original_pod,) = stack.list_pods("web")
    assert is_condition_true(original_pod, "Ready")
    assert {"name": "A", "value": "b"} in original_pod["spec"]["containers"][0]["env"]

    stack.run_update(stack.format_component("web", "env: [{name: A, value: b}], replicas: 2"), archive, ledger)
    pods = stack.list_pods("web")
    assert len(pods) == 2
    for pod in pods:
        assert is_condition_true(pod, "Ready")
    assert original_pod["metadata"]["uid"] in [pod["metadata"]["uid"] for pod in pods], "scaling restarted the pod"


def test_operation_runs_once_after_its_component_and_its_failure_fails_the_update(create_stack):
    stack = create_stack(CURRENT_RCO)
    ledger = stack.format_component("ledger", "statefulSet: {}")
    unchanged_operation = stack.format_operation("once", "true")
    stack.run_update(ledger, unchanged_operation, stack.format_operation("edited", "true"))
    completed_operation = stack.cluster.get_object("runtimeoperation", "once", "shop")
    (pod,) = stack.list_pods("ledger")
    assert is_condition_true(completed_operation, "Completed")
    assert completed_operation["metadata"]["creationTimestamp"] >= pod["metadata"]["creationTimestamp"]

    output = stack.run_failing_update(ledger, unchanged_operation, stack.format_operation("edited", "exit 1"))
    assert re.search(r"RuntimeOperation shop/edited: .*failed: command terminated with exit code 1", output)
    assert stack.cluster.get_object("runtimeoperation", "once", "shop") == completed_operation


def test_invalid_configuration_is_rejected_before_any_write(create_stack, registry):
    stack = create_stack(CURRENT_RCO)
    stack.write_workloads(stack.format_component("web", "manageTLS: true"))
    stack.project.run_sealift("lock", "-s", "shop")
    push_credentials = {"username": registry.push_username, "password": registry.push_password}
    stack.project.configure_stack("shop", stack.cluster, registry, online=True, registry=push_credentials)
    audit_position = stack.cluster.get_audit_position()
    assert re.search(r"all.yaml:\d+.*cert-manager", run_expecting_rejection(stack.project, "up", "-yf"))

    stack.write_workloads(stack.format_component("web"))
    assert "sealift:pullSecrets.allowPushLogin" in run_expecting_rejection(stack.project, "up", "-yf")

    stack.write_workloads(stack.format_component("web", image="quay.io/shop/app:l"))
    preview_output = stack.project.run_pulumi("preview", check=False).stdout
    assert re.search(r"quay.io/shop/app:l\b.*\n.*sealift lock", preview_output)
    assert stack.cluster.list_writes(audit_position) == []


@pytest.mark.stress
@pytest.mark.parametrize("rco_version", [LEGACY_RCO, CURRENT_RCO])
@pytest.mark.parametrize("rco_settings", [{"watch": "own", "namespace": "shop"}, {"watch": "shop"}, {"watch": "all"}])
def test_component_is_installed_and_destroyed_in_each_watch_mode(create_stack, rco_version, rco_settings):
    stack = create_stack(rco_version, defaultHostname="apps.test", **rco_settings)
    stack.run_update(stack.format_component("web", "expose: true"))
    assert stack.cluster.get_object("ingress", "web", "shop")["spec"]["rules"][0]["host"] == "web-shop.apps.test"
    stack.project.run_pulumi("destroy", "--yes", "--skip-preview")
    assert stack.cluster.get_object("runtimecomponents,deployments")["items"] == []


@pytest.mark.stress
def test_preinstalled_operator_is_used_and_not_modified(create_stack):
    operator_stack = create_stack(CURRENT_RCO)
    operator_stack.run_update()
    cluster = operator_stack.cluster
    cluster.run_kubectl("delete", "configmap", "sealift", "-n", "kube-system")  # Releases the stack's claim.
    stack = create_stack(CURRENT_RCO, install=False)
    audit_position = cluster.get_audit_position()

    stack.run_update(stack.format_component("web"))
    (pod,) = stack.list_pods("web")
    assert is_condition_true(pod, "Ready")
    stack.project.run_pulumi("destroy", "--yes", "--skip-preview")

    writes = cluster.list_writes(audit_position)
    assert [write for write in writes if write.namespace == "runtime-component-operator"] == []


def test_component_survives_the_upgrade_from_the_legacy_operator(create_stack, fake_upstream):
    stack = create_stack(LEGACY_RCO)
    stack.run_update(stack.format_component("web"))
    original_uid = stack.cluster.get_object("runtimecomponent", "web", "shop")["metadata"]["uid"]
    contents_path = stack.contents_directory / "contents.yaml"
    contents_path.write_text(contents_path.read_text().replace(LEGACY_RCO, fake_upstream.publish_rco(CURRENT_RCO)))
    stack.rco_version = CURRENT_RCO

    stack.run_update(stack.format_component("web"))

    component = stack.cluster.get_object("runtimecomponents.v1.rc.app.stacks", "web", "shop")
    assert component["metadata"]["uid"] == original_uid
    assert component["status"]["observedGeneration"] == component["metadata"]["generation"]
