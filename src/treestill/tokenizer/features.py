"""String features of a possible sentence end. Their text is part of the model format."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from string import ascii_letters, digits, punctuation
from typing import NamedTuple

import regex

from treestill.features.cache import StringCache
from treestill.features.hashing import get_word_shape, normalize_form
from treestill.tokenizer.classifier import BoundaryFeatures

TERMINAL = regex.compile(r"\p{Sentence_Terminal}")
MAX_FEATURE_LENGTH = 40
"""Features see only this many characters of a chunk or an atom."""

_ASCII_ALPHANUMERICS = frozenset(ascii_letters + digits)
_CORE = regex.compile(r"[\p{L}\p{N}](?:.*[\p{L}\p{N}\p{M}])?")
_ORDINAL_OR_INITIAL = regex.compile(r"\d\d?|\p{Lu}|(?:\p{L}{1,2}\.)+\p{L}")
_PAIRED_PUNCTUATION = re.compile("[\"“”„‟«»()]|''|``")
_QUOTE_WINDOW = 60
"""How many chunks before a boundary are searched for open quotes and brackets."""
FUNCTION_WORD_COUNT = 25
"""A heading hardly ever ends in a word that the treebank has more often than this."""

NEVER: BoundaryFeatures = -math.inf, ()

# Features of `extract_sentence_end` for which a treebank can have too few examples.
SHORT_WORD_BEFORE_LOWER_CASE = [  # Min. in
    f"fo {length} {frequency} False True a" for length in range(1, 5) for frequency in range(3)
]
NUMBER_BEFORE_NAME = ["so d.? A0", "so dd.? A0"]  # 3. Ajax
NUMBER_FIRST = ["l 0 d.?", "l 0 dd.?"]  # the number of a list item


class ChunkFeatures(NamedTuple):
    """The properties of one chunk from which the features of a sentence end are built."""

    text: str
    """Normalized and in lower case."""
    shape: str
    prefix_class: str
    """Leading punctuation, case of the first letter, and frequency class in lower case."""
    suffix: str
    """Trailing punctuation."""
    word_class: str
    """`abbreviation`, or the length, frequency class and presence of an inner full stop."""
    has_terminal: bool
    has_ambiguous_stop: bool
    """Whether the full stop can be that of an abbreviation, an initial or an ordinal."""
    is_lower: bool
    may_end: bool
    may_start: bool
    """Whether the chunk can start a sentence even with no punctuation before it."""


def split_punctuation(chunk: str) -> tuple[str, str, str]:
    """Return the normalized leading punctuation, core and trailing punctuation of `chunk`.

    A chunk without letters and digits is all trailing punctuation.
    """
    if len(chunk) > MAX_FEATURE_LENGTH:
        chunk = chunk[: MAX_FEATURE_LENGTH // 2] + chunk[-MAX_FEATURE_LENGTH // 2 :]
    text = normalize_form(chunk)
    core = text.strip(punctuation)
    if core.isalnum() or (core[:1] in _ASCII_ALPHANUMERICS and core[-1] in _ASCII_ALPHANUMERICS):
        return text.partition(core)
    match = _CORE.search(text)
    start, end = match.span() if match else (0, 0)
    return text[:start], text[start:end], text[end:]


def get_frequency_class(word_counts: Mapping[str, int], word: str) -> int:
    """Return 0 for an unknown `word`, 1 for a rare one and 2 for a frequent one."""
    count = word_counts.get(word, 0)
    return (count > 0) + (count > 4)


class BoundaryFeatureExtractor:
    """Builds the features on which the linear classifier decides a sentence end."""

    def __init__(
        self,
        word_counts: Mapping[str, int],
        abbreviations: Collection[str],
        ordinal_cues: Collection[str],
        preprocess: Callable[[str], str] = str,
    ) -> None:
        self._ordinal_cues = frozenset(ordinal_cues)
        self._word_counts = word_counts
        self._abbreviations = frozenset(abbreviations)
        self.chunk_features = StringCache(lambda chunk: self._describe_chunk(preprocess(chunk)))

    def may_start(self, core: str) -> bool:
        """Return whether `core` is the capitalized form of a lower-case word."""
        return core[:1].isupper() and self._word_counts.get(core.lower(), 0) > 1

    def _describe_chunk(self, chunk: str) -> ChunkFeatures:
        prefix, core, suffix = split_punctuation(chunk)
        text, lower_core = prefix + core + suffix, core.lower()
        if not core:
            prefix_class = suffix[:2]
        elif core[0].isupper():
            prefix_class = f"{prefix[:1]}A{get_frequency_class(self._word_counts, lower_core)}"
        else:
            case = "a" if core[0].islower() else "d" if core[0].isdigit() else "u"
            prefix_class = prefix[:1] + case
        is_abbreviation = lower_core in self._abbreviations
        if is_abbreviation:
            word_class = "abbreviation"
        else:
            frequency = get_frequency_class(self._word_counts, core)
            word_class = f"{min(len(core), 5)} {frequency} {'.' in core}"
        return ChunkFeatures(
            text.lower(),
            get_word_shape(text),
            prefix_class,
            suffix[-3:],
            word_class,
            has_terminal=bool(suffix and TERMINAL.search(suffix)),
            has_ambiguous_stop=suffix == "."
            and prefix != "°"
            and (is_abbreviation or bool(_ORDINAL_OR_INITIAL.fullmatch(core))),
            is_lower=core[:1].islower(),
            may_end=bool(suffix) and suffix[-1] != ",",
            may_start=self.may_start(core),
        )

    def extract_sentence_end(
        self, chunks: Sequence[str], start: int, index: int
    ) -> BoundaryFeatures:
        """Return the features for ending, after `chunks[index]`, a sentence begun at `start`."""
        described = self.chunk_features
        current, following = described[chunks[index]], described[chunks[index + 1]]
        previous = described[chunks[index - 1] if index > start else ""]
        suffix, next_class = current.suffix, following.prefix_class
        is_stop = current.has_terminal or (previous.has_terminal and current.text == suffix)
        is_function_word = self._word_counts.get(current.text, 0) > FUNCTION_WORD_COUNT
        if not is_stop and (following.is_lower or is_function_word):
            return NEVER
        if following.has_ambiguous_stop and (current.shape, following.shape) == ("x.", "X."):
            return NEVER  # e. V.
        prior = 3.0 if is_stop and not following.is_lower else -3.0
        shape = current.shape
        if current.has_ambiguous_stop and (following.has_ambiguous_stop or not following.may_start):
            contexts = f"{previous.text} 0.", f"0. {following.text.removesuffix(following.suffix)}"
            if shape[0] == "d" and not self._ordinal_cues.isdisjoint(contexts):
                return NEVER
            prior, suffix, is_stop, shape = -3.0, "doubtful", False, shape + "?"
        length = (index - start).bit_length()
        left_context = "".join(chunks[max(start, index - _QUOTE_WINDOW) : index + 1])
        paired = _PAIRED_PUNCTUATION.findall(left_context)
        opened, closed = paired.count("("), paired.count(")")
        in_quotes, in_brackets = (len(paired) - opened - closed) % 2, opened > closed
        return prior, (
            f"t {suffix}",
            f"s {is_stop} {next_class}",
            f"w {current.text}",
            f"e {current.text[-3 - len(current.suffix) :]}",
            f"f {current.word_class} {is_stop}",
            f"fo {current.word_class} {is_stop} {next_class}",
            f"to {suffix} {next_class}",
            f"tn {suffix} {following.text}",
            f"ts {suffix} {following.shape}",
            f"so {shape} {next_class}",
            f"sn {shape} {following.text}",
            f"ps {previous.text} {shape}",
            f"pso {previous.suffix} {previous.prefix_class} {shape} {next_class}",
            f"l {length} {shape}",
            f"lt {length} {suffix}",
            f"q {in_quotes} {is_stop} {suffix} {next_class[0]}",
            f"b {in_brackets} {is_stop}",
        )
