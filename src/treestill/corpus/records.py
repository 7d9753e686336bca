"""Readers of documents from JSON Lines, CSV and TSV."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

from treestill.corpus.delimited import DelimitedReader
from treestill.corpus.outline import DocumentHeader, replace_surrogates
from treestill.errors import TreestillError
from treestill.io.streams import split_lines

type RecordKind = Literal["jsonl", "csv", "tsv"]
RECORD_KINDS = ("jsonl", "csv", "tsv")

_DELIMITERS = {"csv": ",;\t|", "tsv": "\t,;"}


@dataclass(frozen=True)
class RecordFields:
    """The names of the fields with a record's text and id.

    Attributes:
        text: The field that every record must have.
        id: A field that every record must have, or None for an optional field called `id`.
    """

    text: str = "text"
    id: str | None = None


class Record(NamedTuple):
    """A document, with the number of the line on which its record starts."""

    text: str
    header: DocumentHeader
    line_number: int


def read_records(
    chunks: Iterable[str], kind: RecordKind, source: str, fields: RecordFields, id_prefix: str
) -> Iterator[Record]:
    """Yield the documents in the text `chunks`. One without an id is named `id_prefix:line`.

    Raises:
        TreestillError: A record is malformed or lacks a field. The message names its line.
    """
    lines = split_lines(chunks, source, keep_ends=True)
    if kind == "jsonl":
        objects = _read_json_lines(lines, source)
    else:
        objects = _read_table(lines, kind, source, fields.text)
    for line_number, values in objects:
        location = f"{source}:{line_number}"
        text_name = _require_field(values, fields.text, "text_field", location)
        if fields.id is None:
            id_name = _find_field(values, "id")
        else:
            id_name = _require_field(values, fields.id, "id_field", location)
        text = values[text_name]
        if not isinstance(text, str | None):
            raise TreestillError(
                f"{location}: the field {text_name!r} holds {text!r:.40}; expected a string"
            )
        document_id = None if id_name is None else values.pop(id_name)
        values.pop(text_name, None)
        if document_id is None or not str(document_id).strip():
            document_id = f"{id_prefix}:{line_number}"
        header = DocumentHeader.from_values(document_id, values)
        yield Record(replace_surrogates(text or ""), header, line_number)


def _find_field(names: Iterable[str], expected: str) -> str | None:
    """Return `expected` or, failing that, the first name that differs from it only in case."""
    if expected in names:
        return expected
    folded = expected.strip().casefold()
    return next((name for name in names if name.strip().casefold() == folded), None)


def _require_field(names: Iterable[str], expected: str, parameter: str, location: str) -> str:
    name = _find_field(names, expected)
    if name is None:
        listed = ", ".join(f"{other!r:.40}" for other in islice(names, 20)) or "none"
        raise TreestillError(
            f"{location}: no field {expected!r}; set `{parameter}` to one of the fields: {listed}",
            parameter,
        )
    return name


def _read_json_lines(lines: Iterable[str], source: str) -> Iterator[tuple[int, dict[str, object]]]:
    decode = json.JSONDecoder(strict=False).decode  # Allows raw tabs in strings.
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if line.lstrip().startswith("["):
            raise TreestillError(
                f"{source}:{line_number}: found a JSON array; expected one object per line, "
                "as `jq -c '.[]'` writes"
            )
        try:
            value = decode(line.rstrip())
        except (ValueError, RecursionError) as error:
            cause = str(error)
            if isinstance(error, json.JSONDecodeError):
                cause = f"{error.msg}, column {error.colno}"
            raise TreestillError(
                f"{source}:{line_number}: invalid JSON ({cause}); expected one object per line"
            ) from None
        if not isinstance(value, dict):
            raise TreestillError(
                f"{source}:{line_number}: found {line.strip()[:30]!r}; "
                "expected one JSON object per line"
            )
        yield line_number, value


def _read_table(
    lines: Iterator[str], kind: RecordKind, source: str, text_field: str
) -> Iterator[tuple[int, dict[str, object]]]:
    reader = DelimitedReader(
        lines, source, _DELIMITERS[kind], lambda cells: _find_field(cells, text_field) is not None
    )
    if reader.names:
        location = f"{source}:{reader.header_line_number}"
        _require_field(reader.names, text_field, "text_field", location)
    return reader.read_rows()
