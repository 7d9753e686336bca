"""The check of inputs and outputs that precedes every command's work."""

import errno
import os
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from treestill.errors import TreestillError
from treestill.io.formats import get_file_name
from treestill.io.streams import (
    STANDARD_STREAM,
    Destination,
    Source,
    StrPath,
    get_source_name,
    get_standard_stream,
    is_path,
)
from treestill.io.temporary_files import create_temporary_file

type _FileIdentity = tuple[int, int] | Path
"""A device and inode number, or the resolved path of a file that does not exist yet."""


def check_paths(
    inputs: Iterable[Source | None] = (),
    outputs: Iterable[Destination | None] = (),
    output_directories: Iterable[StrPath | None] = (),
) -> None:
    """Check that inputs are readable, outputs are writable, and no output is an input.

    Files are compared by identity, so links, redirected standard streams and open file objects
    are recognized. Entries that are None are skipped.

    Args:
        inputs: Every file that the operation reads. `-` is standard input.
        outputs: Every file that it writes. `-` is standard output.
        output_directories: Directories that it creates or writes into.

    Raises:
        TreestillError: A check fails. The message names the file and the cause.
    """
    input_names: dict[_FileIdentity | None, str] = {}
    sources = [source for source in inputs if source is not None]
    if sources.count(STANDARD_STREAM) > 1:
        raise TreestillError("<stdin>: standard input is given twice but can be read only once")
    for source in sources:
        _check_input(source)
        file = get_standard_stream("stdin") if source == STANDARD_STREAM else source
        input_names[_get_identity(file)] = get_source_name(source)

    output_identities: set[_FileIdentity] = set()
    for output in outputs:
        if output is None:
            continue
        name = get_destination_name(output)
        identity = _get_identity(
            get_standard_stream("stdout") if output == STANDARD_STREAM else output
        )
        if identity is not None:
            if identity in input_names:
                raise TreestillError(f"{name}: won't overwrite the input {input_names[identity]}")
            if identity in output_identities:
                raise TreestillError(f"{name}: two outputs are the same file")
            output_identities.add(identity)
        if is_path(output) and not is_standard_output(output):
            check_output_file(output)
            if identity is not None:
                _check_file_creation(Path(os.path.realpath(output)), name)

    for directory in output_directories:
        if directory is not None:
            _check_output_directory(directory)


def is_standard_output(output: Destination) -> bool:
    """Return whether `output` names standard output."""
    return output == STANDARD_STREAM or (is_path(output) and os.fspath(output) == "/dev/stdout")


def get_destination_name(output: Destination) -> str:
    """Return the name of `output` for messages."""
    return "<stdout>" if output == STANDARD_STREAM else get_file_name(output) or "<stream>"


def check_output_file(path: StrPath) -> None:
    """Raise `TreestillError` if `path` is a directory, is read-only, or has no parent."""
    if os.path.isdir(path) or os.fspath(path).endswith(("/", os.sep)) or not os.fspath(path):
        raise TreestillError(f"{path}: the output is a directory; expected a file")
    if os.path.exists(path):
        # A rename would replace a read-only file without an error.
        if not os.access(path, os.W_OK):
            raise TreestillError(f"{path}: the output file is read-only")
    elif not os.path.isdir(os.path.dirname(os.path.realpath(path))):
        raise TreestillError(f"{path}: the parent directory does not exist")


def _check_input(source: Source) -> None:
    if not is_path(source) or source == STANDARD_STREAM:
        return
    try:
        mode = os.stat(source).st_mode
    except OSError as error:
        raise TreestillError(f"{source}: {error.strerror}") from None
    if stat.S_ISDIR(mode):
        raise TreestillError(f"{source}: the input is a directory; expected a file")
    # Opening the file would disconnect the writer of a named pipe.
    if not os.access(source, os.R_OK):
        raise TreestillError(f"{source}: {os.strerror(errno.EACCES)}")


def _check_output_directory(path: StrPath) -> None:
    if path == STANDARD_STREAM:
        raise TreestillError("`output` is standard output; expected a directory", "output")
    directory = Path(os.path.realpath(path))
    existing = next(parent for parent in (directory, *directory.parents) if parent.exists())
    if not existing.is_dir():
        raise TreestillError(f"{path}: expected a directory, but {existing} is a file")
    _check_file_creation(existing / "probe", os.fspath(path))


def _check_file_creation(target: Path, name: str) -> None:
    """Create a file beside `target`: permission bits miss read-only mounts and access lists."""
    try:
        with create_temporary_file(target):
            pass
    except OSError as error:
        raise TreestillError(f"{name}: cannot write to {target.parent}: {error.strerror}") from None


def _get_identity(file: StrPath | IO[str] | IO[bytes]) -> _FileIdentity | None:
    """Return None for pipes, devices and in-memory streams, which cannot be overwritten."""
    try:
        status = os.stat(file if is_path(file) else file.fileno())
    except OSError, ValueError, AttributeError:
        return Path(os.path.realpath(file)) if is_path(file) else None
    if not stat.S_ISREG(status.st_mode):
        return None
    if not status.st_ino and is_path(file):  # Some Windows file systems have no file index.
        return Path(os.path.realpath(file))
    return status.st_dev, status.st_ino
