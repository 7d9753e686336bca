"""The probability that a word's head and relation are correct, by logistic regression."""

from collections.abc import Sequence

import numpy as np

from treestill.arrays import BoolArray, Float64Array, FloatArray, IndexArray

UNCALIBRATED = (0.0, 1.0, 0.0, 0.0, 0.0)
"""The weights that return the network's probability unchanged."""

_NEWTON_STEPS = 25


def compute_label_probabilities(scores: FloatArray, labels: IndexArray) -> Float64Array:
    """Return the softmax probability of `labels[i]` in each row `scores[i]`."""
    weights = scores - scores.max(axis=1, keepdims=True)
    np.exp(weights, out=weights)
    totals: Float64Array = weights.sum(axis=1, dtype=np.float64)
    probabilities: Float64Array = weights[np.arange(len(labels)), labels] / totals
    return probabilities


def compute_confidence_features(
    head_probabilities: Float64Array, relation_probabilities: Float64Array, lengths: IndexArray
) -> Float64Array:
    """Return [word, feature] inputs of the regression, for sentences of the given `lengths`."""
    joint = (head_probabilities * relation_probabilities).clip(1e-4, 1 - 1e-5)
    sentence_means = np.add.reduceat(joint, lengths.cumsum() - lengths) / lengths
    log_odds = np.log(joint / (1 - joint))
    bias = np.ones_like(joint)
    return np.stack(
        [bias, log_odds, joint, relation_probabilities, sentence_means.repeat(lengths)], axis=1
    )


def compute_confidences(
    features: Float64Array, weights: Sequence[float] | Float64Array
) -> Float64Array:
    """Return the logistic regression's probability for each row of `features`."""
    confidences: Float64Array = 0.5 + 0.5 * np.tanh((features * weights).sum(axis=1) / 2)
    return confidences


def fit_calibration(features: Float64Array, is_correct: BoolArray) -> list[float]:
    """Fit the weights by Newton's method, with an L2 penalty towards `UNCALIBRATED`."""
    weights = np.zeros(len(UNCALIBRATED))
    for _ in range(_NEWTON_STEPS):
        confidences = compute_confidences(features, weights)
        gradient = features.T @ (confidences - is_correct) + weights - UNCALIBRATED
        hessian = (features.T * confidences * (1 - confidences)) @ features + np.eye(len(weights))
        step = np.linalg.solve(hessian, gradient)
        weights -= step / max(1.0, np.abs(step).max())
    return [round(weight, 4) for weight in weights.tolist()]
