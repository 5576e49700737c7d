"""`preview`, `refresh`, `up` and `destroy` with the real engine, on the state and the program of release 0.1.0.

The stored state names a cluster and a registry that no longer exist. The tests substitute this sandbox's identifiers in
a copy, and rebuild the cluster from the recorded inputs with plain Pulumi, so no current sealift code shapes either.
"""

import base64
import hashlib
import json
import pickle
import shutil
from dataclasses import dataclass

import pytest

from sandbox import REPOSITORY_ROOT
from sandbox.cluster import Cluster
from sandbox.project import Project
from sandbox.registry import Registry

PASSPHRASE = "these fixtures hold no real secret"
STORED_REGISTRY_HOST = "127.0.0.1:32933"
STORED_CLUSTER_UID = "2c1e1eae-c535-4da5-8682-14f9c49551c6"
STORED_CA_FILE = "certs/registry-32933.pem"
SECRET_SIGNATURE_KEY = "4dabf18193072939515e22adb298388d"
TRACKED_KINDS = (
    "namespaces,customresourcedefinitions,configmaps,secrets,serviceaccounts,roles,rolebindings,clusterroles,"
    "clusterrolebindings,deployments,pods,knativeservings,knativeeventings,runtimecomponents"
)

# Creates each Kubernetes resource in resources.json with its recorded inputs, in the recorded order.
RESTORE_PROGRAM = """
import json, pathlib
import pulumi, pulumi_kubernetes

provider = pulumi_kubernetes.Provider("cluster", context="sandbox")
created = []
for index, resource in enumerate(json.loads(pathlib.Path("resources.json").read_text())):
    options = pulumi.ResourceOptions(provider=provider, depends_on=created[-1:])
    created.append(pulumi.CustomResource(resource["type"], str(index), resource["inputs"], options))
"""


@dataclass(frozen=True)
class Installation:
    """A project, a cluster and a registry as release 0.1.0 left them."""

    project: Project
    cluster: Cluster
    registry: Registry
    resources: list

    def import_stored_state(self):
        self.project.run_pulumi("stack", "import", "--file", self.project.directory / "state.json")

    def run_operation(self, *arguments):
        """Run a Pulumi operation, and return its number of steps by type."""
        self.project.run_pulumi(*arguments, "--yes", "--skip-preview")
        return json.loads(self.project.run_pulumi("stack", "history", "--json").stdout)[0]["resourceChanges"]

    def export_resources(self):
        state = json.loads(self.project.run_pulumi("stack", "export", "--show-secrets").stdout)
        return state["deployment"].get("resources") or []

    def get_object_versions(self, kinds=TRACKED_KINDS):
        """Return the UID and the generation of each object, by kind, namespace and name."""
        versions = {}
        for live_object in self.cluster.get_object(kinds)["items"]:
            metadata = live_object["metadata"]
            key = (live_object["kind"], metadata.get("namespace", ""), metadata["name"])
            versions[key] = (metadata["uid"], metadata.get("generation"))
        return versions


def substitute_strings(value, replacements):
    """Apply `replacements` to each string in `value`, also inside Pulumi secrets and Docker config files."""
    if isinstance(value, list):
        return [substitute_strings(element, replacements) for element in value]
    if isinstance(value, str):
        for old, new in replacements.items():
            value = value.replace(old, new)
        return value
    if not isinstance(value, dict):
        return value
    if SECRET_SIGNATURE_KEY in value and "plaintext" in value:
        return value | {"plaintext": json.dumps(substitute_strings(json.loads(value["plaintext"]), replacements))}
    return {key: substitute_strings(element, replacements) for key, element in value.items()}


def reveal_secrets(value):
    """Replace each Pulumi secret in an exported `value` with its plaintext."""
    if isinstance(value, list):
        return [reveal_secrets(element) for element in value]
    if not isinstance(value, dict):
        return value
    if SECRET_SIGNATURE_KEY in value:
        return reveal_secrets(json.loads(value["plaintext"]))
    return {key: reveal_secrets(element) for key, element in value.items()}


def find_resource(resources, urn_suffix):
    return next(resource for resource in resources if resource["urn"].endswith(urn_suffix))


