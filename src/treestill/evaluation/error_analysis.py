"""Where two systems differ: breakdowns by word category, confusions and example sentences."""

from collections import Counter
from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np

from treestill.arrays import IndexArray
from treestill.corpus.column import Column
from treestill.corpus.sentence import Sentence
from treestill.evaluation.alignment import Alignment, encode_jointly
from treestill.evaluation.flat_corpus import FlatCorpus

_VOCABULARY_CATEGORIES = ("known", "known from self-training", "unknown", "root")
_LENGTH_CATEGORIES = ("1", "2-3", "4-5", "6-10", "11+", "root")
_MAX_CATEGORY_LENGTHS = (1, 3, 5, 10)
_MAX_CONFUSIONS = 15
_EXAMPLES_PER_DIRECTION = 8
_LENGTH_SMOOTHING = 10
"""Added to a sentence's length when examples are ranked, so that the shortest do not dominate."""


class BreakdownRow(NamedTuple):
    """The results of both systems on one category of gold words.

    Attributes:
        category: The name of the category.
        total: The number of gold words in it.
        a: The number to which A gives the correct head and relation.
        b: The same for B.
        error_share: The percentage of all A's errors that are in this category.
    """

    category: str
    total: int
    a: int
    b: int
    error_share: float

    @property
    def las_change(self) -> float:
        """B's LAS on the category minus A's."""
        return 100 * (self.b - self.a) / self.total


class Confusion(NamedTuple):
    """How often A and B give the relation `predicted` to a word whose relation is `gold`."""

    gold: str
    predicted: str
    a: int
    b: int


class HighlightedTree(NamedTuple):
    """A system's sentence, and for each word index whose arc differs, whether it is correct."""

    sentence: Sentence
    highlights: dict[int, bool]


class ChangedSentence(NamedTuple):
    """A gold sentence on which the systems differ.

    Attributes:
        text: The sentence's text.
        gain: B's correct words minus A's.
        a: A's sentences that overlap it.
        b: B's sentences that overlap it.
    """

    text: str
    gain: int
    a: list[HighlightedTree]
    b: list[HighlightedTree]


def categorize_by_vocabulary(
    gold: FlatCorpus, train_forms: Set[str], added_forms: Set[str]
) -> dict[str, Column]:
    """Categorize each gold word by the data in which it, or its head, occurs."""
    ids = gold.block.form.map_to_array(
        lambda form: 0 if form in train_forms else 1 if form in added_forms else 2, np.intp
    )
    root_id = _VOCABULARY_CATEGORIES.index("root")
    head_ids = np.where(gold.heads >= 0, ids[gold.heads.clip(min=0)], root_id)
    return {
        "word": Column.from_ids(ids, _VOCABULARY_CATEGORIES),
        "head word": Column.from_ids(head_ids, _VOCABULARY_CATEGORIES),
    }


def categorize_by_syntax(gold: FlatCorpus) -> dict[str, Column]:
    """Categorize each gold word by its UPOS, the length of its arc, and its relation."""
    length_ids = np.searchsorted(_MAX_CATEGORY_LENGTHS, abs(gold.heads - np.arange(len(gold))))
    length_ids[gold.heads < 0] = _LENGTH_CATEGORIES.index("root")
    _, first_words, counts = np.unique(gold.relations.ids, return_index=True, return_counts=True)
    by_frequency = np.lexsort((first_words, -counts))
    return {
        "tag": _reorder_values(gold.block.upos, gold.block.upos.values.argsort()),
        "arc length": Column.from_ids(length_ids, _LENGTH_CATEGORIES),
        "relation": _reorder_values(gold.relations, by_frequency),
    }


def _reorder_values(column: Column, order: IndexArray) -> Column:
    return Column.from_ids(order.argsort()[column.ids], column.values[order])


