"""Parsing and validation of CoNLL-U text, by array operations on the offsets of its cells.

All cells are validated, but a column is decoded only when it is used.
"""

import re
from codecs import BOM_UTF8
from functools import lru_cache
from itertools import pairwise

import numpy as np

from treestill.arrays import BoolArray, IndexArray, UInt8Array
from treestill.corpus.block import STRING_COLUMNS, SentenceBlock
from treestill.corpus.byte_column import KEY_BYTES, ByteColumn, TextBuffer
from treestill.corpus.misc import BLANK
from treestill.corpus.sentence import NO_HEAD, Multiword
from treestill.errors import TreestillError

FIELDS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")

_TAB, _NEWLINE, _SPACE, _HASH = b"\t\n #"
_INVALID_NUMBER = -2
_LEADING_BOM = re.compile(b"\n(?:%b)+" % BOM_UTF8)
_NUMBER = re.compile(r"0|[1-9][0-9]{0,8}")
_RANGE = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_EMPTY_NODE = re.compile(r"([0-9]{1,9})\.[0-9]+")
_DEPS = re.compile(rb"_$|[0-9.]+:")
_WHITESPACE = re.compile(r"\s")


def parse_conllu_block(
    text: str | bytes, source: str = "input", first_line: int = 1
) -> SentenceBlock:
    """Parse CoNLL-U `text` into a block.

    Args:
        text: Whole sentences, as a string or as valid UTF-8.
        source: The file name for error messages.
        first_line: The line number at which `text` starts in `source`.

    Raises:
        TreestillError: If `text` is not valid CoNLL-U. The message names the file and line.
    """
    data = text.encode("utf-8", "surrogatepass") if isinstance(text, str) else text
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if BOM_UTF8[0] in data:  # concatenated files have byte order marks in the middle too
        data = _LEADING_BOM.sub(b"\n", b"\n" + data)[1:]
    lines = _LineIndex(data)
    if not lines.has_regular_rows():
        stripped_lines = map(_strip_line, data.decode("utf-8", "surrogatepass").split("\n"))
        lines = _LineIndex("\n".join(stripped_lines).encode("utf-8", "surrogatepass"))
    follows_row = np.concatenate([[False], lines.is_row[:-1]])
    row_lines, comment_lines = np.flatnonzero(lines.is_row), np.flatnonzero(lines.is_comment)
    table = _RowTable(lines, row_lines, source, first_line)
    for line in np.flatnonzero(lines.is_comment & follows_row)[:1].tolist():
        raise TreestillError(f"{source}:{first_line + line}: a comment in a sentence's rows")
    if len(comment_lines) and comment_lines[-1] > row_lines.max(initial=-1):
        line = first_line + int(comment_lines[-1])
        raise TreestillError(f"{source}:{line}: a comment with no sentence after it")

    first_rows = np.flatnonzero(~follows_row[row_lines])
    block = table.build_block(first_rows)
    # Comments belong to the next sentence, even across blank lines.
    comment_ends = comment_lines.searchsorted(row_lines[first_rows])
    comments = lines.decode_lines(comment_lines)
    block.comments = [comments[start:end] for start, end in pairwise([0, *comment_ends.tolist()])]
    block.sources = [source] * len(block)
    block.lines = first_line + row_lines[first_rows] - np.diff(comment_ends, prepend=0)
    return block


def _strip_line(line: str) -> str:
    """Remove the spaces and tabs that end a row, and all white space from a blank line."""
    if line.startswith("#"):
        return line
    return "" if line.isspace() else line.rstrip(" \t")


@lru_cache(maxsize=1024)
def _parse_number(cell: str) -> int:
    if _NUMBER.fullmatch(cell):
        return int(cell)
    return NO_HEAD if cell == BLANK else _INVALID_NUMBER


