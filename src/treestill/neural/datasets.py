"""Training data, encoded once into arrays that are memory-mapped. It imports no torch."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treestill.arrays import Array, BoolArray, FloatArray, IndexArray, Int32Array
from treestill.corpus.block import SentenceBlock
from treestill.corpus.column import Column
from treestill.corpus.sentence import Sentence
from treestill.corpus.treebank import ShardedDataset
from treestill.encoding.labels import IGNORE_INDEX, Labels
from treestill.encoding.soft_targets import ALTERNATIVE_COUNT, read_soft_targets
from treestill.neural.input_encoding import EncodedText, FormInputs, InputEncoder
from treestill.workers import map_ordered

SEGMENT_WORDS = 500_000
"""Batches are drawn from one segment at a time, so this bounds the memory of training."""
CASINGS = (str, str.lower, str.upper)
"""A segment's form table has one block of rows for each of these spellings, in this order."""

_SOFT_OUTPUTS = ("head", "deprel")
_MAX_LOG_ODDS = 30


class Segment(NamedTuple):
    """The inputs and targets of consecutive shards."""

    text: EncodedText
    targets: Int32Array
    """[word, column] label ids."""
    target_weights: NDArray[np.float16]
    has_final_punctuation: BoolArray
    """[sentence]: whether the last word is punctuation that the tree can do without."""


@dataclass(frozen=True)
class SegmentEncoder:
    """Encodes annotated sentences. `temperature` softens a teacher's targets; 0 ignores them."""

    input_encoder: InputEncoder
    labels: Labels
    temperature: float

    @property
    def target_columns(self) -> dict[str, slice]:
        """The columns of `Segment.targets` that belong to each output of the network."""
        columns, start = {}, 0
        for name in self.labels.target_names:
            end = start + 1 + ALTERNATIVE_COUNT * self._has_soft_targets(name)
            columns[name], start = slice(start, end), end
        return columns

    def encode_shards(self, shards: Iterable[SentenceBlock | Sequence[Sentence]]) -> Segment:
        """Encode shards into one segment, with one shard's text in memory at a time."""
        form_to_id: defaultdict[str, int] = defaultdict(count().__next__)
        tag_to_id: defaultdict[str, int] = defaultdict(count().__next__)
        parts = []
        for shard in shards:
            block = (
                shard if isinstance(shard, SentenceBlock) else SentenceBlock.from_sentences(shard)
            )
            tags = self.input_encoder.get_tags(block)
            outputs = [self._encode_targets(block, name) for name in self.labels.target_names]
            part = (
                block.lengths,
                block.form.map_to_array(form_to_id.__getitem__, np.intp),
                tags.map_to_array(tag_to_id.__getitem__, np.intp),
                np.hstack([targets for targets, _ in outputs], dtype=np.int32),
                np.hstack([weights for _, weights in outputs], dtype=np.float16),
                _find_final_punctuation(block),
            )
            parts.append(part)
        lengths, form_ids, tag_ids, targets, weights, has_final_punctuation = map(
            np.concatenate, zip(*parts, strict=True)
        )
        spellings = [casing(form) for casing in CASINGS for form in form_to_id]
        text = self.input_encoder.encode_text(
            lengths, Column.from_ids(form_ids, spellings), Column.from_ids(tag_ids, [*tag_to_id])
        )
        return Segment(text, targets, weights, has_final_punctuation)

    def _has_soft_targets(self, name: str) -> bool:
        return bool(self.temperature) and name in _SOFT_OUTPUTS

    def _encode_targets(self, block: SentenceBlock, name: str) -> tuple[IndexArray, FloatArray]:
        targets = self.labels.encode_block_targets(block, name)[:, None]
        weights = (targets != IGNORE_INDEX).astype(np.float32)
        if self._has_soft_targets(name):
            relation_to_id = {label: index for index, label in enumerate(self.labels.relations)}
            alternatives, margins = read_soft_targets(block, name, relation_to_id)
            odds = np.exp((-margins / self.temperature).clip(max=_MAX_LOG_ODDS))
            targets = np.hstack([targets, alternatives.clip(-1, np.iinfo(np.int32).max)])
            weights = np.hstack([weights, weights * odds]) / (1 + odds.sum(axis=1, keepdims=True))
        return targets, weights


def _find_final_punctuation(block: SentenceBlock) -> BoolArray:
    """Return, for each sentence, whether its last word is punctuation without dependents."""
    heads, last_words = block.get_head_indices(), block.boundaries[1:] - 1
    has_dependents = np.zeros(block.word_count, bool)
    has_dependents[heads[heads >= 0]] = True
    is_removable = block.upos.equals("PUNCT") & ~has_dependents
    return is_removable[last_words] & (block.lengths > 1)


class _StoredArray(NamedTuple):
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]


class EncodedDataset:
    """Segments in a temporary file. Only the one in use occupies memory."""

    def __init__(self, file: IO[bytes], bucket_count: int) -> None:
        self._file = file
        self._segments: list[list[_StoredArray]] = []
        self.feature_counts = np.zeros(bucket_count)
        """The number of words that have each hashed feature."""

    def __len__(self) -> int:
        return len(self._segments)

    def append(self, segment: Segment) -> None:
        """Write a segment to the end of the file."""
        text, features = segment.text, segment.text.forms.features
        form_counts = np.bincount(text.form_ids, minlength=len(features))
        weights = form_counts.repeat(features.shape[1])
        self.feature_counts += np.bincount(features.ravel(), weights, len(self.feature_counts))
        arrays = text.lengths, text.form_ids, text.tag_ids, text.tag_vectors, *text.forms
        self._segments.append([self._write_array(array) for array in (*arrays, *segment[1:])])
        self._file.flush()

    def load_segment(self, index: int) -> Segment:
        """Map a segment into memory."""
        data = np.asarray(np.memmap(self._file, mode="r"))
        lengths, form_ids, tag_ids, tag_vectors, *forms, targets, weights, has_punctuation = (
            np.ndarray(shape, dtype, data, offset) for offset, dtype, shape in self._segments[index]
        )
        text = EncodedText(lengths, form_ids, FormInputs(*forms), tag_ids, tag_vectors)
        return Segment(text, targets, weights, has_punctuation)

    def _write_array(self, array: Array) -> _StoredArray:
        stored = _StoredArray(self._file.tell(), array.dtype, array.shape)
        self._file.write(array.tobytes())
        self._file.write(bytes(-array.nbytes % 8))  # keeps the next array aligned
        return stored


@dataclass(frozen=True)
class _SegmentJob:
    dataset: ShardedDataset
    encoder: SegmentEncoder

    def __call__(self, shard_indices: range) -> Segment:
        return self.encoder.encode_shards(map(self.dataset.load, shard_indices))


@contextmanager
def encode_dataset(
    dataset: ShardedDataset, encoder: SegmentEncoder, workers: int, directory: Path | None = None
) -> Iterator[EncodedDataset]:
    """Encode `dataset` in `workers` processes, into an unnamed temporary file in `directory`."""
    segment_count = min(math.ceil(dataset.words / SEGMENT_WORDS), dataset.parts)
    jobs = [range(first, dataset.parts, segment_count) for first in range(segment_count)]
    with TemporaryFile(dir=directory) as file:
        encoded = EncodedDataset(file, encoder.input_encoder.config.buckets)
        for segment in map_ordered(_SegmentJob(dataset, encoder), jobs, workers):
            encoded.append(segment)
        yield encoded
