"""Decides which values a review must not print."""

import base64
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from pydantic import SecretStr

from sealift.core.fields import FieldPath, format_field_path, iter_leaves
from sealift.kubernetes.objects import KubernetesObject, ObjectKey

# A shorter value, such as "true" or "admin", occurs in other objects by coincidence.
MIN_COPY_LENGTH = 6
MASKED_VALUE = "(secret)"

_PUBLIC_SECRET_PATHS = {
    ("apiVersion",),
    ("kind",),
    ("type",),
    ("immutable",),
    ("metadata", "name"),
    ("metadata", "namespace"),
}
_VALID_KEY = re.compile(r"[-._/a-zA-Z0-9]+")


@dataclass(frozen=True)
class SecretMask:
    """Masks every value of a Secret but those that identify it, and copies of a secret value in any other object."""

    secret_texts: frozenset[str] = frozenset()

    @classmethod
    def from_objects(cls, objects: Iterable[KubernetesObject]) -> Self:
        """Return the mask for the secret values in `objects`, in both their base64 and their decoded form."""
        secret_texts = set()
        for _, value in iter_leaves(list(objects)):
            if isinstance(value, SecretStr):
                encoded_text = value.get_secret_value()
                secret_texts.add(encoded_text)
                with suppress(ValueError):  # The value is binary, or is not base64.
                    secret_texts.add(base64.b64decode(encoded_text, validate=True).decode().strip())
        return cls(frozenset(text for text in secret_texts if len(text) >= MIN_COPY_LENGTH))

    def must_mask(self, key: ObjectKey, path: FieldPath, value: Any) -> bool:
        """Return whether `value`, at `path` in the object `key`, must be masked."""
        if value is None:
            return False
        if isinstance(value, SecretStr):
            return True
        if key.kind == "Secret":
            return path not in _PUBLIC_SECRET_PATHS
        if path in _PUBLIC_SECRET_PATHS:
            return False
        return any(text in str(value) for text in self.secret_texts)

    def mask_object(self, manifest: KubernetesObject) -> KubernetesObject:
        """Return a copy of `manifest` with `MASKED_VALUE` in place of each value that must be masked."""
        key = ObjectKey.from_object(manifest)

        def mask_value(path: FieldPath, value: Any) -> Any:
            if isinstance(value, dict):
                return {name: mask_value((*path, name), child) for name, child in value.items()}
            if isinstance(value, list):
                return [mask_value((*path, index), child) for index, child in enumerate(value)]
            return MASKED_VALUE if self.must_mask(key, path, value) else value

        return {name: mask_value((name,), value) for name, value in manifest.items()}


def format_masked_path(key: ObjectKey, path: FieldPath) -> str:
    """Return `path` in dotted form. In a Secret, a malformed key such as `password:VALUE` is masked."""
    if key.kind != "Secret":
        return format_field_path(path)
    masked_path = tuple(step if _VALID_KEY.fullmatch(str(step)) else "(invalid key)" for step in path)
    return format_field_path(masked_path)
