"""Word alignment between two analyses of one text, as the CoNLL 2018 shared task defines it.

Words outside multiword tokens are aligned if their spans are equal. Around multiword tokens, the
longest common subsequence of the lower-case forms is aligned.
"""

from collections.abc import Iterator
from itertools import repeat
from os.path import commonprefix
from typing import NamedTuple

import numpy as np

from treestill.arrays import BoolArray, IndexArray
from treestill.corpus.block import compute_boundaries
from treestill.corpus.column import Column
from treestill.errors import TreestillError
from treestill.evaluation.flat_corpus import ROOT, FlatCorpus, remove_spaces

UNALIGNED = -3
"""The gold index of a system word without a counterpart. It equals no gold head."""

_MAX_LCS_CELLS = 1_000_000


def expand_ranges(starts: IndexArray, lengths: IndexArray) -> IndexArray:
    """Return the concatenation of the ranges with these `starts` and `lengths`."""
    offsets = compute_boundaries(lengths)
    indices: IndexArray = np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)
    return indices


def encode_jointly(gold: Column, system: Column) -> tuple[IndexArray, IndexArray]:
    """Return an id for each cell of both columns, equal exactly where the strings are equal.

    The ids are below `len(gold.values)`. A string that `gold` lacks gets -1.
    """
    gold_values, system_values = gold.values.tolist(), system.values.tolist()
    value_to_id = dict(zip(gold_values, range(len(gold_values)), strict=True))
    gold_ids = np.fromiter(map(value_to_id.__getitem__, gold_values), np.intp)
    system_ids = np.fromiter(map(value_to_id.get, system_values, repeat(-1)), np.intp)
    return gold_ids[gold.ids], system_ids[system.ids]


class Alignment:
    """A system's analysis, aligned with the gold one.

    Attributes:
        gold: The gold corpus.
        system: The system's corpus.
        gold_words: [pair] indices of the aligned gold words, ascending.
        system_words: [pair] indices of the aligned system words, ascending.
        system_to_gold: For each system word, the index of its gold word, or `UNALIGNED`.
        predicted_heads: [pair] system heads, as gold indices, `ROOT` or `UNALIGNED`.
        is_attached: [pair] whether the head is correct.
        has_relation: [pair] whether the relation is correct.
        is_labelled: [pair] whether both are.

    Raises:
        TreestillError: The texts of the corpora differ in more than spaces.
    """

    def __init__(self, gold: FlatCorpus, system: FlatCorpus) -> None:
        self.gold, self.system = gold, system
        self.system_to_gold = _align_words(gold, system)
        self.system_words = np.flatnonzero(self.system_to_gold != UNALIGNED)
        self.gold_words = self.system_to_gold[self.system_words]
        self.predicted_heads = self.map_heads_to_gold(system.heads[self.system_words])
        self.is_attached: BoolArray = self.predicted_heads == gold.heads[self.gold_words]
        self.has_relation = self.compare_columns(gold.relations, system.relations)
        self.is_labelled = self.is_attached & self.has_relation

    def map_heads_to_gold(self, heads: IndexArray) -> IndexArray:
        """Convert system `heads` to gold indices. `ROOT` stays; a blank becomes `UNALIGNED`."""
        gold_indices = self.system_to_gold[heads.clip(min=0)]
        return np.where(heads >= 0, gold_indices, np.where(heads == ROOT, ROOT, UNALIGNED))

    def compare_columns(self, gold: Column, system: Column) -> BoolArray:
        """Return, for each aligned pair, whether its two cells are equal."""
        gold_ids, system_ids = encode_jointly(gold, system)
        is_equal: BoolArray = gold_ids[self.gold_words] == system_ids[self.system_words]
        return is_equal


class _Word(NamedTuple):
    start: int
    end: int
    in_multiword: bool
    form: str


