"""Rules for the data and pod specs of any manifest."""

import re
from collections.abc import Iterator

from sealift.core.fields import FieldPath, get_field, get_mapping, iter_leaves, select_fields
from sealift.kubernetes.kinds import CONFIG_MAP, RUNTIME_COMPONENT, SECRET, SERVING_GROUP, get_group_kind
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.pod_specs import find_pod_specs
from sealift.kubernetes.violation import Violation
from sealift.workloads.rules.context import RuleContext
from sealift.workloads.secret_references import SECRET_REFERENCE_PATTERN, SECRET_VALUE_FIELDS

_BASE64_PATTERN = re.compile(r"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_REFERENCE_PREFIX = "${sealift:"


def create_string_violation(path: FieldPath) -> Violation:
    """Return the violation for a field at `path` that is not a string."""
    return Violation(path, "expected a string", "Write the value in quotes.", "wrong-type")


def create_mapping_violation(path: FieldPath) -> Violation:
    """Return the violation for a field at `path` that is not a mapping."""
    return Violation(path, "expected a mapping", "Write the entries as `key: value`, with no dashes.", "wrong-type")


def check_built_in_values(manifest: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Check common mistakes and the fields that sealift changes, because built-in kinds have no CRD."""
    group, kind = get_group_kind(manifest)
    if (group, kind) in (SECRET, CONFIG_MAP):
        yield from _check_data_fields(manifest)
    # Another operator may supply the image of a container in its custom resource.
    requires_images = "." not in group or group == SERVING_GROUP
    # The top level is included, because a ServiceAccount has `imagePullSecrets` there.
    for path, pod_spec in (((), manifest), *find_pod_specs(manifest)):
        yield from _check_pull_secret_entries(pod_spec, path)
        if requires_images:
            yield from _check_container_images(pod_spec, path)
        for value_path, value in select_fields(pod_spec, "containers.*.env.*.value", path):
            if not isinstance(value, str):
                yield create_string_violation(value_path)


def check_secret_references(manifest: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject a secret reference that would not be substituted: one that is malformed or outside a Secret's values."""
    is_secret = get_group_kind(manifest) == SECRET
    for path, value in iter_leaves(manifest):
        if not isinstance(value, str) or _REFERENCE_PREFIX not in value:
            continue
        if not is_secret or path[0] not in SECRET_VALUE_FIELDS:
            message = "a secret reference is allowed only in a Secret's values"
            hint = "Put the reference in a Secret, and use that with `secretKeyRef` or a volume."
            yield Violation(path, message, hint, "misplaced-secret-reference")
        elif _REFERENCE_PREFIX in SECRET_REFERENCE_PATTERN.sub("", value):
            message = "the secret reference is malformed, and would not be substituted"
            yield Violation(path, message, "Write it as ${sealift:secrets.NAME}.", "malformed-secret-reference")


def check_extended_resources(manifest: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Reject a request for an extended resource, such as a GPU, that has no equal limit."""
    for path, resources in _find_container_resources(manifest):
        for name, request in get_mapping(resources, "requests").items():
            is_extended_resource = "/" in name and "kubernetes.io/" not in name
            limit = get_field(resources, "limits", name)
            if is_extended_resource and str(limit) != str(request):
                message = f"Kubernetes starts no pod whose request for {name} differs from its limit"
                hint = f"Write `{name}: {request}` under `limits`."
                yield Violation((*path, "requests", name), message, hint, "gpu-without-limit")


def _find_container_resources(manifest: KubernetesObject) -> Iterator[tuple[FieldPath, object]]:
    if get_group_kind(manifest) == RUNTIME_COMPONENT:
        yield from select_fields(manifest, "spec.resources")
        return
    for path, pod_spec in find_pod_specs(manifest):
        yield from select_fields(pod_spec, "containers.*.resources", path)


def _check_data_fields(manifest: KubernetesObject) -> Iterator[Violation]:
    for field in SECRET_VALUE_FIELDS:
        entries = manifest.get(field, {})
        if not isinstance(entries, dict):
            yield create_mapping_violation((field,))
            continue
        requires_base64 = manifest["kind"] == "Secret" and field == "data"
        for key, value in entries.items():
            if not isinstance(value, str):
                yield create_string_violation((field, key))
            elif requires_base64 and not _is_base64_or_reference(value):
                hint = "Encode the value, or move it to `stringData`."
                yield Violation((field, key), "the value is not base64", hint, "invalid-base64")


def _is_base64_or_reference(value: str) -> bool:
    return bool(SECRET_REFERENCE_PATTERN.search(value) or _BASE64_PATTERN.fullmatch("".join(value.split())))


def _check_pull_secret_entries(pod_spec: KubernetesObject, path: FieldPath) -> Iterator[Violation]:
    entries = pod_spec.get("imagePullSecrets", [])
    if not isinstance(entries, list) or not all(isinstance(get_field(entry, "name"), str) for entry in entries):
        hint = "Write each entry as `- name: my-secret`."
        yield Violation((*path, "imagePullSecrets"), "expected a list of names", hint, "invalid-pull-secrets")


def _check_container_images(pod_spec: KubernetesObject, path: FieldPath) -> Iterator[Violation]:
    for container_path, container in select_fields(pod_spec, "containers.*", path):
        if not isinstance(get_field(container, "image"), str):
            yield Violation((*container_path, "image"), "the container names no image", "Add one.", "missing-image")
