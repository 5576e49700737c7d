"""The Kubernetes objects in this stack's Pulumi state, indexed by cluster and by identity in that cluster."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import pulumi
from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import Struct
from pulumi.runtime.proto.resource_pb2 import ResourceInvokeRequest
from pulumi.runtime.settings import get_monitor

from sealift.cluster.client import FIELD_MANAGER
from sealift.components.resource_names import parse_resource_name
from sealift.components.run_cache import cache_per_run
from sealift.kubernetes.objects import KubernetesObject, ObjectKey

_LAST_APPLIED_ANNOTATION = "kubectl.kubernetes.io/last-applied-configuration"
_KUBERNETES_TYPE_PATTERN = re.compile(r"kubernetes:(?P<group>[^/:]+)/(?P<version>[^/:]+):(?P<kind>[^:]+)")


@dataclass(frozen=True, kw_only=True)
class StoredObject:
    """A Pulumi resource through which an earlier update applied a Kubernetes object.

    Attributes:
        urn: The resource's URN.
        prefix: The `resource_name_prefix` of the object's cluster.
        api_version: The API version with which the object was applied.
        uid: The UID that the object had, or "" if the state has none.
        exposes_last_applied: Whether the outputs contain kubectl's copy of the object, unencrypted.
        inputs: The applied manifest, undecoded.
    """

    urn: str
    prefix: str
    api_version: str
    uid: str
    exposes_last_applied: bool
    inputs: Struct

    def decode_manifest(self) -> KubernetesObject:
        """Return the manifest that was applied. Its numbers may be floats."""
        return dict(MessageToDict(self.inputs))


def get_qualified_stack_name(stack_name: str) -> str:
    """Return `organization/project/stack` for `stack_name`, which is in the current project unless it has a slash."""
    if "/" in stack_name:
        return stack_name
    return f"{pulumi.get_organization()}/{pulumi.get_project()}/{stack_name}"


def find_stored_objects(prefix: str, key: ObjectKey) -> list[StoredObject]:
    """Return the resources that manage the object `key` in the cluster with `prefix`, in any API version and parent."""
    index = _read_state_index().get(prefix, {})
    # Without a cluster, a custom resource whose CRD is not among the manifests is assumed to be namespaced.
    return index.get(key) or index.get(key._replace(namespace=""), [])


def find_objects_of_other_clusters(prefix: str, key: ObjectKey) -> list[StoredObject]:
    """Return the resources that manage an object `key` under any prefix other than `prefix`."""
    other_prefixes = _read_state_index().keys() - {prefix}
    return [*find_stored_objects(other_prefix, key) for other_prefix in sorted(other_prefixes)]


@cache_per_run
def _read_state_index() -> dict[str, dict[ObjectKey, list[StoredObject]]]:
    """Return the stored objects by prefix and key."""
    index: dict[str, dict[ObjectKey, list[StoredObject]]] = defaultdict(dict)
    for urn, resource in _read_resources().items():
        if index_entry := _parse_resource(urn, resource):
            key, stored_object = index_entry
            index[stored_object.prefix].setdefault(key, []).append(stored_object)
    return dict(index)


def _parse_resource(urn: str, resource: Any) -> tuple[ObjectKey, StoredObject] | None:
    """Return None unless `resource` is a Kubernetes object that sealift applied."""
    type_match = _KUBERNETES_TYPE_PATTERN.fullmatch(resource["type"])
    outputs = resource["outputs"]
    # A user's program may have Kubernetes resources of its own, which have another field manager.
    if not type_match or "__fieldManager" not in outputs or outputs["__fieldManager"] != FIELD_MANAGER:
        return None

    group = "" if type_match["group"] == "core" else type_match["group"]
    parsed_name = parse_resource_name(urn.split("::", 3)[3])
    metadata = outputs["metadata"]  # If it is encrypted, this is a wrapper with the plaintext under "value".
    plaintext_metadata = metadata["value"] if "value" in metadata else metadata  # noqa: SIM401 (a Struct has no `get`)
    # Release 0.1.0 gave some cluster-scoped objects a namespace, which the server dropped.
    is_cluster_scoped = "uid" in metadata and "namespace" not in metadata
    namespace = "" if is_cluster_scoped else parsed_name.namespace
    stored_object = StoredObject(
        urn=urn,
        prefix=parsed_name.prefix,
        api_version=f"{group}/{type_match['version']}" if group else type_match["version"],
        uid=plaintext_metadata["uid"] if "uid" in plaintext_metadata else "",  # noqa: SIM401
        exposes_last_applied="annotations" in metadata and _LAST_APPLIED_ANNOTATION in metadata["annotations"],
        inputs=outputs["__inputs"],
    )
    return ObjectKey(group, type_match["kind"], namespace, parsed_name.name), stored_object


def _read_resources() -> dict[str, Any]:
    """Return a `Struct` with the `type` and `outputs` of each resource in the state, by URN.

    `pulumi.runtime.invoke` is not usable here: it drops the provider's `__` outputs, and it resolves the resource
    references in outputs, which fails for resources that this run has not registered yet.
    """
    monitor = get_monitor()
    if monitor is None:
        raise pulumi.RunError("sealift's components need Pulumi's engine. Run the program with `pulumi up`.")
    arguments = Struct()
    arguments["stackName"] = get_qualified_stack_name(pulumi.get_stack())
    request = ResourceInvokeRequest(tok="pulumi:pulumi:readStackResourceOutputs", args=arguments)
    result = getattr(monitor.Invoke(request), "return")
    return dict(result["outputs"].items()) if "outputs" in result else {}
