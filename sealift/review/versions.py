"""The versions of Knative and the operators in two revisions, and whether the upgrade between them is supported."""

from collections.abc import Iterator

from sealift.core.errors import Finding
from sealift.knative.compatibility import check_upgrade_path
from sealift.plan.contract import build_knative_contract
from sealift.plan.model import Plan
from sealift.project.stack import Stack

KNATIVE_OPERATOR = "Knative Operator"
CHART_PREFIX = "Chart "


def get_planned_versions(plan: Plan | None) -> dict[str, str]:
    """Return the version of each product that `plan` installs, by a name that is a key of `review --json`."""
    if not plan:
        return {}
    versions = {
        KNATIVE_OPERATOR: plan.operator.version if plan.operator else None,
        "Serving": plan.serving.version if plan.serving else None,
        "Eventing": plan.eventing.version if plan.eventing else None,
        "Runtime Component Operator": plan.rco_version,
    }
    versions |= {f"{CHART_PREFIX}{group.chart.name}": group.chart.version for group in plan.groups if group.chart}
    return {name: version for name, version in versions.items() if version}


def check_version_upgrades(old_stack: Stack, new_stack: Stack) -> Iterator[Finding]:
    """Yield a finding for each unsupported version change. Only the locks are read, so the base may be invalid."""
    old = build_knative_contract(old_stack)
    new = build_knative_contract(new_stack)
    upgrades = [
        (KNATIVE_OPERATOR, old.operator, new.operator, []),
        ("Serving", old.serving, new.serving, new.carries.get("serving", [])),
        ("Eventing", old.eventing, new.eventing, new.carries.get("eventing", [])),
    ]
    for name, old_version, new_version, supported_versions in upgrades:
        if old_version and new_version:
            yield from check_upgrade_path(name, old_version, new_version, supported_versions)
