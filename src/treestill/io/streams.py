"""Streaming of text from paths, standard input and file objects."""

import codecs
import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Literal, TypeIs, cast

from treestill.errors import TreestillError
from treestill.io.formats import get_file_name, infer_file_kind

StrPath = str | os.PathLike[str]
Source = StrPath | IO[str] | IO[bytes]
"""A path, `-` for standard input, or a readable file object in text or binary mode."""
Destination = StrPath | IO[str] | IO[bytes]
"""A path, `-` for standard output, or a writable file object in text or binary mode."""

STANDARD_STREAM = "-"
MAX_LINE_CHARACTERS = 10_000_000

_CHUNK_SIZE = 1 << 16


def is_path(file: object) -> TypeIs[StrPath]:
    """Return whether `file` is a path or `-`, and not a file object."""
    return isinstance(file, str | os.PathLike)


def to_path_list(paths: StrPath | Iterable[StrPath]) -> list[StrPath]:
    """Return one path, or an iterable of paths, as a list."""
    return [paths] if is_path(paths) else list(paths)


def to_source_list(sources: Source | Iterable[Source]) -> list[Source]:
    """Return one path or file object, or an iterable of them, as a list."""
    if is_path(sources) or hasattr(sources, "read"):
        return [cast("Source", sources)]
    return list(sources)


def get_source_name(source: Source) -> str:
    """Return the name of `source` for messages."""
    return "<stdin>" if source == STANDARD_STREAM else get_file_name(source) or "<stream>"


def is_conllu(source: Source) -> bool:
    """Return whether `source` has the suffix of a CoNLL-U file, compressed or not."""
    return infer_file_kind(source) == "conllu"


def get_standard_stream(name: Literal["stdin", "stdout"]) -> IO[str] | IO[bytes]:
    """Return the binary layer of a standard stream, or the text stream if it has none."""
    stream: IO[str] | None = getattr(sys, name)
    if stream is None or stream.closed:
        raise TreestillError(f"<{name}>: the stream is closed")
    return getattr(stream, "buffer", stream)


def open_compressed(
    stream: IO[bytes], path: StrPath, mode: Literal["rb", "wb"]
) -> AbstractContextManager[IO[bytes]]:
    """Wrap `stream` in the codec that the suffix of `path` names. `stream` stays open."""
    wrapper: object
    match Path(path).suffix.lower():
        case ".gz":
            from gzip import GzipFile

            # The header has no name or time, so that the output is deterministic.
            wrapper = GzipFile("", mode, compresslevel=4, fileobj=stream, mtime=0)
        case ".xz":
            from lzma import LZMAFile

            wrapper = LZMAFile(stream, mode)  # noqa: SIM115 (the caller enters it)
        case ".bz2":
            from bz2 import BZ2File

            wrapper = BZ2File(stream, mode)
        case ".zst":
            from compression.zstd import ZstdFile

            wrapper = ZstdFile(stream, mode)
        case _:
            wrapper = nullcontext(stream)
    return cast("AbstractContextManager[IO[bytes]]", wrapper)


@contextmanager
def _open_source(source: Source) -> Iterator[IO[str] | IO[bytes]]:
    if not is_path(source):
        yield source
    elif source == STANDARD_STREAM:
        yield get_standard_stream("stdin")
    else:
        with open(source, "rb") as file, open_compressed(file, source, "rb") as stream:
            yield stream


def _get_read_errors() -> tuple[type[Exception], ...]:
    import lzma
    import zlib
    from compression import zstd

    return OSError, EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError


def check_encoding(encoding: str) -> None:
    """Raise `TreestillError` unless `encoding` names a text encoding."""
    try:
        "x".encode(encoding)
    except LookupError, ValueError:
        raise TreestillError(
            f"invalid `encoding` {encoding!r}: expected a text encoding such as utf-8 or cp1252",
            parameter="encoding",
        ) from None


def read_text(source: Source, encoding: str | None = None) -> Iterator[str]:
    """Yield the text of `source` in chunks, with its line endings unchanged.

    Args:
        source: A path, which is decompressed by its suffix, `-`, or a file object, which is read
            as it is and stays open.
        encoding: The encoding that the caller's `encoding` parameter gives. None is for files
            that are always UTF-8: their errors do not suggest that parameter.

    Raises:
        TreestillError: `source` cannot be read or decoded.
    """
    return (text for _, text in _read_chunks(source, encoding))


