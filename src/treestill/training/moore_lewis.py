"""Scoring of raw sentences by their similarity to a treebank (Moore and Lewis 2010)."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

_MIN_FREQUENCY = 1e-5
"""A word with a lower relative frequency in the raw text counts as one of two rare-word classes."""
_SMOOTHING = 0.3
"""The weight of the raw text's unigram model in the treebank's, for words that the latter lacks."""

type Forms = Sequence[str]


class MooreLewisScorer:
    """Compares a sentence's likelihood under unigram models of a treebank and of raw text."""

    def __init__(self, treebank: Iterable[Forms], raw: Iterable[Forms]) -> None:
        raw_counts = Counter(chain.from_iterable(raw))
        lowercase_counts: Counter[str] = Counter()
        for form, count in raw_counts.items():
            lowercase_counts[form.lower()] += count
        min_count = max(_MIN_FREQUENCY * lowercase_counts.total(), 2)
        self._vocabulary = {word for word, count in lowercase_counts.items() if count >= min_count}
        in_domain = self._compute_frequencies(Counter(chain.from_iterable(treebank)))
        # Punctuation and numbers reflect a treebank's typography rather than its genre.
        self._log_ratios = {
            word: math.log((1 - _SMOOTHING) * in_domain.get(word, 0) / frequency + _SMOOTHING)
            for word, frequency in self._compute_frequencies(raw_counts).items()
            if word[0].isalpha()
        }

    def _get_word_class(self, form: str) -> str:
        if (lowercase := form.lower()) in self._vocabulary:
            return lowercase
        return "Rare word" if form[0].isupper() else "rare word"

    def _compute_frequencies(self, form_counts: Counter[str]) -> dict[str, float]:
        counts: Counter[str] = Counter()
        for form, count in form_counts.items():
            counts[self._get_word_class(form)] += count
        total = counts.total()
        return {word: count / total for word, count in counts.items()}

    def score_sentence(self, forms: Forms) -> float:
        """Return the mean log-likelihood ratio, rounded to keep histograms of scores small."""
        total = sum(self._log_ratios.get(self._get_word_class(form), 0) for form in forms)
        return round(total / len(forms), 4)

    def find_threshold(self, sentences: Iterable[Forms], word_count: float) -> float:
        """Return the highest score that `sentences` with `word_count` words in total reach."""
        histogram: Counter[float] = Counter()
        for forms in sentences:
            histogram[self.score_sentence(forms)] += len(forms)
        for score in sorted(histogram, reverse=True):
            word_count -= histogram[score]
            if word_count <= 0:
                return score
        return -math.inf
