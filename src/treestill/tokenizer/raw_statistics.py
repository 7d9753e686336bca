"""What the tokenizer learns from unannotated text, collected in one streaming pass."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

from treestill.features.hashing import normalize_form
from treestill.tokenizer.features import split_punctuation

_MAX_CHUNK_TYPES = 2_000_000
_MAX_SAMPLE_CHARACTERS = 80_000_000
_MAX_ABBREVIATION_LENGTH = 10
_MAX_SENTENCE_CHARACTERS = 600
_MAX_NON_FINAL_WORDS = 3000
_MAX_HYPHENATED_WORDS = 1500

_CONTINUED_STOP = re.compile(r"\.(?:,| ([^\W_]|§))")
_NUMBER_IN_CONTEXT = re.compile(r" \d\d?(\.?) (?=(\w+))")
_SUSPENDED_HYPHEN = re.compile(r"-(?<=[^\W\d_]{2}-) ([^\W\d_]+)")
_ABBREVIATION = re.compile(r"[^\W\d_]+(?:\.[^\W\d_]+)*")
_SENTENCE_END = re.compile(r"[.!?…][\"'“”»«’)]?$")


class RawStatistics:
    """Counts over text of any length, in bounded memory.

    Attributes:
        character_count: The length of all the text.
        sentence_pieces: An evenly spaced sample of the pieces that have one sentence a line.
    """

    def __init__(self, pieces: Iterable[str], sentences: Iterable[str] = ()) -> None:
        """Read `pieces` of text, and `sentences` that are counted but not sampled."""
        self.character_count = 0
        self.sentence_pieces: list[str] = []
        self._chunk_counts: Counter[str] = Counter()
        self._continuations: Counter[tuple[str, str]] = Counter()
        self._number_contexts: Counter[tuple[str, str]] = Counter()
        self._after_hyphen: Counter[str] = Counter()
        self._count_piece("\n".join(sentences))
        stride, sample_length = 1, 0
        for index, piece in enumerate(pieces):
            self._count_piece(piece)
            if index % stride == 0 and _has_one_sentence_per_line(piece):
                self.sentence_pieces.append(piece)
                sample_length += len(piece)
                if sample_length > _MAX_SAMPLE_CHARACTERS:
                    del self.sentence_pieces[1::2]
                    stride, sample_length = 2 * stride, sum(map(len, self.sentence_pieces))

    def _count_piece(self, piece: str) -> None:
        def get_previous_chunk(match: re.Match[str]) -> str:
            chunks = piece[max(match.start() - 24, 0) : match.start()].rsplit(None, 1)
            return chunks[-1] if chunks else ""

        self.character_count += len(piece)
        self._chunk_counts.update(piece.split())
        for match in _CONTINUED_STOP.finditer(piece):
            following = match[1] or ","
            kind = "upper" if following.isupper() else "digit" if following.isdigit() else "lower"
            self._continuations[get_previous_chunk(match), kind] += 1
        for match in _NUMBER_IN_CONTEXT.finditer(piece):
            if (previous := get_previous_chunk(match)).isalnum():
                self._number_contexts[f"{previous.lower()} 0.", match[1]] += 1
                self._number_contexts[f"0. {match[2].lower()}", match[1]] += 1
        self._after_hyphen.update(_SUSPENDED_HYPHEN.findall(piece))
        _limit_size(self._chunk_counts)
        _limit_size(self._continuations)
        _limit_size(self._number_contexts)
        _limit_size(self._after_hyphen)

    @cached_property
    def chunk_parts(self) -> list[tuple[str, str, str, int]]:
        """The leading punctuation, core, trailing punctuation and count of each distinct chunk."""
        return [(*split_punctuation(chunk), count) for chunk, count in self._chunk_counts.items()]

    @cached_property
    def _word_counts(self) -> tuple[Counter[str], Counter[str]]:
        """How often each lower-case core occurs without a following terminal, and with one."""
        bare: Counter[str] = Counter()
        dotted: Counter[str] = Counter()
        for _, core, suffix, count in self.chunk_parts:
            counts = dotted if suffix[:1] == "." and suffix[:2] != ".." else bare
            key = core.lower()
            counts[key] = counts.get(key, 0) + count
        return bare, dotted

    @cached_property
    def _continuation_counts(self) -> Counter[tuple[str, str]]:
        counts: Counter[tuple[str, str]] = Counter()
        for (chunk, kind), count in self._continuations.items():
            word = normalize_form(chunk).lstrip("\"'([`,").lower()
            if len(word) <= _MAX_ABBREVIATION_LENGTH and _ABBREVIATION.fullmatch(word):
                counts[word, kind] += count
        return counts

    def find_abbreviations(self) -> list[str]:
        """Return the words that nearly always have a full stop, often with more text after it."""
        bare, dotted = self._word_counts
        counts = self._continuation_counts
        return sorted(
            word
            for word in {word for word, _ in counts}
            if dotted[word] >= 4 * bare[word] + 1
            and counts[word, "upper"] + 2 * (counts[word, "lower"] + counts[word, "digit"])
            >= max(2, dotted[word] / 2)
            and (dotted[word] > 1 or "." in word)
            and (len(word) <= 4 or dotted[word] > 4 or "." in word)
        )

    def find_numeric_abbreviations(self) -> list[str]:
        """Return the words whose full stop is often followed by a number on the same line."""
        _, dotted = self._word_counts
        return sorted(
            word
            for (word, kind), count in self._continuation_counts.items()
            if kind == "digit" and count >= max(5, dotted[word] / 4)
        )

    def find_ordinal_cues(self) -> list[str]:
        """Return the contexts in which a short number in mid-text nearly always has a full stop."""
        counts = self._number_contexts
        return sorted(
            context
            for (context, stop), count in counts.items()
            if stop and count >= max(3, 4 * counts[context, ""])
        )

    def find_non_final_words(self) -> list[str]:
        """Return the frequent words that hardly ever precede a full stop."""
        bare, dotted = self._word_counts
        words = [
            word
            for word, count in bare.most_common(10 * _MAX_NON_FINAL_WORDS)
            if word.isalpha() and count > 200 * dotted[word] + 25
        ]
        return sorted(words[:_MAX_NON_FINAL_WORDS])

    def find_suspension_words(self) -> list[str]:
        """Return the words that typically follow a suspended hyphen."""
        min_count = max(3, self._after_hyphen.total() / 100)
        return sorted(
            word
            for word, count in self._after_hyphen.items()
            if count >= min_count and word.islower()
        )

    def find_hyphenated_words(self) -> list[str]:
        """Return the frequent pairs of words that have a hyphen more often than they are joined."""
        bare, dotted = self._word_counts
        pair_counts: Counter[str] = Counter()
        for _, core, _, count in self.chunk_parts:
            if "-" in core:
                for left, right in pairwise(core.split("-")):
                    if left.isalpha() and right.isalpha() and right.islower() and len(left) > 1:
                        pair_counts[f"{left.lower()}-{right}"] += count
        pairs = [
            pair
            for pair, count in pair_counts.most_common()
            if count > max(1, bare[joined := pair.replace("-", "")] + dotted[joined])
        ]
        return sorted(pairs[:_MAX_HYPHENATED_WORDS])


def _limit_size[Key](counts: Counter[Key]) -> None:
    if len(counts) > _MAX_CHUNK_TYPES:
        most_common = counts.most_common(_MAX_CHUNK_TYPES // 2)
        counts.clear()
        counts.update(dict(most_common))


def _has_one_sentence_per_line(piece: str) -> bool:
    lines = [line for line in piece[:8000].splitlines() if line]
    sentence_count = sum(
        len(line) < _MAX_SENTENCE_CHARACTERS
        and bool(_SENTENCE_END.search(line[-2:]))
        and not re.search(r"\w{5}\. \w\w+ ", line)
        for line in lines
    )
    return sentence_count > 0.7 * len(lines)
