"""Texts as arrays of chunks and gaps, with each distinct string interned once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, count, pairwise
from typing import NamedTuple

import numpy as np

from treestill.arrays import IndexArray
from treestill.tokenizer.atoms import SPECIAL_GAP_CHARACTER, split_at_gaps

EMPTY_GAP_ID, SPACE_GAP_ID = 0, 1

_MIN_VECTORIZED_CHARACTERS = 1000
"""Below this length, a regular expression costs less than the NumPy calls."""


class Interner(defaultdict[str, int]):
    """Maps each string to an id, counting from 0 in the order of first lookup."""

    def __init__(self) -> None:
        super().__init__(count().__next__)

    def encode(self, strings: Iterable[str], length: int = -1) -> IndexArray:
        """Return the id of each of `strings`. Passing their `length` saves reallocations."""
        return np.fromiter(map(self.__getitem__, strings), np.intp, length)


class LineJoin(NamedTuple):
    """A line break that was removed from inside a chunk."""

    position: int
    """The number of the chunk's characters before it."""
    dropped_count: int
    """The number of hyphens that were removed with it."""
    gap_id: int


@dataclass(slots=True)
class ChunkedTexts:
    """The chunks of several texts, concatenated. Arrays have one item a chunk unless noted."""

    text: str
    """The texts, with a space before and after each."""
    text_offsets: IndexArray
    """The offset of each text in `text`, followed by its length."""
    chunks: list[str]
    starts: IndexArray
    """Offsets in `text`."""
    ends: IndexArray
    gap_ids: IndexArray
    """The gap after each chunk, as an index into `gaps`."""
    gaps: list[str]
    last_chunks: list[int]
    """The index of the last chunk of each text that has one."""
    leading_gaps: dict[int, str]
    """Any white space before a text's first chunk, by the offset of that chunk."""
    line_joins: dict[int, list[LineJoin]] = field(default_factory=dict)
    """For each chunk that was joined across lines, by its index: the removed line breaks."""


def chunk_texts(texts: Sequence[str], at_wide_stops: bool = True) -> ChunkedTexts:
    """Split `texts` at white space and, if `at_wide_stops`, after ideographic full stops."""
    text = f" {' '.join(texts)} "
    chunks, starts, ends, irregular = _scan_with_numpy(text) or _scan(text, at_wide_stops)
    offsets = list(accumulate([len(part) + 1 for part in texts], initial=1))
    text_offsets = np.array(offsets, np.intp)
    gap_ends = {index: starts.item(index + 1) for index in irregular}
    last_chunks, leading_gaps = [], {}
    chunk_ranges = pairwise(starts.searchsorted(text_offsets).tolist())
    for (offset, next_offset), (first, end) in zip(pairwise(offsets), chunk_ranges, strict=True):
        if first < end:
            if (start := starts.item(first)) > offset:
                leading_gaps[start] = text[offset:start]
            gap_ends[end - 1] = next_offset - 1
            last_chunks.append(end - 1)

    gaps = {"": EMPTY_GAP_ID, " ": SPACE_GAP_ID}
    gap_ids = np.empty(len(chunks), np.intp)
    gap_ids.fill(SPACE_GAP_ID)
    for index, gap_end in gap_ends.items():
        gap_ids[index] = gaps.setdefault(text[ends.item(index) : gap_end], len(gaps))
    return ChunkedTexts(
        text, text_offsets, chunks, starts, ends, gap_ids, list(gaps), last_chunks, leading_gaps
    )


type _Scan = tuple[list[str], IndexArray, IndexArray, list[int]]
"""The chunks, their start and end offsets, and the indices of those not followed by one space.

The last chunk is never among those.
"""


def _scan(text: str, at_wide_stops: bool) -> _Scan:
    """Scan any text that starts and ends with a space."""
    parts = split_at_gaps(text, at_wide_stops)[1:-1]
    offsets = np.fromiter(accumulate(map(len, parts)), np.intp, len(parts))
    irregular = [index for index, gap in enumerate(parts[2:-1:2]) if gap != " "]
    return parts[1::2], offsets[:-1:2], offsets[1::2], irregular


def _scan_with_numpy(text: str) -> _Scan | None:
    """Scan a long text whose only white space is spaces, tabs and line breaks; else return None."""
    if len(text) < _MIN_VECTORIZED_CHARACTERS:
        return None
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    other_codes = codes[(codes < 0x20) | (codes > 0x7E)]
    other_characters = other_codes.tobytes().decode("utf-32-le", "surrogatepass")
    if SPECIAL_GAP_CHARACTER.search(other_characters):
        return None
    is_blank = codes <= 0x20
    edges = (is_blank[1:] != is_blank[:-1]).nonzero()[0] + 1
    starts, ends = edges[::2], edges[1::2]
    is_irregular = (starts[1:] - ends[:-1] != 1) | (codes[ends[:-1]] != 0x20)
    return text.split(), starts, ends, is_irregular.nonzero()[0].tolist()
