"""The text format of `status`. tests/compatibility/test_status_json.py covers the JSON format."""

from sealift.core.errors import Finding
from sealift.status.report import StatusReport


def test_text_lists_parts_urls_external_images_and_notes():
    finding = Finding("Pod team/app", "pod failed", "Delete the pod.", code="pod-failed")
    report = StatusReport(
        stack_name="dev",
        findings_by_part={"Pull secrets": [], "Workloads": [finding]},
        workload_urls={"team/app": "http://app.test"},
        external_images=["busybox in team"],
        notes=["Create a DNS record."],
    )
    assert report.format_text().splitlines() == [
        "ready  Pull secrets",
        "FAULT  Workloads",
        "       Pod team/app: pod failed",
        "         Fix: Delete the pod.",
        "",
        "team/app: http://app.test",
        "",
        "From outside the mirror: busybox in team",
        "",
        "Create a DNS record.",
    ]


def test_text_omits_empty_sections():
    assert StatusReport(stack_name="dev", findings_by_part={"Workloads": []}).format_text() == "ready  Workloads"
