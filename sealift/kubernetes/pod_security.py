"""The part of a pod spec that Pod Security admission and OpenShift's security context constraints evaluate."""

from sealift.kubernetes.objects import KubernetesObject

_POD_FIELDS = ("securityContext", "serviceAccountName", "hostNetwork", "hostPID", "hostIPC")
_CONTAINER_LISTS = ("initContainers", "containers")


def extract_security_fields(pod_spec: KubernetesObject) -> KubernetesObject:
    """Return the security contexts, host namespaces, host paths and ServiceAccount of `pod_spec`, as a pod spec."""
    security_fields = {field: pod_spec[field] for field in _POD_FIELDS if pod_spec.get(field)}
    for list_name in _CONTAINER_LISTS:
        for index, container in enumerate(pod_spec.get(list_name) or []):
            name = container.get("name") or f"container-{index}"
            entry = {"name": name, "securityContext": container.get("securityContext") or {}}
            security_fields.setdefault(list_name, []).append(entry)
    if host_volumes := [volume for volume in pod_spec.get("volumes") or [] if "hostPath" in volume]:
        security_fields["volumes"] = host_volumes
    return security_fields


def list_containers(pod_spec: KubernetesObject) -> list[KubernetesObject]:
    """Return the init containers and the containers of `pod_spec`."""
    return [*(pod_spec.get(list_name) or []) for list_name in _CONTAINER_LISTS]
