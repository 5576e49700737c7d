"""Whether a chart's planned revision is an install or an upgrade, which decides the hooks that run."""

from dataclasses import replace

from sealift.cluster.snapshot import ClusterSnapshot
from sealift.core.fields import get_field
from sealift.plan.groups import ChartEvent, PlannedGroup, create_release_record
from sealift.plan.model import Plan
from sealift.workloads.groups import ChartRelease


def resolve_chart_events(plan: Plan, snapshot: ClusterSnapshot) -> Plan:
    """Return `plan` with `resolve_chart_event` applied to each of its groups."""
    return plan.map_groups(lambda group: resolve_chart_event(group, snapshot))


def resolve_chart_event(group: PlannedGroup, snapshot: ClusterSnapshot) -> PlannedGroup:
    """Return `group` with the `event` that the cluster's release record implies, if the group is a chart."""
    if group.chart is None:
        return group
    return replace(group, event=_read_event(group.chart, snapshot))


def _read_event(chart: ChartRelease, snapshot: ClusterSnapshot) -> ChartEvent:
    """The record is written last, so a failed install is repeated as an install, also with other values."""
    record = get_field(snapshot.get_live_object(create_release_record(chart, None)), "data")
    if not record:
        return "install"
    is_first_revision = record.get("digest") == chart.digest and record.get("event") == "install"
    return "install" if is_first_revision else "upgrade"
