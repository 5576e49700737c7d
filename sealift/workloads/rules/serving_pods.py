"""The pod spec of a revision, as Serving's `ValidatePodSpec` checks it after the webhook has set the defaults."""

import posixpath
from collections.abc import Iterator
from typing import Any

from sealift.core.fields import FieldPath, get_field, get_mapping, select_fields
from sealift.kubernetes.objects import KubernetesObject
from sealift.kubernetes.violation import Violation
from sealift.workloads.revision_defaults import PROBE_FIELDS, PROBE_HANDLERS, WRITABLE_VOLUME_SOURCES
from sealift.workloads.rules.metadata import DNS_LABEL_PATTERN, OBJECT_NAME_PATTERN

_RESERVED_PORTS = (8008, 8012, 8013, 8022, 9090, 9091)
_RESERVED_VARIABLES = ("PORT", "K_SERVICE", "K_CONFIGURATION", "K_REVISION")
_RESERVED_MOUNT_PATHS = ("/", "/dev", "/dev/log")
_STARTUP_PROBE_VALIDATION_VERSION = (1, 23)
_MAX_PORT = 65535


def check_pod_spec(pod_spec: KubernetesObject, serving_version: tuple[int, ...]) -> Iterator[Violation]:
    """Yield a violation, relative to `pod_spec`, for each field that the webhook of `serving_version` denies."""
    containers = _select_mappings(pod_spec, "containers.*")
    init_containers = _select_mappings(pod_spec, "initContainers.*")
    yield from _check_port_count(pod_spec, len(containers))
    yield from _check_container_names([*containers, *init_containers])
    yield from _check_volumes(pod_spec, [*containers, *init_containers])
    for path, container in containers:
        is_serving_container = len(containers) == 1 or bool(container.get("ports"))
        yield from check_variables(container, path, is_serving_container=is_serving_container)
        yield from _check_ports(container, path)
        for field in PROBE_FIELDS:
            if field != "startupProbe" or serving_version >= _STARTUP_PROBE_VALIDATION_VERSION:
                yield from _check_probe(container, (*path, field), is_serving_container)
    for path, container in init_containers:
        yield from check_variables(container, path, is_serving_container=False)
        for port_path, port in select_fields(container, "ports.*.containerPort", path):
            yield from check_port_number(port_path, port)
        for field in sorted(container.keys() & {*PROBE_FIELDS, "lifecycle"}):
            message = f"Serving does not allow {field} in an init container"
            yield Violation((*path, field), message, "Remove the field.", "invalid-probe")
    account_name = pod_spec.get("serviceAccountName")
    if account_name and not OBJECT_NAME_PATTERN.fullmatch(str(account_name)):
        message = f"{account_name!r} is not a valid service account name"
        yield Violation(("serviceAccountName",), message, "Use lower-case letters, digits and dashes.", "invalid-name")


def check_variables(container: KubernetesObject, path: FieldPath, *, is_serving_container: bool) -> Iterator[Violation]:
    """Reject the environment variables that Serving sets, and an `envFrom` entry without exactly one source."""
    for name_path, name in select_fields(container, "env.*.name", path):
        if name in _RESERVED_VARIABLES and (is_serving_container or name != "PORT"):
            hint = "Remove the variable. Serving sets PORT to the container's port."
            yield Violation(name_path, f"Serving reserves the environment variable {name}", hint, "reserved-variable")
    for source_path, source in _select_mappings(container, "envFrom.*", path):
        if ("configMapRef" in source) == ("secretRef" in source):
            message = "expected exactly one of configMapRef and secretRef"
            yield Violation(source_path, message, "Write one entry for each source.", "invalid-variable-source")


def check_port_number(path: FieldPath, port: object) -> Iterator[Violation]:
    """Reject a container `port` that queue-proxy uses, or that is out of range."""
    if isinstance(port, int) and (port in _RESERVED_PORTS or not 0 <= port <= _MAX_PORT):
        hint = f"Use a port up to {_MAX_PORT} other than queue-proxy's: {', '.join(map(str, _RESERVED_PORTS))}."
        yield Violation(path, f"Serving does not allow the port {port}", hint, "invalid-port")


def _select_mappings(data: Any, pattern: str, path: FieldPath = ()) -> list[tuple[FieldPath, KubernetesObject]]:
    matches = select_fields(data, pattern, path)
    return [(match_path, value) for match_path, value in matches if isinstance(value, dict)]


def _check_port_count(pod_spec: KubernetesObject, container_count: int) -> Iterator[Violation]:
    port_paths = [path for path, _ in select_fields(pod_spec, "containers.*.ports.*")]
    if len(port_paths) > 1:
        message = f"the containers declare {len(port_paths)} ports, but Serving allows one in total"
        yield Violation(port_paths[1], message, "Keep only the port that receives requests.", "multiple-ports")
    elif not port_paths and container_count > 1:
        message = f"none of the {container_count} containers declares a port"
        hint = "Add `ports` to the container that receives requests."
        yield Violation(("containers",), message, hint, "missing-port")


def _check_ports(container: KubernetesObject, path: FieldPath) -> Iterator[Violation]:
    for port_path, port in _select_mappings(container, "ports.*", path):
        yield from check_port_number((*port_path, "containerPort"), port.get("containerPort"))
        if port.get("protocol", "") not in ("", "TCP"):
            message = f"the protocol is {port['protocol']!r}, but Serving allows only TCP"
            yield Violation((*port_path, "protocol"), message, "Remove the field.", "invalid-port")


