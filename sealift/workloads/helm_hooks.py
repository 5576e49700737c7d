"""Helm hooks in rendered charts. `helm template` prints every hook, whichever event it belongs to."""

import re
from dataclasses import dataclass
from typing import Literal

from sealift.core.document import Document
from sealift.core.fields import get_field
from sealift.kubernetes.objects import KubernetesObject

HOOK_ANNOTATION = "helm.sh/hook"

type HookPhase = Literal["pre", "post"]

_PHASES: tuple[HookPhase, ...] = ("pre", "post")
# `test-success` and `test-failure` are the Helm 2 names, which charts still use.
_SKIPPED_EVENTS = frozenset(
    {"pre-delete", "post-delete", "pre-rollback", "post-rollback", "test", "test-success", "test-failure"}
)


@dataclass(frozen=True)
class Hook:
    """One phase of an install or upgrade hook.

    Attributes:
        document: The manifest.
        phase: Whether the hook runs before or after the chart's other objects.
        events: "install", "upgrade", or both.
        weight: Hooks with a lower weight run first.
        delete_policies: The values of `helm.sh/hook-delete-policy`, or Helm's default, "before-hook-creation".
    """

    document: Document
    phase: HookPhase
    events: frozenset[str]
    weight: int
    delete_policies: frozenset[str]


def is_skipped_hook(manifest: KubernetesObject) -> bool:
    """Return whether Helm would create `manifest` only for a delete, a rollback or a test."""
    events = _split_annotation(manifest, HOOK_ANNOTATION)
    return bool(events) and events <= _SKIPPED_EVENTS


def is_hook(manifest: KubernetesObject) -> bool:
    """Return whether `manifest` names any hook event, known or not. Helm never applies it as an ordinary object."""
    return bool(_split_annotation(manifest, HOOK_ANNOTATION))


def parse_hooks(document: Document) -> list[Hook]:
    """Return one hook for each phase of an install or upgrade in which Helm would create `document`."""
    annotated_events = _split_annotation(document.data, HOOK_ANNOTATION)
    weight_text = str(get_field(document.data, "metadata", "annotations", "helm.sh/hook-weight"))
    weight = int(weight_text) if re.fullmatch(r"[-+]?[0-9]{1,18}", weight_text) else 0  # As in Helm.
    delete_policies = _split_annotation(document.data, "helm.sh/hook-delete-policy")
    hooks = []
    for phase in _PHASES:
        if events := frozenset(event for event in ("install", "upgrade") if f"{phase}-{event}" in annotated_events):
            hooks.append(Hook(document, phase, events, weight, delete_policies or frozenset({"before-hook-creation"})))
    return hooks


def _split_annotation(manifest: KubernetesObject, key: str) -> frozenset[str]:
    annotation = get_field(manifest, "metadata", "annotations", key)
    if not isinstance(annotation, str):
        return frozenset()
    return frozenset(value.strip().lower() for value in annotation.split(",")) - {""}
