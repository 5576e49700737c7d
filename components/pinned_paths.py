"""The paths at which the providers open the files of a stack whose contents are pinned."""

import filecmp
from dataclasses import replace

from sealift.config.pinned_contents import get_pinned_prefix
from sealift.plan.model import Plan
from sealift.project.stack import Stack


def resolve_pinned_paths(plan: Plan, stack: Stack) -> Plan:
    """Return `plan` with its chart and build contexts in the pinned copy of the contents, if `stack` has one.

    The chart keeps its path under `stacks/` if that file is identical, because another path causes a Helm upgrade.
    """
    directory = stack.contents_directory
    if directory.project_root == stack.project_root:
        return plan
    prefix = get_pinned_prefix(stack.name)
    if plan.operator:
        shared_chart = stack.project_root / plan.operator.chart
        pinned_chart = directory.project_root / plan.operator.chart
        if not (shared_chart.is_file() and filecmp.cmp(shared_chart, pinned_chart, shallow=False)):
            chart_path = f"./{prefix}{plan.operator.chart.removeprefix('./')}"
            plan = replace(plan, operator=replace(plan.operator, chart=chart_path))
    if plan.workloads:
        builds = [
            replace(build, path_prefix=prefix) if build.dockerfile.startswith(f"stacks/{directory.name}/") else build
            for build in plan.workloads.builds
        ]
        plan = replace(plan, workloads=replace(plan.workloads, builds=builds))
    return plan