class _LineIndex:
    """The byte offsets of the lines and tabs of a text.

    Attributes:
        separators: The offsets of all tabs and newlines, including the one before the text.
        first_separators: Per line, the index in `separators` of the newline before it.
        has_empty_cell: Whether two separators are adjacent other than around a blank line.
    """

    def __init__(self, data: bytes) -> None:
        self.buffer = TextBuffer(data)
        codes = self.buffer.codes
        self.is_separator = codes <= _NEWLINE
        if codes.min() < _TAB:
            self.is_separator &= codes >= _TAB
        self.separators = np.flatnonzero(self.is_separator)
        newline_indices = np.flatnonzero(codes.take(self.separators) == _NEWLINE)
        self.first_separators, self.cell_counts = newline_indices[:-1], np.diff(newline_indices)
        newlines = self.separators[newline_indices]
        self.starts, self.stops = newlines[:-1] + 1, newlines[1:]
        is_blank = self.starts == self.stops
        self.is_comment = codes[self.starts] == _HASH
        self.is_row = ~(is_blank | self.is_comment)
        adjacent_count = np.count_nonzero(self.is_separator[1:] & self.is_separator[:-1])
        self.has_empty_cell = adjacent_count > np.count_nonzero(is_blank)

    def decode_lines(self, line_indices: IndexArray) -> list[str]:
        """Return the text of the lines at `line_indices`."""
        return self.buffer.decode_ranges(self.starts[line_indices], self.stops[line_indices])

    def has_regular_rows(self) -> bool:
        """Return whether every row has ten cells and does not end in a space or a tab."""
        last_bytes = self.buffer.codes[self.stops - 1]
        is_irregular = (self.cell_counts != len(FIELDS)) | (last_bytes == _SPACE)
        return not (self.is_row & (is_irregular | (last_bytes == _TAB))).any()


def _is_not_printable_ascii(codes: UInt8Array) -> BoolArray:
    """Return for each byte whether it is a space, a control or part of a non-ASCII character."""
    return codes.view(np.int8) <= _SPACE


def _find_marked_ranges(is_marked: BoolArray, starts: IndexArray, stops: IndexArray) -> BoolArray:
    """Return for each range whether it has a marked element, by prefix sums over packed bits."""
    packed = np.packbits(is_marked, bitorder="little")
    words = np.append(packed, np.zeros(-len(packed) % 8, np.uint8)).view("<u8")
    totals = np.bitwise_count(words).cumsum(dtype=np.intp)

    def count_before(offsets: IndexArray) -> IndexArray:
        indices, shifts = offsets >> 6, (offsets & 63).view(np.uint64)
        counts: IndexArray = totals[indices] - np.bitwise_count(words[indices] >> shifts)
        return counts

    return count_before(starts) < count_before(stops)


