"""Offline validation of workloads, which reports all findings in one pass."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from sealift.core.document import Document
from sealift.core.errors import Finding
from sealift.kubernetes.images.mention import ImageMention
from sealift.kubernetes.images.scanner import find_container_mentions
from sealift.kubernetes.kinds import GroupKind, get_defined_kind
from sealift.kubernetes.objects import KubernetesObject, ObjectKey
from sealift.kubernetes.serialization import check_manifest_values
from sealift.kubernetes.violation import Violation
from sealift.workloads.dockerfile import validate_dockerfiles
from sealift.workloads.environment import WorkloadEnvironment
from sealift.workloads.image_policy import ImagePolicy, check_image_names
from sealift.workloads.kserve_images import check_runtime_tags
from sealift.workloads.rules.catalog import get_rules
from sealift.workloads.rules.context import RuleContext
from sealift.workloads.rules.core_kinds import check_core_manifest, check_secret_keys
from sealift.workloads.rules.custom_resources import check_custom_resource
from sealift.workloads.rules.reserved_objects import check_reserved_key


def validate_workloads(workloads: Sequence[Document], environment: WorkloadEnvironment) -> list[Finding]:
    """Return every error in `workloads` that can be detected without a cluster, without duplicates."""
    manifests = {ObjectKey.from_object(document.data): document.data for document in workloads}
    context = RuleContext(environment, manifests)
    crds = {get_defined_kind(crd): crd for crd in environment.crds}
    first_definitions: dict[ObjectKey, Document] = {}
    policy = ImagePolicy(environment.contents, environment.lock)
    findings: list[Finding] = []
    for document in workloads:
        # These two end the validation of a manifest. An invalid key of a Secret can contain the value, and other rules
        # print keys. The fields of a reserved object are irrelevant.
        if violations := [*check_secret_keys(document.data), *check_reserved_key(document.data, context)]:
            findings += [violation.to_finding(document) for violation in violations]
            continue
        first_definition = first_definitions.setdefault(ObjectKey.from_object(document.data), document)
        for violation in _check_document(document, first_definition, crds, context):
            findings.append(violation.to_finding(document))
        findings += validate_dockerfiles(document, policy)
    findings += check_image_names(_list_container_images(workloads, policy))
    if policy.uses_discovery:
        findings += check_runtime_tags(workloads, policy)
    return list(dict.fromkeys(findings))


def _list_container_images(workloads: Iterable[Document], policy: ImagePolicy) -> list[tuple[Document, ImageMention]]:
    return [
        (document, mention)
        for document in workloads
        for mention in find_container_mentions(document.data)
        if policy.is_external(mention.image)
    ]


def _check_document(
    document: Document, first_definition: Document, crds: Mapping[GroupKind, KubernetesObject], context: RuleContext
) -> Iterator[Violation]:
    manifest = document.data
    key = ObjectKey.from_object(manifest)
    yield from check_custom_resource(manifest, crds)
    yield from check_core_manifest(manifest)
    yield from check_manifest_values(manifest)
    if first_definition is not document:
        message = f"{key} is also defined at {first_definition.format_location()}"
        yield Violation((), message, "Remove or rename one of the two.", "duplicate-object")
    for rule in get_rules(key.group_kind):
        yield from rule.check(manifest, context)
