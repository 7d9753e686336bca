"""Significance tests for a difference in F1. Both treat whole sentences as the sampling unit.

They take [sentence, 5] counts: the gold words; A's correct and total words; B's correct and total.
"""

from collections.abc import Iterator

import numpy as np

from treestill.arrays import Array, Float64Array, IndexArray

_SWAP_SYSTEMS = [0, 3, 4, 1, 2]
_MAX_SWAP_MATRIX_CELLS = 1 << 22
_BOOTSTRAP_BATCH_TRIALS = 1 << 14


def _compute_f1_difference(totals: Array) -> Float64Array:
    """Return B's F1 minus A's, in percent, from [..., 5] counts summed over sentences."""
    gold, correct_a, total_a, correct_b, total_b = totals.T
    difference: Float64Array = 200 * (correct_b / (gold + total_b) - correct_a / (gold + total_a))
    return difference


def _iter_batch_sizes(trials: int, batch_size: int) -> Iterator[int]:
    return (min(batch_size, trials - start) for start in range(0, trials, batch_size))


def compute_p_value(counts: IndexArray, trials: int, seed: int) -> float:
    """Return the two-sided p-value of a paired approximate randomization test."""
    rng = np.random.default_rng(seed)
    totals = counts.sum(axis=0)
    swap_effects = counts[:, _SWAP_SYSTEMS] - counts
    swap_effects = swap_effects[swap_effects.any(axis=1)].astype(np.float64)
    observed, extreme_count = abs(_compute_f1_difference(totals)), 0
    batch_size = max(1, _MAX_SWAP_MATRIX_CELLS // max(len(swap_effects), 1))
    for size in _iter_batch_sizes(trials, batch_size):
        is_swapped = rng.integers(2, size=(size, len(swap_effects)), dtype=np.uint8)
        differences = _compute_f1_difference(totals + is_swapped @ swap_effects)
        extreme_count += int((np.abs(differences) >= observed - 1e-9).sum())
    return (extreme_count + 1) / (trials + 1)


def compute_bootstrap_interval(counts: IndexArray, trials: int, seed: int) -> tuple[float, float]:
    """Return the 95% percentile interval of B's F1 minus A's, by resampling sentences."""
    rng = np.random.default_rng(seed)
    gold, correct_a, total_a, correct_b, total_b = counts.T
    # The numerators and denominators of both F1 scores: `take` is fastest on rows of 16 bytes.
    terms = np.stack([correct_a, gold + total_a, correct_b, gold + total_b], 1).astype(np.int32)
    differences = []
    for size in _iter_batch_sizes(trials, _BOOTSTRAP_BATCH_TRIALS):
        sums = np.zeros((size, 4), np.int32)
        for _ in range(len(terms)):  # each iteration draws one more sentence for every trial
            sums += terms.take(rng.integers(len(terms), size=size), axis=0)
        differences.append(200 * (sums[:, 2] / sums[:, 3] - sums[:, 0] / sums[:, 1]))
    low, high = np.percentile(np.concatenate(differences), [2.5, 97.5])
    return float(low), float(high)
