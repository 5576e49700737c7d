"""Rejects manifests that need something that is installed only after their group."""

from collections.abc import Iterator, Sequence

from sealift.core.document import Document
from sealift.core.errors import Finding
from sealift.kubernetes.image_fields import find_image_fields, is_dockerfile_reference
from sealift.kubernetes.kinds import RCO_GROUP, SERVING_GROUP, get_group_kind, is_eventing_group
from sealift.workloads.groups import ManifestGroup
from sealift.workloads.scopes import find_defined_scopes


def check_group_order(groups: Sequence[ManifestGroup]) -> Iterator[Finding]:
    """Yield a finding for each manifest that cannot be applied at the position of its group in `groups`."""
    defined_kinds = [find_defined_scopes(document.data for document in group.documents).keys() for group in groups]
    for index, group in enumerate(groups[:-1]):
        later_kinds = {*kinds for kinds in defined_kinds[index + 1 :]}
        for document in group.documents:
            api_group, kind = get_group_kind(document.data)
            is_platform_kind = api_group in (SERVING_GROUP, RCO_GROUP) or is_eventing_group(api_group)
            if is_platform_kind and group.stage == "prerequisites":
                message = f"a {kind} of {api_group} needs a controller that is installed after the prerequisites"
                hint = "Set `stage: workloads` on the chart." if group.chart else "Move the manifest to workloads/."
                yield document.create_finding(("kind",), message, hint, code="kind-installed-later")
            elif (api_group, kind) in later_kinds:
                message = f"the CRD of {kind} is installed after this manifest"
                hint = "List the chart that has the CRD earlier in `charts`, or move the manifest to a later group."
                yield document.create_finding(("kind",), message, hint, code="kind-installed-later")
            yield from _check_no_builds(document)


def _check_no_builds(document: Document) -> Iterator[Finding]:
    for image_field in find_image_fields(document.data):
        if is_dockerfile_reference(image_field.image):
            message = f"{image_field.image} is a Dockerfile, and only the manifests in workloads/ can have one"
            hint = "Move the manifest to workloads/, or name an image."
            yield document.create_finding(image_field.path, message, hint, code="build-outside-workloads")
