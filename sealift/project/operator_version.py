"""The Knative Operator's version for contents that do not set `knative.version`."""

from contextlib import suppress
from pathlib import Path

from sealift.config.contents import DEFAULT_OPERATOR_VERSION, Contents
from sealift.core.errors import SealiftError
from sealift.lockfile.model import Lock


def apply_locked_operator_version(contents: Contents, project_root: Path, contents_name: str) -> Contents:
    """Return `contents` with an omitted `knative.version` taken from the lock, or without a lock from the default.

    A new default in sealift therefore never upgrades a cluster.
    """
    knative = contents.knative
    if not knative or "version" in knative.model_fields_set:
        return contents
    locked_version = None
    with suppress(SealiftError):  # Each command that needs the lock reports a missing or invalid one.
        locked_version = Lock.from_project(project_root, contents_name).request.operator
    versioned_knative = knative.model_copy(update={"version": locked_version or DEFAULT_OPERATOR_VERSION})
    return contents.model_copy(update={"knative": versioned_knative})
