"""Progress on standard error: a bar on a terminal, otherwise periodic log messages."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

log = logging.getLogger("treestill")

type ProgressCallback = Callable[[float, float | None], None]
"""Takes the completed fraction and the latest dev score."""

_LOG_INTERVAL_SECONDS = 30
_REFRESH_SECONDS = 0.1


def format_duration(seconds: float) -> str:
    """Format `seconds` as H:MM:SS."""
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def track_progress(title: str) -> Iterator[ProgressCallback]:
    """Yield a callback that displays the progress and remaining time of the task `title`."""
    status_column = TextColumn("{task.fields[status]}", markup=False)
    bar = Progress(
        TextColumn(title, markup=False),
        BarColumn(),
        TaskProgressColumn(),
        status_column,
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
        transient=True,
        auto_refresh=False,  # Its thread would prevent worker processes from forking.
        redirect_stdout=False,
    )
    task = bar.add_task(title, total=1, status="")
    first_report: tuple[float, float] | None = None  # A resumed task does not start at zero.
    last_output_time = time.monotonic()

    def report_progress(fraction: float, score: float | None) -> None:
        nonlocal first_report, last_output_time
        now = time.monotonic()
        first_report = first_report or (now, fraction)
        if now - last_output_time < (_LOG_INTERVAL_SECONDS if bar.disable else _REFRESH_SECONDS):
            return
        last_output_time = now
        start_time, start_fraction = first_report
        status = [] if score is None else [f"dev {score:.2f}"]
        if fraction > start_fraction:
            remaining = (now - start_time) * (1 - fraction) / (fraction - start_fraction)
            status.append(f"{format_duration(remaining)} left")
        if bar.disable:
            log.info("%s: %s", title, ", ".join([f"{fraction:.0%}", *status]))
        else:
            bar.update(task, completed=fraction, status=", ".join(status), refresh=True)

    with bar:
        yield report_progress
