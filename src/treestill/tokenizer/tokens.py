"""Splitting a chunk into tokens. The feature strings are part of the model format."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

from treestill.features.cache import StringCache
from treestill.features.hashing import normalize_form
from treestill.tokenizer.atoms import REGULAR_WORD, UNSPACED, split_atoms
from treestill.tokenizer.classifier import BoundaryFeatures, compute_log_odds
from treestill.tokenizer.data import TokenizerData
from treestill.tokenizer.features import MAX_FEATURE_LENGTH, get_frequency_class
from treestill.tokenizer.special_tokens import SpecialTokenFinder

_WORD_KINDS = frozenset("aAdu")
_JOINERS = frozenset("-'.:/&_")
_MAX_SHORT_ATOMS = 12
"""Only in a chunk of up to this many atoms do features see all of it."""
_MAX_ABBREVIATION_ATOMS = 24
_MAX_SUFFIX_ATOMS = 4
_AFTER_ABBREVIATION = ("", ",", ":", ";", ")")
_LETTERS = re.compile(r"[^\W\d_]+")


class AtomFeatures(NamedTuple):
    """What the token classifier sees of an atom."""

    text: str
    """Normalized, in lower case, and with 0 for each digit."""
    kind: str
    """`A` or `a` for a word by case, `u` for an unspaced script, `d` for digits, else itself."""
    frequency_class: int = 0


_CHUNK_START = AtomFeatures("^", "^")
_CHUNK_END = AtomFeatures("$", "$")
_SENTENCE_END = AtomFeatures("$", "$$")
_FINAL_STOP = AtomFeatures("STOP", "S")
# The features of a `REGULAR_WORD` that no weight mentions, by frequency class.
_LOWER_PLACEHOLDERS = [AtomFeatures("\0" * 5, "a", frequency) for frequency in range(3)]
_TITLE_PLACEHOLDERS = [AtomFeatures("\0" * 5, "A", frequency) for frequency in range(3)]


class TokenFeatureExtractor:
    """Builds the features on which the linear classifier decides a token end."""

    def __init__(self, data: TokenizerData) -> None:
        self._word_counts = data.words
        self._abbreviations = frozenset(data.abbreviations)

    def describe_atom(self, atom: str) -> AtomFeatures:
        """Return the features of `atom`."""
        text = normalize_form(atom)
        first = text[0]
        if first.isalpha():
            kind = "A" if first.isupper() else "u" if UNSPACED.match(first) else "a"
        else:
            kind = "d" if first.isdigit() else first
        text = "0" * min(len(text), 5) if kind == "d" else text[:MAX_FEATURE_LENGTH].lower()
        return AtomFeatures(text, kind, get_frequency_class(self._word_counts, text))

    def extract_token_ends(
        self, atoms: Sequence[AtomFeatures], is_final: bool
    ) -> Iterator[BoundaryFeatures]:
        """Yield the features between each two `atoms` of a chunk; `is_final` in its sentence."""
        padded = _pad_atoms(atoms, is_final)
        texts = [atom.text for atom in padded] if len(atoms) <= _MAX_SHORT_ATOMS else []
        for index in range(2, len(atoms) + 1):
            left_text, right_text = "".join(texts[1:index]), "".join(texts[index:-1])
            yield self.extract_window(padded[index - 2 : index + 2], left_text, right_text)

    def extract_window(
        self, window: Sequence[AtomFeatures], left_text: str = "", right_text: str = ""
    ) -> BoundaryFeatures:
        """Return the features of the boundary in the middle of a `window` of four atoms."""
        # The boundary is between a and b; p precedes a, and n follows b.
        (p, p_kind, _), (a, a_kind, frequency), (b, b_kind, _), (n, n_kind, _) = window
        word_class = "abbreviation" if left_text in self._abbreviations else frequency
        a_is_word, b_is_word = a_kind in _WORD_KINDS, b_kind in _WORD_KINDS
        n_is_word = n_kind in _WORD_KINDS
        is_usually_joined = (
            (a_is_word and b_is_word and "u" not in (a_kind, b_kind))
            or (a_kind == b_kind and a_kind in "S.-!?',`*_=")
            or (
                a_is_word and b_kind == "." and not n_is_word and (a_kind == "d" or word_class != 2)
            )
            or (a_is_word and b_kind in _JOINERS and n_is_word)
            or (b_is_word and a_kind in _JOINERS and p_kind in _WORD_KINDS)
            or "d,d" in p_kind + a_kind + b_kind + n_kind
        )
        return -2.0 if is_usually_joined else 3.0, (
            f"k {a_kind} {b_kind}",
            f"kp {p_kind} {a_kind} {b_kind}",
            f"kn {a_kind} {b_kind} {n_kind}",
            f"kpn {p_kind} {a_kind} {b_kind} {n_kind}",
            f"a {a} {b_kind}",
            f"b {a_kind} {b}",
            f"bl {p_kind} {a_kind} {b_kind} {len(b) > 2}",
            f"ab {a} {b}",
            f"pa {p} {a} {b_kind}",
            f"bn {a_kind} {b} {n}",
            f"l {left_text} {b_kind} {n_kind}",
            f"r {a_kind} {right_text}",
            f"f {min(len(a), 5)} {word_class} {b_kind} {n_kind}",
        )


def _pad_atoms(atoms: Sequence[AtomFeatures], is_final: bool) -> list[AtomFeatures]:
    padded = [_CHUNK_START, *atoms, _SENTENCE_END if is_final else _CHUNK_END]
    if is_final:  # a full stop that ends a sentence has separate features
        for index in range(len(atoms), 0, -1):
            if padded[index].kind in _WORD_KINDS:
                break
            if padded[index].kind == ".":
                padded[index] = _FINAL_STOP
    return padded


class ChunkSplitter:
    """Splits chunks into tokens, and caches the results."""

    def __init__(
        self,
        data: TokenizerData,
        user_abbreviations: frozenset[str],
        special_tokens: SpecialTokenFinder,
    ) -> None:
        self._data = data
        self._user_abbreviations = user_abbreviations
        self.has_user_abbreviations = bool(user_abbreviations)
        self._special_tokens = special_tokens
        self._dotted_tokens = frozenset(data.dotted_tokens)
        self._bound_suffixes = frozenset(data.language.bound_suffixes)
        self._clitics = frozenset(data.language.clitics)
        self._suffix_marks = frozenset(suffix[0] for suffix in self._bound_suffixes | self._clitics)
        self._extractor = TokenFeatureExtractor(data)
        self._atom_features = StringCache(self._describe_atom)
        self._predict_cached = lru_cache(1 << 15)(self._predict_short)
        self.inner_tokens = StringCache(lambda chunk: self._split_chunk(chunk, is_final=False))
        """The tokens of a chunk inside a sentence."""
        self.final_tokens = StringCache(lambda chunk: self._split_chunk(chunk, is_final=True))
        """The tokens of a chunk that ends a sentence."""

    def ends_in_user_abbreviation(self, chunk: str) -> bool:
        """Return whether the last token of `chunk` is one of the user's abbreviations."""
        return normalize_form(self.inner_tokens[chunk][-1]) in self._user_abbreviations

    @cached_property
    def _lexicalized_words(self) -> frozenset[str]:
        keys = " ".join([*self._data.token_weights, *self._data.abbreviations])
        distinct_parts = set(keys.replace("STOP", " ").split())
        return frozenset(_LETTERS.findall(" ".join(distinct_parts)))

    def _describe_atom(self, atom: str) -> AtomFeatures:
        """Replace a word that no weight mentions by a placeholder, so that chunks share results."""
        if REGULAR_WORD.fullmatch(atom) and (text := atom.lower()) not in self._lexicalized_words:
            placeholders = _LOWER_PLACEHOLDERS if text == atom else _TITLE_PLACEHOLDERS
            return placeholders[get_frequency_class(self._data.words, text)]
        text, kind, frequency_class = features = self._extractor.describe_atom(atom)
        if kind in "aA" and text.isalpha() and text not in self._lexicalized_words:
            return AtomFeatures("\0" * min(len(text), 5), kind, frequency_class)
        return features

    def _split_chunk(self, chunk: str, is_final: bool) -> list[str]:
        parts = self._special_tokens.split_chunk(chunk)
        if not parts:
            return self._split_ordinary_chunk(chunk, is_final)
        tokens: list[str] = []
        for index, (text, is_special) in enumerate(parts):
            # A full stop before a footnote mark or an emoji is not an abbreviation's.
            is_last = is_final or index + 1 < len(parts)
            tokens += [text] if is_special else self._split_ordinary_chunk(text, is_last)
        return tokens

    def _split_ordinary_chunk(self, chunk: str, is_final: bool) -> list[str]:
        atoms = split_atoms(chunk)
        if len(atoms) == 1:
            return atoms
        features = tuple(map(self._atom_features.__getitem__, atoms))
        if len(atoms) <= _MAX_SHORT_ATOMS:
            is_token_end = self._predict_cached(features, is_final)
        else:
            is_token_end = self._predict_long(features, is_final)
        if "(" in chunk:
            is_token_end = _keep_brackets_paired(atoms, is_token_end)
        for atom in features[1:-1]:
            if atom.kind in self._suffix_marks:
                is_token_end = self._apply_suffix_lists(atoms, is_token_end)
                break
        if "." in chunk and (self._user_abbreviations or (self._dotted_tokens and not is_final)):
            is_token_end = self._protect_abbreviation(atoms, is_token_end, is_final)
        if all(is_token_end):
            return atoms
        if is_token_end.count(True) == 1:
            return [chunk]
        tokens, start = [], 0
        for end, is_end in enumerate(is_token_end, 1):
            if is_end:
                tokens.append("".join(atoms[start:end]))
                start = end
        return tokens

    def _predict_short(self, atoms: tuple[AtomFeatures, ...], is_final: bool) -> list[bool]:
        weights = self._data.token_weights
        boundaries = self._extractor.extract_token_ends(atoms, is_final)
        return [*[compute_log_odds(weights, boundary) > 0 for boundary in boundaries], True]

    def _predict_long(self, atoms: tuple[AtomFeatures, ...], is_final: bool) -> list[bool]:
        """Decide each distinct window once: a long chunk is usually repetitive."""

        @lru_cache(1 << 12)
        def is_token_end(*window: AtomFeatures) -> bool:
            boundary = self._extractor.extract_window(window)
            return compute_log_odds(self._data.token_weights, boundary) > 0

        padded = _pad_atoms(atoms, is_final)
        return [*map(is_token_end, padded, padded[1:], padded[2:], padded[3:], strict=False), True]

    def _apply_suffix_lists(self, atoms: list[str], is_token_end: list[bool]) -> list[bool]:
        """Attach bound suffixes to their word, and detach clitics from it."""
        is_token_end = is_token_end.copy()
        texts = [normalize_form(atom).lower() for atom in atoms]
        for start in range(1, len(atoms)):
            if texts[start] not in self._suffix_marks or not texts[start - 1].isalpha():
                continue
            for end in range(min(start + _MAX_SUFFIX_ATOMS, len(atoms)), start + 1, -1):
                suffix = "".join(texts[start:end])
                if suffix in self._bound_suffixes or suffix in self._clitics:
                    is_token_end[start - 1] = suffix in self._clitics
                    is_token_end[start : end - 1] = [False] * (end - 1 - start)
                    if end == len(atoms) or texts[end] in ".,;:!?)":
                        is_token_end[end - 1] = True
                    break
        return is_token_end

    def _protect_abbreviation(
        self, atoms: list[str], is_token_end: list[bool], is_final: bool
    ) -> list[bool]:
        """Make a listed abbreviation at the start of the chunk one token, with its full stop."""
        start = next((index for index, atom in enumerate(atoms) if atom[0].isalnum()), 0)
        for end in range(min(len(atoms), start + _MAX_ABBREVIATION_ATOMS), start, -1):
            if atoms[end - 1] != ".":
                continue
            text, rest = normalize_form("".join(atoms[start:end])), "".join(atoms[end : end + 1])
            is_learned = not is_final and text[:-1].lower() in self._dotted_tokens
            if text in self._user_abbreviations or (is_learned and rest in _AFTER_ABBREVIATION):
                is_token_end = is_token_end.copy()
                is_token_end[start : end - 1] = [False] * (end - 1 - start)
                is_token_end[end - 1] = end == len(atoms) or not atoms[end][0].isalnum()
                break
        return is_token_end


def _keep_brackets_paired(atoms: list[str], is_token_end: list[bool]) -> list[bool]:
    """Extend a token that contains one bracket to its counterpart: `(boek)jaar`, `koning(in)`."""
    is_token_end = is_token_end.copy()
    brackets = [index for index, atom in enumerate(atoms) if atom in ("(", ")")]
    for first, last in pairwise(brackets):
        is_inside_token = any(
            index and not (is_token_end[index - 1] or is_token_end[index])
            for index in (first, last)
        )
        if is_inside_token and atoms[first] + atoms[last] == "()":
            is_token_end[first:last] = [False] * (last - first)
    return is_token_end
