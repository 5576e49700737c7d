"""The workflow of `sealift review`: plan each stack at a git revision and in the working tree, and compare them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from sealift.config.paths import PROGRAM_FILES, PROJECT_FILES, locate_site_file
from sealift.core.errors import Finding, SealiftError, add_stack_option, bind_to_stack
from sealift.oci import Pin
from sealift.plan.builder import build_plan_from_files
from sealift.plan.model import Plan
from sealift.review.checkout import BaseCheckout, check_out_base
from sealift.review.config_restarts import find_config_restarts
from sealift.review.failed_updates import find_failed_updates, find_uncertain_updates
from sealift.review.impact import find_cautions, find_restarts
from sealift.review.model import Impact, ProjectReview, StackReview, ValueChange
from sealift.review.pin_conflicts import describe_pin_conflicts
from sealift.review.plan_diff import diff_plans, select_chart_events, share_scopes
from sealift.review.stack_loader import list_reviewable_names, load_base_stack, load_head_stack
from sealift.review.unversioned_inputs import describe_unversioned_path, find_unversioned_inputs
from sealift.review.versions import check_version_upgrades, get_planned_versions


def review_project(root: Path, base_revision: str, stack_names: Sequence[str] = ()) -> ProjectReview:
    """Compare the project at `root` with `base_revision`, for `stack_names` or by default for all stacks.

    An error in one stack becomes a failure in its review.

    Raises:
        SealiftError: The revision does not exist, or the stack files of either revision cannot be located.
    """
    with check_out_base(root, base_revision) as checkout:
        base_names = _list_base_names(checkout)
        if not stack_names:
            stack_names = list(dict.fromkeys([*list_reviewable_names(root), *base_names]))
        reviews = [_review_stack(root, checkout, name) for name in stack_names]
        changed_program_files = _list_changed_program_files(root, checkout.project_directory)
    for review in reviews:
        review.failures = bind_to_stack(review.failures, review.stack)
    return ProjectReview(changed_program_files, [review for review in reviews if not review.is_empty])


def _list_base_names(checkout: BaseCheckout) -> list[str]:
    """Return the reviewable names at the base revision. Raise if its stack files cannot be located."""
    root = checkout.project_directory
    try:
        config_directory = Path(locate_site_file(root, "*")).parent
    except SealiftError as error:
        raise SealiftError.from_findings(_describe_base_error(checkout, error)) from None
    if not checkout.contains(root / config_directory):
        raise SealiftError.from_findings([describe_unversioned_path(checkout, str(config_directory))])
    return list_reviewable_names(root)


def _list_changed_program_files(root: Path, base_root: Path) -> list[str]:
    """Return the program files of the base revision that are edited or deleted. Line endings are ignored."""
    base_names = [name for name in dict.fromkeys([*PROGRAM_FILES, *PROJECT_FILES]) if (base_root / name).exists()]
    return [name for name in base_names if _read_lines(base_root / name) != _read_lines(root / name)]


def _read_lines(path: Path) -> list[bytes]:
    return path.read_bytes().splitlines() if path.is_file() else []


def _describe_base_error(checkout: BaseCheckout, error: SealiftError) -> Iterator[Finding]:
    hint = "Give --base the last revision that was installed, or run `pulumi preview` to see the changes."
    for finding in error.findings:
        reason = f"{finding.location}: {finding.message}".replace(f"{checkout.project_directory}/", "")
        message = f"the base cannot be planned, so deletions and restarts cannot be listed: {reason}"
        yield Finding(f"--base {checkout.revision}", message, hint, code="invalid-base-revision")


def _review_stack(root: Path, checkout: BaseCheckout, name: str) -> StackReview:
    review = StackReview(name)
    try:
        new_stack, unset_secret_names = load_head_stack(root, name)
        new_plan = build_plan_from_files(new_stack) if new_stack else None
    except SealiftError as error:
        review.failures += error.findings
        return review

    try:
        old_stack = load_base_stack(checkout, name)
        if old_stack:
            review.failures += find_unversioned_inputs(checkout, old_stack)
        if old_stack and new_stack:
            review.failures += check_version_upgrades(old_stack, new_stack)
        old_plan = build_plan_from_files(old_stack) if old_stack else None
    except SealiftError as error:
        review.failures += _describe_base_error(checkout, error)
        return review

    if not (old_plan or new_plan):
        hint = "Omit -s to review all stacks."
        review.failures.append(Finding(name, "there is no such stack", hint, code="stack-not-found"))
        return review
    _add_plan_comparison(review, old_plan, new_plan)
    if new_stack and (review.changes or review.images):
        review.cautions += describe_pin_conflicts(new_stack)
    if review.changes:
        for secret_name in unset_secret_names:
            review.cautions.append(Impact(t"`pulumi up` stops until the site has the secret {secret_name}."))
    return review


def _add_plan_comparison(review: StackReview, old_plan: Plan | None, new_plan: Plan | None) -> None:
    if old_plan and new_plan:
        old_plan, new_plan = share_scopes(old_plan, new_plan)
        review.failures += find_failed_updates(old_plan, new_plan)
        review.cautions += find_uncertain_updates(old_plan, new_plan)
        review.cautions += find_cautions(old_plan, new_plan)
    elif old_plan:
        command = add_stack_option("`pulumi destroy`", review.stack).strip("`")
        review.cautions.append(
            Impact(t"The stack's files are deleted. Run {command} first, or its resources stay in the cluster.")
        )
    if new_plan:
        new_plan = select_chart_events(old_plan, new_plan)
    review.changes = diff_plans(old_plan, new_plan)
    review.restarts = list(find_restarts(review.changes))
    if new_plan:
        review.restarts += find_config_restarts(review.changes, new_plan)
    review.versions = _diff_values(get_planned_versions(old_plan), get_planned_versions(new_plan))
    _add_image_comparison(review, old_plan.pins if old_plan else [], new_plan.pins if new_plan else [])


def _add_image_comparison(review: StackReview, old_pins: list[Pin], new_pins: list[Pin]) -> None:
    old_digests = {pin.source: pin.digest for pin in old_pins}
    new_digests = {pin.source: pin.digest for pin in new_pins}
    review.images = _diff_values(old_digests, new_digests)
    old_blobs = {*pin.blobs for pin in old_pins}
    blob_sizes = {**pin.blobs for pin in new_pins}
    review.all_bytes = sum(blob_sizes.values())
    review.new_bytes = sum(size for digest, size in blob_sizes.items() if digest not in old_blobs)


def _diff_values(old_values: dict[str, str], new_values: dict[str, str]) -> dict[str, ValueChange]:
    changes = {key: ValueChange(old_values.get(key), new_values.get(key)) for key in old_values | new_values}
    return {key: change for key, change in changes.items() if change.old != change.new}