def _check_container_names(containers: list[tuple[FieldPath, KubernetesObject]]) -> Iterator[Violation]:
    used_names = {"queue-proxy"}
    for path, container in containers:
        name = str(container.get("name", ""))
        if name in used_names:
            message = f"another container of the pod has the name {name}"
            yield Violation((*path, "name"), message, "Rename the container.", "duplicate-container-name")
        elif name:
            used_names.add(name)


def _check_volumes(
    pod_spec: KubernetesObject, containers: list[tuple[FieldPath, KubernetesObject]]
) -> Iterator[Violation]:
    mounted_names = {
        str(name) for _, container in containers for _, name in select_fields(container, "volumeMounts.*.name")
    }
    volumes: dict[str, KubernetesObject] = {}
    for path, volume in _select_mappings(pod_spec, "volumes.*"):
        name = str(volume.get("name", ""))
        source_count = len(volume.keys() - {"name"})
        if name in volumes or not DNS_LABEL_PATTERN.fullmatch(name):
            hint = "Use a unique name of lower-case letters, digits and dashes."
            yield Violation((*path, "name"), f"the volume name {name!r} is in use or invalid", hint, "invalid-volume")
        elif name not in mounted_names:
            hint = "Add it to a container's `volumeMounts`, or remove it."
            yield Violation((*path, "name"), f"no container mounts the volume {name}", hint, "unmounted-volume")
        if source_count != 1:
            message = f"the volume {name} has {source_count} sources; expected one"
            yield Violation(path, message, "Set one source, such as `configMap`.", "invalid-volume")
        volumes[name] = volume
    for path, container in containers:
        yield from _check_mounts(container, path, volumes)


def _check_mounts(
    container: KubernetesObject, path: FieldPath, volumes: dict[str, KubernetesObject]
) -> Iterator[Violation]:
    used_mount_paths = set(_RESERVED_MOUNT_PATHS)
    for field_path, mount in _select_mappings(container, "volumeMounts.*", path):
        name = str(mount.get("name"))
        if name not in volumes:
            message = f"the pod has no volume {name}"
            yield Violation((*field_path, "name"), message, "Add it to `volumes`.", "invalid-volume-mount")
        elif _requires_read_only_field(volumes[name], path) and not mount.get("readOnly"):
            message = f"the volume {name} is read-only, but the mount is not"
            yield Violation((*field_path, "readOnly"), message, "Set `readOnly: true`.", "invalid-volume-mount")
        mount_path = posixpath.normpath(str(mount.get("mountPath", "")))
        if mount_path in used_mount_paths or not mount_path.startswith("/"):
            message = f"the mount path {mount_path!r} is relative, reserved or in use"
            hint = f"Use a unique absolute path other than {', '.join(_RESERVED_MOUNT_PATHS)}."
            yield Violation((*field_path, "mountPath"), message, hint, "invalid-volume-mount")
        used_mount_paths.add(mount_path)
        if mount.get("mountPropagation") == "Bidirectional":
            message = "Serving does not allow the mount propagation Bidirectional"
            hint = "Write None or HostToContainer."
            yield Violation((*field_path, "mountPropagation"), message, hint, "invalid-volume-mount")


def _requires_read_only_field(volume: KubernetesObject, container_path: FieldPath) -> bool:
    """Return whether a mount of `volume` must set `readOnly`. The webhook sets no default in an init container."""
    if get_field(volume, "persistentVolumeClaim", "readOnly"):
        return True
    return container_path[0] == "initContainers" and not volume.keys() & WRITABLE_VOLUME_SOURCES


def _check_probe(container: KubernetesObject, path: FieldPath, is_serving_container: bool) -> Iterator[Violation]:
    field = str(path[-1])
    probe = container.get(field)
    if not isinstance(probe, dict):
        return
    handlers = [handler for handler in PROBE_HANDLERS if handler in probe]
    has_default_handler = is_serving_container and field == "readinessProbe"
    if len(handlers) > 1 or not (handlers or has_default_handler):
        hint = f"Set one of {', '.join(PROBE_HANDLERS)}."
        yield Violation(path, f"the probe has {len(handlers)} handlers; expected one", hint, "invalid-probe")

    port_name = get_field(container, "ports", 0, "name") or "http"
    for handler in sorted({"httpGet", "tcpSocket"} & probe.keys()):
        port = get_mapping(probe, handler).get("port")
        port_path = (*path, handler, "port")
        if is_serving_container and port and isinstance(port, str) and port != port_name:
            message = f"the probe names the port {port!r}, but the container's port is {port_name!r}"
            yield Violation(port_path, message, "Write the port's number, or remove the field.", "invalid-probe")
        elif not is_serving_container and not port:
            yield Violation(port_path, "the probe of a sidecar requires a port", "Add the field.", "invalid-probe")

    if field == "readinessProbe" and not probe.get("periodSeconds"):
        for dependent_field in ("failureThreshold", "timeoutSeconds"):
            if probe.get(dependent_field):
                message = f"Serving allows {dependent_field} in a readiness probe only with periodSeconds"
                yield Violation((*path, dependent_field), message, "Set `periodSeconds` to 1 or more.", "invalid-probe")
