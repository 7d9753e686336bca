"""Reading of CSV and TSV as spreadsheets and scripts write them."""

import csv
import logging
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from treestill.errors import TreestillError
from treestill.io.streams import MAX_LINE_CHARACTERS

logger = logging.getLogger(__name__)

MAX_ROW_CHARACTERS = MAX_LINE_CHARACTERS

_MAX_LINES_BEFORE_HEADER = 50
_MAX_CELLS_IN_TITLE = 2
_EXCEL_DELIMITER_LINE = re.compile(r'"?sep=([^"\s]|\t)"?\s*', re.IGNORECASE)
_NO_DELIMITER = "\ud800"
"""For a table with one column. Decoded text never contains a surrogate."""


class _Header(NamedTuple):
    """The row with the column names, and the number of its last line."""

    cells: list[str]
    delimiter: str
    line_number: int
    is_spaced: bool = False
    """Whether a space follows each delimiter, and so is not part of the cell."""


class DelimitedReader:
    """A table with a header, which may follow title rows and Excel's `sep=` line."""

    def __init__(
        self,
        lines: Iterator[str],
        source: str,
        delimiters: str,
        is_header: Callable[[Sequence[str]], bool],
    ) -> None:
        """Read the start of the table. `names` is then its column names, or empty if it is empty.

        Args:
            lines: The lines of the file, with their line endings.
            source: The file's name for messages.
            delimiters: The possible delimiters. The one that gives the most columns is used.
            is_header: Tests a row for being the header. If none passes, the first row is taken.
        """
        # The limit is global, and 131,072 by default.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
        first_lines = list(islice(lines, _MAX_LINES_BEFORE_HEADER))
        self._source = source
        self._lines = lines
        self._header = _find_header(first_lines, source, delimiters, is_header)
        self._unread_lines = deque(first_lines[self._header.line_number :])
        self._row_lines: list[str] = []
        self.header_line_number = self._header.line_number
        self.names = [
            " ".join(cell.split()) or f"column_{number}"
            for number, cell in enumerate(self._header.cells, 1)
        ]

    def read_rows(self) -> Iterator[tuple[int, dict[str, object]]]:
        """Yield each non-empty row's first line number, and its cells by column name.

        Raises:
            TreestillError: Column names repeat, or a row is malformed.
        """
        header, delimiter = self._header.cells, self._header.delimiter
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise TreestillError(
                f"{self._source}:{self.header_line_number}: two columns are called "
                f"{repeated[0]!r}; expected distinct names"
            )
        is_named = [bool(cell.strip()) for cell in header]
        required_count = max((n for n, named in enumerate(is_named, 1) if named), default=0)
        stripped_header = list(map(str.strip, header))
        for line_number, cells in self._parse_rows():
            # Concatenated files repeat the header.
            is_repeated_header = len(cells) > 1 and list(map(str.strip, cells)) == stripped_header
            if is_repeated_header or not "".join(cells).strip():
                continue
            if len(cells) < required_count or "".join(cells[len(header) :]).strip():
                raise TreestillError(
                    f"{self._source}:{line_number}: expected {len(header)} cells, found "
                    f"{len(cells)}; a cell with {delimiter!r} or a line break must be in quotes"
                )
            columns = zip(self.names, is_named, cells, strict=False)
            yield line_number, {name: cell for name, named, cell in columns if named or cell}

    def _parse_rows(self) -> Iterator[tuple[int, list[str]]]:
        header, delimiter = self._header.cells, self._header.delimiter
        line_number = self._header.line_number + 1
        while True:
            self._row_lines = []
            rows = csv.reader(
                self._feed_lines(),
                delimiter=delimiter,
                skipinitialspace=self._header.is_spaced,
                strict=True,
            )
            try:
                cells = next(rows, None)
            except csv.Error as error:
                cells = self._row_lines[0].rstrip("\r\n").split(delimiter)
                # Scripts write TSV and single columns without quoting.
                if delimiter not in ("\t", _NO_DELIMITER) or len(cells) != len(header):
                    raise TreestillError(
                        f"{self._source}:{line_number}: invalid quoting ({error}); a cell that "
                        'starts with " must end with it, and double it inside'
                    ) from None
                self._unread_lines.extendleft(reversed(self._row_lines[1:]))
                del self._row_lines[1:]
            if cells is None:
                return
            yield line_number, cells
            line_number += len(self._row_lines)

    def _feed_lines(self) -> Iterator[str]:
        """Yield the next lines for one row, and record them in `_row_lines`."""
        length = 0
        unread = (self._unread_lines.popleft() for _ in range(len(self._unread_lines)))
        for line in chain(unread, self._lines):
            self._row_lines.append(line)
            length += len(line)
            if length > MAX_ROW_CHARACTERS:
                raise csv.Error(f"the row exceeds {MAX_ROW_CHARACTERS:,} characters")
            yield line


def _find_header(
    lines: Sequence[str], source: str, delimiters: str, is_header: Callable[[Sequence[str]], bool]
) -> _Header:
    if stated := _EXCEL_DELIMITER_LINE.fullmatch(lines[0]):
        delimiters, lines = stated[1], ["\n", *lines[1:]]
    candidates, first_rows = [], []
    for delimiter in delimiters:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        title_width = 0
        for cells in reader:
            width = sum(bool(cell.strip()) for cell in cells)
            is_spaced = f"{delimiter} " in lines[reader.line_num - 1]
            row = _Header(cells, delimiter, reader.line_num, is_spaced)
            if width and not title_width:
                first_rows.append(row)
            # Below a row that is as wide, a matching row is data.
            if width > title_width and is_header(cells):
                candidates.append((row, title_width > 0))
                break
            title_width = max(title_width, width)
            if title_width > _MAX_CELLS_IN_TITLE:
                break
    if not candidates:
        empty = _Header([], delimiters[0], 0)
        return max(first_rows, key=lambda row: len(row.cells), default=empty)
    header, has_title = min(candidates, key=lambda pair: (pair[0].line_number, -len(pair[0].cells)))
    if has_title:
        logger.warning("%s:%d: skipped the rows above this header", source, header.line_number)
    return header if len(header.cells) > 1 else header._replace(delimiter=_NO_DELIMITER)
