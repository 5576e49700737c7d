"""The files in `vendor/`, which are verified against the lock on each read."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sealift.core.errors import SealiftError
from sealift.core.filesystem import compute_checksum
from sealift.kubernetes.objects import KubernetesObject
from sealift.lockfile.model import RELOCK_HINT

VENDOR_DIRECTORY_NAME = "vendor"
KNATIVE_CRDS_FILE = "knative-crds.json"
KNATIVE_OBJECTS_FILE = "knative-objects.json"  # Absent from the locks that sealift 0.1.0 wrote.
OPERATOR_CRDS_FILE = "knative-operator-crds.json"
CLUSTER_PROFILE_CRD_FILE = "cluster-profile-crd.json"

_FILE_NAME_PATTERN = r"\w[\w.-]*"  # A name from the lock must not lead out of the directory.


@dataclass(frozen=True)
class VendorDirectory:
    """Reads the vendored files of one lock.

    Attributes:
        directory: The path of `vendor/`.
        checksums: The lock's checksum for each file name.
        unsaved_files: The files that `sealift lock` has downloaded and not yet written.
    """

    directory: Path
    checksums: dict[str, str]
    unsaved_files: dict[str, bytes] = field(default_factory=dict)

    @property
    def chart_file_name(self) -> str:
        """The name of the Knative Operator's chart archive. The lock must have one."""
        return next(name for name in self.checksums if name.endswith(".tgz"))

    def read_file(self, name: str) -> bytes:
        """Return the content of the file `name`. Raise `SealiftError` if it is missing or has another checksum."""
        if name in self.unsaved_files:
            return self.unsaved_files[name]
        path = self.directory / name
        if re.fullmatch(_FILE_NAME_PATTERN, name) and path.is_file():
            content = path.read_bytes()
            if compute_checksum(content) == self.checksums.get(name):
                return content
        raise SealiftError(
            path,
            "the file is missing, or is not the one that was locked",
            f"Restore it from git or the bundle. {RELOCK_HINT.format(name=self.directory.parent.name)}",
            code="vendored-file-mismatch",
        )

    def read_objects(self, name: str) -> list[Any]:
        """Return the objects in the JSON file `name`, or none if the lock does not list that file."""
        if name not in self.checksums:
            return []
        return list(json.loads(self.read_file(name)))

    def is_intact(self) -> bool:
        """Return whether every file that the lock lists exists and has its checksum."""
        try:
            for name in self.checksums:
                self.read_file(name)
        except SealiftError:
            return False
        return True


def serialize_objects(objects: list[KubernetesObject]) -> bytes:
    """Return `objects` as a vendored file.

    The format is JSON, which loads faster than YAML, on one line, which git's line-ending conversion cannot change.
    """
    return json.dumps(objects, separators=(",", ":")).encode()


def get_vendored_file_name(manifest_file_name: str) -> str:
    """Return the name under which the upstream YAML file `manifest_file_name` is vendored."""
    return str(Path(manifest_file_name).with_suffix(".json"))


def trim_descriptions(data: Any, max_depth: int) -> Any:
    """Return the CRDs in `data` without the descriptions below `max_depth` levels of `properties`; -1 removes all.

    Most descriptions are of embedded Kubernetes types, and Pulumi would write them again at each checkpoint.
    """
    if isinstance(data, list):
        return [trim_descriptions(element, max_depth) for element in data]
    if not isinstance(data, dict):
        return data
    trimmed_data = {}
    for key, value in data.items():
        # A `description` that is not a string is the schema of a property with that name.
        if max_depth < 0 and key == "description" and isinstance(value, str):
            continue
        if key == "default":
            trimmed_data[key] = value
        else:
            remaining_depth = max_depth - 1 if key == "properties" else max_depth
            trimmed_data[key] = trim_descriptions(value, remaining_depth)
    return trimmed_data
