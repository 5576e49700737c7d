"""A directory under `stacks/`: the files that users write, with their lock and vendored files."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from sealift.core.errors import Finding, raise_if_findings
from sealift.lockfile.model import RELOCK_HINT, Lock, get_lock_path
from sealift.project.contents_files import ContentsFiles
from sealift.project.lock_request import check_lock_freshness
from sealift.project.validation import validate_contents


@dataclass(frozen=True)
class ContentsDirectory(ContentsFiles):
    """The files of `stacks/<name>`, with their validation. Use `with_lock` after writing a new lock."""

    def load_validated_lock(self) -> Lock:
        """Return the lock. Raise `SealiftError` if it is stale, or if any file in the directory is invalid."""
        raise_if_findings(self._findings)
        return self.lock

    @cached_property
    def _findings(self) -> list[Finding]:
        if stale_chart_findings := list(self._check_chart_freshness()):
            return stale_chart_findings  # The required images depend on the rendered charts.
        if stale_lock_findings := list(check_lock_freshness(self, self.lock)):
            return stale_lock_findings  # The other checks need the vendored files of a fresh lock.
        return list(validate_contents(self, self.lock, self.vendor))

    def _check_chart_freshness(self) -> Iterator[Finding]:
        hint = RELOCK_HINT.format(name=self.name)
        for inputs in self.chart_inputs:
            if change := inputs.describe_change(self.lock.find_chart(inputs.chart.name)):
                yield Finding(inputs.format_location(), f"the lock is stale: {change}", hint, code="chart-changed")
        requested_names = {chart.name for chart in self.contents.charts}
        for locked_chart in self.lock.charts:
            if locked_chart.name not in requested_names:
                message = f"the lock is stale: chart {locked_chart.name} is no longer in the contents"
                yield Finding(get_lock_path(self.name), message, hint, code="locked-chart-unused")
