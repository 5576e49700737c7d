"""Large CRDs, which sealift applies itself so that Pulumi's state contains only their digest.

pulumi-kubernetes stores three copies of each object, and the engine writes the whole state at each step.
"""

import hashlib
import json

from sealift.cluster.client import FIELD_MANAGER, ClusterClient
from sealift.cluster.field_managers import get_sealift_entry
from sealift.core.errors import SealiftError
from sealift.core.fields import get_field, merge_mappings
from sealift.kubernetes.kinds import CUSTOM_RESOURCE_DEFINITION, get_group_kind
from sealift.kubernetes.objects import KubernetesObject, ObjectKey

MAX_STORED_CRD_BYTES = 4096  # As JSON. An exported state needs over ten times that for a CRD.

_CRD_COLLECTION_PATH = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_WITHOUT_CA_BUNDLE = {"conversion": {"webhook": {"clientConfig": {"caBundle": None}}}}


def is_large_crd(manifest: KubernetesObject) -> bool:
    """Return whether `manifest` is a CRD that is too large for the state."""
    if get_group_kind(manifest) != CUSTOM_RESOURCE_DEFINITION:
        return False
    return len(json.dumps(manifest, default=repr)) > MAX_STORED_CRD_BYTES


def compute_json_digest(data: object) -> str:
    """Return the SHA-256 digest of `data` as JSON with sorted keys. Digests are stored in users' state."""
    return "sha256:" + hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def apply_crd(crd: KubernetesObject, client: ClusterClient) -> None:
    """Write `crd` with server-side apply, and take over conflicting fields. Preflight has checked its ownership.

    Raises:
        SealiftError: The API server rejects `crd`.
    """
    key = ObjectKey.from_object(crd)
    path = f"{_CRD_COLLECTION_PATH}/{key.name}?fieldManager={FIELD_MANAGER}&force=true"
    try:
        client.request("PATCH", path, crd, tolerate=(), content_type="application/apply-patch+yaml")
    except SealiftError as error:
        hint = "Correct the CRD or the cause that the message names, then rerun `pulumi up`."
        raise SealiftError(key, error.message, hint, code="crd-not-applied") from None


def read_live_crd_digest(name: str, client: ClusterClient) -> str:
    """Return a digest of the live CRD `name` that changes when the CRD drifts, or "" if it does not exist.

    It covers the `spec` without the CA that a controller injects, and which labels and annotations sealift owns: a
    client that changes or removes one also ends that ownership.
    """
    live_crd = client.request("GET", f"{_CRD_COLLECTION_PATH}/{name}")
    if not live_crd:
        return ""
    owned_metadata = get_field(get_sealift_entry(live_crd, "Apply"), "fieldsV1", "f:metadata")
    return compute_json_digest([merge_mappings(live_crd["spec"], _WITHOUT_CA_BUNDLE), owned_metadata])
