"""The defaults that Serving's webhook writes into the containers of a revision template.

The webhook skips them in an update that keeps the revision name, and server-side apply replaces the whole list of
containers. So Serving denies every such update, even of `traffic`, unless the manifest contains these defaults.
"""

import itertools
import re

from sealift.core.fields import get_mapping, select_fields
from sealift.kubernetes.objects import KubernetesObject
from sealift.workloads.environment import WorkloadEnvironment

PROBE_FIELDS = ("livenessProbe", "readinessProbe", "startupProbe")
PROBE_HANDLERS = ("httpGet", "tcpSocket", "exec", "grpc")
WRITABLE_VOLUME_SOURCES = frozenset({"emptyDir", "persistentVolumeClaim", "ephemeral"})

_CONTAINER_DEFAULT_KEY = re.compile(r".*container-name-template|revision-.*-(request|limit)")


def has_standard_container_defaults(environment: WorkloadEnvironment) -> bool:
    """Return whether the stack's Serving is known to write only the defaults of `set_container_defaults`."""
    if environment.serving_config is None or environment.features is None:
        return False
    has_secure_defaults = environment.features.get("secure-pod-defaults", "disabled").lower() != "disabled"
    default_keys = environment.serving_config.get("defaults", {})
    return not has_secure_defaults and not any(_CONTAINER_DEFAULT_KEY.fullmatch(key) for key in default_keys)


def set_container_defaults(template: KubernetesObject) -> None:
    """Write the defaults that do not depend on Serving's config into the containers of a valid `template`."""
    pod_spec = get_mapping(template, "spec")
    containers = pod_spec.get("containers", [])
    init_containers = pod_spec.get("initContainers", [])
    used_names = {container.get("name") for container in (*containers, *init_containers)}
    _set_names(containers, "user-container", used_names)
    _set_names(init_containers, "init-container", used_names)

    volumes = pod_spec.get("volumes", [])
    writable_names = {volume.get("name") for volume in volumes if volume.keys() & WRITABLE_VOLUME_SOURCES}
    for container in containers:
        _set_probe_defaults(container, is_serving_container=len(containers) == 1 or bool(container.get("ports")))
        for mount in container.get("volumeMounts", []):
            if mount.get("name") not in writable_names:
                mount["readOnly"] = True


def _set_names(containers: list[KubernetesObject], default_name: str, used_names: set[str]) -> None:
    candidates = (f"{default_name}-{index}" for index in itertools.count())
    unused_names = (name for name in candidates if name not in used_names)
    requires_suffix = len(containers) > 1 or default_name in used_names
    for container in containers:
        if not container.get("name"):
            container["name"] = next(unused_names) if requires_suffix else default_name


def _set_probe_defaults(container: KubernetesObject, *, is_serving_container: bool) -> None:
    if is_serving_container and not container.setdefault("readinessProbe", {}).keys() & PROBE_HANDLERS:
        container["readinessProbe"]["tcpSocket"] = {"port": 0}
    if probe := container.get("readinessProbe"):
        probe["successThreshold"] = probe.get("successThreshold") or 1
        if probe.get("periodSeconds"):
            probe["failureThreshold"] = probe.get("failureThreshold") or 3
            probe["timeoutSeconds"] = probe.get("timeoutSeconds") or 1
    for field in PROBE_FIELDS:
        for _, grpc_action in select_fields(container, f"{field}.grpc"):
            grpc_action.setdefault("service", "")
