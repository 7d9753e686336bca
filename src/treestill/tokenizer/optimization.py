"""Gradient descent for the sentence network, in NumPy, so that it needs no training extra."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treestill.arrays import BoolArray, FloatArray, IndexArray
from treestill.tokenizer.network import EMBEDDING_WIDTH, INPUT_WIDTH, MAX_WEIGHT, NetworkData

NO_ROW = 0xFFFF
"""In `Examples.rows`, a feature that the position does not have."""

_HIDDEN_WIDTH = 64
_MAX_BATCH_SIZE = 512
_MIN_STEP_COUNT = 80
_WORD_DROPOUT = 0.1
_INPUT_DROPOUT = 0.1
_VARIANCE_DECAY = 0.999


class Examples(NamedTuple):
    """Gaps with their labels. Arrays have one item a gap."""

    rows: NDArray[np.uint16]
    """[gap, position, feature] rows of the embeddings; the two summaries are the last positions."""
    labels: BoolArray
    is_raw: BoolArray
    """Whether the gap is from raw text, whose conventions the network can learn separately."""

    def select(self, indices: IndexArray | BoolArray | slice) -> Examples:
        """Return the examples at `indices`."""
        return Examples(self.rows[indices], self.labels[indices], self.is_raw[indices])

    @classmethod
    def concatenate(cls, parts: Sequence[Examples]) -> Examples:
        """Return the examples of all `parts`."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Parameters(NamedTuple):
    """The network in float32, or its gradients."""

    embeddings: FloatArray
    """The last row is for `NO_ROW`, and stays 0."""
    hidden_weights: FloatArray
    hidden_biases: FloatArray
    """[2, hidden unit]: the biases for all text, and what is added to them for raw text."""
    output_weights: FloatArray
    output_bias: FloatArray


class NetworkTrainer:
    """Minimizes the logistic loss with RMSprop."""

    def __init__(self, row_count: int) -> None:
        """Initialize a network with `row_count` embeddings, from a fixed seed."""
        self._generator = np.random.default_rng(0)

        def sample(scale: float, *shape: int) -> FloatArray:
            return self._generator.standard_normal(shape, np.float32) * np.float32(scale)

        self._parameters = Parameters(
            sample(0.05, row_count + 1, EMBEDDING_WIDTH),
            sample(INPUT_WIDTH**-0.5, INPUT_WIDTH, _HIDDEN_WIDTH),
            np.zeros((2, _HIDDEN_WIDTH), np.float32),
            sample(_HIDDEN_WIDTH**-0.5, _HIDDEN_WIDTH),
            np.zeros(1, np.float32),
        )
        self._variances = [np.zeros_like(parameter) for parameter in self._parameters]
        self._step_count = 0

    def train_epoch(self, examples: Examples, learning_rate: float) -> None:
        """Train once on `examples` in random order, while `learning_rate` falls linearly to 0."""
        order = self._generator.permutation(len(examples.labels))
        batch_size = min(_MAX_BATCH_SIZE, len(order) // _MIN_STEP_COUNT + 1)
        for start in range(0, len(order), batch_size):
            gradients = self._compute_gradients(examples.select(order[start : start + batch_size]))
            self._apply_gradients(gradients, learning_rate * (1 - start / len(order)))

    def export_network(self, vocabulary: NetworkData) -> NetworkData:
        """Return `vocabulary` with the weights for the treebank's conventions, as integers."""
        parameters = self._parameters
        embeddings, embedding_scale = _quantize(parameters.embeddings[:-1])
        hidden_weights, hidden_scale = _quantize(parameters.hidden_weights)
        output_weights, output_scale = _quantize(parameters.output_weights)
        scale = embedding_scale * hidden_scale
        return replace(
            vocabulary,
            embeddings=b64encode(embeddings.tobytes()).decode(),
            hidden_weights=b64encode(hidden_weights.tobytes()).decode(),
            hidden_biases=np.rint(parameters.hidden_biases[0] / scale).astype(int).tolist(),
            output_weights=output_weights.tolist(),
            output_scale=scale * output_scale,
            output_bias=parameters.output_bias.item(),
        )

    def _compute_gradients(self, batch: Examples) -> Parameters:
        embeddings, hidden_weights, hidden_biases, output_weights, output_bias = self._parameters
        embeddings[-1] = 0
        size = len(batch.labels)
        rows = np.minimum(batch.rows, len(embeddings) - 1).transpose(2, 0, 1).astype(np.intp, "C")
        word_rows = rows[0, :, :-2]
        is_word = word_rows != rows[1, :, :-2]  # padding has the same row for all its features
        word_rows[is_word & (self._generator.random(is_word.shape) < _WORD_DROPOUT)] = 0
        mask = self._generator.random((size, INPUT_WIDTH), np.float32) >= _INPUT_DROPOUT
        scaled_mask = mask / np.float32(1 - _INPUT_DROPOUT)
        inputs = embeddings.take(rows, axis=0).sum(0).reshape(size, INPUT_WIDTH) * scaled_mask
        domains = np.stack([np.ones(size, np.float32), batch.is_raw], axis=1)
        hidden = np.maximum(inputs @ hidden_weights + domains @ hidden_biases, 0)
        log_odds = hidden @ output_weights + output_bias

        errors = (0.5 + 0.5 * np.tanh(log_odds / 2) - batch.labels) / np.float32(size)
        hidden_gradient = errors[:, None] * output_weights * (hidden > 0)
        input_gradient = hidden_gradient @ hidden_weights.T * scaled_mask
        embedding_gradient = np.zeros_like(embeddings)
        # `add.at` is fast only in one dimension; as complex numbers there are half as many items.
        target, values = (
            a.view(np.complex64).ravel() for a in (embedding_gradient, input_gradient)
        )
        columns = np.arange(EMBEDDING_WIDTH // 2)
        for feature_rows in rows:
            np.add.at(target, (feature_rows[..., None] * len(columns) + columns).ravel(), values)
        return Parameters(
            embedding_gradient,
            inputs.T @ hidden_gradient,
            domains.T @ hidden_gradient,
            errors @ hidden,
            errors.sum(keepdims=True),
        )

    def _apply_gradients(self, gradients: Parameters, learning_rate: float) -> None:
        self._step_count += 1
        step_size = learning_rate * (1 - _VARIANCE_DECAY**self._step_count) ** 0.5
        for parameter, gradient, variance in zip(
            self._parameters, gradients, self._variances, strict=True
        ):
            variance *= _VARIANCE_DECAY
            variance += (1 - _VARIANCE_DECAY) * gradient * gradient
            gradient /= np.sqrt(variance) + 1e-7
            gradient *= step_size
            parameter -= gradient


def _quantize(values: FloatArray) -> tuple[NDArray[np.int8], float]:
    scale = float(np.abs(values).max()) / MAX_WEIGHT
    return np.rint(values / np.float32(scale)).astype(np.int8), scale
