"""The comparison of two systems on one gold corpus: scores, significance and error analysis."""

from dataclasses import dataclass

import numpy as np

from treestill.arrays import IndexArray
from treestill.errors import TreestillError
from treestill.evaluation.alignment import Alignment
from treestill.evaluation.error_analysis import (
    BreakdownRow,
    ChangedSentence,
    Confusion,
    categorize_by_syntax,
    categorize_by_vocabulary,
    compute_breakdown,
    find_changed_sentences,
    find_confusions,
)
from treestill.evaluation.flat_corpus import Corpus, FlatCorpus, get_source, iter_blocks
from treestill.evaluation.scores import Score, compute_scores, scores_to_json
from treestill.evaluation.significance import compute_bootstrap_interval, compute_p_value
from treestill.io.validation import check_paths


@dataclass
class Comparison:
    """The result of `compare`.

    Attributes:
        a: A's score for each metric.
        b: B's score for each metric.
        p_value: The two-sided p-value of the difference in LAS.
        interval: The 95% confidence interval of B's LAS minus A's.
        trials: The number of trials behind `p_value` and `interval`.
        breakdowns: The results by category, for each way of categorizing words.
        confusions: The most frequently confused relations.
        changes: The sentences on which B gains and loses most.
    """

    a: dict[str, Score]
    b: dict[str, Score]
    p_value: float
    interval: tuple[float, float]
    trials: int
    breakdowns: dict[str, list[BreakdownRow]]
    confusions: list[Confusion]
    changes: list[ChangedSentence]

    @property
    def difference(self) -> float:
        """B's LAS minus A's."""
        return self.b["LAS"].f1 - self.a["LAS"].f1

    def to_json(self) -> dict[str, object]:
        """Return everything except `changes` as JSON-serializable values."""
        return {
            "p_value": self.p_value,
            "difference": self.difference,
            "interval": self.interval,
            "trials": self.trials,
            "a": scores_to_json(self.a),
            "b": scores_to_json(self.b),
            "breakdowns": {
                name: [row._asdict() | {"las_change": row.las_change} for row in rows]
                for name, rows in self.breakdowns.items()
            },
            "confusions": [confusion._asdict() for confusion in self.confusions],
        }


def compare(
    gold: Corpus,
    a: Corpus,
    b: Corpus,
    *,
    train: Corpus | None = None,
    added: Corpus | None = None,
    trials: int = 10_000,
    seed: int = 1,
    encoding: str = "utf-8",
) -> Comparison:
    """Test whether, and show where, system `b` is better than system `a`.

    Args:
        gold: The reference analysis: a CoNLL-U file, or sentences.
        a: One system's analysis of the same text. Its tokens and sentences may differ.
        b: The other system's analysis.
        train: The training data, for a breakdown by known and unknown words.
        added: The sentences that self-training added to `train`.
        trials: The number of randomization trials, and of bootstrap samples.
        seed: The random seed of both.
        encoding: The encoding of the files.

    Raises:
        TreestillError: A corpus is invalid, or the texts differ in more than spaces.
    """
    if added is not None and train is None:
        raise TreestillError("`added` requires `train`", parameter=("added", "train"))
    if trials < 1:
        raise TreestillError(f"`trials` is {trials}; expected at least 1", parameter="trials")
    check_paths(map(get_source, (gold, a, b, train, added)))
    gold_corpus = FlatCorpus(gold, encoding)
    if not len(gold_corpus):
        raise TreestillError("`gold` has no sentences", parameter="gold")
    alignment_a = Alignment(gold_corpus, FlatCorpus(a, encoding))
    alignment_b = Alignment(gold_corpus, FlatCorpus(b, encoding))
    correct_a, total_a = _count_words_by_sentence(alignment_a)
    correct_b, total_b = _count_words_by_sentence(alignment_b)
    counts = np.stack([gold_corpus.block.lengths, correct_a, total_a, correct_b, total_b], axis=1)
    categories = categorize_by_syntax(gold_corpus)
    if train is not None:
        train_forms, added_forms = _read_forms(train, encoding), _read_forms(added or (), encoding)
        categories = categorize_by_vocabulary(gold_corpus, train_forms, added_forms) | categories
    return Comparison(
        a=compute_scores(alignment_a),
        b=compute_scores(alignment_b),
        p_value=compute_p_value(counts, trials, seed),
        interval=compute_bootstrap_interval(counts, trials, seed),
        trials=trials,
        breakdowns={
            name: compute_breakdown(column, alignment_a, alignment_b)
            for name, column in categories.items()
        },
        confusions=find_confusions(alignment_a, alignment_b),
        changes=find_changed_sentences(alignment_a, alignment_b, correct_b - correct_a),
    )


def _count_words_by_sentence(alignment: Alignment) -> tuple[IndexArray, IndexArray]:
    """Count the system's correct words, and all its words that start in each gold sentence."""
    gold = alignment.gold
    correct = gold.block.sentence_indices[alignment.gold_words[alignment.is_labelled]]
    predicted = gold.sentence_spans.ends.searchsorted(alignment.system.word_spans.starts, "right")
    sentence_count = len(gold.block)
    return (
        np.bincount(correct, minlength=sentence_count),
        np.bincount(predicted, minlength=sentence_count),
    )


def _read_forms(corpus: Corpus, encoding: str) -> set[str]:
    return {form for block in iter_blocks(corpus, encoding) for form in block.form.cells}
