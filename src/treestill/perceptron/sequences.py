"""A greedy sequence classifier, for tags, lemma rules and supertags.

It tags a sentence left to right, then right to left with mirrored templates, and sums the scores.
"""

from typing import NamedTuple

import numpy as np

from treestill.arrays import Float64Array, FloatArray, IndexArray, Int64Array
from treestill.errors import TreestillError
from treestill.jit import jit_inline, jit_kernel
from treestill.perceptron.features import (
    COARSE,
    LABEL,
    MAX_CLASSES,
    SLOT_OFFSETS,
    AttributeTable,
    extract_features,
    get_word_rows,
)
from treestill.perceptron.weights import AveragedWeights, update_weight

_MARGIN = 1.0
_FEATURE_DROPOUT = 0.15


class _Structure(NamedTuple):
    """The part of a classifier that training does not change.

    Attributes:
        templates: [direction, template, field] compiled templates.
        directions: 1 for left to right and, if the templates use context, -1 for right to left.
        coarse_offsets: [class] offsets of the coarse classes' weights, which follow the classes'.
    """

    templates: Int64Array
    directions: IndexArray
    coarse_offsets: IndexArray


class Classifier:
    """An averaged passive-aggressive classifier of the words of a sentence.

    Args:
        templates: The result of `compile_templates`.
        coarse: The coarse class of each class, such as the UPOS of a full tag. The score of a
            class includes that of its coarse class.
        weights: Stored weights, or None before training.
    """

    def __init__(
        self, templates: Int64Array, coarse: list[int], weights: FloatArray | None = None
    ) -> None:
        if 2 * len(coarse) > MAX_CLASSES:
            raise TreestillError(
                f"a perceptron tagger has {len(coarse):,} labels; the limit is {MAX_CLASSES // 2:,}"
            )
        if not 0 <= min(coarse) <= max(coarse) < len(coarse):
            raise TreestillError(f"expected coarse class ids from 0 to {len(coarse) - 1}")
        mirrored_templates = templates.copy()
        mirrored_templates[:, SLOT_OFFSETS] *= -1
        uses_context = templates[:, SLOT_OFFSETS].any()
        self._structure = _Structure(
            templates=np.stack([templates, mirrored_templates]),
            directions=np.array([1, -1] if uses_context else [1], np.intp),
            coarse_offsets=np.array(coarse, np.intp) + len(coarse),
        )
        self.weights = np.empty(0, np.float32) if weights is None else weights

    def fit(self, table: AttributeTable, gold: IndexArray, epochs: int, seed: int) -> None:
        """Train on the `gold` class of each word; a negative one is ignored.

        The predictions of the last epoch remain in the `label` and `coarse` attributes of `table`.
        """
        rng, state = np.random.default_rng(seed), AveragedWeights()
        gold_by_row = np.full(len(table.attributes), -1, np.intp)
        gold_by_row[get_word_rows(table.lengths)] = gold
        for _ in range(epochs):
            order = rng.permutation(len(table.starts))
            shuffled = AttributeTable(table.attributes, table.starts[order], table.lengths[order])
            state.step_count = _train_epoch(
                state.weights,
                state.update_sums,
                state.step_count,
                self._structure,
                shuffled,
                gold_by_row,
                rng,
            )
        self.weights = state.compute_average()

    def compute_scores(self, table: AttributeTable) -> FloatArray:
        """Return [sentence, word, class] scores, and write the best classes to `table`."""
        return _compute_scores(self.weights, self._structure, table)


@jit_inline
def _score_word(
    scores: FloatArray, weights: FloatArray, features: IndexArray, coarse_offsets: IndexArray
) -> None:
    """Write the score of each class to the start of `scores`."""
    scores[:] = 0
    for feature in features:
        feature_weights = weights[feature : feature + len(scores)]
        for offset in range(len(scores)):
            scores[offset] += feature_weights[offset]
    for class_id in range(len(coarse_offsets)):
        scores[class_id] += scores[coarse_offsets[class_id]]


