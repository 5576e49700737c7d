"""The names of Pulumi resources and hooks, which must differ between the clusters of one program.

An object's resource is named `NAMESPACE/NAME`, or `NAME` in cluster scope. With a prefix, it is `PREFIX/NAMESPACE/NAME`
or `PREFIX//NAME`. No Kubernetes name contains a slash, so the number of segments identifies the form.
"""

import re
from typing import NamedTuple

import pulumi

from sealift.kubernetes.objects import KubernetesObject, ObjectKey, create_object

_PREFIX_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")


class ParsedResourceName(NamedTuple):
    """The segments of an object's resource name. An absent segment is ""."""

    prefix: str
    namespace: str
    name: str


def validate_prefix(prefix: str) -> None:
    """Raise `ValueError` unless `prefix` is empty or usable in resource names."""
    if prefix and not _PREFIX_PATTERN.fullmatch(prefix):
        raise ValueError(
            f'resource_name_prefix is "{prefix}"; expected a letter or digit, then letters, digits, ".", "_" or "-"'
        )


def format_resource_name(prefix: str, key: ObjectKey) -> str:
    """Return the name of the Pulumi resource that manages the object `key` in the cluster with `prefix`."""
    return f"{prefix}/{key.namespace}/{key.name}" if prefix else key.namespaced_name


def parse_resource_name(resource_name: str) -> ParsedResourceName:
    """Invert `format_resource_name`."""
    qualifiers, _, name = resource_name.rpartition("/")
    prefix, _, namespace = qualifiers.rpartition("/")
    return ParsedResourceName(prefix, namespace, name)


def format_hook_name(prefix: str, name: str) -> str:
    """Return the full name of the hook `name` in the cluster with `prefix`. Pulumi stores hook names in the state."""
    return f"sealift/{prefix}/{name}" if prefix else f"sealift-{name}"


def get_hooked_object(hook_args: pulumi.ResourceHookArgs) -> KubernetesObject:
    """Return the `apiVersion`, kind, namespace and name of the object whose write triggered a hook."""
    inputs = hook_args.new_inputs or {}
    parsed_name = parse_resource_name(hook_args.name)  # `inputs["metadata"]` may be wrapped as a secret.
    return create_object(inputs["apiVersion"], inputs["kind"], parsed_name.name, parsed_name.namespace)
