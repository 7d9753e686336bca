"""The input layer: hashed features, word vectors and tag vectors."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from treestill.config import NetworkConfig
from treestill.features.inputs import StaticVectors
from treestill.features.vectors import INPUT_RMS, Vectors, normalize_vectors, quantize_rows
from treestill.neural.batches import Batch
from treestill.neural.devices import to_array
from treestill.neural.dropout import DropoutConfig


class Embedding(nn.Module):
    """Concatenates the sum of a word's hashed feature vectors with its word and tag vectors.

    Both tables have sparse gradients and start at zero, so an unseen feature adds nothing.
    `vector_updates` is what training adds to the word vectors, if they are trainable.
    """

    def __init__(self, config: NetworkConfig, inputs: StaticVectors) -> None:
        super().__init__()
        hashed_width = max(config.embedding - inputs.width, config.embedding // 3, 1)
        self.table = _create_table(config.buckets, hashed_width if config.buckets else 0)
        if inputs.words and config.trainable_vectors:
            self.vector_updates = _create_table(*inputs.words.matrix.shape)
        else:
            self.vector_updates = _create_table(0, 0)
        self.width = self.table.shape[1] + inputs.width

    def forward(self, batch: Batch, dropout: DropoutConfig) -> Tensor:
        """Return [sentence, position, width] inputs in [-1, 1], with zeros for padding."""
        forms = self._update_vectors(batch) if len(self.vector_updates) else batch.vectors
        if len(self.table):
            forms = torch.cat([self._sum_features(batch, dropout).tanh(), forms], dim=1)
        words = forms.index_select(0, batch.form_ids.flatten()).view(*batch.mask.shape, -1)
        if batch.tag_vectors.shape[2]:
            words = torch.cat([words, batch.tag_vectors], dim=2)
        return words * batch.mask[..., None]

    @torch.no_grad()
    def merge_vector_updates(self, vectors: Vectors) -> Vectors:
        """Return int8 `vectors` with `vector_updates` added, and reset those to zero."""
        matrix = normalize_vectors(vectors.matrix.astype(np.float32))
        matrix += to_array(self.vector_updates)
        self.vector_updates.zero_()
        return replace(vectors, matrix=quantize_rows(matrix))

    def _sum_features(self, batch: Batch, dropout: DropoutConfig) -> Tensor:
        weights = None
        if dropout.feature_rates is not None:
            # One draw for a form hides its rare features together, as they are in a new word.
            draws = torch.rand(len(batch.features), 1, device=batch.features.device)
            weights = (draws >= dropout.feature_rates[batch.feature_rows][batch.features]).float()
        rows = functional.embedding(batch.feature_rows, self.table, sparse=True)
        return functional.embedding_bag(
            batch.features, rows, mode="sum", per_sample_weights=weights
        )

    def _update_vectors(self, batch: Batch) -> Tensor:
        """Add the updates, and normalize as `normalize_vectors` does when the model parses."""
        has_row = batch.vector_rows >= 0
        # A form without a vector looks up the last row, whose result is masked.
        rows = batch.vector_rows % len(self.vector_updates)
        updates = functional.embedding(rows, self.vector_updates, sparse=True) * has_row[:, None]
        vectors = batch.vectors + updates.index_select(0, batch.vector_ids)
        scales = INPUT_RMS * (vectors.square().mean(dim=1, keepdim=True) + 1e-8).rsqrt()
        return functional.hardtanh(vectors * scales)


def _create_table(row_count: int, width: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(row_count, width), requires_grad=row_count > 0)
