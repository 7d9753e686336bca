"""The files of a corpus: finding them, deciding their kinds, and reading their metadata fields."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import IO, Unpack, cast

from treestill.corpus.conllu import split_conllu
from treestill.corpus.outline import METADATA_PREFIX, split_comment
from treestill.corpus.records import RECORD_KINDS, Record, RecordFields, RecordKind, read_records
from treestill.errors import TreestillError
from treestill.execution.options import (
    FILE_INPUT_KINDS,
    LAYOUT_KINDS,
    CorpusOptions,
    FileInputKind,
)
from treestill.io.discovery import detect_file_kind, list_directory
from treestill.io.formats import FileKind, get_format_suffix, infer_file_kind
from treestill.io.streams import (
    STANDARD_STREAM,
    Destination,
    Source,
    get_source_name,
    is_path,
    read_utf8,
    to_source_list,
)
from treestill.io.validation import check_paths

MAX_METADATA_FIELDS = 1000

_DETECTION_BYTES = 1 << 16
_UNSUPPORTED_SUFFIXES = frozenset(
    ".doc .docx .epub .ods .odt .parquet .pdf .rtf .tar .tgz .xls .xlsx .zip".split()
)
_METADATA_COMMENT = re.compile(rb"\n(?:\xef\xbb\xbf)?(#[ \t]*%b.*)" % METADATA_PREFIX.encode())


class InputFile:
    """One file or stream of a corpus.

    Attributes:
        source: The path or file object.
        name: The name for messages.
        document_name: The name in document ids: for a file in a directory, its relative path.
        kind: How the file is read.
    """

    def __init__(self, source: Source, encoding: str, document_name: str | None = None) -> None:
        self.source = source
        self.name = get_source_name(source)
        self.document_name = document_name or self.name
        self.kind: FileInputKind = "text"
        self._encoding = encoding
        self._started_chunks: Iterator[bytes] | None = None
        self._copy: IO[bytes] | None = None

    @property
    def is_regular_file(self) -> bool:
        """Whether the source is a path that can be read more than once."""
        source = self.source
        return is_path(source) and source != STANDARD_STREAM and os.path.isfile(source)

    def read_utf8(self) -> Iterator[bytes]:
        """Return the content as chunks of UTF-8. A stream gives it once, unless it is copied."""
        if self._copy is not None:
            self._copy.seek(0)
            return iter(partial(self._copy.read, _DETECTION_BYTES), b"")
        return self._started_chunks or read_utf8(self.source, self._encoding)

    def read_text(self) -> Iterator[str]:
        """Return the content as chunks of text."""
        return codecs.iterdecode(self.read_utf8(), "utf-8", "replace")

    def read_records(self, fields: RecordFields) -> Iterator[Record]:
        """Return the documents of a JSON Lines, CSV or TSV file."""
        kind = cast("RecordKind", self.kind)
        return read_records(self.read_text(), kind, self.name, fields, self.document_name)

    def peek_text(self) -> str:
        """Return the start of the content without consuming it."""
        chunks, start = self.read_utf8(), b""
        for chunk in chunks:
            start += chunk
            if len(start) >= _DETECTION_BYTES:
                break
        if not self.is_regular_file:
            self._started_chunks = chain([start], chunks)
        return start.decode("utf-8", "replace")

    def copy_stream(self, stack: ExitStack) -> None:
        """Copy the stream to a temporary file, which can be read repeatedly until `stack` exits."""
        from tempfile import TemporaryFile

        try:
            copy = stack.enter_context(TemporaryFile(buffering=0))  # noqa: SIM115 (on the stack)
            with open(copy.fileno(), "wb", closefd=False) as writer:
                writer.writelines(self.read_utf8())
        except OSError as error:
            raise TreestillError(
                f"{self.name}: cannot copy the stream to a temporary file: {error.strerror}; "
                "pass a file instead, or set TMPDIR"
            ) from None
        self._copy = copy


@dataclass
class Corpus:
    """Input files that have been checked, and the options with which they are read.

    Attributes:
        files: The files, in order.
        options: The options of `open_corpus`.
        names_documents: Whether a file that is one document gives that document its name.
        metadata_fields: The names of all documents' metadata, if they were scanned.
    """

    files: list[InputFile]
    options: CorpusOptions
    names_documents: bool
    metadata_fields: tuple[str, ...] = ()

    @property
    def record_fields(self) -> RecordFields:
        """The fields that hold a record's text and id."""
        return RecordFields(self.options.get("text_field", "text"), self.options.get("id_field"))