class _RowTable:
    """The rows of words, multiword tokens and empty nodes."""

    def __init__(
        self, lines: _LineIndex, row_lines: IndexArray, source: str, first_line: int
    ) -> None:
        self.lines, self.row_lines = lines, row_lines
        self.source, self.first_line = source, first_line
        self.first_separators = lines.first_separators[row_lines]
        if lines.has_empty_cell or (lines.cell_counts[row_lines] != len(FIELDS)).any():
            self._check_cell_counts()

    def _build_error(self, row_index: int, message: str) -> TreestillError:
        line = self.first_line + self.row_lines[row_index]
        return TreestillError(f"{self.source}:{line}: {message}")

    def _check_cell_counts(self) -> None:
        for row_index, row in enumerate(self.lines.decode_lines(self.row_lines)):
            cells = row.split("\t")
            if len(cells) != len(FIELDS):
                message = f"expected 10 columns with tabs between them, found {len(cells)}"
                raise self._build_error(row_index, message)
            if "" in cells:
                message = f"{FIELDS[cells.index('')]} is empty; a blank cell is written _"
                raise self._build_error(row_index, message)

    def _get_cell(self, field: str, row_index: int) -> str:
        return self._get_column(field, np.array([row_index]))[0]

    def _get_column(self, field: str, rows: IndexArray | slice) -> ByteColumn:
        separators = self.lines.separators[FIELDS.index(field) :]
        return ByteColumn(self.lines.buffer, separators, self.first_separators[rows])

    def build_block(self, first_rows: IndexArray) -> SentenceBlock:
        """Build the block whose sentences start at the row indices `first_rows`."""
        ids = self._get_column("ID", slice(None)).map_to_array(_parse_number, np.intp)
        is_word = ids > 0
        word_rows = np.flatnonzero(is_word)
        boundaries = np.append(word_rows.searchsorted(first_rows), len(word_rows))
        block = SentenceBlock(self._get_column("FORM", word_rows), boundaries, comments=[])
        for name in STRING_COLUMNS[1:]:
            setattr(block, name, self._get_column(name.upper(), word_rows))
        block.head = self._get_column("HEAD", word_rows).map_to_array(_parse_number, np.intp)

        for word in np.flatnonzero(ids[word_rows] != block.positions + 1)[:1].tolist():
            raise self._build_id_error(word_rows[word], block.positions[word] + 1)
        self._add_non_word_rows(block, np.flatnonzero(~is_word), word_rows, first_rows)
        for row_index in first_rows[block.lengths == 0][:1].tolist():
            raise self._build_error(row_index, "a sentence without words")
        self._check_heads(block, word_rows)
        self._check_whitespace(word_rows)
        self._check_deps(word_rows)
        return block

    def _build_id_error(self, row_index: int, expected_id: int) -> TreestillError:
        cell = self._get_cell("ID", row_index)
        return self._build_error(row_index, f"expected the id {expected_id}, found {cell[:20]!r}")

    def _add_non_word_rows(
        self,
        block: SentenceBlock,
        row_indices: IndexArray,
        word_rows: IndexArray,
        first_rows: IndexArray,
    ) -> None:
        """Add the rows at `row_indices` to `block` as multiword tokens and empty nodes."""
        sentence_indices = first_rows.searchsorted(row_indices, "right") - 1
        preceding_ids = word_rows.searchsorted(row_indices) - block.boundaries[sentence_indices]
        multiwords: dict[int, list[Multiword]] = {}
        empty_nodes: dict[int, list[tuple[int, str]]] = {}
        for row_index, row, sentence_index, preceding_id, length in zip(
            row_indices.tolist(),
            self.lines.decode_lines(self.row_lines[row_indices]),
            sentence_indices.tolist(),
            preceding_ids.tolist(),
            block.lengths[sentence_indices].tolist(),
            strict=True,
        ):
            row_id, form, other_cells = row.split("\t", 2)
            if span := _RANGE.fullmatch(row_id):
                first, last = int(span[1]), int(span[2])
                previous = multiwords.setdefault(sentence_index, [])
                overlaps = previous and previous[-1].last >= first
                if first != preceding_id + 1 or last <= first or overlaps:
                    message = f"the range {row_id} does not fit the words around it"
                    raise self._build_error(row_index, message)
                if last > length:
                    message = f"the range {row_id} ends after the last word"
                    raise self._build_error(row_index, message)
                annotation, _, misc = other_cells.rpartition("\t")
                previous.append(Multiword(first, last, form, misc, annotation))
            elif (node := _EMPTY_NODE.fullmatch(row_id)) and int(node[1]) == preceding_id:
                empty_nodes.setdefault(sentence_index, []).append((preceding_id, row))
            else:
                raise self._build_id_error(row_index, preceding_id + 1)
        block.multiwords.update(multiwords)
        block.empty_nodes.update(empty_nodes)

    def _reject_rows(self, row_indices: IndexArray, message: str) -> None:
        if len(row_indices):
            raise self._build_error(row_indices[0], message)

    def _check_heads(self, block: SentenceBlock, word_rows: IndexArray) -> None:
        lengths = block.lengths.repeat(block.lengths)
        is_invalid = (block.head == _INVALID_NUMBER) | (block.head > lengths)
        for word in np.flatnonzero(is_invalid)[:1].tolist():
            cell = self._get_cell("HEAD", word_rows[word])
            message = f"HEAD is {cell[:20]!r}, not _ or a number from 0 to {lengths[word]}"
            raise self._build_error(word_rows[word], message)

    def _check_whitespace(self, word_rows: IndexArray) -> None:
        """Decode and check only the cells with a byte that can be part of white space."""
        codes, separators = self.lines.buffer.codes, self.lines.separators
        first_separators = self.first_separators[word_rows]
        is_candidate = _find_marked_ranges(
            _is_not_printable_ascii(codes) ^ self.lines.is_separator,
            separators[FIELDS.index("UPOS") :][first_separators],
            separators[FIELDS.index("DEPS") :][first_separators],
        )
        if len(rows := word_rows[is_candidate]):
            for field in ("UPOS", "FEATS", "DEPREL"):
                has_space = self._get_column(field, rows).map_to_array(_WHITESPACE.search, bool)
                self._reject_rows(rows[has_space], "white space in UPOS, FEATS or DEPREL")
        form_starts = separators[FIELDS.index("FORM") :][first_separators] + 1
        rows = word_rows[_is_not_printable_ascii(codes[form_starts])]
        is_space = self._get_column("FORM", rows).map_to_array(str.isspace, bool)
        self._reject_rows(rows[is_space], "FORM is only white space")

    def _check_deps(self, word_rows: IndexArray) -> None:
        """Check the first bytes of all DEPS cells, and the whole cell only where that fails."""
        starts, stops = self._get_column("DEPS", word_rows).get_ranges()
        buffer = self.lines.buffer
        ids, prefixes = buffer.intern_ranges(starts, np.minimum(stops, starts + KEY_BYTES // 2))
        is_candidate = np.array([not _DEPS.match(prefix) for prefix in prefixes], bool)[ids]
        cells = buffer.slice_ranges(starts[is_candidate], stops[is_candidate])
        is_invalid = np.array([not _DEPS.match(cell) for cell in cells], bool)
        self._reject_rows(
            word_rows[is_candidate][is_invalid],
            "DEPS is not _ or head:relation; in CoNLL-X, set columns 9 and 10 to _",
        )
