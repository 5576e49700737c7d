"""Helpers for multi-stack tests: the example fleet, and fakes for a cluster manager and its credential plugins."""

import base64
import json
import os
import re
import shutil
import sys
from contextlib import contextmanager

import yaml

from sandbox import REPOSITORY_ROOT
from sandbox.fakes.hub_operator import COMMAND, IMAGE
from sandbox.processes import wait_until
from sealift.kubernetes.objects import create_object, get_condition

EXAMPLE_FLEET_DIRECTORY = REPOSITORY_ROOT / "stacks" / "fleet"
HELLO_IMAGE = "gcr.io/knative-samples/helloworld-go:latest"
OCM_PROVIDER = "open-cluster-management"
SECRETREADER_PROVIDER = "secretreader"
GATEWAYS = {
    "external": {
        "class": "eg-external",
        "gateway": "eg-external/eg-external",
        "service": "eg-external/knative-external",
    },
    "local": {"class": "eg-internal", "gateway": "eg-internal/eg-internal", "service": "eg-internal/knative-internal"},
}

# Prints the token in a Secret on the hub. As secretreader it reads the Secret `<cluster>`, and as cp-creds the Secret
# `<cluster>-<managed service account>`.
_FAKE_CREDENTIAL_PLUGIN = f"""#!{sys.executable} -IS
import base64, json, os, ssl, sys, urllib.request

exec_info = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
kubeconfig = json.load(open(os.environ["KUBECONFIG"]))
service_accounts = [argument.removeprefix("--managed-serviceaccount=") for argument in sys.argv[1:]]
secret_name = "-".join([exec_info["spec"]["cluster"]["config"]["clusterName"], *service_accounts])

hub = kubeconfig["clusters"][0]["cluster"]
ssl_context = ssl.create_default_context(cadata=base64.b64decode(hub["certificate-authority-data"]).decode())
https_handler = urllib.request.HTTPSHandler(context=ssl_context)
opener = urllib.request.build_opener(urllib.request.ProxyHandler({{}}), https_handler)
url = hub["server"] + "/api/v1/namespaces/knative-operator/secrets/" + secret_name
headers = {{"Authorization": "Bearer " + kubeconfig["users"][0]["user"]["token"]}}
secret = json.load(opener.open(urllib.request.Request(url, headers=headers)))

token = base64.b64decode(secret["data"]["token"]).decode()
print(json.dumps({{"apiVersion": exec_info["apiVersion"], "kind": "ExecCredential", "status": {{"token": token}}}}))
""".encode()


def copy_example(project, fake_upstream):
    """Copy the contents of the example fleet into `project`, and publish the releases and images that they need."""
    fake_upstream.publish_real_release("1.23.0")
    fake_upstream.publish_image(HELLO_IMAGE)
    shutil.copytree(EXAMPLE_FLEET_DIRECTORY / "stacks", project.path / "stacks", dirs_exist_ok=True)
    for contents_path in EXAMPLE_FLEET_DIRECTORY.glob("stacks/*/contents.yaml"):
        name = contents_path.parent.name
        project.write_contents(name, read_example_contents(name))
    for provider in read_example_contents("hub")["knative"]["operator"]["multicluster"]["providers"]:
        layer = {provider["command"].lstrip("/"): _FAKE_CREDENTIAL_PLUGIN}
        fake_upstream.publish_image(provider["image"], layers=[layer])


def read_example_contents(name):
    """Return the data of the example fleet's contents `name`."""
    return yaml.safe_load((EXAMPLE_FLEET_DIRECTORY / "stacks" / name / "contents.yaml").read_text())


def read_example_site(name):
    """Return the settings of the example fleet's stack `name`, without the `sealift:` prefix."""
    config = yaml.safe_load((EXAMPLE_FLEET_DIRECTORY / f"Pulumi.{name}.yaml").read_text())["config"]
    return {key.removeprefix("sealift:"): value for key, value in config.items()}


def build_mirrored_registry_config(mirror_stack):
    """Return the registry settings of a stack that takes everything but its pull credentials from `mirror_stack`."""
    return {"mirroredBy": mirror_stack, "url": None, "caFile": None, "push": None}


def use_fake_hub_operator(hub):
    """Run the fake operator in the cluster `hub`, unless SANDBOX_PROGRAMS names a real one."""
    if IMAGE not in os.environ.get("SANDBOX_PROGRAMS", ""):
        hub.override_program(IMAGE, *COMMAND)


