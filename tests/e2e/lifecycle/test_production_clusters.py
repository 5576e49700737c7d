"""Pod Security, node drains, and clusters that already have an operator, on a real API server."""

import json
import subprocess

import pytest
import yaml

from sandbox import UPSTREAM_DIRECTORY, tools
from sandbox.fakes import openshift_serverless
from sandbox.objects import is_condition_true
from sealift.kubernetes.objects import create_object
from sealift.preflight.pod_admission import ENFORCE_LABEL
from tests.support.fake_release import build_knative_service
from tests.support.fleets import HELLO_IMAGE, apply_objects, create_fake_crd, run_expecting_rejection, run_up

OPERATOR_IMAGE = "gcr.io/knative-releases/knative.dev/operator/cmd"
RESTRICTED_CONTEXT = {
    "allowPrivilegeEscalation": False,
    "runAsNonRoot": True,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
# As RKE2's CIS profile configures the API server.
RESTRICTED_ADMISSION = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "AdmissionConfiguration",
    "plugins": [
        {
            "name": "PodSecurity",
            "configuration": {
                "apiVersion": "pod-security.admission.config.k8s.io/v1",
                "kind": "PodSecurityConfiguration",
                "defaults": {"enforce": "restricted", "enforce-version": "latest"},
                "exemptions": {"namespaces": ["kube-system"]},
            },
        }
    ],
}
REDIS_SOURCE = create_object(
    "sources.knative.dev/v1alpha1",
    "RedisStreamSource",
    "orders",
    "events",
    spec={"address": "redis://redis.events:6379", "stream": "orders", "sink": {"uri": "http://sink.events"}},
)


@pytest.fixture(scope="module")
def operator_version(fake_upstream):
    """Release 1.21.4 if the real ones are available, and otherwise that of the operator's Go module."""
    fake_upstream.publish_image(HELLO_IMAGE)
    if UPSTREAM_DIRECTORY.is_dir():
        return fake_upstream.publish_real_release("1.21.4")
    return fake_upstream.publish_module_release()


@pytest.fixture
def start_test_cluster(start_cluster):
    """A function that starts the test's cluster, which stops when the test ends."""
    clusters = []

    def start_test_cluster(**options):
        clusters.append(start_cluster(**options))
        return clusters[-1]

    yield start_test_cluster
    for cluster in clusters:
        cluster.stop()


@pytest.fixture
def restricted_cluster(start_test_cluster, tmp_path):
    config_file = tmp_path / "admission.json"
    config_file.write_text(json.dumps(RESTRICTED_ADMISSION))
    return start_test_cluster(api_server_flags=[f"--admission-control-config-file={config_file}"])


def lock_contents(project, name, knative_settings, *workloads, rco=False):
    contents = {"knative": knative_settings} | ({"runtimeComponents": rco} if rco else {})
    workloads_directory = project.write_contents(name, contents) / "workloads"
    workloads_directory.mkdir(exist_ok=True)
    (workloads_directory / "all.yaml").write_text(yaml.safe_dump_all(workloads))
    project.run_sealift("lock", "-s", name)


def list_pod_uids(cluster):
    return {pod["metadata"]["uid"] for pod in cluster.get_object("pods")["items"]}


def get_upstream_address(fake_upstream, image):
    """Return the address of `image` in the fake upstream's registry, which needs no credentials."""
    host, _, path = image.partition("/")
    return f"{fake_upstream.sources['registries'][host].removeprefix('http://')}/{path}"


def render_operator_chart(fake_upstream, version, namespace):
    """Return the objects of upstream's chart, as Argo CD renders them: with no Helm release."""
    command = [tools.get_tool_path("helm"), "template", fake_upstream.get_chart_path(version), "-n", namespace]
    for values_key, image_name in (("knative_operator", "operator"), ("operator_webhook", "webhook")):
        image = get_upstream_address(fake_upstream, f"{OPERATOR_IMAGE}/{image_name}")
        command.append(f"--set=knative_operator.{values_key}.image={image}")
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [manifest for manifest in yaml.load_all(text, yaml.CSafeLoader) if manifest]


def wait_until_available(cluster, namespace):
    cluster.run_kubectl("wait", "--for=condition=Available", "--timeout=120s", "-n", namespace, "--all", "deployments")


