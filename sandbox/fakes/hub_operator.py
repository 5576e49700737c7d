"""A fake of the Knative Operator 1.23 on a hub. The node runs `COMMAND` as the process of the operator's pod.

It uses only the pod's inputs: the ServiceAccount, the manifests in the image, the provider file and the plugin volumes.
It installs only on spokes, and supports the version, ingress, sources, registry and config of a spec.
"""

import argparse
import base64
import json
import logging
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from urllib3.exceptions import HTTPError

from sandbox import REPOSITORY_ROOT
from sandbox.api_client import ApiClient, ApiError
from sandbox.fakes.hub_manifests import render_manifests
from sandbox.objects import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    EVENTS,
    Kind,
    KubernetesObject,
    build_condition,
    get_namespace,
    get_object_key,
    has_status_fields,
    is_condition_true,
    is_terminating,
    select_fields,
)

# The arguments of `Cluster.override_program` that replace the real operator with this fake.
IMAGE = "knative.dev/operator/cmd/operator"
COMMAND = ("/usr/bin/env", f"PYTHONPATH={REPOSITORY_ROOT}", sys.executable, "-m", "sandbox.fakes.hub_operator")

_CLUSTER_PROFILES = Kind("multicluster.x-k8s.io/v1alpha1", "ClusterProfile", "clusterprofiles")
_KNATIVE_KINDS = (
    Kind("operator.knative.dev/v1beta1", "KnativeServing", "knativeservings"),
    Kind("operator.knative.dev/v1beta1", "KnativeEventing", "knativeeventings"),
)
_STAGES = ("TargetClusterResolved", "InstallSucceeded", "DeploymentsAvailable")  # Condition types, in order.
_POLL_SECONDS = 0.3


class StageError(Exception):
    """The install stopped at `stage`, whose condition becomes False with `reason` and `message`."""

    def __init__(self, stage: str, reason: str, message: str) -> None:
        super().__init__(message)
        self.stage = stage
        self.reason = reason
        self.message = message


class CredentialPluginError(Exception):
    """A credential plugin failed. The real operator reports this in an Event, and in no condition."""


class SpokeClient(ApiClient):
    """A client that finds the API path of any manifest through discovery."""

    def __init__(self, server: str, ca_data: str, token: str) -> None:
        super().__init__(server, _write_ca_file(ca_data), token)
        self._plurals: dict[tuple[str, str], str] = {}  # By API version and kind.

    def discover_path(self, manifest: KubernetesObject) -> str:
        """Return the API path of `manifest`. If its kind is not served yet, a request for the path fails."""
        api_version = manifest["apiVersion"]
        kind_name = manifest["kind"]
        if (api_version, kind_name) not in self._plurals:
            discovery_path = Kind(api_version, kind_name, plural="").build_path()
            for api_resource in self.request("GET", discovery_path)["resources"]:
                plural = api_resource["name"].partition("/")[0]
                self._plurals.setdefault((api_version, api_resource["kind"]), plural)
        plural = self._plurals.get((api_version, kind_name), "not-yet-served")
        return Kind(api_version, kind_name, plural).build_path(*get_object_key(manifest))

    def apply_manifest(self, manifest: KubernetesObject) -> KubernetesObject:
        """Apply `manifest`, and return the live object."""
        return self.apply_object(self.discover_path(manifest), manifest)


class _AppliedInstall(NamedTuple):
    inputs: object  # The generation and the annotations of the resource.
    manifests: list[KubernetesObject]


