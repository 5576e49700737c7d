"""Validation of a manifest against the CRDs that the stack installs."""

from collections.abc import Iterator, Mapping

from sealift.core.fields import get_field, get_mapping, select_fields
from sealift.core.formatting import suggest_closest_match
from sealift.kubernetes.crd_validation import InvalidSchemaError, find_schema_violations
from sealift.kubernetes.kinds import RCO_GROUP, GroupKind, get_group_kind, is_eventing_group
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.violation import Violation
from sealift.workloads.rules.context import RuleContext

_REMOVED_RCO_GROUP = "app.stacks"
_SEPARATELY_CHECKED_PATHS = (("apiVersion",), ("kind",), ("metadata",), ("status",))


def check_custom_resource(
    manifest: KubernetesObject, crds: Mapping[GroupKind, KubernetesObject]
) -> Iterator[Violation]:
    """Check the group, kind, version and fields of `manifest`. A group that `crds` do not define is accepted."""
    group, kind = get_group_kind(manifest)
    if group == _REMOVED_RCO_GROUP:
        message = f"operators since 0.8 do not serve the API group {group}"
        yield Violation(("apiVersion",), message, f"Write {RCO_GROUP}/v1, and check the fields.", "removed-api-group")
    if (group, kind) in crds:
        yield from _check_against_crd(manifest, crds[group, kind])
    else:
        yield from _check_undefined_kind(group, kind, crds)


def check_against_workload_crd(manifest: KubernetesObject, context: RuleContext) -> Iterator[Violation]:
    """Check the version and fields of a custom resource whose CRD is among the stack's manifests."""
    crd = context.workload_crds.get(get_group_kind(manifest))
    if crd is None:
        return
    try:
        violations = list(_check_against_crd(manifest, crd))
    except InvalidSchemaError:
        message = f"the schema in the CustomResourceDefinition {crd['metadata']['name']} is malformed"
        violations = [Violation(("kind",), message, "Correct its `openAPIV3Schema`.", "invalid-crd-schema")]
    for violation in violations:
        # Many CRDs declare no fields for the `metadata` of a template, and their own examples set some.
        if violation.code != "unknown-field" or violation.path[-2:-1] != ("metadata",):
            yield violation


def _check_undefined_kind(group: str, kind: str, crds: Mapping[GroupKind, KubernetesObject]) -> Iterator[Violation]:
    kinds_in_group = [crd_kind for crd_group, crd_kind in crds if crd_group == group]
    groups_with_kind = [crd_group for crd_group, crd_kind in crds if crd_kind == kind]
    if kinds_in_group:
        hint = suggest_closest_match(kind, kinds_in_group)
        if is_eventing_group(group):
            hint += " Optional sources come with `knative.eventing.sources`."
        yield Violation(("kind",), f"{group} has no kind {kind} in this stack", hint, "unknown-kind")
    elif groups_with_kind and kind.startswith("Runtime"):  # Knative's kinds, such as Service, exist in many groups.
        message = f"{kind} belongs to {groups_with_kind[0]}"
        yield Violation(("apiVersion",), message, "Correct the API group.", "wrong-api-group")


def _check_against_crd(manifest: KubernetesObject, crd: KubernetesObject) -> Iterator[Violation]:
    group, _, version = manifest["apiVersion"].rpartition("/")
    crd_versions = (crd_version for _, crd_version in select_fields(crd, "spec.versions.*"))
    served_versions = {
        str(get_field(crd_version, "name")): crd_version
        for crd_version in crd_versions
        if get_field(crd_version, "served")
    }
    if version not in served_versions:
        api_versions = " or ".join(f"{group}/{name}" for name in served_versions)
        message = f"the version of {manifest['kind']} that this stack installs has no {version}"
        hint = f"Write {api_versions}, or change the version in contents.yaml."
        yield Violation(("apiVersion",), message, hint, "unserved-api-version")
    elif schema := get_mapping(served_versions[version], "schema", "openAPIV3Schema"):
        fields = {name: value for name, value in manifest.items() if name not in ("apiVersion", "kind", "metadata")}
        if group == RCO_GROUP and get_field(fields, "spec") is None:
            fields["spec"] = {}  # The CRD makes `spec` optional, but the operator requires it.
        for violation in find_schema_violations(fields, schema):
            if violation.path not in _SEPARATELY_CHECKED_PATHS:  # A schema can list these as required.
                yield violation
