"""Logistic regression over string features, for the tokenizer's binary decisions."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import repeat

import numpy as np

type BoundaryFeatures = tuple[float, tuple[str, ...]]
"""The prior log odds of a boundary, and the features whose weights are added to them."""
type Weights = dict[str, float]

_ITERATIONS = 250
_MIN_WEIGHT = 0.02


def compute_log_odds(weights: Mapping[str, float], boundary: BoundaryFeatures) -> float:
    """Return the log odds of `boundary`: its prior plus the weights of its features."""
    return sum(map(weights.get, boundary[1], repeat(0.0)), boundary[0])


def fit_weights(
    examples: Iterable[tuple[BoundaryFeatures, bool]], penalty: float = 0.1, max_size: int = 7000
) -> Weights:
    """Fit weights with an L2 `penalty` by full-batch AdaGrad, which is deterministic.

    If there are more than `max_size` features, those with the largest weights are fitted again.
    """
    example_counts = Counter(examples)
    if not example_counts:
        return {}
    feature_ids: dict[str, int] = {}
    feature_lists = [features for (_, features), _ in example_counts]
    columns = np.array(
        [
            feature_ids.setdefault(feature, len(feature_ids))
            for features in feature_lists
            for feature in features
        ]
    )
    rows = np.repeat(np.arange(len(example_counts)), list(map(len, feature_lists)))
    priors = np.array([prior for (prior, _), _ in example_counts])
    labels = np.array([label for _, label in example_counts])
    counts = np.array(list(example_counts.values()))
    weights, squared_gradients = np.zeros(len(feature_ids)), np.full(len(feature_ids), 1e-2)
    is_active = np.ones(len(feature_ids), bool)
    for iteration in range(_ITERATIONS):
        if iteration == _ITERATIONS // 2:
            is_active[np.argsort(-np.abs(weights), stable=True)[max_size:]] = False
            weights *= is_active
        scores = priors + np.bincount(rows, weights[columns])
        errors = (0.5 + 0.5 * np.tanh(scores / 2) - labels) * counts
        gradient = np.bincount(columns, errors[rows]) + penalty * weights
        squared_gradients += gradient**2
        weights -= 0.5 * is_active * gradient / np.sqrt(squared_gradients)
    pairs = zip(feature_ids, weights.round(2).tolist(), strict=True)
    return {feature: weight for feature, weight in pairs if abs(weight) >= _MIN_WEIGHT}
