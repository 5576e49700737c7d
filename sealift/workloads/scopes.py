"""The namespace of a manifest, which depends on the scope of its kind."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from sealift.core.document import Document
from sealift.core.fields import get_field
from sealift.kubernetes.kinds import (
    CUSTOM_RESOURCE_DEFINITION,
    GroupKind,
    get_defined_kind,
    get_group_kind,
    is_cluster_scoped,
)
from sealift.kubernetes.objects import KubernetesObject

type Scopes = Mapping[GroupKind, str]  # "Cluster" or "Namespaced", as in a CRD's `spec.scope`.


def find_defined_scopes(manifests: Iterable[KubernetesObject]) -> Scopes:
    """Return the scope of each kind that a CRD among `manifests` defines."""
    crds = [manifest for manifest in manifests if get_group_kind(manifest) == CUSTOM_RESOURCE_DEFINITION]
    return {get_defined_kind(crd): get_field(crd, "spec", "scope") for crd in crds}


def assign_namespaces(manifests: Sequence[KubernetesObject], default_namespace: str = "default") -> None:
    """Remove the namespace of each cluster-scoped manifest, and default that of the others, in place.

    A CRD among `manifests` decides the scope of its kind. The scope of any other kind is inferred from its name.
    """
    defined_scopes = find_defined_scopes(manifests)
    for manifest in manifests:
        group_kind = get_group_kind(manifest)
        metadata = manifest["metadata"]
        namespace = metadata.get("namespace")
        if group_kind in defined_scopes:
            has_cluster_scope = defined_scopes[group_kind] == "Cluster"
        else:
            has_cluster_scope = is_cluster_scoped(group_kind, has_namespace=bool(namespace))
        if has_cluster_scope:
            metadata.pop("namespace", None)
        else:
            metadata["namespace"] = namespace or default_namespace


def apply_scope(document: Document, scopes: Scopes, default_namespace: str = "default") -> Document:
    """Return `document` with no namespace if its kind is cluster-scoped, and with one if it is namespaced."""
    scope = scopes.get(get_group_kind(document.data))
    if scope is None:
        return document
    metadata = dict(document.data["metadata"])
    namespace = metadata.pop("namespace", default_namespace)
    if scope == "Namespaced":
        metadata["namespace"] = namespace
    return replace(document, data=document.data | {"metadata": metadata})
