"""Conversion of word forms and tags to the arrays that a network reads. It imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from treestill.arrays import FloatArray, IndexArray, Int8Array, Int32Array
from treestill.config import NetworkConfig
from treestill.corpus.block import SentenceBlock
from treestill.corpus.column import Column
from treestill.encoding.tagsets import get_tag_column
from treestill.features.hashing import hash_word_features
from treestill.features.inputs import StaticVectors
from treestill.features.vectors import normalize_vectors

if TYPE_CHECKING:
    from treestill.neural.pieces import PieceTokenizer

VECTOR_SCALE = 127
"""Input vectors lie in [-1, 1], and are stored as int8 after multiplication by this."""
_FORMS_PER_CHUNK = 1 << 14


class FormInputs(NamedTuple):
    """The inputs of distinct forms, one row each. An input that a network lacks has no columns."""

    features: Int32Array
    """Rows of the table of hashed features."""
    vectors: Int8Array
    vector_rows: Int32Array
    """One column: the row of the word vectors, or -1. Only for trainable vectors."""
    pieces: Int32Array
    """Subword ids of a pretrained encoder, padded with -1."""


class EncodedText(NamedTuple):
    """The network input of consecutive sentences, without padding."""

    lengths: IndexArray
    """[sentence] word counts."""
    form_ids: Int32Array
    """[word] rows of `forms`."""
    forms: FormInputs
    tag_ids: Int32Array
    """[word] rows of `tag_vectors`. Empty if the network reads no tags."""
    tag_vectors: Int8Array

    def get_sentence_starts(self) -> IndexArray:
        """Return the index of each sentence's first word."""
        return self.lengths.cumsum() - self.lengths

    def count_positions(self) -> IndexArray:
        """Return each sentence's length in the encoder: in subwords if it has any, else words."""
        if not self.forms.pieces.size:
            return self.lengths
        piece_counts = (self.forms.pieces >= 0).sum(axis=1)[self.form_ids]
        return np.add.reduceat(piece_counts, self.get_sentence_starts())


@dataclass(frozen=True)
class InputEncoder:
    """Computes a network's input once for each distinct form and tag."""

    config: NetworkConfig
    inputs: StaticVectors
    piece_tokenizer: PieceTokenizer | None = None

    def encode_block(self, block: SentenceBlock) -> EncodedText:
        """Encode the sentences of `block`."""
        return self.encode_text(block.lengths, block.form.compact(), self.get_tags(block))

    def encode_text(self, lengths: IndexArray, forms: Column, tags: Column) -> EncodedText:
        """Encode sentences of `lengths` words. Each value of `forms` gets a row, used or not."""
        values = forms.values.tolist()
        chunks = map(self._encode_forms, batched(values, _FORMS_PER_CHUNK, strict=False))
        form_inputs = FormInputs(*map(np.concatenate, zip(*chunks, strict=True)))
        tag_vectors = np.zeros((0, 0), np.int8)
        if self.inputs.tags:
            tag_vectors = _quantize(self.inputs.tags.of(tags.values.tolist()))
        form_ids, tag_ids = forms.ids.astype(np.int32), tags.ids.astype(np.int32)
        return EncodedText(lengths, form_ids, form_inputs, tag_ids, tag_vectors)

    def get_tags(self, block: SentenceBlock) -> Column:
        """Return each word's input tag, or an empty column if the network reads no tags."""
        if not self.inputs.tags:
            return Column.from_cells([])
        return get_tag_column(self.config.tags, block.upos, block.xpos, block.feats)

    def _encode_forms(self, forms: Sequence[str]) -> FormInputs:
        features = vector_rows = pieces = np.zeros((len(forms), 0), np.int32)
        vectors = np.zeros((len(forms), 0), np.int8)
        if self.config.buckets:
            features = hash_word_features(forms, self.config.buckets).astype(np.int32)
        if word_vectors := self.inputs.words:
            vectors = _quantize(word_vectors.of(forms))
            if self.config.trainable_vectors:
                vector_rows = word_vectors.find_rows(forms).astype(np.int32)[:, None]
        if self.piece_tokenizer:
            pieces = self.piece_tokenizer.encode_forms(forms)
        return FormInputs(features, vectors, vector_rows, pieces)


def _quantize(vectors: FloatArray) -> Int8Array:
    return np.rint(normalize_vectors(vectors) * VECTOR_SCALE).astype(np.int8)