def apply_objects(cluster, *manifests):
    """Apply `manifests` with kubectl, as a client other than sealift."""
    cluster.run_kubectl("apply", "--server-side", "-f-", stdin=yaml.safe_dump_all(manifests))


def create_fake_crd(cluster, api_version, kind):
    """Install a fake of a data plane's CRD, which accepts any field."""
    group, version = api_version.split("/")
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    metadata = {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved, a fake"}}
    crd = create_object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", metadata=metadata, spec=spec)
    apply_objects(cluster, crd)
    wait_for_crds(cluster)


def wait_for_crds(cluster):
    """Wait until every CRD is established. `kubectl wait` fails on a CRD whose conditions are still null."""

    def are_crds_established():
        crds = cluster.get_object("crds")["items"]
        return all(get_condition(crd, "Established").get("status") == "True" for crd in crds)

    wait_until(are_crds_established, "the CRDs")


def register_spoke(hub, spoke, name, provider=SECRETREADER_PROVIDER, *, is_healthy=True):
    """Act as a cluster manager: create the spoke's ClusterProfile, and the token Secret that `provider` reads."""
    secret_name = f"{name}-knative-operator" if provider == OCM_PROVIDER else name
    profile_spec = {"clusterManager": {"name": "fake"}}
    apply_objects(
        hub,
        create_object("v1", "Secret", secret_name, "knative-operator", stringData={"token": spoke.token}),
        create_object("multicluster.x-k8s.io/v1alpha1", "ClusterProfile", name, "knative-operator", spec=profile_spec),
    )
    connection = {
        "server": spoke.server,
        "certificate-authority-data": base64.b64encode(spoke.ca_file.read_bytes()).decode(),
        "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"clusterName": name}}],
    }
    condition = {
        "type": "ControlPlaneHealthy",
        "status": str(is_healthy),
        "lastTransitionTime": "2026-01-01T00:00:00Z",
        "reason": "Lease",
        "message": "" if is_healthy else "the agent has stopped renewing the lease",
    }
    status = {"conditions": [condition], "accessProviders": [{"name": provider, "cluster": connection}]}
    patch = json.dumps({"status": status})
    hub.run_kubectl(
        "patch", "clusterprofile", name, "-nknative-operator", "--subresource=status", "--type=merge", "-p", patch
    )


def run_up(project, stack_name, *options):
    """Run `pulumi up`, which must succeed, and return its output."""
    return project.run_pulumi("up", "--yes", "--skip-preview", "--stack", stack_name, *options).stdout


def run_expecting_rejection(project, *arguments, untouched=()):
    """Return the output of a Pulumi command that must fail, with no traceback and no write to `untouched` clusters."""
    audit_positions = [cluster.get_audit_position() for cluster in untouched]
    result = project.run_pulumi(*arguments, check=False)
    assert result.returncode != 0, result.stdout
    assert "Traceback" not in result.stdout, result.stdout
    for cluster, audit_position in zip(untouched, audit_positions, strict=True):
        assert cluster.list_writes(audit_position) == []
    return result.stdout


def read_stack_contract(project, stack_name):
    """Return the stack's `sealift` output."""
    return json.loads(project.run_pulumi("stack", "output", "sealift", "--json", "--stack", stack_name).stdout)


def list_object_names(cluster, kind):
    """Return `namespace/name` for each object of `kind`."""
    all_metadata = [live_object["metadata"] for live_object in cluster.get_object(kind)["items"]]
    return {f"{metadata['namespace']}/{metadata['name']}" for metadata in all_metadata}


@contextmanager
def edit_yaml_temporarily(path, edit):
    """Call `edit` with the data of the YAML file `path`, write the result, and restore the file after the block."""
    original_text = path.read_text()
    data = yaml.safe_load(original_text)
    edit(data)
    path.write_text(yaml.safe_dump(data, sort_keys=False))
    try:
        yield
    finally:
        path.write_text(original_text)


def find_unmirrored_images(cluster, namespace):
    """Return each public image that a pod template or a ConfigMap in `namespace` names, by a plain text search."""
    live_objects = cluster.get_object("deployments,statefulsets,jobs,configmaps", namespace=namespace)["items"]
    searched_fields = []
    for live_object in live_objects:
        data_without_example = live_object.get("data", {}) | {"_example": ""}
        searched_fields.append(live_object.get("spec") or data_without_example)
    return set(re.findall(r"(?:gcr|docker|quay|ghcr)\.io/[\w./-]+", json.dumps(searched_fields)))
