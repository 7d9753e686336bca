"""Rejoining words that are hyphenated at a line end."""

from dataclasses import replace
from itertools import compress

import numpy as np
import regex

from treestill.arrays import BoolArray, IndexArray
from treestill.features.hashing import normalize_form
from treestill.tokenizer.chunks import ChunkedTexts, LineJoin
from treestill.tokenizer.data import TokenizerData
from treestill.tokenizer.features import FUNCTION_WORD_COUNT, MAX_FEATURE_LENGTH

_SOFT_HYPHEN = "\u00ad"
_HYPHENS = "-\u2010" + _SOFT_HYPHEN
_WORD = r"[\p{Lu}\p{Ll}\d][\p{Lu}\p{Ll}\p{M}\d]*"
_FIRST_WORD = regex.compile(_WORD)
_LAST_WORD = regex.compile(_WORD, regex.REVERSE)
_MAX_ACRONYM_LENGTH = 4
_MAX_CONJUNCTION_LENGTH = 5


class HyphenJoiner:
    """Decides whether a hyphen at a line end is dropped, kept inside a word, or suspended."""

    def __init__(self, data: TokenizerData) -> None:
        self._word_counts = data.words
        self._suspension_words = frozenset(data.language.suspension_words)
        self._hyphenated_words = frozenset(data.hyphenated_words)

    def join_chunks(
        self, chunked: ChunkedTexts, line_ends: IndexArray
    ) -> tuple[ChunkedTexts, BoolArray | None]:
        """Join each hyphenated chunk among those at `line_ends` with the next.

        Returns:
            The new chunks, and which of the old ones still have their gap (None if all do).
        """
        chunks = chunked.chunks
        runs: list[list[tuple[int, int]]] = []
        for index in [index for index in line_ends.tolist() if chunks[index][-1] in _HYPHENS]:
            dropped_count = self._count_dropped_hyphens(chunks[index], chunks[index + 1])
            if dropped_count is None:
                continue
            if not runs or runs[-1][-1][0] != index - 1:
                runs.append([])
            runs[-1].append((index, dropped_count))
        if not runs:
            return chunked, None

        chunks, starts = chunks.copy(), chunked.starts.copy()
        is_kept = np.ones(len(chunks), bool)
        line_joins, removed_count = {}, 0
        for run in runs:
            parts, joins, position = [], [], 0
            for index, dropped_count in run:
                parts.append(chunks[index][: len(chunks[index]) - dropped_count])
                position += len(parts[-1])
                joins.append(LineJoin(position, dropped_count, chunked.gap_ids.item(index)))
            first, last = run[0][0], run[-1][0] + 1
            chunks[last], starts[last] = "".join(parts) + chunks[last], starts[first]
            is_kept[first:last] = False
            removed_count += len(run)
            line_joins[last - removed_count] = joins
        joined = replace(
            chunked,
            chunks=list(compress(chunks, is_kept.tolist())),
            starts=starts[is_kept],
            ends=chunked.ends[is_kept],
            gap_ids=chunked.gap_ids[is_kept],
            last_chunks=(is_kept.cumsum()[chunked.last_chunks] - 1).tolist(),
            line_joins=line_joins,
        )
        return joined, is_kept

    def _count_dropped_hyphens(self, chunk: str, next_chunk: str) -> int | None:
        """Return 1 to join without the hyphen, 0 to join with it, or None not to join."""
        left_match = _LAST_WORD.match(chunk[-MAX_FEATURE_LENGTH:-1])
        right_match = _FIRST_WORD.match(next_chunk[:MAX_FEATURE_LENGTH])
        if not (left_match and right_match):
            return None
        if chunk[-1] == _SOFT_HYPHEN:
            return 1
        left, right = normalize_form(left_match[0]), normalize_form(right_match[0])
        if not (left + right).isalpha():
            return 0
        if left + right in self._word_counts or (left + right).lower() in self._word_counts:
            return int(f"{left}-{right}".lower() not in self._hyphenated_words)
        if self._is_suspension_word(right) and "-" not in next_chunk[:-1]:
            return None
        if left.isupper() and right.isupper():
            return int(len(left) > _MAX_ACRONYM_LENGTH)
        is_compound = f"{left}-{right}".lower() in self._hyphenated_words
        return int(not (is_compound or len(left) == 1 or left.isupper() or right[0].isupper()))

    def _is_suspension_word(self, word: str) -> bool:
        if self._suspension_words:
            return word.lower() in self._suspension_words
        is_frequent = self._word_counts.get(word, 0) > FUNCTION_WORD_COUNT
        return is_frequent and word.islower() and len(word) <= _MAX_CONJUNCTION_LENGTH
