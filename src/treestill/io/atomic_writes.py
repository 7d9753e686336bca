"""Writes that complete or leave the target unchanged."""

import codecs
import errno
import io
import os
import stat
import sys
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from treestill.errors import TreestillError
from treestill.io.streams import (
    Destination,
    StrPath,
    get_standard_stream,
    is_path,
    open_compressed,
)
from treestill.io.temporary_files import create_temporary_file
from treestill.io.validation import (
    check_output_file,
    get_destination_name,
    is_standard_output,
)

_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO, errno.EBADF)


@contextmanager
def write_atomically(output: Destination) -> Iterator[IO[bytes]]:
    """Yield a binary stream whose content replaces `output` only if the block completes.

    A path is compressed by its suffix. Standard output (`-`), pipes, devices and file objects are
    written directly and stay open; a file object in text mode gets the bytes decoded as UTF-8.

    Raises:
        TreestillError: `output` is not writable, or the disk is full.
    """
    try:
        if is_standard_output(output):
            stream = get_standard_stream("stdout")
            sys.stdout.flush()
            yield _to_binary_stream(stream)
            stream.flush()
        elif not is_path(output):
            yield _to_binary_stream(output)
            output.flush()
        else:
            check_output_file(output)
            is_special = os.path.exists(output) and not os.path.isfile(output)
            with (
                open(output, "wb") if is_special else _replace_file(output) as file,
                open_compressed(file, output, "wb") as compressed,
            ):
                yield compressed
    except OSError as error:
        if error.errno not in _WRITE_ERRORS:
            raise
        name = get_destination_name(output)
        raise TreestillError(f"{name}: cannot write: {error.strerror}") from None


def write_text(output: Destination, text: str) -> None:
    """Write `text` to `output` atomically, as UTF-8."""
    with write_atomically(output) as stream:
        stream.write(text.encode(errors="backslashreplace"))


def is_text_stream(file: object) -> bool:
    """Return whether `file` is a file object in text mode."""
    return isinstance(file, io.TextIOBase | codecs.StreamWriter) or hasattr(file, "encoding")


@contextmanager
def _replace_file(path: StrPath) -> Iterator[IO[bytes]]:
    target = Path(os.path.realpath(path))
    with create_temporary_file(target) as (temporary_path, stream):
        if target.exists():
            temporary_path.chmod(stat.S_IMODE(target.stat().st_mode))
        yield stream
        stream.flush()
        os.fsync(stream.fileno())
        if sys.platform == "win32":
            stream.close()  # Windows does not rename an open file.
        try:
            temporary_path.replace(target)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            import shutil

            shutil.copyfile(temporary_path, target)  # The target is a bind mount.


class _DecodingWriter(io.RawIOBase):
    """A binary stream that decodes UTF-8 into a text stream."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")()

    def writable(self) -> bool:
        return True

    def write(self, data: Buffer) -> int:
        self._stream.write(self._decoder.decode(bytes(data)))
        return memoryview(data).nbytes


def _to_binary_stream(file: IO[str] | IO[bytes]) -> IO[bytes]:
    stream = _DecodingWriter(cast("IO[str]", file)) if is_text_stream(file) else file
    return cast("IO[bytes]", stream)