class FakeHubOperator:
    """Installs Knative on spokes. Like the real operator, it ignores a ready install until its resource changes."""

    def __init__(self, hub_client: ApiClient, access_providers: list[KubernetesObject]) -> None:
        self._hub_client = hub_client
        self._access_providers = access_providers
        # Both by resource UID. A resource that never had a spoke client cannot be finalized.
        self._spoke_clients: dict[str, SpokeClient] = {}
        self._applied_installs: dict[str, _AppliedInstall] = {}

    def reconcile(self, kind: Kind, resource: KubernetesObject) -> None:
        """Install or uninstall a KnativeServing or KnativeEventing on its spoke, and update its status."""
        metadata = resource["metadata"]
        path = kind.build_path(*get_object_key(resource))
        if is_terminating(resource):
            _delete_manifests(resource, self._spoke_clients[metadata["uid"]])
            self._hub_client.patch_object(path, {"metadata": {"finalizers": []}})
            return
        if "finalizers" not in metadata:
            self._hub_client.patch_object(path, {"metadata": {"finalizers": [f"{kind.plural}.operator.knative.dev"]}})

        status = {"observedGeneration": metadata["generation"]}
        try:
            self._install_on_spoke(resource)
        except StageError as error:
            status["conditions"] = _build_pending_conditions(resource, error.stage, False, error.reason, error.message)
        except CredentialPluginError as error:
            self._create_warning_event(resource, str(error))
            status["conditions"] = _build_pending_conditions(resource, "InstallSucceeded", None)
        else:
            status["version"] = resource["spec"]["version"]
            status["conditions"] = [build_condition(resource, stage, True) for stage in (*_STAGES, "Ready")]
        if not has_status_fields(resource, status):
            self._hub_client.patch_object(f"{path}/status", {"status": status})

    def _create_warning_event(self, resource: KubernetesObject, message: str) -> None:
        event = {
            "metadata": {"generateName": resource["metadata"]["name"]},
            "involvedObject": select_fields(resource["metadata"], "namespace", "name", "uid"),
            "type": "Warning",
            "message": message,
        }
        self._hub_client.request("POST", EVENTS.build_path(get_namespace(resource)), event)

    def _install_on_spoke(self, resource: KubernetesObject) -> None:
        """Apply the manifests if `resource` changed. Raise `StageError` until their Deployments are available."""
        uid = resource["metadata"]["uid"]
        if uid not in self._spoke_clients:
            self._spoke_clients[uid] = self._connect_to_spoke(resource["spec"]["clusterProfileRef"])
        spoke_client = self._spoke_clients[uid]
        inputs = (resource["metadata"]["generation"], resource["metadata"].get("annotations"))
        try:
            if uid not in self._applied_installs or self._applied_installs[uid].inputs != inputs:
                self._applied_installs[uid] = _AppliedInstall(inputs, _apply_manifests(resource, spoke_client))
            elif is_condition_true(resource, "Ready"):
                return
            deployments = spoke_client.request("GET", DEPLOYMENTS.build_path(get_namespace(resource)))["items"]
        except (ApiError, HTTPError) as error:
            raise StageError("InstallSucceeded", "Error", f"Install failed with message: {error}") from None
        available_keys = {
            get_object_key(deployment) for deployment in deployments if is_condition_true(deployment, "Available")
        }
        pending_names = [
            manifest["metadata"]["name"]
            for manifest in self._applied_installs[uid].manifests
            if manifest["kind"] == "Deployment" and get_object_key(manifest) not in available_keys
        ]
        if pending_names:
            raise StageError("DeploymentsAvailable", "NotReady", f"Waiting on deployments: {', '.join(pending_names)}")

    def _connect_to_spoke(self, profile_reference: KubernetesObject) -> SpokeClient:
        profile_name = profile_reference["name"]

        def create_error(reason: str, detail: object) -> StageError:
            return StageError("TargetClusterResolved", reason, f"ClusterProfile {profile_name}: {detail}")

        profile_path = _CLUSTER_PROFILES.build_path(profile_reference["namespace"], profile_name)
        try:
            profile = self._hub_client.request("GET", profile_path)
        except ApiError as error:
            raise create_error("ClusterProfileNotFound", error) from None
        if not is_condition_true(profile, "ControlPlaneHealthy"):
            raise create_error("ClusterProfileNotReady", "the control plane is not healthy")
        clusters_by_provider = {
            entry["name"]: entry["cluster"] for entry in profile["status"].get("accessProviders", [])
        }
        for provider in self._access_providers:
            if cluster := clusters_by_provider.get(provider["name"]):
                token = _run_credential_plugin(provider["execConfig"], cluster)
                return SpokeClient(cluster["server"], cluster["certificate-authority-data"], token)
        raise create_error("AccessProviderFailed", "no matching cluster accessor")


def _build_pending_conditions(
    resource: KubernetesObject, current_stage: str, value: bool | None, reason: str = "", message: str = ""
) -> list[KubernetesObject]:
    """Return conditions where `current_stage` and Ready have `value`. Earlier stages are True, later ones Unknown."""
    values: dict[str, bool | None] = dict.fromkeys(_STAGES)
    for completed_stage in _STAGES[: _STAGES.index(current_stage)]:
        values[completed_stage] = True
    values[current_stage] = value
    values["Ready"] = value
    return [build_condition(resource, stage, stage_value, reason, message) for stage, stage_value in values.items()]