def compute_breakdown(categories: Column, a: Alignment, b: Alignment) -> list[BreakdownRow]:
    """Return a row for each category that occurs, in the order of `categories.values`."""

    def count_by_category(ids: IndexArray) -> list[int]:
        counts: list[int] = np.bincount(ids, minlength=len(categories.values)).tolist()
        return counts

    totals = count_by_category(categories.ids)
    correct_a = count_by_category(categories.ids[a.gold_words[a.is_labelled]])
    correct_b = count_by_category(categories.ids[b.gold_words[b.is_labelled]])
    error_count = max(sum(totals) - sum(correct_a), 1)
    return [
        BreakdownRow(name, total, count_a, count_b, 100 * (total - count_a) / error_count)
        for name, total, count_a, count_b in zip(
            categories.values, totals, correct_a, correct_b, strict=True
        )
        if total
    ]


def find_confusions(a: Alignment, b: Alignment) -> list[Confusion]:
    """Return the most frequent pairs of a gold relation and a different predicted one."""
    counts_a, counts_b = _count_confusions(a), _count_confusions(b)
    return [
        Confusion(gold, predicted, counts_a[gold, predicted], counts_b[gold, predicted])
        for (gold, predicted), _ in (counts_a + counts_b).most_common(_MAX_CONFUSIONS)
    ]


def _count_confusions(alignment: Alignment) -> Counter[tuple[str, str]]:
    is_confused = ~alignment.has_relation
    gold = alignment.gold.relations.take(alignment.gold_words[is_confused])
    predicted = alignment.system.relations.take(alignment.system_words[is_confused])
    return Counter(zip(gold.cells, predicted.cells, strict=True))


def find_changed_sentences(a: Alignment, b: Alignment, gains: IndexArray) -> list[ChangedSentence]:
    """Return the gold sentences with the largest and the smallest `gains` for their length."""
    gold = a.gold
    ranking = np.argsort(-gains / (gold.block.lengths + _LENGTH_SMOOTHING), kind="stable")
    improved = [index for index in ranking[:_EXAMPLES_PER_DIRECTION] if gains[index] > 0]
    degraded = [index for index in ranking[::-1][:_EXAMPLES_PER_DIRECTION] if gains[index] < 0]
    indices = improved + degraded
    agreed_words = _find_agreed_words(a, b)
    return [
        ChangedSentence(gold.block.get_sentence(index).text, int(gains[index]), trees_a, trees_b)
        for index, trees_a, trees_b in zip(
            indices,
            _highlight_trees(a, indices, agreed_words),
            _highlight_trees(b, indices, agreed_words),
            strict=True,
        )
    ]


def _find_agreed_words(a: Alignment, b: Alignment) -> IndexArray:
    """Return the gold words to which both systems give the same head and relation."""
    words, pairs_a, pairs_b = np.intersect1d(
        a.gold_words, b.gold_words, assume_unique=True, return_indices=True
    )
    relations_a, relations_b = encode_jointly(a.system.relations, b.system.relations)
    agrees = a.predicted_heads[pairs_a] == b.predicted_heads[pairs_b]
    agrees &= relations_a[a.system_words[pairs_a]] == relations_b[b.system_words[pairs_b]]
    agreed_words: IndexArray = words[agrees]
    return agreed_words


def _highlight_trees(
    alignment: Alignment, gold_sentences: Sequence[int], agreed_words: IndexArray
) -> list[list[HighlightedTree]]:
    """Return, for each of `gold_sentences`, the system's sentences that overlap it."""
    system, gold_spans = alignment.system, alignment.gold.sentence_spans
    differs = ~np.isin(alignment.system_to_gold, agreed_words)
    is_correct = np.zeros(len(system), bool)
    is_correct[alignment.system_words] = alignment.is_labelled

    def highlight_tree(index: int) -> HighlightedTree:
        start, end = system.block.boundaries[index : index + 2]
        words = np.flatnonzero(differs[start:end]).tolist()
        highlights = {word: bool(is_correct[start + word]) for word in words}
        return HighlightedTree(system.block.get_sentence(index), highlights)

    firsts = system.sentence_spans.ends.searchsorted(gold_spans.starts[gold_sentences], "right")
    stops = system.sentence_spans.starts.searchsorted(gold_spans.ends[gold_sentences])
    return [
        [highlight_tree(index) for index in range(first, stop)]
        for first, stop in zip(firsts, stops, strict=True)
    ]
