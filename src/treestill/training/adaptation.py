"""Adaptation of a trained network: a short training, then interpolation with its former weights.

The interpolation factor is the smallest that keeps most of the gain on held-out sentences, since
the network forgets less of its former domain the closer it stays to its former weights.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from operator import not_
from pathlib import Path
from typing import TYPE_CHECKING

from treestill.config import TrainingConfig
from treestill.corpus.sentence import Sentence
from treestill.corpus.treebank import ShardedDataset, count_words, sample_evenly
from treestill.encoding.labels import Labels
from treestill.features.inputs import StaticVectors
from treestill.model_format.manifest import MetricScores
from treestill.training.data import TrainingData, TrainingResult
from treestill.training.network import build_annotator, copy_weights
from treestill.training.progress import log, track_progress
from treestill.training.scoring import (
    CURVE_WORDS,
    get_main_score,
    score_on_gold_tokens,
    score_predictions,
)

if TYPE_CHECKING:
    from treestill.neural.annotator import TorchAnnotator

SMALL_TREEBANK_WORDS = 20_000
"""A smaller treebank has too few words for a dev slice, a tokenizer or tree rules."""
INTERPOLATION_FACTORS = (0.2, 0.4, 0.7, 1.0)
FOLD_COUNT = 3

_MIN_GAIN_FRACTION = 0.8
_MIN_CALIBRATION_WORDS = 5000


def extend_labels(data: TrainingData, base: TorchAnnotator) -> Labels:
    """Return the labels of `base` with those of `data.train` added."""
    network, labels = base.network.config, base.network.labels
    if count_words(data.train) >= SMALL_TREEBANK_WORDS:
        return data.learn_labels(network, labels)
    if data.lexicon:
        extended = data.learn_labels(network, labels)
    else:  # Filtering the inflections by the conventions of a few sentences would drop valid ones.
        extended = data.learn_labels(network, replace(labels, inflections={}))
        extended.inflections = labels.inflections if extended.rules else {}
    return replace(extended, tree_rules=labels.tree_rules if extended.relations else [])


def choose_factor(base_score: float, scores: Mapping[float, float]) -> float:
    """Return the smallest factor whose score has most of the best gain over `base_score`."""
    best_score = max(scores.values())
    threshold = min(best_score, base_score + _MIN_GAIN_FRACTION * (best_score - base_score))
    return min(factor for factor, score in scores.items() if score >= threshold)


@dataclass(frozen=True)
class Adapter:
    """Trains copies of a base network.

    Attributes:
        data: Supplies the dev set and the options.
        base: The base network, which is not modified.
        labels: The labels of the copies. They start with those of `base`.
        inputs: The input vectors of the copies, which stay frozen.
        schedule: The training settings.
    """

    data: TrainingData
    base: TorchAnnotator
    labels: Labels
    inputs: StaticVectors
    schedule: TrainingConfig

    def adapt(
        self,
        title: str,
        dataset: ShardedDataset,
        checkpoint: Path | None = None,
        factor: float | None = None,
    ) -> TrainingResult:
        """Train on `dataset`, and interpolate by `factor`, or by the best one on `data.dev`."""
        start_time = time.monotonic()
        annotator, curve = self.train_copy(title, dataset, checkpoint)
        if factor is None:
            scores = {
                factor: self._score_dev_sample(self.interpolate(annotator, factor))
                for factor in INTERPOLATION_FACTORS
            }
            factor = choose_factor(self._score_dev_sample(self.base), scores)
        log.info("%s: keeping %.0f%% of the change in weights", title, 100 * factor)
        annotator = self.interpolate(annotator, factor)
        if count_words(self._dev_sample) >= _MIN_CALIBRATION_WORDS and not self.data.has_silver_dev:
            annotator.calibrate(self._dev_sample)
        return TrainingResult([annotator], dataset.words, time.monotonic() - start_time, curve)

    def cross_validate(self, sentences: Sequence[Sentence]) -> dict[float, MetricScores]:
        """Return, for each interpolation factor, the scores of out-of-fold predictions."""
        # The extended table of lemmas contains the held-out words.
        lemma_table = self.base.network.labels.lexicon if self.labels.rules else {}
        adapter = replace(self, labels=replace(self.labels, lexicon=lemma_table))
        predictions = {factor: [s.copy(()) for s in sentences] for factor in INTERPOLATION_FACTORS}
        # Duplicates share a fold.
        texts = ["".join(sentence.form) for sentence in sentences]
        text_to_fold = {text: i % FOLD_COUNT for i, text in enumerate(dict.fromkeys(texts))}
        folds = [text_to_fold[text] for text in texts]
        for fold in range(FOLD_COUNT):
            is_held_out = [sentence_fold == fold for sentence_fold in folds]
            train = list(compress(sentences, map(not_, is_held_out)))
            trained, _ = adapter.train_copy(
                f"fold {fold + 1}", ShardedDataset.from_sentences(train)
            )
            for factor, predicted in predictions.items():
                held_out = list(compress(predicted, is_held_out))
                adapter.interpolate(trained, factor).annotate(held_out)
        return {factor: score_predictions(sentences, p) for factor, p in predictions.items()}

    def train_copy(
        self, title: str, dataset: ShardedDataset, checkpoint: Path | None = None
    ) -> tuple[TorchAnnotator, list[tuple[int, float]]]:
        """Return a trained copy of the base, and its learning curve if `dataset` is large."""
        from treestill.neural.trainer import Trainer

        annotator, options = self._copy_annotator(self.base), self.data.options
        has_curve = bool(self.data.dev) and dataset.words >= SMALL_TREEBANK_WORDS
        with track_progress(title) as report:
            trainer = Trainer(
                annotator.network,
                self.schedule,
                options.seed,
                # Among equal scores, the trainer keeps the last weights.
                lambda: self._score_dev_sample(annotator) if has_curve else 0.0,
                lambda fraction, score: report(fraction, score if has_curve else None),
                checkpoint,
                workers=options.core_count,
                process_group=self.data.process_group,
            )
            state = trainer.run(dataset)
        return annotator, state.curve if has_curve else []

    def interpolate(self, trained: TorchAnnotator, factor: float) -> TorchAnnotator:
        """Return `base + factor * (trained - base)`. Rows of new labels are those of `trained`."""
        annotator = self._copy_annotator(trained)
        copy_weights(self.base, annotator, 1 - factor)
        return annotator

    @cached_property
    def _dev_sample(self) -> list[Sentence]:
        return sample_evenly(self.data.dev, CURVE_WORDS)

    def _score_dev_sample(self, annotator: TorchAnnotator) -> float:
        scores = score_on_gold_tokens([annotator], self._dev_sample)
        return get_main_score(scores, self.labels.columns)

    def _copy_annotator(self, source: TorchAnnotator) -> TorchAnnotator:
        network = self.base.network.config.model_copy(update={"trainable_vectors": False})
        annotator = build_annotator(self.data, network, self.labels, self.inputs)
        annotator.configure_runtime(self.data.options.core_count, self.data.options.device)
        annotator.decoder.calibration = self.base.decoder.calibration
        copy_weights(source, annotator)
        return annotator
