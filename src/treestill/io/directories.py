"""Output directories: locking, replacement, and the JSON state from which a job resumes."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from treestill.errors import TreestillError
from treestill.io.atomic_writes import write_text
from treestill.io.streams import StrPath
from treestill.io.temporary_files import (
    create_temporary_directory,
    is_temporary,
    remove_stale_files,
)

type JsonObject = dict[str, Any]

_LOCK_FILE = ".lock"
_SYSTEM_ENTRIES = {_LOCK_FILE, "lost+found", ".DS_Store", "Thumbs.db", "desktop.ini"}
_LEGACY_TEMPORARY_PATTERN = ".*.[0-9]*.draft"
"""The temporary entries of releases up to 0.5."""
_MAX_LISTED_SETTINGS = 6


def is_content(path: Path) -> bool:
    """Return False for a lock, a temporary entry, or an entry that the operating system adds."""
    return path.name not in _SYSTEM_ENTRIES and not is_temporary(path)


@contextmanager
def lock_output_directory(path: StrPath) -> Iterator[Path]:
    """Create and lock the directory `path`, and remove the temporary entries of killed processes.

    A directory that this call created is removed on exit if it is still empty.

    Raises:
        TreestillError: Another process holds the lock, or the directory is not writable.
    """
    from filelock import FileLock, Timeout

    directory = Path(path).resolve()
    is_new = not directory.exists()
    lock = FileLock(directory / _LOCK_FILE, timeout=0)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise TreestillError(f"{path}: another process is writing to this directory") from None
    except OSError as error:
        raise TreestillError(f"{path}: cannot write to this directory: {error.strerror}") from None
    try:
        _remove_temporary_entries(directory)
        yield directory
    finally:
        with suppress(OSError):  # On Windows, releasing the lock removes the file.
            (directory / _LOCK_FILE).unlink()
        lock.release()
        if is_new:
            with suppress(OSError):
                directory.rmdir()


def _remove_temporary_entries(directory: Path) -> None:
    for subdirectory in [directory.parent, *directory.glob("**/")]:
        remove_stale_files(subdirectory)
    for entry in list(directory.rglob(_LEGACY_TEMPORARY_PATTERN)):
        if entry.is_dir():
            shutil.rmtree(entry, ignore_errors=True)
        else:
            entry.unlink(missing_ok=True)


@contextmanager
def lock_directory(
    path: StrPath, state_file: str, initial_state: JsonObject, description: str
) -> Iterator[None]:
    """Lock the directory of a resumable job.

    Args:
        path: A directory that contains `state_file`, is empty, or does not exist.
        state_file: The name of the JSON file that identifies the job.
        initial_state: The content of `state_file` in a new directory.
        description: The kind of directory, such as "a run", for the error message.
    """
    directory = Path(path)
    is_occupied = directory.is_file() or any(map(is_content, directory.glob("[!.]*")))
    if is_occupied and not (directory / state_file).is_file():
        raise TreestillError(f"{path}: won't write here: it is not empty, and is not {description}")
    with lock_output_directory(path):
        if not (directory / state_file).is_file():
            write_json(directory / state_file, initial_state)
        yield


def find_changed_settings(stored: JsonObject, current: JsonObject) -> Iterator[str]:
    """Yield the dotted key of each value in `stored` that differs in `current`.

    A key that only `current` has was added by a later release, and is ignored.
    """
    for key, value in stored.items():
        if isinstance(value, dict) and isinstance(current.get(key), dict):
            yield from (f"{key}.{name}" for name in find_changed_settings(value, current[key]))
        elif value != current.get(key):
            yield key


def check_settings_unchanged(path: StrPath, stored: JsonObject, current: JsonObject) -> None:
    """Raise `TreestillError` if the job in `path` was started with other settings.

    Both mappings hold JSON values: lists, not tuples.
    """
    if changed := list(find_changed_settings(stored, current)):
        raise TreestillError(
            f"{path}: this directory was started with other settings or data "
            f"({', '.join(changed[:_MAX_LISTED_SETTINGS])}); "
            "repeat the original command, or choose another directory"
        )


def read_json(path: Path) -> JsonObject:
    """Read a file that contains a JSON object."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise TreestillError(f"{path}: this file is corrupt: {error}") from None


def write_json(path: Path, data: Mapping[str, object]) -> None:
    """Write a JSON object atomically."""
    write_text(path, json.dumps(data, indent=1) + "\n")


@contextmanager
def replace_directory(path: StrPath) -> Iterator[Path]:
    """Yield an empty directory whose content replaces that of `path` if the block succeeds.

    An existing directory is never renamed, because it may be a mount point or have a read-only
    parent. Its entries are exchanged instead.
    """
    target = Path(path).resolve()
    target_exists = target.exists()
    target.parent.mkdir(parents=True, exist_ok=True)
    with create_temporary_directory(target / "content" if target_exists else target) as temporary:
        new_directory = temporary / "new"
        new_directory.mkdir()
        yield new_directory
        if target_exists:
            _exchange_entries(target, new_directory, backup_directory=temporary / "backup")
        else:
            new_directory.rename(target)


def _exchange_entries(target: Path, source: Path, backup_directory: Path) -> None:
    backup_directory.mkdir()
    moves = [(entry, backup_directory) for entry in target.iterdir() if is_content(entry)]
    moves += [(entry, target) for entry in source.iterdir()]
    with ExitStack() as rollback:
        for entry, destination in moves:
            rollback.callback(entry.rename(destination / entry.name).rename, entry)
        rollback.pop_all()
