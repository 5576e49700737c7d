"""A fake of the Knative Operator 1.23 in its own cluster, for the ingress `gateway-api`, which the real 1.15 lacks.

The node runs `COMMAND` as the process of the operator's pod. It installs the manifests in that pod's image, with the
settings that `hub_manifests` supports, and leaves their deletion to the garbage collector.
"""

import json
import logging
import sys
import time
from pathlib import Path

from urllib3.exceptions import HTTPError

from sandbox import REPOSITORY_ROOT
from sandbox.api_client import ApiError
from sandbox.fakes.hub_manifests import render_manifests
from sandbox.fakes.hub_operator import SpokeClient
from sandbox.objects import (
    Kind,
    KubernetesObject,
    build_condition,
    get_namespace,
    get_object_key,
    has_status_fields,
    is_condition_true,
    select_fields,
)

# For `Cluster.override_program`. Append the path of an administrator's kubeconfig.
COMMAND = ("/usr/bin/env", f"PYTHONPATH={REPOSITORY_ROOT}", sys.executable, "-m", "sandbox.fakes.local_operator")

_KNATIVE_SERVINGS = Kind("operator.knative.dev/v1beta1", "KnativeServing", "knativeservings")
_POLL_SECONDS = 0.5


class FakeLocalOperator:
    """Applies the manifests of a KnativeServing once for each generation, and reports whether they are available."""

    def __init__(self, client: SpokeClient) -> None:
        self._client = client
        self._deployments: dict[tuple[str, int], list[KubernetesObject]] = {}  # By the resource's UID and generation.

    def reconcile(self, resource: KubernetesObject) -> None:
        """Install `resource` if it has changed, and update its status."""
        generation = resource["metadata"]["generation"]
        revision = (resource["metadata"]["uid"], generation)
        if revision not in self._deployments:
            manifests = self._apply_manifests(resource)
            self._deployments[revision] = [manifest for manifest in manifests if manifest["kind"] == "Deployment"]
        elif is_condition_true(resource, "Ready"):
            return
        paths = [self._client.discover_path(deployment) for deployment in self._deployments[revision]]
        is_available = all(is_condition_true(self._client.request("GET", path), "Available") for path in paths)
        values = {"InstallSucceeded": True, "DeploymentsAvailable": is_available, "Ready": is_available}
        status = {
            "observedGeneration": generation,
            "version": resource["spec"]["version"],
            "conditions": [
                build_condition(resource, condition_type, value, "NotReady", "Waiting on deployments")
                for condition_type, value in values.items()
            ],
        }
        if not has_status_fields(resource, status):
            path = _KNATIVE_SERVINGS.build_path(*get_object_key(resource))
            self._client.patch_object(f"{path}/status", {"status": status})

    def _apply_manifests(self, resource: KubernetesObject) -> list[KubernetesObject]:
        owner = select_fields(resource, "apiVersion", "kind") | select_fields(resource["metadata"], "name", "uid")
        # Objects of Knative's own kinds are last, because they need their CRDs, and some need the webhook.
        manifests = sorted(render_manifests(resource), key=lambda manifest: ".knative.dev/" in manifest["apiVersion"])
        for manifest in manifests:
            if get_namespace(manifest):
                manifest["metadata"]["ownerReferences"] = [owner | {"controller": True}]
            self._client.apply_manifest(manifest)
        return manifests


def main() -> None:
    """Poll the cluster of the kubeconfig in the first argument, and reconcile each KnativeServing. Never returns."""
    kubeconfig = json.loads(Path(sys.argv[1]).read_text())
    cluster = kubeconfig["clusters"][0]["cluster"]
    token = kubeconfig["users"][0]["user"]["token"]
    client = SpokeClient(cluster["server"], cluster["certificate-authority-data"], token)
    operator = FakeLocalOperator(client)
    while True:
        try:
            for resource in client.request("GET", _KNATIVE_SERVINGS.build_path())["items"]:
                operator.reconcile(resource)
        except (ApiError, HTTPError) as error:
            logging.warning("%r", error)
        time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    main()
