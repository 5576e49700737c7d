"""Causes that Kubernetes reports only in events."""

from sealift.cluster.snapshot import ClusterSnapshot
from sealift.kubernetes.objects import KubernetesObject

_MAX_QUOTED_CHARACTERS = 1000  # An error of containerd repeats the image's name and digest up to four times.


def find_current_warning(live_object: KubernetesObject, snapshot: ClusterSnapshot) -> KubernetesObject | None:
    """Return the latest event about `live_object` if that is a warning. A later normal event supersedes a warning."""
    events = snapshot.list_events(live_object)
    return events[0] if events and events[0].get("type") != "Normal" else None


def truncate_message(message: str) -> str:
    """Return the start of a message from a node, a controller or a container."""
    message = message.strip()
    return message if len(message) <= _MAX_QUOTED_CHARACTERS else f"{message[:_MAX_QUOTED_CHARACTERS]}..."
