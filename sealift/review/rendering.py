"""The output of `sealift render`: a plan's objects as one YAML stream."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

from sealift.core.errors import SealiftError
from sealift.core.formatting import suggest_closest_match
from sealift.core.yaml_writer import dump_yaml
from sealift.plan.builder import build_plan_from_files
from sealift.plan.model import Plan
from sealift.review.masking import SecretMask
from sealift.review.stack_loader import list_reviewable_names, load_head_stack


def render_stack(root: Path, name: str) -> str:
    """Return the objects of the stack or contents `name` as YAML documents, with secrets masked.

    Raises:
        SealiftError: There is no such stack, or it cannot be planned.
    """
    stack, _ = load_head_stack(root, name)
    if stack is None:
        hint = suggest_closest_match(name, list_reviewable_names(root))
        raise SealiftError(name, "there is no such stack", hint, code="stack-not-found")
    return "".join(_render_steps(build_plan_from_files(stack)))


def _render_steps(plan: Plan) -> Iterator[str]:
    """Yield one document for each object. Comments name the steps, and describe the operator's Helm release."""
    mask = SecretMask.from_objects(plan.iter_objects(include_hub=True))
    for step in plan.steps:
        for title, manifests in ((step.title, step.objects), (f"{step.title}, in the hub's cluster", step.hub_objects)):
            for manifest in manifests:
                yield f"---\n{_format_comment(title)}{dump_yaml(mask.mask_object(manifest))}"
        if step.name == "knative-operator" and plan.operator:
            release = dump_yaml({"chart": plan.operator.chart, "values": plan.operator.values})
            yield _format_comment(f"{step.title} is a Helm release, whose objects are not listed:\n{release}")


def _format_comment(text: str) -> str:
    return textwrap.indent(text.rstrip("\n"), "# ", lambda _line: True) + "\n"
