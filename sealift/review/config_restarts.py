"""The workloads that restart because a ConfigMap or Secret that their pods read changes."""

from collections.abc import Iterator

from sealift.kubernetes.config_references import (
    CONFIG_DATA_FIELDS,
    get_pod_metadata_path,
    is_config_source,
    is_restart_disabled,
    list_config_references,
)
from sealift.kubernetes.objects import ObjectKey
from sealift.plan.model import Plan
from sealift.review.model import Impact, ResourceChange


def find_config_restarts(changes: list[ResourceChange], new_plan: Plan) -> Iterator[Impact]:
    """Yield each existing workload of `new_plan` that reads an earlier object whose data is among `changes`."""
    changes_by_object = {(change.kind, change.name): change for change in changes}
    changed_sources: set[ObjectKey] = set()
    for manifest in new_plan.iter_objects():
        key = ObjectKey.from_object(manifest)
        change = changes_by_object.get((key.kind, key.namespaced_name))
        if change and change.action == "create":
            continue
        if change and is_config_source(manifest) and change.has_change_under(*CONFIG_DATA_FIELDS):
            changed_sources.add(key)
        elif changed_sources and get_pod_metadata_path(manifest) and not is_restart_disabled(manifest):
            for source in list_config_references(manifest):
                if source in changed_sources:
                    yield Impact(t"{key}, because {source} changes.")