def read_utf8(source: Source, encoding: str | None = None) -> Iterator[bytes]:
    """Yield `read_text(source, encoding)` as UTF-8. A chunk can end inside a character."""
    check_encoding(encoding or "utf-8")
    is_utf8 = codecs.lookup(encoding or "utf-8").name == "utf-8"
    for data, text in _read_chunks(source, encoding):
        yield data if is_utf8 and isinstance(data, bytes) else text.encode("utf-8", "surrogatepass")


def _read_chunks(source: Source, encoding: str | None) -> Iterator[tuple[bytes | str, str]]:
    """Yield each chunk of `source` as it was read, and the text that it completes."""
    name, line_number = get_source_name(source), 1
    check_encoding(encoding or "utf-8")
    decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
    try:
        with _open_source(source) as stream:
            while data := stream.read(_CHUNK_SIZE):
                chunk = data if isinstance(data, str) else decoder.decode(data)
                line_number += chunk.count("\n")
                yield data, chunk
            yield b"", decoder.decode(b"", final=True)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line_number += error.object[: error.start].count(b"\n")
            encoding = encoding if is_path(source) else error.encoding
        remedy = "set `encoding` to the file's encoding" if encoding else "save the file as UTF-8"
        raise TreestillError(
            f"{name}:{line_number}: invalid {encoding or 'utf-8'} text; {remedy}",
            parameter="encoding",
        ) from None
    except _get_read_errors() as error:
        raise TreestillError(f"{name}: {getattr(error, 'strerror', None) or error}") from None


def normalize_newlines(chunks: Iterable[str], translate: bool = True) -> Iterator[str]:
    """Yield the same text with CRLF and CR as LF or, unless `translate`, only with CRLF unsplit."""
    decoder = io.IncrementalNewlineDecoder(None, translate)
    yield from map(decoder.decode, chunks)
    yield decoder.decode("", final=True)


def read_lines(
    source: Source,
    encoding: str | None = None,
    whole: bool = True,
    max_length: int = MAX_LINE_CHARACTERS,
) -> Iterator[str]:
    """Yield the lines of `source` without line endings and leading byte order marks.

    Args:
        source: As for `read_text`.
        encoding: As for `read_text`.
        whole: If false, split lines of over 64 KiB at spaces.
        max_length: The maximum number of characters in a yielded line.

    Raises:
        TreestillError: A line is longer than `max_length`. The rest of it is not read.
    """
    return split_lines(read_text(source, encoding), get_source_name(source), whole, max_length)


def split_lines(
    chunks: Iterable[str],
    name: str,
    whole: bool = True,
    max_length: int = MAX_LINE_CHARACTERS,
    keep_ends: bool = False,
) -> Iterator[str]:
    """Yield the lines of the text `chunks`, as `read_lines` does for the file called `name`.

    With `keep_ends`, each line keeps its LF, CRLF or CR.
    """
    line_number, pending = 1, ""
    for chunk in normalize_newlines(chunks, translate=not keep_ends):
        if keep_ends:
            lines = io.StringIO(chunk, newline="").readlines()
            if not chunk or chunk[-1] in "\r\n":
                lines.append("")
        else:
            lines = chunk.split("\n")
        pending += lines[0]
        lines[0] = pending
        if max(map(len, lines)) > max_length:
            line_number += next(i for i, line in enumerate(lines) if len(line) > max_length)
            raise TreestillError(
                f"{name}:{line_number}: the line exceeds the limit of {max_length:,} characters"
            )
        line_number += len(lines) - 1
        if not whole and len(lines[-1]) > _CHUNK_SIZE and " " in chunk:
            lines[-1:] = lines[-1].rsplit(" ", 1)
        pending = lines.pop()
        for line in lines:
            yield line.lstrip("\ufeff")
    yield pending.lstrip("\ufeff")


def compute_file_digest(path: StrPath) -> str:
    """Return the SHA-256 hex digest of the regular file at `path`."""
    import hashlib

    if not Path(path).is_file():
        raise TreestillError(
            f"{get_source_name(path)}: no such file; resumable work requires a regular file"
        )
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
