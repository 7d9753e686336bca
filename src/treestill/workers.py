"""Mapping of a function over a stream on several cores, in order and in bounded memory."""

import logging
import math
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import cast

from treestill.errors import TreestillError

logger = logging.getLogger(__name__)

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_MAX_WINDOWS_WORKERS = 61  # The limit of `ProcessPoolExecutor` on Windows.

_worker_function: object
"""In a worker process, the function to map, or its pickle before the first item."""


def count_available_cores() -> int:
    """Return the number of cores that the CPU affinity and the cgroup quotas allow."""
    return min([os.process_cpu_count() or 1, *_read_cpu_quotas()])


def _read_cpu_quotas() -> Iterator[int]:
    """Yield the quota, in cores, of this process's cgroup and of each ancestor that has one."""
    version_1 = version_2 = PurePosixPath()
    with suppress(OSError, ValueError):
        for line in _CGROUP_MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers:
                version_2 = PurePosixPath(path.lstrip("/"))
            elif "cpu" in controllers.split(","):
                version_1 = PurePosixPath(path.lstrip("/"))
    for mount, group, file_names in (
        (_CGROUP_ROOT, version_2, ["cpu.max"]),
        (_CGROUP_ROOT / "cpu", version_1, ["cpu.cfs_quota_us", "cpu.cfs_period_us"]),
    ):
        for ancestor in (group, *group.parents):
            with suppress(OSError, ValueError):  # The file is missing, or the quota is "max".
                contents = [(mount / ancestor / name).read_text() for name in file_names]
                quota, period = map(int, " ".join(contents).split())
                if quota > 0:
                    yield math.ceil(quota / period)


def resolve_worker_count(workers: int | None) -> int:
    """Return `workers`, limited to the available cores. None means all of them."""
    if workers is not None and workers < 1:
        raise TreestillError(f"invalid `workers` {workers}: expected at least 1", "workers")
    core_count = count_available_cores()
    return min(workers or core_count, core_count)


def map_ordered[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int,
    start_method: str | None = None,
) -> Generator[Result]:
    """Yield `function(item)` for each item, in order, from up to `workers` processes.

    Each process gets one copy of `function`. With one worker or one item, no process starts.
    `start_method` is that of `multiprocessing`; by default `choose_start_method` decides.

    Raises:
        TreestillError: A worker process died.
    """
    if sys.platform == "win32":
        workers = min(workers, _MAX_WINDOWS_WORKERS)
    iterator = iter(items)
    first_items = list(islice(iterator, workers if workers > 1 else 0))
    process_count = len(first_items)
    # The exhausted list iterator releases the first items.
    items = chain(iter(first_items), iterator)
    del first_items
    if process_count < 2:
        yield from map(function, items)
    else:
        yield from _map_in_processes(function, items, process_count, start_method)


def choose_start_method() -> str:
    """Return the `multiprocessing` start method for workers, unless the application set one.

    Forked workers start at once and share the loaded model. But a lock that another thread holds
    during a fork stays locked in the child, so a process that runs other threads spawns them.
    """
    from multiprocessing import get_start_method

    can_fork = sys.platform == "linux" and threading.active_count() == 1
    return get_start_method(allow_none=True) or ("fork" if can_fork else "spawn")


def _map_in_processes[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    process_count: int,
    start_method: str | None,
) -> Generator[Result]:
    import pickle
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import current_process, get_context

    if current_process().daemon:  # Such a process cannot have children.
        yield from map(function, items)
        return
    start_method = start_method or choose_start_method()
    try:
        payload = function if start_method == "fork" else pickle.dumps(function)
    except (pickle.PicklingError, TypeError, TreestillError) as error:
        logger.warning("using one process, since the task cannot be pickled: %s", error)
        yield from map(function, items)
        return
    pool = ProcessPoolExecutor(
        process_count, get_context(start_method), _initialize_worker, (payload,)
    )
    try:
        results = pool.map(_call_worker_function, items, buffersize=2 * process_count)
        yield from cast("Iterator[Result]", results)
    except BrokenProcessPool:
        raise TreestillError(
            "a worker process died: it was killed, ran out of memory, or was started by a script "
            'without an `if __name__ == "__main__":` guard'
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def exit_with_parent() -> None:
    """In a `multiprocessing` child, start a thread that exits the process when its parent dies."""
    from multiprocessing import parent_process

    def wait_and_exit() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()


def _initialize_worker(payload: object) -> None:
    global _worker_function
    _worker_function = payload
    # A terminal sends these signals to the whole process group, and the parent handles them.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    exit_with_parent()


def _call_worker_function(item: object) -> object:
    global _worker_function
    if isinstance(_worker_function, bytes):  # Unpickled here, so that errors reach the parent.
        import pickle

        _worker_function = pickle.loads(_worker_function)
    return cast("Callable[[object], object]", _worker_function)(item)
