"""The files in a cluster's directory through which `Cluster` and its fake controllers communicate."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

PULL_LOG_NAME = "pulls.log"
REJECTED_WEBHOOK_LOG_NAME = "rejected-webhooks.log"
# `Cluster` creates this file after it saves the settings. The controller manager deletes it after it loads them.
RELOAD_MARKER_NAME = "settings.reload"
_SETTINGS_FILE_NAME = "settings.json"

# The values of `ClusterSettings.registry_ca_files` that are not paths.
NO_CA = ""
PLAIN_HTTP = "http"


@dataclass(kw_only=True)
class ClusterSettings:
    """The configuration of the fake controllers.

    Attributes:
        server: The URL of the API server.
        token: The bearer token of the cluster's own components.
        architecture: The CPU architecture of the node.
        extra_controllers: Additional fake controllers, each as `module:Class`.
        egress_socket: The path of the Unix socket through which the API server calls webhooks.
        image_commands: For each suffix of an upstream repository name, the command that runs its images.
        registry_ca_files: For each registry host that the node can reach, its CA file, `NO_CA` or `PLAIN_HTTP`.
        crashing_images: Substrings of the names of the images whose containers crash.
        webhook_outage: A unique ID and the duration in seconds of the current outage of the webhook route.
    """

    server: str
    token: str
    architecture: str
    extra_controllers: list[str]
    egress_socket: str = ""
    image_commands: dict[str, list[str]] = field(default_factory=dict)
    registry_ca_files: dict[str, str] = field(default_factory=dict)
    crashing_images: list[str] = field(default_factory=list)
    webhook_outage: tuple[str, float] | None = None

    def save(self, cluster_directory: Path) -> None:
        """Atomically replace the settings file in `cluster_directory`."""
        temporary_file = cluster_directory / f"{_SETTINGS_FILE_NAME}.tmp"
        temporary_file.write_text(json.dumps(asdict(self)))
        temporary_file.replace(cluster_directory / _SETTINGS_FILE_NAME)

    @classmethod
    def load(cls, cluster_directory: Path) -> Self:
        """Read the settings file in `cluster_directory`."""
        return cls(**json.loads((cluster_directory / _SETTINGS_FILE_NAME).read_text()))