@pytest.mark.usefixtures("upstream_directory")
def test_default_install_starts_under_restricted_and_allows_a_drain(
    fake_upstream, operator_version, create_project, restricted_cluster, registry
):
    cluster = restricted_cluster
    project = create_project()
    service = build_knative_service("hello", HELLO_IMAGE, securityContext=RESTRICTED_CONTEXT)
    upstream_budgets = {"spec": {"podDisruptionBudgets": [{"name": "activator-pdb"}]}}  # Overrides nothing.
    rco = {"version": fake_upstream.publish_rco("1.6.2")}
    lock_contents(project, "hardened", {"version": operator_version, "serving": upstream_budgets}, service, rco=rco)
    project.configure_stack("hardened", cluster, registry, online=True)

    run_up(project, "hardened")

    assert is_condition_true(cluster.get_object("ksvc", "hello", "team-a"), "Ready")
    namespaces = cluster.get_object("namespaces")["items"]
    assert [namespace for namespace in namespaces if ENFORCE_LABEL in namespace["metadata"]["labels"]] == []
    (node,) = cluster.get_object("nodes")["items"]
    drain_command = ("drain", node["metadata"]["name"], "--delete-emptydir-data")
    with pytest.raises(RuntimeError, match="disruption budget"):
        cluster.run_kubectl(*drain_command, "--pod-selector=app=activator", "--timeout=2s")
    cluster.run_kubectl("uncordon", node["metadata"]["name"])

    lock_contents(project, "hardened", {"version": operator_version}, service, rco=rco)
    run_up(project, "hardened")

    pod_uids = list_pod_uids(cluster)
    cluster.run_kubectl(*drain_command, "--timeout=90s")
    assert pod_uids.isdisjoint(list_pod_uids(cluster))
    evictions = [write for write in cluster.list_writes() if write.resource == "pods" and write.status == 201]
    assert any(eviction.name.startswith("3scale-kourier-gateway") for eviction in evictions)


def test_legacy_operators_and_redis_source_need_the_baseline_label(
    fake_upstream, create_project, restricted_cluster, registry
):
    cluster = restricted_cluster
    project = create_project()
    knative_settings = {"version": fake_upstream.publish_module_release(), "serving": False}
    rco = {"version": fake_upstream.publish_rco("0.8.2")}
    lock_contents(project, "legacy", knative_settings | {"eventing": {"sources": ["redis"]}}, rco=rco)
    project.configure_stack("legacy", cluster, registry, online=True)

    output = run_expecting_rejection(project, "up", "-yf", "-s", "legacy", untouched=[cluster])

    assert "StatefulSet redis-controller-manager" in output
    assert "Deployment rco-controller-manager" in output
    assert "Deployment operator-webhook" in output  # The chart of 1.15 has no value for a seccomp profile.
    for name in ("knative-operator", "knative-eventing", "runtime-component-operator"):
        label_command = f"label --overwrite namespace {name} {ENFORCE_LABEL}=baseline"
        assert f"`kubectl {label_command}`" in output
        cluster.run_kubectl("create", "namespace", name)
        cluster.run_kubectl(*label_command.split())

    # With the Redis source, operator 1.15 deletes the labels of knative-eventing.
    lock_contents(project, "legacy", knative_settings, rco=rco)
    run_up(project, "legacy")

    project.run_sealift("status", "-s", "legacy")


def test_redis_adapter_pulls_from_the_mirror(fake_upstream, create_project, start_test_cluster, registry):
    cluster = start_test_cluster(extra_controllers=["sandbox.fakes.redis_source:FakeRedisSourceController"])
    project = create_project()
    # The sandbox's operator cannot override an image that a later Eventing reads from a ConfigMap.
    knative_settings = {
        "version": fake_upstream.publish_module_release(),
        "serving": False,
        "eventing": {"sources": ["redis"]},
    }
    lock_contents(project, "redis", knative_settings, REDIS_SOURCE)
    project.configure_stack("redis", cluster, registry, online=True)

    run_up(project, "redis")

    assert is_condition_true(cluster.get_object("redisstreamsource", "orders", "events"), "Ready")
    adapter_pulls = [pull for pull in cluster.list_pulls() if pull.pod == "events/redissource-orders-1234-0"]
    assert adapter_pulls[-1].outcome == "pulled"
    assert adapter_pulls[-1].image.startswith(registry.host)


