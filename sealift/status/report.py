"""The result of `sealift status`, and its text and JSON formats."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

from sealift.core.errors import Finding, format_findings

_READY_PREFIX = "ready  "
_FAILED_PREFIX = "FAULT  "


@dataclass(kw_only=True)
class StatusReport:
    """The state of a stack's registry and cluster.

    Attributes:
        stack_name: The name of the stack.
        findings_by_part: The findings of each part that was checked, by the part's title, in display order. The
            titles are also the keys of `parts` in `--json`, so they are a released format.
        workload_urls: The URL of each workload, by `namespace/name`.
        external_images: `IMAGE in NAMESPACE` for each image in the stack's namespaces that is not from the mirror.
        notes: The manual steps that remain, such as DNS records.
    """

    stack_name: str
    findings_by_part: dict[str, list[Finding]] = field(default_factory=dict)
    workload_urls: dict[str, str] = field(default_factory=dict)
    external_images: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def findings(self) -> list[Finding]:
        """The findings of all parts."""
        return [*findings for findings in self.findings_by_part.values()]

    @property
    def is_healthy(self) -> bool:
        """Whether no part has a finding."""
        return not self.findings

    def to_json(self) -> dict[str, Any]:
        """Return the output of `status --json`. The keys are a released format."""
        parts = {
            title: [finding.to_json() | {"code": finding.code} for finding in findings]
            for title, findings in self.findings_by_part.items()
        }
        return {
            "stack": self.stack_name,
            "healthy": self.is_healthy,
            "parts": parts,
            "urls": self.workload_urls,
            "outside": self.external_images,
            "notes": self.notes,
        }

    def format_text(self) -> str:
        """Return the output of `status`: the parts, URLs, external images and notes, separated by empty lines."""
        sections = [
            [_format_part(title, findings) for title, findings in self.findings_by_part.items()],
            [f"{namespaced_name}: {url}" for namespaced_name, url in self.workload_urls.items()],
            [f"From outside the mirror: {image}" for image in self.external_images],
            self.notes,
        ]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _format_part(title: str, findings: list[Finding]) -> str:
    if not findings:
        return f"{_READY_PREFIX}{title}"
    indented_findings = textwrap.indent(format_findings(findings), " " * len(_FAILED_PREFIX))
    return f"{_FAILED_PREFIX}{title}\n{indented_findings}"