@contextmanager
def open_corpus(
    sources: Source | Iterable[Source],
    *,
    outputs: Iterable[Destination | None] = (),
    conllu_only: bool = False,
    scan_metadata: bool = False,
    **options: Unpack[CorpusOptions],
) -> Iterator[Corpus]:
    """List and check the files of a corpus.

    Args:
        sources: Files, directories, file objects, or `-` for standard input.
        outputs: The outputs to pass to `check_paths` with the files.
        conllu_only: Whether to accept only CoNLL-U, because there is no model to parse text.
        scan_metadata: Whether to read the files once for `Corpus.metadata_fields`. A stream that
            can have metadata is then copied to a temporary file.
        **options: See `parse_files`.

    Raises:
        TreestillError: An option is invalid, or a check of a file fails.
    """
    _check_options(options)
    kind = options.get("input")
    if conllu_only and kind not in (None, "conllu"):
        raise TreestillError(f"`input={kind!r}` requires `model`", ("input", "model"))
    source_list = to_source_list(sources)
    files = _list_files(source_list, "conllu" if conllu_only else kind, options)
    check_paths([file.source for file in files], outputs)
    corpus = Corpus(files, options, len(files) > 1 or any(map(_is_directory, source_list)))
    for file in files:
        file.kind = kind or _decide_kind(file, conllu_only, corpus.record_fields.text)
    _check_record_options(corpus)
    with ExitStack() as stack:
        if scan_metadata:
            corpus.metadata_fields = _scan_metadata_fields(corpus, stack)
        yield corpus


def _check_options(options: CorpusOptions) -> None:
    if unknown := options.keys() - CorpusOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    for name, kinds in (("input", FILE_INPUT_KINDS), ("text_input", LAYOUT_KINDS)):
        if (value := options.get(name)) not in (None, *kinds):
            raise TreestillError(f"`{name}` is {value!r}; expected one of {', '.join(kinds)}", name)


def _check_record_options(corpus: Corpus) -> None:
    """An option for records, without any, means that a table would be parsed as prose."""
    if not corpus.files or any(file.kind in RECORD_KINDS for file in corpus.files):
        return
    for name, default in (("text_field", "text"), ("id_field", None), ("text_input", "text")):
        if corpus.options.get(name, default) != default:
            file = corpus.files[0]
            raise TreestillError(
                f"{file.name}: `{name}` applies to records, but this is read as {file.kind}; "
                "set `input` to jsonl, csv or tsv",
                (name, "input"),
            )


def _is_directory(source: Source) -> bool:
    return is_path(source) and source != STANDARD_STREAM and os.path.isdir(source)


def _list_files(
    sources: list[Source], kind: FileInputKind | None, options: CorpusOptions
) -> list[InputFile]:
    encoding = options.get("encoding", "utf-8")
    file_kind: FileKind | None = "text" if kind in ("paragraphs", "lines", "tokens") else kind
    files = []
    for source in sources:
        if is_path(source) and _is_directory(source):
            for path in list_directory(source, file_kind):
                # Relative paths could repeat between several directories.
                name = path.relative_to(source) if len(sources) == 1 else path
                files.append(InputFile(path, encoding, name.as_posix()))
        else:
            files.append(InputFile(source, encoding))
    return files


def _decide_kind(file: InputFile, conllu_only: bool, text_field: str) -> FileInputKind:
    suffix, kind = get_format_suffix(file.source), infer_file_kind(file.source)
    if suffix in _UNSUPPORTED_SUFFIXES or kind == "parquet":
        raise TreestillError(
            f"{file.name}: {suffix} files are not supported; "
            "expected text, Markdown, CoNLL-U, JSON Lines, CSV or TSV"
        )
    if kind in ("text", "tsv"):
        detected = detect_file_kind(file.peek_text(), text_field)
        if detected in ("conllu", "jsonl"):
            kind = detected
        elif kind == "text" != detected and not conllu_only:
            raise TreestillError(
                f"{file.name}: the first line looks like the header of a table; "
                f"set `input={detected!r}` or, to parse it as prose, `input='text'`",
                "input",
            )
    if not conllu_only or kind == "conllu":
        return kind
    if kind == "text" and suffix != ".txt":
        return "conllu"  # If it is not, the reader names the line.
    raise TreestillError(f"{file.name}: expected CoNLL-U, found {kind}; parse it with a model")


def _scan_metadata_fields(corpus: Corpus, stack: ExitStack) -> tuple[str, ...]:
    """Return the metadata fields of all files, in order of first appearance."""
    fields: dict[str, object] = {}
    for file in corpus.files:
        if file.kind in LAYOUT_KINDS:
            continue
        if not file.is_regular_file:
            file.copy_stream(stack)
        for metadata in _iter_metadata(file, corpus.record_fields):
            fields.update(dict.fromkeys(metadata))
            if len(fields) > MAX_METADATA_FIELDS:
                raise TreestillError(
                    f"{file.name}: a table can have at most {MAX_METADATA_FIELDS:,} metadata fields"
                )
    return tuple(fields)


def _iter_metadata(file: InputFile, fields: RecordFields) -> Iterator[Iterable[str]]:
    if file.kind != "conllu":
        for record in file.read_records(fields):
            yield record.header.metadata
        return
    for data, _ in split_conllu(file.read_utf8(), file.name):
        if METADATA_PREFIX.encode() in data:
            comments = dict.fromkeys(_METADATA_COMMENT.findall(b"\n" + data))
            keys = (split_comment(comment.decode(errors="replace"))[0] for comment in comments)
            yield (key.removeprefix(METADATA_PREFIX) for key in keys)
