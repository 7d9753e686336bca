"""Recognizing in bulk the most common kind of chunk type: a word that no list of a tokenizer has.

Only the initial and the last letters of such a word matter. NumPy finds them in less time than a
lookup in a large cache takes, and these mostly rare words then stay out of that cache.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treestill.arrays import BoolArray, IndexArray, Int64Array
from treestill.tokenizer.atoms import MIN_REGULAR_LENGTH, REGULAR_WORD
from treestill.tokenizer.network import SUFFIX_LENGTH

_HASH_BITS = 19
_MULTIPLIER = np.uint32(0x9E3779B1)
_CASE_BIT = np.uint32(0x20)
_PADDING = bytes(4)
_CHARACTERS = list(map(chr, range(256)))
_IS_INITIAL = np.array([bool(REGULAR_WORD.fullmatch(first + "aaaa")) for first in _CHARACTERS])
_IS_LOWER = np.array([bool(REGULAR_WORD.fullmatch("aaaa" + last)) for last in _CHARACTERS])


class UnlistedWords(NamedTuple):
    """One item a chunk. The other fields are arbitrary where `is_unlisted` is false."""

    is_unlisted: BoolArray
    is_title: BoolArray
    has_comma: BoolArray
    has_stop: BoolArray
    suffix_ids: Int64Array


class _EncodedWords:
    """Concatenated words in Latin-1, with `?` for any other character."""

    def __init__(self, words: Sequence[str]) -> None:
        encoded = _PADDING + "".join(words).encode("latin-1", "replace") + _PADDING
        lengths = np.fromiter(map(len, words), np.intp, len(words))
        self.ends: IndexArray = lengths.cumsum() + len(_PADDING)
        self.starts: IndexArray = self.ends - lengths
        self.codes = np.frombuffer(encoded, np.uint8)
        self._four_grams: NDArray[np.uint32] = np.ndarray(
            len(encoded) - 3, "<u4", encoded, strides=(1,)
        )

    def pack_suffixes(self) -> NDArray[np.uint32]:
        """Return the last `SUFFIX_LENGTH` characters of each word as one integer."""
        return self._four_grams[self.ends - 4] >> np.uint32(8 * (4 - SUFFIX_LENGTH))

    def compute_hashes(self) -> NDArray[np.uint32]:
        """Hash the length and the outer characters of each word, but not its initial's case."""
        hashes: NDArray[np.uint32] = self._four_grams[self.starts] | _CASE_BIT
        for values in (self._four_grams[self.ends - 4], self.ends - self.starts):
            hashes = (hashes * _MULTIPLIER ^ values.astype(np.uint32)) * _MULTIPLIER
        return hashes >> np.uint32(32 - _HASH_BITS)


class UnlistedWordFinder:
    """Finds each `REGULAR_WORD`, with an optional comma or full stop, that is not listed.

    It misses those whose hash is that of a listed word, which costs only time.
    """

    def __init__(self, listed_words: Sequence[str], suffix_ids: Mapping[str, int]) -> None:
        """Index `listed_words`, whatever the case of their initials, and `suffix_ids`."""
        self._is_listed = np.zeros(1 << _HASH_BITS, bool)
        self._is_listed[_EncodedWords(listed_words).compute_hashes()] = True
        suffixes = [suffix for suffix in suffix_ids if len(suffix) == SUFFIX_LENGTH]
        packed = _EncodedWords(suffixes).pack_suffixes()
        order = packed.argsort()
        # The last item is a sentinel that matches no word.
        self._suffixes = np.append(packed[order], np.uint32(0xFFFFFFFF))
        self._suffix_ids = np.array([*(suffix_ids[suffixes[i]] for i in order), 0], np.int64)

    def find_words(self, chunks: Sequence[str]) -> UnlistedWords:
        """Analyze `chunks`, none of which may be empty."""
        words = _EncodedWords(chunks)
        initials, finals = words.codes[words.starts], words.codes[words.ends - 1]
        is_title = ~_IS_LOWER[initials]
        has_comma, has_stop = finals == ord(","), finals == ord(".")
        words.ends -= has_comma | has_stop
        lengths = words.ends - words.starts
        lower_counts = np.add.reduceat(_IS_LOWER.take(words.codes), words.starts, dtype=np.intp)
        is_regular = _IS_INITIAL[initials] & (lower_counts + is_title == lengths)
        is_regular &= lengths >= MIN_REGULAR_LENGTH
        suffixes = words.pack_suffixes()
        indices = self._suffixes.searchsorted(suffixes)
        suffix_ids = self._suffix_ids[indices] * (self._suffixes[indices] == suffixes)
        is_unlisted = is_regular & ~self._is_listed[words.compute_hashes()]
        return UnlistedWords(is_unlisted, is_title, has_comma, has_stop, suffix_ids)
