"""Lemmatization: table lookup first, and the scores of edit rules for the remaining words."""

from collections import defaultdict
from collections.abc import Callable, Collection
from itertools import compress, count, repeat
from operator import is_not, itemgetter
from typing import cast

import numpy as np

from treestill.arrays import FloatArray, IndexArray
from treestill.corpus.column import Column
from treestill.decoding.lemma_selection import AmbiguousWord, LemmaSelector, LexiconLemmaSelector
from treestill.encoding.labels import Labels
from treestill.features.cache import MAX_CACHED_LENGTH

_CACHE_SIZE = 1 << 17
_MAX_SCORED_WORDS = 2048
"""The number of words whose rule scores are in memory at a time."""


type RuleScorer = Callable[[IndexArray], FloatArray]
"""Returns the [word, rule] scores of the words at the given indices, in a new array."""


class Lemmatizer:
    """Gives each word its lemma, with Python code only for new types and close decisions."""

    def __init__(self, labels: Labels, vocabulary: Collection[str] = ()) -> None:
        """Create a lemmatizer. `vocabulary` has frequent words, in lower case if it is a set."""
        selector_class = LexiconLemmaSelector if labels.normalizes_lemmas else LemmaSelector
        self._selector = selector_class(labels, vocabulary)
        self._lexicon = labels.lexicon
        self._clear_caches()

    def lemmatize(
        self, forms: list[str], tags: list[str], score_rules: RuleScorer
    ) -> tuple[list[str], list[int]]:
        """Return the lemmas of a batch of words, and the indices of those that depend on scores.

        Args:
            forms: The forms.
            tags: The UPOS tags, or `_` for every word if the model predicts none.
            score_rules: Called only for the words that no table lists.
        """
        if self._cached_count > _CACHE_SIZE:
            self._clear_caches()
        tables, look_up = self._by_form, self._selector.look_up
        entries = list(map(dict.get, map(tables.__getitem__, tags), forms, strict=True))
        unlisted, words = [], []
        for index in compress(count(), map(is_not, map(type, entries), repeat(str))):
            if (entry := entries[index]) is None:
                form, upos = forms[index], tags[index]
                entry = entries[index] = look_up(form, upos)
                if len(form) <= MAX_CACHED_LENGTH:
                    tables[upos][form] = entry
                    self._cached_count += 1
            if not isinstance(entry, str):
                unlisted.append(index)
                words.append(entry)
        for start in range(0, len(unlisted), _MAX_SCORED_WORDS):
            chunk = slice(start, start + _MAX_SCORED_WORDS)
            lemmas = self._apply_rules(words[chunk], score_rules(np.array(unlisted[chunk])))
            for index, lemma in zip(unlisted[chunk], lemmas, strict=True):
                entries[index] = lemma
        return cast("list[str]", entries), unlisted

    def _apply_rules(self, words: list[AmbiguousWord], scores: FloatArray) -> list[str]:
        rule_ids = scores.argmax(axis=1)
        apply_best_rule = self._selector.apply_best_rule
        decisions = []
        for word, rule_id in zip(words, rule_ids.tolist(), strict=True):
            if (decision := word.decisions.get(rule_id)) is None:
                decision = word.decisions[rule_id] = apply_best_rule(word, rule_id)
                self._cached_count += 1
            decisions.append(decision)
        lemmas, margins = list(map(itemgetter(0), decisions)), list(map(itemgetter(1), decisions))
        if any(margins):
            is_close = _find_close_decisions(scores, rule_ids, margins)
            for row in compress(count(), margins):
                if is_close[row] or not lemmas[row]:
                    lemmas[row] = self._selector.rerank_rules(
                        words[row], scores[row], decisions[row]
                    )
        return lemmas

    def _clear_caches(self) -> None:
        self._by_form: defaultdict[str, dict[str, str | AmbiguousWord]] = defaultdict(dict)
        """By UPOS and form, the result of `LemmaSelector.look_up`."""
        self._by_form.update((upos, dict(entries)) for upos, entries in self._lexicon.items())
        self._cached_count = 0


class BlockLemmas:
    """The lemmas of one block, which are added one batch at a time.

    A word that has the form and UPOS of a listed word of an earlier batch shares its lemma, and so
    costs only array operations.
    """

    def __init__(self, lemmatizer: Lemmatizer, form: Column) -> None:
        """Start without any lemma for the words of `form`."""
        self._lemmatizer, self._form = lemmatizer, form
        self._lemmas: list[str] = []
        self._lemma_ids = np.empty(len(form), np.intp)
        """By word, an index into `_lemmas`."""
        self._listed_lemma_ids = np.empty(len(form.values), np.intp)
        """By form id, the lemma of its latest lookup."""
        self._listed_upos_ids = np.full(len(form.values), -1)
        """By form id, the UPOS that this lemma is listed for, or -1."""

    def add_batch(self, words: IndexArray, upos: Column, score_rules: RuleScorer) -> None:
        """Lemmatize `words`. Their `upos` must have the same `values` in every batch."""
        form_ids, upos_ids = self._form.ids.take(words), upos.ids
        new: IndexArray | None = None
        if self._lemmas:
            self._lemma_ids[words] = self._listed_lemma_ids.take(form_ids)
            new = (self._listed_upos_ids.take(form_ids) != upos_ids).nonzero()[0]
            words, form_ids, upos_ids = words.take(new), form_ids.take(new), upos_ids.take(new)
        lemmas, unlisted = self._lemmatizer.lemmatize(
            self._form.values.take(form_ids).tolist(),
            upos.values.take(upos_ids).tolist(),
            lambda indices: score_rules(indices if new is None else new.take(indices)),
        )
        lemma_ids = np.arange(len(self._lemmas), len(self._lemmas) + len(lemmas))
        self._lemmas += lemmas
        self._lemma_ids[words] = lemma_ids
        if len(words) < len(self._form):  # otherwise no batch follows
            upos_ids = upos_ids.copy()
            upos_ids[unlisted] = -1
            self._listed_lemma_ids[form_ids], self._listed_upos_ids[form_ids] = lemma_ids, upos_ids

    def build_column(self) -> Column:
        """Return the lemmas, after every word has been added."""
        return Column.from_ids(self._lemma_ids, self._lemmas)


def _find_close_decisions(
    scores: FloatArray, best_ids: IndexArray, margins: list[float]
) -> list[bool]:
    """Return, for each row of `scores`, whether its second-best rule is within its margin."""
    offsets = np.arange(0, scores.size, scores.shape[1])
    best_cells = offsets + best_ids
    best_scores = scores.take(best_cells)
    scores.put(best_cells, -np.inf)
    second_scores = scores.take(offsets + scores.argmax(axis=1))  # faster than `max`
    scores.put(best_cells, best_scores)
    is_close: list[bool] = (second_scores > best_scores - np.array(margins, np.float32)).tolist()
    return is_close