def test_stack_uses_an_operator_without_a_helm_release_in_another_namespace(
    fake_upstream, create_project, start_test_cluster, registry
):
    cluster = start_test_cluster()
    project = create_project()
    version = fake_upstream.publish_module_release()
    cluster.trust_registry(fake_upstream.registry)
    cluster.run_kubectl("create", "namespace", "knativeoperator")
    apply_objects(cluster, *render_operator_chart(fake_upstream, version, "knativeoperator"))
    lock_contents(project, "existing", {"version": version})
    project.configure_stack("existing", cluster, registry, online=True)
    wait_until_available(cluster, "knativeoperator")
    operator_uid = cluster.get_object("deployment", "knative-operator", "knativeoperator")["metadata"]["uid"]

    output = run_expecting_rejection(project, "up", "-yf", "-s", "existing", untouched=[cluster])
    assert f'`knative.operator.install: false` and `knative.version: "{version}"`' in output

    lock_contents(project, "existing", {"version": version, "operator": {"install": False}})
    audit_position = cluster.get_audit_position()
    run_up(project, "existing")

    assert is_condition_true(cluster.get_object("knativeserving", "knative-serving", "knative-serving"), "Ready")
    serving_pulls = [pull for pull in cluster.list_pulls() if pull.pod.startswith("knative-serving/")]
    assert serving_pulls
    assert all(pull.image.startswith(registry.host) for pull in serving_pulls)
    project.run_sealift("status", "-s", "existing")

    project.run_pulumi("destroy", "-yf", "-s", "existing")

    assert cluster.get_object("knativeservings")["items"] == []
    assert cluster.get_object("deployment", "knative-operator", "knativeoperator")["metadata"]["uid"] == operator_uid
    written_namespaces = {write.namespace for write in cluster.list_writes(audit_position)}
    assert written_namespaces.isdisjoint({"knativeoperator", "knative-operator"})


def test_openshift_rejects_upstream_kourier_and_accepts_fake_serverless(
    fake_upstream, operator_version, create_project, start_test_cluster, registry
):
    cluster = start_test_cluster(extra_controllers=[f"{openshift_serverless.__name__}:FakeServerlessOperator"])
    project = create_project()
    cluster.trust_registry(fake_upstream.registry)
    create_fake_crd(cluster, "security.openshift.io/v1", "SecurityContextConstraint")
    lock_contents(project, "openshift", {"version": operator_version})
    project.configure_stack("openshift", cluster, registry, online=True)

    output = run_expecting_rejection(project, "up", "-yf", "-s", "openshift", untouched=[cluster])
    assert "Deployment knative-serving/3scale-kourier-gateway: the pod runs as user 65534" in output

    namespace = openshift_serverless.OPERATOR_NAMESPACE
    chart_objects = render_operator_chart(fake_upstream, operator_version, namespace)
    apply_objects(cluster, *(manifest for manifest in chart_objects if manifest["kind"] == "CustomResourceDefinition"))
    cluster.run_kubectl("create", "namespace", namespace)
    image = get_upstream_address(fake_upstream, HELLO_IMAGE)
    cluster.run_kubectl("create", "deployment", openshift_serverless.OPERATOR_NAME, "-n", namespace, "--image", image)
    operator_settings = {"install": False, "distribution": "openshift-serverless"}
    lock_contents(project, "openshift", {"version": operator_version, "operator": operator_settings})
    wait_until_available(cluster, namespace)

    run_up(project, "openshift")

    serving = cluster.get_object("knativeserving", "knative-serving", "knative-serving")
    assert serving["spec"].keys().isdisjoint({"version", "registry", "controller-custom-certs"})
    network_config = cluster.get_object("configmap", "config-network", "knative-serving")["data"]
    assert network_config["defaultExternalScheme"] == "https"
    assert network_config["ingress-class"].startswith("kourier.")
    assert not any(pull.image.startswith(registry.host) for pull in cluster.list_pulls())
    project.run_sealift("status", "-s", "openshift")
