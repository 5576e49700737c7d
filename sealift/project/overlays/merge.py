"""The merge of a partial manifest into a complete one. No function modifies its arguments."""

from typing import Any

from sealift.core.fields import get_mapping

DIRECTIVE_KEY = "$patch"
DIRECTIVES = ("delete", "replace")


def get_directive(value: object) -> Any:
    """Return the `$patch` value of the mapping `value`, or None."""
    return get_mapping(value).get(DIRECTIVE_KEY)


def merge_patch(base: Any, patch: Any, field_name: str = "", *, keep_nulls: bool = False) -> Any:
    """Return `base` with `patch` applied. `field_name` is the key under which both are stored.

    With `keep_nulls`, a key that is removed from a mapping outside any list stays as null, for a later merge.
    """
    if isinstance(patch, list):
        return _merge_lists(base if isinstance(base, list) else [], patch, field_name)
    if not isinstance(patch, dict):
        return patch
    merged = dict(base) if isinstance(base, dict) and get_directive(patch) != "replace" else {}
    for key, value in patch.items():
        if key == DIRECTIVE_KEY:
            continue
        if value is not None and get_directive(value) != "delete":
            merged[key] = merge_patch(merged.get(key), value, key, keep_nulls=keep_nulls)
        elif keep_nulls:
            merged[key] = None
        else:
            merged.pop(key, None)
    return merged


def match_items(base: list[Any], patch: list[Any], field_name: str) -> list[int | None] | None:
    """Return the index in `base` of each item of `patch` (None for a new item), or None if `patch` replaces `base`."""
    base_keys = [_get_merge_key(item, field_name) for item in base]
    patch_keys = [_get_merge_key(item, field_name) for item in patch]
    all_keys = [*base_keys, *patch_keys]
    # The only container of a Knative Service usually has no name.
    if field_name == "containers" and len(base) == len(patch) == 1 and None in all_keys:
        return [0]
    has_duplicates = len(set(base_keys)) < len(base) or len(set(patch_keys)) < len(patch)
    if not patch or None in all_keys or has_duplicates:
        return None
    indexes_by_key = {key: index for index, key in enumerate(base_keys)}
    return [indexes_by_key.get(key) for key in patch_keys]


def _get_merge_key(item: object, field_name: str) -> str | None:
    # One volume can be mounted at several paths.
    key = get_mapping(item).get("mountPath" if field_name == "volumeMounts" else "name")
    return key if isinstance(key, str) else None


def _merge_lists(base: list[Any], patch: list[Any], field_name: str) -> list[Any]:
    base_indexes = match_items(base, patch, field_name)
    if base_indexes is None:
        return [merge_patch(None, item) for item in patch if item != {DIRECTIVE_KEY: "replace"}]
    items = dict(enumerate(base))
    for patch_index, (base_index, item) in enumerate(zip(base_indexes, patch, strict=True)):
        index = len(base) + patch_index if base_index is None else base_index
        if get_directive(item) == "delete":
            items.pop(index, None)
        else:
            items[index] = merge_patch(items.get(index), item)
    return list(items.values())