def _run_credential_plugin(exec_config: KubernetesObject, cluster: KubernetesObject) -> str:
    """Run the plugin that `exec_config` describes, and return its token for `cluster`."""
    exec_spec = {}
    if exec_config["provideClusterInfo"]:
        extensions = cluster.get("extensions", [])
        plugin_config = extensions[0]["extension"] if extensions else None
        exec_spec["cluster"] = {"server": cluster["server"], "config": plugin_config}
    exec_info = json.dumps({"apiVersion": exec_config["apiVersion"], "spec": exec_spec})
    command = [exec_config["command"], *exec_config.get("args", [])]
    env = os.environ | {"KUBERNETES_EXEC_INFO": exec_info}
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    if result.returncode:
        raise CredentialPluginError(f"getting credentials: exit code {result.returncode}")
    token: str = json.loads(result.stdout)["status"]["token"]
    return token


def _apply_manifests(resource: KubernetesObject, spoke_client: SpokeClient) -> list[KubernetesObject]:
    """Apply and return the manifests of `resource`. An anchor ConfigMap owns the namespaced ones."""
    namespace, name = get_object_key(resource)
    spoke_client.apply_manifest({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
    anchor_name = _get_anchor_name(resource)
    anchor_metadata = {"name": anchor_name, "namespace": namespace, "labels": {"operator.knative.dev/cr-name": name}}
    anchor = spoke_client.apply_manifest({"apiVersion": "v1", "kind": "ConfigMap", "metadata": anchor_metadata})
    owner_reference = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "name": anchor_name,
        "uid": anchor["metadata"]["uid"],
        "controller": True,
    }
    # Objects of Knative's own kinds are last, because they need their CRDs, and some need the webhook.
    manifests = sorted(render_manifests(resource), key=lambda manifest: ".knative.dev/" in manifest["apiVersion"])
    for manifest in manifests:
        if get_namespace(manifest):
            manifest["metadata"]["ownerReferences"] = [owner_reference]
        spoke_client.apply_manifest(manifest)
    return manifests


def _delete_manifests(resource: KubernetesObject, spoke_client: SpokeClient) -> None:
    """Delete the anchor, and so the objects that it owns, and the cluster-scoped objects except for the CRDs."""
    spoke_client.delete_object(CONFIG_MAPS.build_path(get_namespace(resource), _get_anchor_name(resource)))
    for manifest in render_manifests(resource):
        if not get_namespace(manifest) and manifest["kind"] != "CustomResourceDefinition":
            spoke_client.delete_object(spoke_client.discover_path(manifest))


def _get_anchor_name(resource: KubernetesObject) -> str:
    return f"{resource['kind'].lower()}-{resource['metadata']['name']}-root-owner"


def _write_ca_file(ca_data: str) -> Path:
    ca_file = Path.home() / f"ca-{hash(ca_data)}.pem"
    ca_file.write_bytes(base64.b64decode(ca_data))
    return ca_file


def _connect_to_hub() -> ApiClient:
    kubeconfig = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    cluster = kubeconfig["clusters"][0]["cluster"]
    token = kubeconfig["users"][0]["user"]["token"]
    return ApiClient(cluster["server"], _write_ca_file(cluster["certificate-authority-data"]), token)


def main() -> None:
    """Poll the hub, and reconcile each resource that has a `clusterProfileRef`. Never returns."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--clusterprofile-provider-file", dest="provider_file", type=Path, required=True)
    arguments, _ = parser.parse_known_args()
    access_providers = json.loads(arguments.provider_file.read_text())["providers"]
    hub_client = _connect_to_hub()
    # If the CRD is missing at startup, the real operator never watches ClusterProfiles. The fake exits here.
    hub_client.request("GET", _CLUSTER_PROFILES.build_path())
    operator = FakeHubOperator(hub_client, access_providers)
    while True:
        for kind in _KNATIVE_KINDS:
            for resource in hub_client.request("GET", kind.build_path())["items"]:
                try:
                    if "clusterProfileRef" in resource["spec"]:
                        operator.reconcile(kind, resource)
                except (ApiError, HTTPError, KeyError) as error:
                    logging.warning("%s %s: %r", kind.name, get_object_key(resource), error)
        time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    main()
