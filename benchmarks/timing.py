"""Measurement of the time and memory of commands and calls. Requires Linux.

As a script, it runs the command in its arguments and prints the cost as JSON. A process's peak
memory includes that of its parent before `exec`, so commands are started from this small process.
"""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    """The resources that a command used. `peak_megabytes` is that of its largest process."""

    seconds: float
    cpu_seconds: float
    peak_megabytes: int


def configure_child_environment() -> None:
    """Make child processes use one BLAS thread, and cache bytecode as an installation does."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")


@contextmanager
def pin_to_cores(core_count: int) -> Iterator[None]:
    """Restrict this process, and the processes that it starts, to `core_count` cores."""
    available = os.sched_getaffinity(0)
    if len(available) < core_count:
        raise RuntimeError(f"{len(available)} cores are available; expected {core_count}")
    os.sched_setaffinity(0, sorted(available)[-core_count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, available)


def run_python(*arguments: object, checkout: Path | None = None) -> str:
    """Run Python and return its output. It imports treestill from `checkout`, if that is set."""
    environment = dict(os.environ)
    if checkout:
        if not (checkout / "src" / "treestill").is_dir():
            raise ValueError(f"`checkout` {checkout} has no directory src/treestill")
        environment["PYTHONPATH"] = str((checkout / "src").resolve())
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, env=environment, text=True)


def get_version(checkout: Path | None = None) -> str:
    """Return the version of treestill in `checkout`, or else of the installed one."""
    code = "import treestill; print(treestill.__version__)"
    return run_python("-c", code, checkout=checkout).strip()


def measure_command(*arguments: object, repeats: int = 1, checkout: Path | None = None) -> Cost:
    """Return the cost of the fastest of `repeats` runs of `treestill ARGUMENTS`."""
    command = __file__, sys.executable, "-m", "treestill", *arguments
    return min(Cost(*json.loads(run_python(*command, checkout=checkout))) for _ in range(repeats))


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the elapsed time of `function()`."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_rate(function: Callable[[], int]) -> float:
    """Return the words per second of `function()`, which returns its number of words."""
    start = time.perf_counter()
    word_count = function()
    return word_count / (time.perf_counter() - start)


def call_in_new_process[**Parameters, Result](
    function: Callable[Parameters, Result], *args: Parameters.args, **kwargs: Parameters.kwargs
) -> Result:
    """Call `function` in a new interpreter, whose caches and heap are empty."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args, **kwargs).result()


def _measure_child(command: list[str]) -> Cost:
    seconds = measure_seconds(
        lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    )
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, round(usage.ru_maxrss * 1024 / 1e6))


if __name__ == "__main__":
    print(json.dumps(_measure_child(sys.argv[1:])))