def compute_rollout_hash(spec):
    """Return the `sealift/rollout` annotation that release 0.1.0 gives the stored RuntimeComponent with `spec`."""
    pod_fields = {key: value for key, value in spec.items() if key != "pullSecret"}
    pod_fields |= {"service": [spec["service"]["port"], None, None], "deployment": None, "statefulSet": None}
    return hashlib.sha256(json.dumps([pod_fields, None, {}], sort_keys=True).encode()).hexdigest()[:16]


def relocate_state(project, cluster, registry):
    """Return the imported state with the sandbox's identifiers, and give the project the same ones."""
    state = json.loads(project.run_pulumi("stack", "export", "--show-secrets").stdout)
    pull_secret = find_resource(state["deployment"]["resources"], "::demo/knative-registry-creds")
    stored_config = reveal_secrets(pull_secret["inputs"])["data"][".dockerconfigjson"]
    relocated_config = base64.b64decode(stored_config).replace(STORED_REGISTRY_HOST.encode(), registry.host.encode())
    replacements = {
        STORED_REGISTRY_HOST: registry.host,
        STORED_CLUSTER_UID: cluster.get_object("namespace", "kube-system")["metadata"]["uid"],
        (project.path / STORED_CA_FILE).read_text(): registry.ca_file.read_text(),
        stored_config: base64.b64encode(relocated_config).decode(),
    }
    # The hash covers the image's address. Reproducing the stored hash proves that the formula is that of 0.1.0.
    component = find_resource(state["deployment"]["resources"], "::demo/web")["inputs"]
    stored_hash = component["metadata"]["annotations"]["sealift/rollout"]
    assert compute_rollout_hash(component["spec"]) == stored_hash
    replacements[stored_hash] = compute_rollout_hash(substitute_strings(component["spec"], replacements))
    for name in ("Pulumi.dev.yaml", STORED_CA_FILE):
        path = project.path / name
        path.write_text(substitute_strings(path.read_text(), replacements))
    return substitute_strings(state, replacements)


def restore_registry(project, registry, bundle):
    for username, key in ((registry.username, "password"), (registry.push_username, "push.password")):
        registry.set_password(username, project.run_pulumi("config", "get", "--path", f"registry.{key}").stdout.strip())
    credentials = {"PRIVATE_REGISTRY_USERNAME": "pusher", "PRIVATE_REGISTRY_PASSWORD": registry.push_password}
    environment = project.env
    project.env = environment | credentials
    project.run_sealift("push", bundle, "--to", f"{registry.host}/mirror", "--ca-file", registry.ca_file)
    project.env = environment


def restore_cluster(restore_project, cluster, resources, stored_project):
    shutil.copytree(stored_project / "stacks", restore_project.path / "stacks", dirs_exist_ok=True)
    (restore_project.path / "__main__.py").write_text(RESTORE_PROGRAM)
    objects = [reveal_secrets(resource) for resource in resources if resource["type"].startswith("kubernetes:")]
    (restore_project.path / "resources.json").write_text(json.dumps(objects))
    restore_project.configure_stack("restore", cluster, None)
    restore_project.run_pulumi("up", "--yes", "--skip-preview")
    patch = json.dumps({"imagePullSecrets": [{"name": "knative-registry-creds"}]})
    cluster.run_kubectl("patch", "serviceaccount", "default", "-n", "team-a", "--field-manager=sealift", "-p", patch)
    for namespace, name in (("knative-serving", "serving"), ("knative-eventing", "events"), ("demo", "web")):
        cluster.run_kubectl("wait", "--for=create", "--timeout=120s", "-n", namespace, f"deployment/{name}")
    cluster.run_kubectl(
        "wait", "--for=condition=Available", "--timeout=120s", "--all-namespaces", "--all", "deployments"
    )


