"""The scores by which recipes select weights and models."""

from collections.abc import Sequence
from statistics import fmean

from treestill.corpus.sentence import Sentence
from treestill.decoding.annotator import Annotator
from treestill.evaluation.scores import evaluate
from treestill.model_format.manifest import MetricScores

CURVE_WORDS = 12_000
"""The size of the dev sample that is scored during training."""

_COLUMN_METRICS = {"lemma": "Lemmas", "upos": "UPOS", "xpos": "XPOS", "feats": "UFeats"}
_OMITTED_METRICS = ("Tokens", "Sentences", "Words", "ELAS", "EULAS")


def score_on_gold_tokens(
    annotators: Sequence[Annotator], gold: Sequence[Sentence], input_columns: Sequence[str] = ()
) -> MetricScores:
    """Annotate copies of `gold` that have only forms and `input_columns`; return F1 by metric."""
    predicted = [sentence.copy(input_columns) for sentence in gold]
    for annotator in annotators:
        annotator.annotate(predicted)
    return score_predictions(gold, predicted)


def score_predictions(gold: Sequence[Sentence], predicted: Sequence[Sentence]) -> MetricScores:
    """Return F1 by metric, for sentences that have the tokens of `gold`."""
    scores = evaluate(gold, predicted)
    return {name: round(s.f1, 2) for name, s in scores.items() if name not in _OMITTED_METRICS}


def get_main_score(scores: MetricScores, columns: Sequence[str]) -> float:
    """Return LAS, or UAS if dev has no relations, or else the mean score of the tag `columns`."""
    if "head" in columns and scores["UAS"]:
        return scores["LAS"] or scores["UAS"]
    return fmean([scores[_COLUMN_METRICS[c]] for c in columns if c in _COLUMN_METRICS] or [0])
