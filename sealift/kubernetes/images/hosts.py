"""The public registries at which any string may be looked up."""

_WELL_KNOWN_HOSTS = {
    "cgr.dev",
    "container-registry.oracle.com",
    "docker.elastic.co",
    "docker.io",
    "gcr.io",
    "ghcr.io",
    "icr.io",
    "mcr.microsoft.com",
    "nvcr.io",
    "public.ecr.aws",
    "quay.io",
    "registry.access.redhat.com",
    "registry.connect.redhat.com",
    "registry.gitlab.com",
    "registry.k8s.io",
    "registry.redhat.io",
    "registry.suse.com",
    "xpkg.crossplane.io",
    "xpkg.upbound.io",
}
_WELL_KNOWN_HOST_SUFFIXES = (".gcr.io", ".icr.io", "-docker.pkg.dev")


def is_well_known_registry(host: str) -> bool:
    """Return whether the canonical `host` is a large public registry."""
    return host in _WELL_KNOWN_HOSTS or host.endswith(_WELL_KNOWN_HOST_SUFFIXES)