@pytest.fixture(scope="module")
def installation(stored_release, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stored-state")
    with (
        Registry(directory / "registry", auth="token") as registry,
        Cluster(directory / "cluster", extra_controllers=["tests.compatibility.freeze:FakeKnativeOperator"]) as cluster,
    ):
        cluster.override_program("knative.dev/operator/cmd/operator")
        cluster.trust_registry(registry)
        project = Project(directory / "installed")
        shutil.rmtree(project.path / "stacks")
        shutil.copytree(stored_release / "project", project.path, dirs_exist_ok=True)
        (project.directory / "passphrase").write_text(PASSPHRASE)
        project.add_context(cluster)
        project.run_pulumi("stack", "init", "dev")
        project.run_pulumi("stack", "import", "--file", stored_release / "state.json")
        state = relocate_state(project, cluster, registry)
        (project.directory / "state.json").write_text(json.dumps(state))
        resources = state["deployment"]["resources"]
        restore_registry(project, registry, stored_release / "dev.tar")
        restore_cluster(Project(directory / "restore"), cluster, resources, stored_release / "project")
        yield Installation(project, cluster, registry, resources)


def get_urns(resources):
    return {resource["urn"] for resource in resources}


def check_preview(installation):
    """A preview shows no change, although this Python pickles the dynamic providers with a newer protocol."""
    stored_pickle = find_resource(installation.resources, "Claim::preflight")["inputs"]["__provider"]
    stored_protocol = base64.b64decode(stored_pickle)[1]
    assert stored_protocol < pickle.DEFAULT_PROTOCOL
    process = installation.project.run_pulumi("preview", "--diff", "--expect-no-changes", check=False)
    assert process.returncode == 0, process.stdout


def check_refresh(installation):
    """`refresh` reads every stored resource, and finds the stored images and accounts."""
    audit_position = installation.cluster.get_audit_position()
    step_counts = installation.run_operation("refresh")
    assert step_counts.keys() <= {"same", "update"}
    assert installation.cluster.list_writes(audit_position) == []
    refreshed_resources = installation.export_resources()
    assert get_urns(refreshed_resources) == get_urns(installation.resources)
    for urn_suffix, key in (
        ("Images::platform", "images"),
        ("Images::workloads", "images"),
        ("Accounts::pull-secrets", "accounts"),
    ):
        expected = find_resource(installation.resources, urn_suffix)["outputs"][key]
        assert find_resource(refreshed_resources, urn_suffix)["outputs"][key] == expected


def check_up(installation):
    """`up` needs no bundle, and updates, deletes and restarts nothing. Nor does the current `__main__.py`."""
    versions_before = installation.get_object_versions()
    audit_position = installation.cluster.get_audit_position()
    step_counts = installation.run_operation("up")
    assert step_counts == {"same": len(installation.resources) - 1}  # Pulumi does not count its default provider.
    writes = installation.cluster.list_writes(audit_position)
    assert [write for write in writes if write.verb.startswith("delete")] == []
    assert installation.get_object_versions() == versions_before

    program_file = installation.project.path / "__main__.py"
    stored_program = program_file.read_text()
    program_file.write_text((REPOSITORY_ROOT / "__main__.py").read_text())
    installation.run_operation("up", "--expect-no-changes")
    program_file.write_text(stored_program)
    # The engine adds its built-in provider, through which the program reads the state, and counts it as no change.
    expected_urns = get_urns(installation.resources) | {"urn:pulumi:dev::sealift::pulumi:providers:pulumi::default"}
    assert get_urns(installation.export_resources()) == expected_urns


def check_destroy(installation):
    """`destroy` deletes the stored objects, except for namespaces and CRDs, and detaches the pull secret."""
    step_counts = installation.run_operation("destroy")
    assert step_counts.keys() == {"delete"}
    assert installation.export_resources() == []
    stored_object_keys = set()
    for resource in installation.resources:
        if kind := resource.get("inputs", {}).get("kind"):
            namespace, _, name = resource["id"].rpartition("/")
            stored_object_keys.add((kind, namespace, name))
    remaining_kinds = TRACKED_KINDS.replace(",knativeservings,knativeeventings", "")  # Helm removes their CRDs.
    remaining_keys = installation.get_object_versions(remaining_kinds).keys() & stored_object_keys
    assert remaining_keys == {key for key in stored_object_keys if key[0] in ("Namespace", "CustomResourceDefinition")}
    assert "imagePullSecrets" not in installation.cluster.get_object("serviceaccount", "default", "team-a")


def test_stored_state_supports_preview_refresh_up_and_destroy(installation):
    # Each operation starts from the stored state, so `read`, `update` and `delete` all receive 0.1.0 properties.
    for check_operation in (check_preview, check_refresh, check_up, check_destroy):
        installation.import_stored_state()
        check_operation(installation)
