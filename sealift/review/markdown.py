"""Renders a review as one pull request comment. Users' text appears only as code, where it cannot link or mention."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sealift.core.errors import Finding
from sealift.core.formatting import format_size, format_truncated_list, truncate_list
from sealift.kubernetes.objects import RETAINED_KINDS
from sealift.review.model import ACCOUNTS_KIND, IMAGES_KIND, ProjectReview, ResourceChange, StackReview, ValueChange

MAX_COMMENT_BYTES = 65_000  # GitHub accepts 65,536 characters, which leaves room for `_TRUNCATION_NOTICE`.

_MAX_LINE_LENGTH = 400
_MAX_ADDED_NAME_COUNT = 20  # For each kind.
_SHORT_DIGEST_LENGTH = len("sha256:") + 12
_TRUNCATION_NOTICE = "\n_The rest does not fit in a comment. `sealift review --json` prints it all._\n"
_ACTION_SYMBOLS = {"create": "+", "update": "~", "replace": "±", "delete": "-"}
# The heading of a resource, or the list of images, already shows these.
_REDUNDANT_PATHS = ("images", "kind", "metadata.name", "metadata.namespace")


class _Limits(NamedTuple):
    """The number of entries in each list, and of lines in each collapsed diff. With 0 lines the diffs are omitted."""

    max_list_entries: int
    max_diff_lines: int


_DECREASING_LIMITS = (
    _Limits(2000, 2000),
    _Limits(200, 200),
    _Limits(50, 30),
    _Limits(50, 0),
    _Limits(10, 0),
    _Limits(2, 0),
)


def render_markdown(review: ProjectReview) -> str:
    """Return `review` as Markdown that fits in a comment. Stacks with failures come first.

    If the text is too long, the diffs are shortened and dropped first, then the lists, and then the last stacks.
    """
    header = "## sealift review\n\n"
    if review.changed_program_files:
        file_names = ", ".join(_format_code(name) for name in review.changed_program_files)
        header += f"**The program itself changes, and that is not diffed here.** Read {file_names}.\n\n"
    if not review.stacks:
        return f"{header}No stack changes.\n"

    stack_reviews = sorted(review.stacks, key=lambda stack_review: not stack_review.failures)
    for limits in _DECREASING_LIMITS:
        sections = ["\n".join(_render_stack(stack_review, limits)) for stack_review in stack_reviews]
        comment = header + "\n".join(sections)
        if _fits_in_comment(comment):
            return comment if limits.max_diff_lines else comment + _TRUNCATION_NOTICE
    while not _fits_in_comment(comment):
        sections.pop()
        comment = header + "\n".join(sections)
    return comment + _TRUNCATION_NOTICE


def _fits_in_comment(text: str) -> bool:
    return len(text.encode()) <= MAX_COMMENT_BYTES


def _render_stack(review: StackReview, limits: _Limits) -> Iterator[str]:
    yield f"### Stack {_format_code(review.stack)}\n"
    lists = {
        "Rejected": [_format_failure(finding) for finding in review.failures],
        "Versions": [_format_version_change(name, change) for name, change in review.versions.items()],
        "Deleted or replaced": [_format_removal(change) for change in review.changes if _is_removal(change)],
        "Added": _format_additions(review.changes, min(limits.max_list_entries, _MAX_ADDED_NAME_COUNT)),
        "Restarts": [impact.render(_format_code) for impact in review.restarts],
        "Note": [impact.render(_format_code) for impact in review.cautions],
    }
    for title, entries in lists.items():
        yield from _render_list(title, entries, limits.max_list_entries)
    if review.new_bytes:
        yield (
            f"**To transfer:** {format_size(review.new_bytes)} of images with `--since`,"
            f" {format_size(review.all_bytes)} in full.\n"
        )
    if not limits.max_diff_lines:
        return
    image_lines = [*_format_image_diff(source, change) for source, change in review.images.items()]
    yield from _render_collapsed_diff(f"Images: {len(review.images)} changed", image_lines, limits.max_diff_lines)
    action_counts = Counter(change.action for change in review.changes)
    summary = ", ".join(f"{count} to {action}" for action, count in sorted(action_counts.items()))
    resource_lines = [*_format_resource_diff(change) for change in review.changes]
    yield from _render_collapsed_diff(f"Resources: {summary}", resource_lines, limits.max_diff_lines)


def _render_list(title: str, entries: list[str], max_entry_count: int) -> Iterator[str]:
    if not entries:
        return
    yield f"**{title}**"
    for entry in truncate_list(entries, max_entry_count):
        yield f"- {entry}"
    yield ""


def _render_collapsed_diff(title: str, lines: Iterable[str], max_line_count: int) -> Iterator[str]:
    sanitized_lines = [_sanitize_line(line) for line in lines]
    if not sanitized_lines:
        return
    diff = "\n".join(truncate_list(sanitized_lines, max_line_count))
    fence = _create_code_delimiter(diff, min_length=3)
    yield f"<details><summary>{title}</summary>\n\n{fence}diff\n{diff}\n{fence}\n\n</details>\n"


def _format_failure(finding: Finding) -> str:
    problem = f"{finding.location}: {finding.message}"
    return f"{_format_code(problem)} Fix: {_format_code(finding.hint)}"


def _format_version_change(name: str, change: ValueChange) -> str:
    return f"{name}: {_format_code(change.old or 'none')} → {_format_code(change.new or 'none')}"


def _format_additions(changes: list[ResourceChange], max_name_count: int) -> list[str]:
    """Return one entry for each kind of created object, so that a new chart takes a few lines."""
    names_by_kind: dict[str, list[str]] = defaultdict(list)
    for change in changes:
        if change.action == "create" and change.kind not in (ACCOUNTS_KIND, IMAGES_KIND):
            names_by_kind[change.kind].append(_format_code(change.name))
    return [
        f"{_format_code(kind)}: {format_truncated_list(names, max_name_count)}"
        for kind, names in sorted(names_by_kind.items())
    ]


def _is_removal(change: ResourceChange) -> bool:
    return change.action in ("delete", "replace") and change.kind != ACCOUNTS_KIND


def _format_removal(change: ResourceChange) -> str:
    if change.action == "delete":
        outcome = "leaves the stack, and is not deleted." if change.is_retained else "is deleted."
    elif change.kind in RETAINED_KINDS or change.has_keep_policy:
        outcome = "changes an immutable field, and is not deleted."
    elif change.kind == "Job":
        outcome = "is deleted if it still exists, and runs again."
    else:
        outcome = "is deleted and created again."
    return f"{_format_code(change)} {outcome}"


def _format_image_diff(source: str, change: ValueChange) -> Iterator[str]:
    if change.old:
        yield f"- {source}  {change.old[:_SHORT_DIGEST_LENGTH]}"
    if change.new:
        yield f"+ {source}  {change.new[:_SHORT_DIGEST_LENGTH]}"


def _format_resource_diff(change: ResourceChange) -> Iterator[str]:
    yield f"@@ {_ACTION_SYMBOLS[change.action]} {change} @@"
    if change.action == "delete" or change.kind == "CustomResourceDefinition":
        return
    for field_change in change.fields:
        if field_change.is_under(*_REDUNDANT_PATHS):
            continue
        if field_change.old is not None:
            yield f"-   {field_change.path}: {json.dumps(field_change.old, ensure_ascii=False)}"
        if field_change.new is not None:
            yield f"+   {field_change.path}: {json.dumps(field_change.new, ensure_ascii=False)}"


def _format_code(value: object) -> str:
    """Return `value` as a code span that no text in it can close."""
    text = _sanitize_line(str(value)) or " "
    delimiter = _create_code_delimiter(text, min_length=1)
    padding = " " if "`" in text else ""
    return f"{delimiter}{padding}{text}{padding}{delimiter}"


def _sanitize_line(text: str) -> str:
    """Return `text` as one line of printable characters, truncated to `_MAX_LINE_LENGTH`."""
    line = "".join(character if character.isprintable() else " " for character in text[:_MAX_LINE_LENGTH])
    return f"{line}…" if len(text) > _MAX_LINE_LENGTH else line


def _create_code_delimiter(text: str, min_length: int) -> str:
    """Return a run of at least `min_length` backticks that is longer than any run in `text`."""
    longest_run_length = max((len(run) for run in re.findall("`+", text)), default=0)
    return "`" * max(min_length, longest_run_length + 1)
