"""The version combinations that are known to fail."""

import pytest

from sealift.core.document import Document
from sealift.knative.compatibility import check_event_sources, upgrade_orphans_remote_installs
from sealift.lockfile.model import Lock, LockedKnativeComponent, LockRequest


@pytest.mark.parametrize(
    ("old_version", "new_version", "expected"),
    [
        ("1.22.3", "1.23.0", False),
        ("1.23.0", "1.23.1", True),
        ("1.23.1", "1.24.0", True),
        ("1.24.0", "1.25.0", False),
        ("1.23.2", "1.23.1", False),
    ],
)
def test_only_an_upgrade_past_1_23_0_can_orphan_a_remote_install(old_version, new_version, expected):
    assert upgrade_orphans_remote_installs(old_version, new_version) is expected


@pytest.mark.parametrize(
    ("operator", "eventing", "kubernetes", "expected_codes"),
    [
        ("1.18.0", "1.18.0", "v1.34.1-eks", ["incompatible-kafka-source"]),
        ("1.18.0", "1.18.0", "v1.33.9", []),
        ("1.19.3", "1.19.4", "v1.34.0", ["incompatible-kafka-source"]),
        ("1.19.4", "1.19.5", "v1.34.0", []),
        ("1.21.0", "1.18.4", "v1.35.0", ["incompatible-kafka-source"]),
    ],
)
def test_kafka_source_is_rejected_only_where_kubernetes_rejects_it(operator, eventing, kubernetes, expected_codes):
    request = LockRequest(platforms=["all"], operator=operator, sources=["kafka"])
    lock = Lock(request=request, eventing=LockedKnativeComponent(carried=[eventing], version=eventing))
    findings = check_event_sources(Document("contents.yaml", {}), lock, kubernetes)
    assert [finding.code for finding in findings] == expected_codes
