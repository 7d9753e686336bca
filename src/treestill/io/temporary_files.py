"""Temporary files beside an output, and the removal of those that killed processes left.

A process holds a lock on each temporary file until it is done with it. The operating system
releases the lock when the process dies, so an unlocked file is stale. Process ids could not show
this: containers and hosts that share a directory have separate id spaces.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO

TEMPORARY_SUFFIX = ".treestill-tmp"
_DIRECTORY_SUFFIX = ".d"


def is_temporary(path: Path) -> bool:
    """Return whether `path` has the name of a temporary file or directory of this module."""
    name = path.name.removesuffix(_DIRECTORY_SUFFIX)
    return name.startswith(".") and name.endswith(TEMPORARY_SUFFIX)


@contextmanager
def create_temporary_file(target: Path) -> Iterator[tuple[Path, IO[bytes]]]:
    """Yield the path and stream of a new, locked file beside `target`; remove it on exit."""
    _remove_stale_files_once(target.parent)
    while True:
        path = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}{TEMPORARY_SUFFIX}")
        try:
            with open(path, "xb") as stream:
                # On a file system without locks, no other process can lock and remove the file.
                with suppress(OSError):
                    _lock_file(stream, blocking=True)
                if path.exists():  # Otherwise another process removed it before it was locked.
                    yield path, stream
                    return
        finally:
            with suppress(OSError):
                path.unlink()


@contextmanager
def create_temporary_directory(target: Path) -> Iterator[Path]:
    """Yield a new directory beside `target`; remove it on exit unless it has been renamed."""
    import shutil

    with create_temporary_file(target) as (lock_path, _):
        directory = Path(f"{lock_path}{_DIRECTORY_SUFFIX}")
        try:
            directory.mkdir()
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)


def remove_stale_files(directory: Path) -> None:
    """Remove the temporary files and directories in `directory` that no live process holds."""
    for path in directory.glob(f".*{TEMPORARY_SUFFIX}"):
        with suppress(OSError):
            _remove_if_unlocked(path)


# A listing for each write would make writing many files into one directory quadratic.
_remove_stale_files_once = lru_cache(maxsize=1024)(remove_stale_files)


def _remove_if_unlocked(path: Path) -> None:
    import shutil

    if sys.platform == "win32":
        path.unlink()  # Windows does not remove a file that a process has open.
    else:
        with open(path, "r+b", buffering=0) as stream:
            _lock_file(stream, blocking=False)
            path.unlink()
    shutil.rmtree(f"{path}{_DIRECTORY_SUFFIX}", ignore_errors=True)


def _lock_file(stream: IO[bytes], blocking: bool) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(stream, fcntl.LOCK_EX if blocking else fcntl.LOCK_EX | fcntl.LOCK_NB)
