"""The objects of one list request, stored compactly, because a namespace can have thousands that are not sealift's."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator

from sealift.cluster.client import LIST_PAGE_SIZE
from sealift.core.fields import get_field
from sealift.kubernetes.objects import KubernetesObject

type _NamespacedName = tuple[str, str]


class ObjectList:
    """Objects of one kind, indexed by name and by parent. Those after the first page are stored compressed."""

    def __init__(self) -> None:
        self._objects: dict[_NamespacedName, KubernetesObject | bytes] = {}
        self._names_by_parent_uid: dict[str, list[_NamespacedName]] = defaultdict(list)

    def __iter__(self) -> Iterator[KubernetesObject]:
        return (_decode_object(stored_object) for stored_object in self._objects.values())

    def add_object(self, live_object: KubernetesObject) -> None:
        """Store `live_object`. Its parents are its owners or, for an Event, the object that the Event is about."""
        metadata = live_object["metadata"]
        name = (metadata.get("namespace", ""), metadata["name"])
        if len(self._objects) < LIST_PAGE_SIZE:
            self._objects[name] = live_object
        else:
            self._objects[name] = zlib.compress(json.dumps(live_object).encode(), level=zlib.Z_BEST_SPEED)
        parent_uids = [reference.get("uid") for reference in metadata.get("ownerReferences") or []]
        if involved_uid := get_field(live_object, "involvedObject", "uid"):
            parent_uids = [involved_uid]
        for uid in parent_uids:
            self._names_by_parent_uid[uid].append(name)

    def get_object(self, namespace: str, name: str) -> KubernetesObject | None:
        """Return the object, or None. `namespace` is ignored for a cluster-scoped kind, as by the API server."""
        stored_object = self._objects.get((namespace, name)) or self._objects.get(("", name))
        return _decode_object(stored_object) if stored_object else None

    def list_children(self, parent_uid: str) -> list[KubernetesObject]:
        """Return the objects that have a parent with `parent_uid`."""
        return [_decode_object(self._objects[name]) for name in self._names_by_parent_uid.get(parent_uid, [])]


def _decode_object(stored_object: KubernetesObject | bytes) -> KubernetesObject:
    return json.loads(zlib.decompress(stored_object)) if isinstance(stored_object, bytes) else stored_object
