"""Registration of sealift's dynamic resources."""

import pulumi

from sealift.provider import RecordProvider
from sealift.provider.properties import Properties

_PICKLED_PROVIDER_KEY = "__provider"


def register_dynamic_resource(
    provider: RecordProvider, kind: str, name: str, properties: Properties, opts: pulumi.ResourceOptions
) -> pulumi.CustomResource:
    """Register a resource of the type `pulumi-python:dynamic/sealift:<kind>`."""
    # The pickle contains only the provider's class name, which never changes, but its bytes depend on the default
    # protocol of the Python version. A new protocol must not cause an update.
    options = pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(ignore_changes=[_PICKLED_PROVIDER_KEY]))
    resource_class = type(kind, (pulumi.dynamic.Resource,), {}, module="sealift", name=kind)
    resource: pulumi.CustomResource = resource_class(provider, name, properties, options)
    return resource
