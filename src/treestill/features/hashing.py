"""Hashed features of a word form. Their values are part of the model format."""

import re
import unicodedata
from array import array
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple
from zlib import crc32

import numpy as np

from treestill.arrays import IndexArray
from treestill.features.cache import StringCache

AFFIX_LENGTH = 6
FEATURES_PER_WORD = 2 * AFFIX_LENGTH + 4

_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("“”„‟«»", '"')
    | dict.fromkeys("‘’‚‛‹›", "'")
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u00ad\u200d\u200e\u200f\u2060\ufe0f\ufeff", "")
)
_DIGIT = re.compile(r"\d")
_EXCESS_REPEATS = re.compile(r"(.)(?=\1\1)")
_MAX_SHAPE_LENGTH = 24
_REVERSED_SUFFIX = slice(None, -AFFIX_LENGTH - 1, -1)
_MIX_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_POSITION_MULTIPLIERS = np.cumprod(np.full(AFFIX_LENGTH, 0xD6E8FEB86659FD93, np.uint64))
_SALTS = np.cumprod(np.full(FEATURES_PER_WORD, 0xBF58476D1CE4E5B9, np.uint64))


class _CharacterClasses(dict[int, str]):
    """A lazily filled table for `str.translate`. Only the Basic Multilingual Plane is cached."""

    def __missing__(self, code: int) -> str:
        symbol = chr(code)
        if symbol.isupper():
            symbol = "X"
        elif symbol.isalpha():
            symbol = "x"
        elif symbol.isdigit():
            symbol = "d"
        return self.setdefault(code, symbol) if code < 0x10000 else symbol


_CHARACTER_CLASSES = _CharacterClasses()
_SHAPES = StringCache(partial(_EXCESS_REPEATS.sub, ""), 1 << 12)
"""The shape for each string of character classes."""


def normalize_form(form: str) -> str:
    """Return `form` as models see it: in NFKC, with ASCII quotes and dashes."""
    if form.isascii():
        return form
    composed = unicodedata.normalize("NFKC", form)
    return composed if composed.isalpha() else composed.translate(_TYPOGRAPHY) or form


def fold_forms(forms: Sequence[str]) -> list[str]:
    """Return normalized `forms` in lower case, with 0 for every digit."""
    return [form.lower() if form.isalpha() else _DIGIT.sub("0", form.lower()) for form in forms]


class Spellings(NamedTuple):
    """The two spellings of some forms from which their inputs are computed."""

    normalized: list[str]
    folded: list[str]

    @classmethod
    def from_forms(cls, forms: Sequence[str]) -> Spellings:
        """Normalize and fold `forms`."""
        normalized = [form if form.isascii() else normalize_form(form) for form in forms]
        return cls(normalized, fold_forms(normalized))


def get_word_shape(form: str) -> str:
    """Return the character classes of `form`, at most two in a row: `Xxx` for `Haus`."""
    if len(form) > 2 and form.isalpha():
        if form.islower():
            return "xx"
        if form.istitle():
            return "Xxx"
    if len(form) > _MAX_SHAPE_LENGTH:
        form = form[: _MAX_SHAPE_LENGTH // 2] + form[-_MAX_SHAPE_LENGTH // 2 :]
    return _SHAPES[form.translate(_CHARACTER_CLASSES)]


_SHAPE_HASHES = StringCache(lambda shape: crc32(shape.encode("utf-8", "surrogatepass")), 1 << 12)


def hash_word_features(forms: Sequence[str], bucket_count: int) -> IndexArray:
    """Return [form, feature] rows of an embedding table. See `hash_spellings`."""
    return np.ascontiguousarray(hash_spellings(Spellings.from_forms(forms), bucket_count).T)


def hash_spellings(spellings: Spellings, bucket_count: int) -> IndexArray:
    """Return [feature, form] rows of an embedding table.

    The features are the folded form (twice), its shape, the shape with the last two characters,
    the suffixes, and the prefixes.
    """
    normalized, folded = spellings
    hashes = np.empty((FEATURES_PER_WORD, len(folded)), np.uint64)
    hashes[:2] = array("Q", [crc32(form.encode("utf-8", "surrogatepass")) for form in folded])
    hashes[2] = array("Q", [_SHAPE_HASHES[get_word_shape(form)] for form in normalized])
    # The fixed width truncates each string, and a cumulative sum hashes all its prefixes at once.
    suffixes = [form[_REVERSED_SUFFIX] for form in folded]
    codes = np.array([suffixes, folded], f"U{AFFIX_LENGTH}")[..., None].view(np.uint32)
    terms = (codes * _POSITION_MULTIPLIERS).transpose(0, 2, 1)
    np.add.accumulate(terms, axis=1, out=hashes[4:].reshape(terms.shape))
    np.add(hashes[2], hashes[5], out=hashes[3])
    hashes += _SALTS[:, None]
    hashes ^= hashes >> 29
    hashes *= _MIX_MULTIPLIER
    hashes >>= 32
    hashes -= hashes // bucket_count * bucket_count  # NumPy vectorizes division, but not `%`
    return hashes.view(np.int64)
