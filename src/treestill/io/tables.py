"""Streaming writers of tables: CSV, TSV, JSON Lines and Parquet."""

import codecs
import json
import math
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import batched
from typing import IO, Literal, get_args

from treestill.errors import TreestillError
from treestill.io.atomic_writes import is_text_stream, write_atomically
from treestill.io.formats import Cell, TableSchema, infer_file_kind
from treestill.io.streams import Destination
from treestill.io.validation import is_standard_output

TableFormat = Literal["csv", "tsv", "jsonl", "parquet"]
TABLE_FORMATS: tuple[TableFormat, ...] = get_args(TableFormat)


_BATCH_ROWS = 4096

# Spreadsheets evaluate a cell that starts with one of these signs, unless the sign is the whole
# cell or starts a negative number. Leading apostrophes match too, so that escaping is reversible.
_FORMULA = re.compile(r"(?![-+=@]\Z|-[0-9]+(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]+)?\Z)['\s]*[-+=@]")
# In some locales spreadsheets split CSV at semicolons.
_NEEDS_QUOTES = {"csv": re.compile(r'[",;\t\r\n]'), "tsv": re.compile(r'["\t\r\n]')}
# JSON allows these raw, but some readers of JSON Lines take them for line breaks.
_UNICODE_LINE_BREAK = re.compile("[\x85\u2028\u2029]")


def infer_table_format(output: Destination) -> TableFormat | None:
    """Return the table format that the suffix of `output` names, if any."""
    kind = infer_file_kind(output)
    return kind if kind in TABLE_FORMATS else None


@dataclass(frozen=True)
class RowEncoder:
    """Encodes the cells of a text table. A row is the concatenation of its encoded cells.

    Attributes:
        format: `csv`, `tsv` or `jsonl`.
        column_names: The names of all columns, in order.
        escape_formulas: Whether to prefix an apostrophe to cells of CSV and TSV that a
            spreadsheet would evaluate.
    """

    format: TableFormat
    column_names: tuple[str, ...]
    escape_formulas: bool = True

    def encode_cells(self, column_index: int, cells: Iterable[Cell]) -> list[str]:
        """Return `cells` of one column, each with the delimiter or line ending that follows it."""
        is_last = column_index == len(self.column_names) - 1
        if self.format == "jsonl":
            key = _encode_json(self.column_names[column_index])
            prefix = f"{'' if column_index else '{'}{key}:"
            suffix = "}\n" if is_last else ","
            return [f"{prefix}{_encode_json(cell)}{suffix}" for cell in cells]
        delimiter, line_ending = (",", "\r\n") if self.format == "csv" else ("\t", "\n")
        suffix = line_ending if is_last else delimiter
        return [
            cell + suffix
            if isinstance(cell, str) and cell.isalnum()
            else self._encode_delimited(cell) + suffix
            for cell in cells
        ]

    def encode_rows(self, rows: Iterable[Sequence[Cell]]) -> str:
        """Return `rows` as text."""
        columns = [self.encode_cells(*column) for column in enumerate(zip(*rows, strict=True))]
        return "".join(map("".join, zip(*columns, strict=True)))

    def _encode_delimited(self, cell: Cell) -> str:
        if not isinstance(cell, str):
            return "" if cell is None else str(cell)
        if self.escape_formulas and _FORMULA.match(cell):
            cell = "'" + cell
        if _NEEDS_QUOTES[self.format].search(cell):
            return '"' + cell.replace('"', '""') + '"'
        return cell


def _encode_json(cell: Cell) -> str:
    if isinstance(cell, str):
        text = json.encoder.encode_basestring(cell)
        if text.isascii():
            return text
        return _UNICODE_LINE_BREAK.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    return "null" if cell is None or not math.isfinite(cell) else str(cell)


@contextmanager
def open_text_table(output: Destination, encoder: RowEncoder) -> Iterator[IO[bytes]]:
    """Yield an atomic stream for the encoded rows of a text table, after writing its header."""
    with write_atomically(output) as stream:
        if encoder.format == "csv" and _needs_byte_order_mark(output, stream):
            stream.write(codecs.BOM_UTF8)
        if encoder.format != "jsonl":
            stream.write(encoder.encode_rows([encoder.column_names]).encode())
        yield stream


def _needs_byte_order_mark(output: Destination, stream: IO[bytes]) -> bool:
    """Excel reads a CSV file as UTF-8 only with the mark. Pipes and text streams get none."""
    if not is_standard_output(output):
        return not is_text_stream(output)
    with suppress(OSError, ValueError):
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    return False


def write_table(
    output: Destination,
    columns: TableSchema,
    rows: Iterable[Sequence[Cell]],
    format: TableFormat | None = None,
    escape_formulas: bool = True,
) -> None:
    """Write `rows` to `output` atomically and in bounded memory.

    Args:
        output: A path, `-` for standard output, or a file object.
        columns: The type of each column, by name: `str`, `int` or `float`.
        rows: The cells of each row, in the order of `columns`. None is a missing value.
        format: By default the suffix of `output` decides, and any other suffix gives `csv`.
        escape_formulas: See `RowEncoder`.
    """
    format = format or infer_table_format(output) or "csv"
    check_format(format, TABLE_FORMATS)
    batches = batched(rows, _BATCH_ROWS, strict=False)
    if format == "parquet":
        from treestill.io.parquet import open_parquet_table

        with open_parquet_table(output, columns) as table:
            for batch in batches:
                table.write_rows(batch)
    else:
        encoder = RowEncoder(format, tuple(columns), escape_formulas)
        with open_text_table(output, encoder) as stream:
            for batch in batches:
                stream.write(encoder.encode_rows(batch).encode())


def check_format(format: str, expected: Sequence[str]) -> None:
    """Raise `TreestillError` unless `format` is one of `expected`."""
    if format not in expected:
        raise TreestillError(
            f"invalid `format` {format!r}: expected one of {', '.join(expected)}", "format"
        )
