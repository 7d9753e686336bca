"""The properties of a chunk that are computed once per distinct string."""

import re
from collections.abc import Iterable
from functools import cached_property
from itertools import compress
from typing import Final

import numpy as np

from treestill.arrays import Int64Array
from treestill.features.cache import StringCache
from treestill.features.hashing import normalize_form
from treestill.tokenizer.atoms import MAY_BE_UNSPACED, UNSPACED
from treestill.tokenizer.data import TokenizerData
from treestill.tokenizer.features import FUNCTION_WORD_COUNT, TERMINAL, split_punctuation
from treestill.tokenizer.multiword import WordSplitter
from treestill.tokenizer.network import (
    UNKNOWN_LOWER_SHAPE,
    UNKNOWN_TITLE_SHAPE,
    InputEncoder,
)
from treestill.tokenizer.special_tokens import BULLETS, SpecialTokenFinder, is_reaction
from treestill.tokenizer.unlisted_words import UnlistedWordFinder

_MIN_BULK_CHUNKS = 500
"""For fewer chunks, the NumPy calls of `UnlistedWordFinder` cost more than they save."""
_MAX_ABBREVIATION_LENGTH = 4
"""A longer word is taken for an abbreviation only if it is listed."""
_OPENING_QUOTES = frozenset([",,", "„", "``"])
_LETTER_EMOTICONS = frozenset(["xd", "xdd", "xddd"])
_TEMPERATURE_WITH_STOP = re.compile(r"[-+\d.,]*°[CF]\.")
_LIST_MARKER = re.compile(
    rf"[{BULLETS}].*|[-*+–—]|\d\d?(?:\.\d\d?){{1,4}}\.?"
    r"|\(?(?:\d\d?|[a-zA-Z]|[ivx]{2,4}|[IVX]{2,4})(?:\.?\)|\.)"
)


class ChunkFlags:
    """The bits of a chunk's flags. They are plain integers, since `enum.IntFlag` is slow.

    The bits from `network.FIRST_ID_BIT` on hold the chunk's inputs to the network. Flags about
    trailing punctuation ignore any footnote marks and emoji after it.
    """

    MAY_SPLIT: Final = 1 << 0
    """It is not a plain word, so it can have several tokens."""
    PLAIN_COMMA: Final = 1 << 1
    """It is a plain word and a comma: two tokens, without the classifier."""
    PLAIN_STOP: Final = 1 << 2
    """It is a plain word that is no abbreviation, and a full stop: likewise two tokens.

    A temperature unit with a full stop also has this flag, but the classifier finds its tokens.
    """
    MAY_END: Final = 1 << 3
    """It ends in punctuation other than a comma."""
    COMMA: Final = 1 << 4
    """It ends in a comma."""
    TERMINAL: Final = 1 << 5
    """Its trailing punctuation has a sentence terminal, or it is punctuation only."""
    NON_FINAL: Final = 1 << 6
    """It is a word or an abbreviation that hardly ever ends a sentence."""
    ABBREVIATION: Final = 1 << 7
    """It is a known abbreviation with its full stop."""
    NUMERIC_ABBREVIATION: Final = 1 << 8
    """It is an abbreviation with its full stop if a number follows."""
    MAY_START: Final = 1 << 9
    """It is the capitalized form of a lower-case word."""
    STARTS_UPPER: Final = 1 << 10
    """Its first character is an upper-case letter, or it is a lone opening quotation mark."""
    LOWER: Final = 1 << 11
    """Its first letter or digit is a lower-case letter, and it is no URL or e-mail address."""
    DIGIT: Final = 1 << 12
    """Its first letter or digit is a digit."""
    CLOSING: Final = 1 << 13
    """It is closing punctuation that stays with the preceding sentence."""
    TRAILING: Final = 1 << 14
    """It has only emoji, emoticons or hashtags, which can trail a sentence."""
    REACTION: Final = 1 << 15
    """It ends in an emoji or an emoticon."""
    LIST_MARKER: Final = 1 << 16
    """At the start of a line, it can be the bullet or number of a list item."""
    MAY_EXPAND: Final = 1 << 17
    """As a token, it can be a multiword token."""
    MAY_JOIN: Final = 1 << 18
    """As a token, it can be part of a form with spaces."""


