"""The progress display of a transfer: a bar on a terminal, and periodic lines elsewhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, TextColumn
lazy from rich.progress import Progress as ProgressBar

from sealift.oci.progress import Progress, ProgressCallback, throttle_callback

_LINE_INTERVAL_SECONDS = 5


@contextmanager
def show_progress(label: str) -> Iterator[ProgressCallback]:
    """Yield a progress callback that writes to standard error, with `label` as the prefix."""

    def print_line(progress: Progress) -> None:
        print(f"{label}: {progress}", file=sys.stderr, flush=True)

    if not sys.stderr.isatty():
        yield throttle_callback(_LINE_INTERVAL_SECONDS, print_line)
        return

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[detail]}"))
    with ProgressBar(*columns, console=Console(stderr=True), transient=True) as bar:
        task_id = bar.add_task(label, total=None, detail="")

        def update_bar(progress: Progress) -> None:
            bar.update(task_id, completed=progress.completed_bytes, total=progress.total_bytes, detail=str(progress))

        yield update_bar
