"""Tables with one row per word."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import IO, NamedTuple

import numpy as np

from treestill.arrays import IndexArray
from treestill.corpus.block import SentenceBlock
from treestill.corpus.chunk import CorpusChunk
from treestill.corpus.column import Column, to_object_array
from treestill.corpus.outline import Outline, SentenceNumbering
from treestill.io.formats import Cell
from treestill.io.streams import Destination
from treestill.io.tables import RowEncoder, TableFormat, open_text_table

_SENTENCE_COLUMNS: dict[str, type] = {"paragraph_id": str, "sentence_id": str, "sentence": str}
_WORD_COLUMNS: dict[str, type] = {
    "id": int,
    **dict.fromkeys(("form", "lemma", "upos", "xpos", "feats"), str),
    "head": int,
    **dict.fromkeys(("deprel", "deps", "misc", "head_form", "head_lemma", "head_upos"), str),
}
_OFFSET_COLUMNS: dict[str, type] = {"start": int, "end": int}
_CONFIDENCE_COLUMN: dict[str, type] = {"confidence": float}

_TOKEN_RANGE = re.compile(r"(?:^|\|)TokenRange=([0-9]{1,18}):([0-9]{1,18})(?:\||$)")
_CONFIDENCE = re.compile(r"(?:^|\|)Confidence=([01](?:\.[0-9]+)?)(?:\||$)")
_MAX_WRITE_BYTES = 1 << 22


class EncodedColumn(NamedTuple):
    """The cells `values[id] for id in ids`."""

    values: Sequence[Cell]
    ids: IndexArray


class ChunkColumns(NamedTuple):
    """The part of a table that a worker can compute for one chunk: all but the running ids."""

    outline: Outline
    texts: list[str]
    sentence_indices: IndexArray
    word_columns: list[EncodedColumn]


class ChunkRows(NamedTuple):
    """`ChunkColumns` as encoded text. Cells that a sentence's words share are stored once."""

    outline: Outline
    metadata: list[str]
    texts: list[str]
    boundaries: list[int]
    word_rows: list[bytes]


def name_metadata_columns(fields: Sequence[str], reserved: Collection[str]) -> list[str]:
    """Return a column name for each of `fields`, with the prefix `meta_` if it is `reserved`."""
    used = {*reserved, *fields}
    names = []
    for name in fields:
        if name in reserved:
            while name in used:
                name = "meta_" + name
            used.add(name)
        names.append(name)
    return names