def _align_words(gold: FlatCorpus, system: FlatCorpus) -> IndexArray:
    """Return the gold index of each system word, or `UNALIGNED`."""
    if gold.characters != system.characters:
        offset = len(commonprefix([gold.characters, system.characters]))
        raise TreestillError(
            f"the texts differ: {gold.describe_offset(offset)}, {system.describe_offset(offset)}"
        )
    # Single-word tokens with equal spans are always aligned, and no multiword region crosses one.
    # So the gaps between these anchors can be aligned independently.
    matches = gold.word_spans.find(system.word_spans)
    is_anchor = (matches >= 0) & ~system.in_multiword & ~gold.in_multiword[matches]
    system_to_gold = np.where(is_anchor, matches, UNALIGNED)
    gold_starts, gold_lengths = _find_gaps(matches[is_anchor], len(gold))
    system_starts, system_lengths = _find_gaps(np.flatnonzero(is_anchor), len(system))

    # Most gaps consist of multiword tokens that are identical on both sides.
    gaps = np.flatnonzero((gold_lengths == system_lengths) & (gold_lengths > 0))
    gold_words = expand_ranges(gold_starts[gaps], gold_lengths[gaps])
    system_words = expand_ranges(system_starts[gaps], gold_lengths[gaps])
    word_gaps = gaps.repeat(gold_lengths[gaps])
    differs = gold.word_spans.ends[gold_words] != system.word_spans.ends[system_words]
    gold_forms, system_forms = gold.block.form, system.block.form
    differs |= (
        gold_forms.values[gold_forms.ids[gold_words]]
        != system_forms.values[system_forms.ids[system_words]]
    )
    needs_search = gold_lengths != system_lengths
    needs_search[word_gaps[differs]] = True
    is_identical = ~needs_search[word_gaps]
    system_to_gold[system_words[is_identical]] = gold_words[is_identical]

    gaps = np.flatnonzero(needs_search)
    gold_gaps = _iter_gap_words(gold, gold_starts[gaps], gold_lengths[gaps])
    system_gaps = _iter_gap_words(system, system_starts[gaps], system_lengths[gaps])
    for gap, gold_gap, system_gap in zip(gaps.tolist(), gold_gaps, system_gaps, strict=True):
        for gold_region, system_region in _iter_multiword_regions(gold_gap, system_gap):
            if len(gold_region) * len(system_region) > _MAX_LCS_CELLS:
                raise TreestillError(
                    f"overlapping multiword tokens span {len(gold_region):,} gold and "
                    f"{len(system_region):,} system words, and the product's limit is "
                    f"{_MAX_LCS_CELLS:,}: {gold.describe_offset(gold_gap[gold_region[0]].start)}"
                )
            for i, j in _find_common_subsequence(
                [gold_gap[index].form for index in gold_region],
                [system_gap[index].form for index in system_region],
            ):
                gold_word = gold_starts[gap] + gold_region[i]
                system_to_gold[system_starts[gap] + system_region[j]] = gold_word
    return system_to_gold


def _find_gaps(anchors: IndexArray, word_count: int) -> tuple[IndexArray, IndexArray]:
    """Return the start and length of the run of words before each anchor, and after the last."""
    starts = np.append(0, anchors + 1)
    return starts, np.append(anchors, word_count) - starts


def _iter_gap_words(
    corpus: FlatCorpus, starts: IndexArray, lengths: IndexArray
) -> Iterator[list[_Word]]:
    indices = expand_ranges(starts, lengths)
    words = [
        _Word(start, end, in_multiword, (form if in_multiword else remove_spaces(form)).lower())
        for start, end, in_multiword, form in zip(
            corpus.word_spans.starts[indices].tolist(),
            corpus.word_spans.ends[indices].tolist(),
            corpus.in_multiword[indices].tolist(),
            corpus.block.form.take(indices).cells,
            strict=True,
        )
    ]
    for end, length in zip(lengths.cumsum().tolist(), lengths.tolist(), strict=True):
        yield words[end - length : end]


def _iter_multiword_regions(
    gold: list[_Word], system: list[_Word]
) -> Iterator[tuple[range, range]]:
    """Yield the gold and system indices of each minimal region that splits no multiword token."""
    g = s = 0
    while g < len(gold) and s < len(system):
        if gold[g].in_multiword:
            end = gold[g].end
            if not system[s].in_multiword and system[s].start < gold[g].start:
                s += 1
        elif system[s].in_multiword:
            end = system[s].end
            if gold[g].start < system[s].start:
                g += 1
        else:
            g, s = (g + 1, s) if gold[g].start <= system[s].start else (g, s + 1)
            continue
        first_g, first_s = g, s
        while _is_in_region(gold, g, end) or _is_in_region(system, s, end):
            if g < len(gold) and (s == len(system) or gold[g].start <= system[s].start):
                word, g = gold[g], g + 1
            else:
                word, s = system[s], s + 1
            if word.in_multiword:
                end = max(end, word.end)
        yield range(first_g, g), range(first_s, s)


def _is_in_region(words: list[_Word], index: int, region_end: int) -> bool:
    if index == len(words):
        return False
    word = words[index]
    return word.start < region_end if word.in_multiword else word.end <= region_end


def _find_common_subsequence(left: list[str], right: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of a longest common subsequence, with the official tie-breaking."""
    lengths = [[0] * (len(right) + 1) for _ in range(len(left) + 1)]
    for i in reversed(range(len(left))):
        for j in reversed(range(len(right))):
            matched = lengths[i + 1][j + 1] + 1 if left[i] == right[j] else 0
            lengths[i][j] = max(matched, lengths[i + 1][j], lengths[i][j + 1])
    i = j = 0
    while i < len(left) and j < len(right):
        if left[i] == right[j]:
            yield i, j
            i, j = i + 1, j + 1
        elif lengths[i][j] == lengths[i + 1][j]:
            i += 1
        else:
            j += 1
