"""Extension of a trained network's word vectors with the words of other vectors."""

from dataclasses import replace

import numpy as np

from treestill.features.vectors import Vectors, normalize_vectors, quantize_rows

_RIDGE_PENALTY = 1e-3


def extend_vectors(base: Vectors, other: Vectors, max_words: int) -> Vectors:
    """Return the int8 input vectors `base`, with the most frequent further words of `other`.

    The new vectors are mapped into the space of `base` by a linear regression on the shared words,
    so a network that was trained on `base` can read them. The result has at most `max_words`
    words, unless `base` has more. It is `base` if too few words are shared.
    """
    word_to_row = {word: row for row, word in enumerate(base.words)}
    base_rows = np.array([word_to_row.get(word, -1) for word in other.words])
    is_shared = base_rows >= 0
    new_rows = np.flatnonzero(~is_shared)[: max(max_words - len(base.words), 0)]
    if base.folded != other.folded or is_shared.sum() <= 2 * other.dimensions:
        return base
    inputs = other.matrix.astype(np.float32)
    inputs = normalize_vectors(inputs - inputs.mean(axis=0))
    shared = inputs[is_shared]
    targets = normalize_vectors(base.matrix[base_rows[is_shared]].astype(np.float32))
    penalty = _RIDGE_PENALTY * len(shared) * np.eye(other.dimensions)
    mapped = inputs[new_rows] @ np.linalg.solve(shared.T @ shared + penalty, shared.T @ targets)
    return replace(
        base,
        words=[*base.words, *(other.words[row] for row in new_rows)],
        matrix=np.vstack([base.matrix, quantize_rows(mapped)]),
    )
