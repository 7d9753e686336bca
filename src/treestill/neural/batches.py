"""Padded batches of sentences, as the tensors that a network reads and learns from."""

from dataclasses import dataclass, field, fields, replace

import numpy as np
import torch
from torch import Tensor

from treestill.arrays import IndexArray, Int32Array
from treestill.decoding.batching import build_word_mask
from treestill.neural.input_encoding import VECTOR_SCALE, EncodedText


@dataclass
class Batch:
    """A padded batch. Inputs that depend on the form alone have a row for each distinct form."""

    mask: Tensor
    """[sentence, position]: true for words, false for padding."""
    form_ids: Tensor
    """[sentence, position] rows of the per-form tensors."""
    feature_rows: Tensor
    """The distinct rows of the table of hashed features that the batch uses."""
    features: Tensor
    """[form, feature] indices into `feature_rows`."""
    vectors: Tensor
    """[form, dimension] word vectors."""
    vector_rows: Tensor
    """The distinct rows of the trainable word vectors that the batch uses, -1 for none."""
    vector_ids: Tensor
    """[form] indices into `vector_rows`."""
    tag_vectors: Tensor
    """[sentence, position, dimension]."""
    pieces: Int32Array
    """[sentence, position, piece] subword ids of a pretrained encoder, padded with -1."""
    word_count: int
    targets: Tensor = field(default_factory=lambda: torch.zeros(0))
    """[sentence, position, column] label ids. The root is its own head, and heads count from 0."""
    target_weights: Tensor = field(default_factory=lambda: torch.zeros(0))
    """The weight of each target. Those of one output sum to 1 if its label is known, else to 0."""
    target_columns: dict[str, slice] = field(default_factory=dict)
    """The columns of each output: the label, then a teacher's alternatives."""
    shard_mask: Tensor | None = None
    """In distributed training, true for this rank's sentences in the global batch."""

    def to(self, device: torch.device) -> Batch:
        """Return the batch with its tensors on `device`."""
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        for name, value in values.items():
            if isinstance(value, Tensor):
                values[name] = value.to(device, non_blocking=True)
        return Batch(**values)

    def get_targets(self, name: str) -> tuple[Tensor, Tensor]:
        """Return the [sentence, position, alternative] label ids and weights of an output."""
        columns = self.target_columns[name]
        return self.targets[..., columns], self.target_weights[..., columns]

    def select_shard(self, rank: int, world_size: int) -> Batch:
        """Return the sentences of one rank. The per-form tensors stay whole.

        A rank that is left without a sentence gets one with zero weights, since
        DistributedDataParallel waits for a gradient from every rank.
        """
        sentence_count = len(self.mask)
        selected = torch.arange(sentence_count) % world_size == rank % sentence_count
        return replace(
            self,
            mask=self.mask[selected],
            form_ids=self.form_ids[selected],
            tag_vectors=self.tag_vectors[selected],
            pieces=self.pieces[selected.numpy()],
            targets=self.targets[selected],
            target_weights=self.target_weights[selected] * (rank < sentence_count),
            shard_mask=selected,
        )


def get_word_indices(starts: IndexArray, lengths: IndexArray) -> IndexArray:
    """Return [sentence, position] word indices. Padding repeats a sentence's last word."""
    return starts[:, None] + np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)


def build_batch(
    text: EncodedText, starts: IndexArray, lengths: IndexArray, form_offsets: IndexArray | int = 0
) -> Batch:
    """Return a batch without targets.

    Args:
        text: The encoded sentences.
        starts: [sentence] index in `text` of each selected sentence's first word.
        lengths: [sentence] word counts.
        form_offsets: [sentence, 1] values to add to the form ids, to select other spellings.
    """
    mask, word_indices = build_word_mask(lengths), get_word_indices(starts, lengths)
    forms, form_ids = _compact_ids(text.form_ids[word_indices] + form_offsets)
    feature_rows, features = _compact_ids(text.forms.features.take(forms, axis=0))
    vector_rows, vector_ids = _compact_ids(text.forms.vector_rows[forms].ravel() + 1)
    if len(text.tag_ids):
        tag_vectors = text.tag_vectors[text.tag_ids[word_indices]]
    else:
        tag_vectors = np.zeros((*mask.shape, 0), np.int8)
    return Batch(
        mask=torch.from_numpy(mask),
        form_ids=torch.from_numpy(form_ids),
        feature_rows=torch.from_numpy(feature_rows),
        features=torch.from_numpy(features),
        vectors=torch.from_numpy(text.forms.vectors.take(forms, axis=0)) / VECTOR_SCALE,
        vector_rows=torch.from_numpy(vector_rows - 1),
        vector_ids=torch.from_numpy(vector_ids),
        tag_vectors=torch.from_numpy(tag_vectors) / VECTOR_SCALE,
        pieces=np.where(mask[..., None], text.forms.pieces[forms][form_ids], np.int32(-1)),
        word_count=int(lengths.sum()),
    )


def _compact_ids(ids: IndexArray | Int32Array) -> tuple[IndexArray, IndexArray]:
    """Return what `np.unique(ids, return_inverse=True)` does, without sorting. Ids are >= 0."""
    is_used = np.zeros(ids.max(initial=0) + 1, bool)
    is_used[ids] = True
    distinct = np.flatnonzero(is_used)
    ranks = np.empty(len(is_used), np.intp)
    ranks[distinct] = np.arange(len(distinct))
    return distinct, ranks[ids]