_CORE_FLAGS = ~(
    ChunkFlags.NON_FINAL
    | ChunkFlags.REACTION
    | ChunkFlags.TRAILING
    | ChunkFlags.MAY_EXPAND
    | ChunkFlags.MAY_JOIN
)
"""The flags and network inputs that a word keeps when a comma or a full stop follows it."""


class ChunkAnalyzer:
    """Computes and caches the `ChunkFlags` of strings."""

    def __init__(
        self,
        data: TokenizerData,
        user_abbreviations: Iterable[str],
        word_splitter: WordSplitter,
        special_tokens: SpecialTokenFinder,
        encoder: InputEncoder | None,
    ) -> None:
        self._word_counts = data.words
        self._closing_punctuation = frozenset(data.closers)
        self._non_final_words = frozenset(
            data.non_final_words
            or [word for word, count in data.words.items() if count > FUNCTION_WORD_COUNT]
        )
        language = data.language
        self._abbreviation_flags = (
            dict.fromkeys([entry[:-1].lower() for entry in user_abbreviations], 0)
            | dict.fromkeys(language.numeric_abbreviations, ChunkFlags.NUMERIC_ABBREVIATION)
            | dict.fromkeys([*data.abbreviations, *language.abbreviations], ChunkFlags.ABBREVIATION)
            | dict.fromkeys(
                language.non_final_abbreviations, ChunkFlags.ABBREVIATION | ChunkFlags.NON_FINAL
            )
        )
        self._word_splitter = word_splitter
        self._special_tokens = special_tokens
        self._encoder = encoder
        self._flags = StringCache(self._compute_flags, 1 << 16)
        self._punctuation_flags = StringCache(self._compute_punctuation_flags, 1 << 12)
        self._has_spaced_forms = bool(data.word_rules.spaced)
        self._plain_comma_flags = (
            ChunkFlags.MAY_SPLIT | ChunkFlags.PLAIN_COMMA | self._punctuation_flags["\0,"]
        )
        self._plain_stop_flags = (
            ChunkFlags.MAY_SPLIT | ChunkFlags.PLAIN_STOP | self._punctuation_flags["\0."]
        )

    def get_flags(self, chunks: list[str]) -> Int64Array:
        """Return the flags of each of `chunks`."""
        if len(chunks) < _MIN_BULK_CHUNKS:
            return self._get_cached_flags(chunks)
        words = self._unlisted_word_finder.find_words(chunks)
        flags = np.where(words.is_title, ChunkFlags.STARTS_UPPER, ChunkFlags.LOWER)
        if self._encoder:
            flags |= np.where(words.is_title, UNKNOWN_TITLE_SHAPE, UNKNOWN_LOWER_SHAPE)
            flags |= words.suffix_ids
        flags |= words.has_comma * self._plain_comma_flags | words.has_stop * self._plain_stop_flags
        is_remaining = ~words.is_unlisted
        if self._word_splitter.has_affixes:
            keys = map(str.lower, compress(chunks, words.is_unlisted.tolist()))
            is_remaining[words.is_unlisted] = list(map(self._word_splitter.may_expand, keys))
        flags[is_remaining] = self._get_cached_flags(list(compress(chunks, is_remaining.tolist())))
        return flags

    def _get_cached_flags(self, chunks: list[str]) -> Int64Array:
        return np.fromiter(map(self._flags.__getitem__, chunks), np.int64, len(chunks))

    @cached_property
    def _unlisted_word_finder(self) -> UnlistedWordFinder:
        listed_words = [
            *self._word_counts,
            *self._non_final_words,
            *self._abbreviation_flags,
            *self._word_splitter.listed_keys,
            *(self._encoder.word_ids if self._encoder else ()),
        ]
        return UnlistedWordFinder(listed_words, self._encoder.suffix_ids if self._encoder else {})

    def _compute_flags(self, chunk: str) -> int:
        if (last := chunk[-1]) in ",." and _is_plain_word(word := chunk[:-1]):
            if last == ",":
                return self._flags[word] & _CORE_FLAGS | self._plain_comma_flags
            is_long = len(word) > _MAX_ABBREVIATION_LENGTH
            if is_long and normalize_form(word).lower() not in self._abbreviation_flags:
                return self._flags[word] & _CORE_FLAGS | self._plain_stop_flags
        if _is_plain_word(chunk):
            core = normalize_form(chunk)
            key = core.lower()
            flags = self._compute_core_flags(core, key, 0)
            if key in self._non_final_words:
                flags |= ChunkFlags.NON_FINAL
            elif key in _LETTER_EMOTICONS and is_reaction(chunk):
                flags |= ChunkFlags.REACTION | ChunkFlags.TRAILING
        else:
            flags, key = self._analyze_mixed_chunk(chunk)
        if chunk[0].isupper():
            flags |= ChunkFlags.STARTS_UPPER
        if self._word_splitter.may_expand(key):
            flags |= ChunkFlags.MAY_EXPAND
        if self._has_spaced_forms and self._word_splitter.may_join(key):
            flags |= ChunkFlags.MAY_JOIN
        return flags

    def _compute_core_flags(self, core: str, lower_core: str, flags: int) -> int:
        count = self._word_counts.get(lower_core, 0)
        initial = core[:1]
        if initial.islower():
            flags |= ChunkFlags.LOWER
        elif count > 1 and initial.isupper():
            flags |= ChunkFlags.MAY_START
        elif initial.isdigit():
            flags |= ChunkFlags.DIGIT
        if not self._encoder:
            return flags
        word_class = (count > 0) + (count > 4) + (3 if flags & ChunkFlags.ABBREVIATION else 0)
        return flags | self._encoder.encode_core(core, lower_core, word_class)

    def _analyze_mixed_chunk(self, chunk: str) -> tuple[int, str]:
        """Return the flags and the normalized lower-case text of a chunk that is no plain word."""
        flags = ChunkFlags.MAY_SPLIT
        body = chunk
        if parts := self._special_tokens.split_chunk(chunk):
            body = self._special_tokens.strip_trailing_marks(chunk)
            flags |= _compute_special_flags(parts)
        prefix, core, suffix = split_punctuation(body)
        if not core:
            flags |= ChunkFlags.TERMINAL if suffix[-1] != "," else 0
            flags |= ChunkFlags.CLOSING if chunk in self._closing_punctuation else 0
            flags |= ChunkFlags.STARTS_UPPER if chunk in _OPENING_QUOTES else 0
        if _LIST_MARKER.fullmatch(chunk):
            flags |= ChunkFlags.LIST_MARKER
        lower_core = core.lower()
        if suffix == "." and lower_core in self._abbreviation_flags and prefix != "°":
            flags |= self._abbreviation_flags[lower_core]
        if core[-1:] in "CF" and _TEMPERATURE_WITH_STOP.fullmatch(prefix + core + suffix):
            flags |= ChunkFlags.PLAIN_STOP
        flags |= self._punctuation_flags[f"{prefix}\0{suffix}"]
        flags = self._compute_core_flags(core, lower_core, flags)
        if "@" in core or core.startswith(("http:", "https:", "www.")):
            flags &= ~ChunkFlags.LOWER
        return flags, prefix + lower_core + suffix

    def _compute_punctuation_flags(self, key: str) -> int:
        prefix, _, suffix = key.partition("\0")
        flags = self._encoder.encode_punctuation(prefix, suffix) if self._encoder else 0
        if suffix:
            flags |= ChunkFlags.COMMA if suffix[-1] == "," else ChunkFlags.MAY_END
            flags |= ChunkFlags.TERMINAL if TERMINAL.search(suffix) else 0
        return flags


def _compute_special_flags(parts: list[tuple[str, bool]]) -> int:
    flags = ChunkFlags.REACTION if parts[-1][1] and is_reaction(parts[-1][0]) else 0
    if all(is_special and (text[0] == "#" or is_reaction(text)) for text, is_special in parts):
        flags |= ChunkFlags.TRAILING
    return flags


def _is_plain_word(text: str) -> bool:
    return text.isalpha() and (
        text.isascii() or not (MAY_BE_UNSPACED.search(text) and UNSPACED.search(text))
    )