@dataclass(frozen=True)
class WordTable:
    """The layout of a table with one row per word.

    Workers call `encode` on chunks, and the parent passes the results to `write`.

    Attributes:
        format: The file format.
        metadata_fields: The metadata fields that get a column.
        offsets: Whether to add the columns `start` and `end`.
        confidence: Whether to add the column `confidence`.
        escape_formulas: See `RowEncoder`.
    """

    format: TableFormat
    metadata_fields: Sequence[str] = ()
    offsets: bool = False
    confidence: bool = False
    escape_formulas: bool = True

    @cached_property
    def columns(self) -> dict[str, type]:
        """The type of each column, by name."""
        fixed = _SENTENCE_COLUMNS | _WORD_COLUMNS
        reserved = {"doc_id", *fixed, *_OFFSET_COLUMNS, *_CONFIDENCE_COLUMN}
        names = ["doc_id", *name_metadata_columns(self.metadata_fields, reserved)]
        return {
            **dict.fromkeys(names, str),
            **fixed,
            **(_OFFSET_COLUMNS if self.offsets else {}),
            **(_CONFIDENCE_COLUMN if self.confidence else {}),
        }

    @cached_property
    def _encoder(self) -> RowEncoder:
        return RowEncoder(self.format, tuple(self.columns), self.escape_formulas)

    def encode(self, chunk: CorpusChunk) -> ChunkColumns | ChunkRows:
        """Return the rows of `chunk` in the form that `write` takes."""
        if self.format == "parquet":
            return self._extract_columns(chunk)
        return self._encode_rows(self._extract_columns(chunk), chunk.block.boundaries.tolist())

    def write(
        self,
        chunks: Iterable[ChunkColumns | ChunkRows],
        output: Destination,
        numbering: SentenceNumbering,
    ) -> None:
        """Write the results of `encode` to `output` atomically, advancing `numbering`."""
        if self.format == "parquet":
            from treestill.io.parquet import open_parquet_table

            with open_parquet_table(output, self.columns) as table:
                for chunk in chunks:
                    assert isinstance(chunk, ChunkColumns)
                    table.write_encoded_columns(self._complete_columns(chunk, numbering))
        else:
            with open_text_table(output, self._encoder) as stream:
                for chunk in chunks:
                    assert isinstance(chunk, ChunkRows)
                    self._write_rows(chunk, stream, numbering)

    def iter_rows(self, chunk: CorpusChunk) -> Iterator[tuple[Cell, ...]]:
        """Yield the rows of a corpus that consists of `chunk`."""
        columns = self._complete_columns(self._extract_columns(chunk), SentenceNumbering())
        return zip(*(map(values.__getitem__, ids.tolist()) for values, ids in columns), strict=True)

    def _extract_columns(self, chunk: CorpusChunk) -> ChunkColumns:
        block = chunk.block
        columns = _extract_conllu_columns(block)
        if self.offsets:
            columns += map(_encode_numbers, _get_offsets(block))
        if self.confidence:
            columns.append(_get_confidences(block))
        outline = chunk.outline._replace(texts=[])
        return ChunkColumns(outline, chunk.get_sentence_texts(), block.sentence_indices, columns)

    def _complete_columns(
        self, chunk: ChunkColumns, numbering: SentenceNumbering
    ) -> list[EncodedColumn]:
        ids = numbering.advance(chunk.outline)
        documents = chunk.outline.documents
        sentence_columns: list[Sequence[Cell]] = [
            ids.document_ids,
            *([d.metadata.get(name) for d in documents] for name in self.metadata_fields),
            ids.paragraph_ids,
            ids.sentence_ids,
            chunk.texts,
        ]
        repeated = [EncodedColumn(cells, chunk.sentence_indices) for cells in sentence_columns]
        return repeated + chunk.word_columns

    def _encode_rows(self, chunk: ChunkColumns, boundaries: list[int]) -> ChunkRows:
        encode_cells = self._encoder.encode_cells
        headers = {id(header): header for header in chunk.outline.documents}
        metadata_columns = [
            encode_cells(index, [header.metadata.get(name) for header in headers.values()])
            for index, name in enumerate(self.metadata_fields, 1)
        ]
        encoded = dict(
            zip(headers, map("".join, zip(*metadata_columns, strict=True)), strict=False)
        )
        metadata = [encoded.get(id(header), "") for header in chunk.outline.documents]
        first_index = len(self.columns) - len(chunk.word_columns)
        word_columns = [
            to_object_array(encode_cells(index, values)).take(ids).tolist()
            for index, (values, ids) in enumerate(chunk.word_columns, first_index)
        ]
        word_rows = list(map(str.encode, map("".join, zip(*word_columns, strict=True))))
        texts = encode_cells(first_index - 1, chunk.texts)
        return ChunkRows(chunk.outline, metadata, texts, boundaries, word_rows)

    def _write_rows(
        self, chunk: ChunkRows, stream: IO[bytes], numbering: SentenceNumbering
    ) -> None:
        ids = numbering.advance(chunk.outline)
        paragraph_index = len(self.metadata_fields) + 1
        shared_cells = zip(
            self._encoder.encode_cells(0, ids.document_ids),
            chunk.metadata,
            self._encoder.encode_cells(paragraph_index, ids.paragraph_ids),
            self._encoder.encode_cells(paragraph_index + 1, ids.sentence_ids),
            chunk.texts,
            strict=True,
        )
        for cells, (start, end) in zip(shared_cells, pairwise(chunk.boundaries), strict=True):
            prefix = "".join(cells).encode()
            step = _MAX_WRITE_BYTES // len(prefix) + 1
            for first in range(start, end, step):
                stream.write(prefix.join([b"", *chunk.word_rows[first : min(first + step, end)]]))


def _extract_conllu_columns(block: SentenceBlock) -> list[EncodedColumn]:
    """Return the columns of `_WORD_COLUMNS`."""
    columns = {"id": _encode_numbers(block.positions + 1), "head": _encode_numbers(block.head)}
    for name in ("form", "lemma", "upos", "xpos", "feats", "deprel", "deps", "misc"):
        column = block.get_column(name).compact()
        columns[name] = EncodedColumn(column.values.tolist(), column.ids)
    head_indices = block.get_head_indices()
    for name in ("form", "lemma", "upos"):
        values, ids = columns[name]
        head_ids = np.where(head_indices < 0, len(values), ids[head_indices])
        columns[f"head_{name}"] = EncodedColumn([*values, None], head_ids)
    return [columns[name] for name in _WORD_COLUMNS]


def _encode_numbers(numbers: IndexArray) -> EncodedColumn:
    """A negative number is a missing value."""
    values, ids = np.unique(numbers, return_inverse=True)
    return EncodedColumn([None if value < 0 else value for value in values.tolist()], ids)


def _get_offsets(block: SentenceBlock) -> tuple[IndexArray, IndexArray]:
    """Return the span of each word's surface token, or -1 where it is unknown."""
    if block.token_starts is not None and block.token_ends is not None:
        return block.token_starts, block.token_ends
    cells = block.misc.cells[:]
    for sentence_index, multiwords in block.multiwords.items():
        offset = int(block.boundaries[sentence_index])
        for multiword in multiwords:
            for word_id in range(multiword.first, multiword.last + 1):
                cells[offset + word_id - 1] = multiword.misc
    matches = map(_TOKEN_RANGE.search, cells)
    spans = [(int(match[1]), int(match[2])) if match else (-1, -1) for match in matches]
    starts, ends = np.array(spans, np.intp).reshape(-1, 2).T
    return starts, ends


def _get_confidences(block: SentenceBlock) -> EncodedColumn:
    misc: Column = block.misc.compact()
    matches = map(_CONFIDENCE.search, misc.values.tolist())
    return EncodedColumn([float(match[1]) if match else None for match in matches], misc.ids)