@jit_inline
def _iter_rows(start: int, length: int, direction: int) -> range:
    first = start if direction > 0 else start + length - 1
    return range(first, first + direction * length, direction)


@jit_kernel
def _compute_scores(
    weights: FloatArray, structure: _Structure, table: AttributeTable
) -> FloatArray:
    templates, directions, coarse_offsets = structure
    attributes, starts, lengths = table
    scores = np.zeros((len(starts), lengths.max(), len(coarse_offsets)), np.float32)
    features = np.empty(templates.shape[1], np.intp)
    word_scores = np.empty(coarse_offsets.max() + 1, np.float32)
    for sentence, start in enumerate(starts):
        for side, direction in enumerate(directions):
            for row in _iter_rows(start, lengths[sentence], direction):
                extract_features(features, templates[side], attributes, row, row, row, side, 0)
                _score_word(word_scores, weights, features, coarse_offsets)
                totals, best_class = scores[sentence, row - start], 0
                for class_id in range(len(coarse_offsets)):
                    totals[class_id] += word_scores[class_id]
                    if totals[class_id] > totals[best_class]:
                        best_class = class_id
                attributes[row, LABEL] = best_class + 1
                attributes[row, COARSE] = coarse_offsets[best_class]
    return scores


@jit_kernel
def _train_epoch(
    weights: FloatArray,
    update_sums: Float64Array,
    step: int,
    structure: _Structure,
    table: AttributeTable,
    gold_by_row: IndexArray,
    rng: np.random.Generator,
) -> int:
    """Train on each word of `table` in each direction, and return the new step count."""
    templates, directions, coarse_offsets = structure
    attributes, starts, lengths = table
    features = np.empty(templates.shape[1], np.intp)
    scores = np.empty(coarse_offsets.max() + 1, np.float32)
    for sentence, start in enumerate(starts):
        for side, direction in enumerate(directions):
            for row in _iter_rows(start, lengths[sentence], direction):
                extract_features(features, templates[side], attributes, row, row, row, side, 0)
                retained = _apply_dropout(features, rng)
                _score_word(scores, weights, retained, coarse_offsets)
                step += 1
                predicted_class = _update_word(
                    weights, update_sums, step, retained, scores, coarse_offsets, gold_by_row[row]
                )
                attributes[row, LABEL] = predicted_class + 1
                attributes[row, COARSE] = coarse_offsets[predicted_class]
    return step


@jit_inline
def _apply_dropout(features: IndexArray, rng: np.random.Generator) -> IndexArray:
    """Move a random subset of `features` to its start, and return a view of that subset."""
    count = 0
    for index in range(len(features)):
        if rng.random() >= _FEATURE_DROPOUT:
            features[count] = features[index]
            count += 1
    return features[:count]


@jit_inline
def _update_word(
    weights: FloatArray,
    update_sums: Float64Array,
    step: int,
    features: IndexArray,
    scores: FloatArray,
    coarse_offsets: IndexArray,
    gold_class: int,
) -> int:
    """Separate `gold_class` from the best alternative, and return the predicted class."""
    alternative, alternative_score = 0, -np.inf
    for class_id in range(len(coarse_offsets)):
        if scores[class_id] > alternative_score and class_id != gold_class:
            alternative, alternative_score = class_id, scores[class_id]
    if gold_class < 0:
        return alternative
    loss = min(_MARGIN + alternative_score - scores[gold_class], _MARGIN)
    if loss > 0:
        for feature in features:
            delta = loss / (4 * len(features))  # each feature updates four weights
            for class_id, sign in ((gold_class, 1), (alternative, -1)):
                for offset in (class_id, coarse_offsets[class_id]):
                    update_weight(weights, update_sums, feature + offset, sign * delta, step)
    return gold_class if scores[gold_class] >= alternative_score else alternative
