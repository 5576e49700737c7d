"""Patches of KnativeServing and KnativeEventing, which are merged into the `spec` settings of the contents."""

from pydantic import ValidationError

from sealift.config.contents import Contents, Knative
from sealift.core.document import Document
from sealift.core.errors import SealiftError
from sealift.core.fields import get_field, get_mapping, iter_leaves
from sealift.kubernetes.kinds import get_group_kind
from sealift.project.overlays.merge import merge_patch
from sealift.project.overlays.patched_document import PatchedDocument

_COMPONENTS_BY_KIND = {
    ("operator.knative.dev", "KnativeServing"): "serving",
    ("operator.knative.dev", "KnativeEventing"): "eventing",
}
_IDENTITY_PATHS = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))


def is_knative_patch(manifest: Document) -> bool:
    """Return whether `manifest` is a KnativeServing or a KnativeEventing."""
    return get_group_kind(manifest.data) in _COMPONENTS_BY_KIND


def apply_knative_patch(contents: Contents, document: Document, patch: Document) -> tuple[Contents, Document]:
    """Return `contents` and their source `document`, with the `spec` of `patch` merged into the component's."""
    component_name = _COMPONENTS_BY_KIND[get_group_kind(patch.data)]
    component = getattr(contents.knative, component_name, None)
    if contents.knative is None or component is None:
        message = f"the patch's target does not exist: the contents install no {patch.data['kind']}"
        hint = f"Set knative.{component_name} in contents.yaml, or remove the patch."
        raise SealiftError(patch.format_location("kind"), message, hint, code="patch-target-missing")
    _validate_patch(patch, f"knative-{component_name}")

    # The operator accepts a ConfigMap's name with and without the prefix, so both spellings must merge.
    base_spec = dict(component.spec)
    patch_names = {name.removeprefix("config-"): name for name in get_mapping(patch.data, "spec", "config")}
    if base_config := get_mapping(base_spec, "config"):
        base_spec["config"] = {
            patch_names.get(name.removeprefix("config-"), name): entries for name, entries in base_config.items()
        }
    spec = merge_patch(base_spec, get_mapping(patch.data, "spec"), keep_nulls=True)
    knative = contents.knative.model_copy(update={component_name: component.model_copy(update={"spec": spec})})
    try:
        Knative.model_validate(knative)
    except ValidationError as error:
        message = error.errors()[0]["msg"]
        raise SealiftError(
            patch.format_location("spec"), message, "Remove the setting.", code="invalid-knative-patch"
        ) from None
    spec_path = ("knative", component_name, "spec")
    data = merge_patch(document.data, {"knative": {component_name: {}}})
    data["knative"][component_name]["spec"] = spec
    patched_document = PatchedDocument(
        document.name, data, document.node, patch=patch, base=document, spec_path=spec_path
    )
    return contents.model_copy(update={"knative": knative}), patched_document


def _validate_patch(patch: Document, expected_name: str) -> None:
    for field_name in ("name", "namespace"):
        value = get_field(patch.data, "metadata", field_name, default=expected_name)
        if value != expected_name:
            message = f"the patch's target does not exist: no {patch.data['kind']} has the {field_name} {value}"
            location = patch.format_location("metadata", field_name)
            raise SealiftError(location, message, f"Did you mean {expected_name}?", code="patch-target-missing")
    has_spec_mapping = isinstance(patch.data.get("spec"), dict)
    for path, _ in iter_leaves(patch.data):
        if path not in _IDENTITY_PATHS and not (path[0] == "spec" and has_spec_mapping):
            message = f"an overlay can patch only the fields under the `spec` of {patch.data['kind']}"
            raise SealiftError(patch.format_location(*path), message, "Remove the field.", code="invalid-knative-patch")
