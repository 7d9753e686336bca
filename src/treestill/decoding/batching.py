"""Padded batches of sentences of similar length."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from treestill.arrays import BoolArray, IndexArray
from treestill.corpus.block import SentenceBlock


def batch_by_length(
    lengths: Sequence[int], max_padded_size: int, max_padding: float = math.inf
) -> Iterator[list[int]]:
    """Yield batches of indices into `lengths`, shortest sentences first.

    Args:
        lengths: The length of each sentence.
        max_padded_size: The limit of a batch's size with padding. A longer sentence is alone.
        max_padding: The limit of the number of padding positions in a batch.
    """
    batch: list[int] = []
    word_count = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        length = lengths[index]
        padded_size = len(batch) * length
        if batch and (
            padded_size + length > max_padded_size or padded_size - word_count > max_padding
        ):
            yield batch
            batch, word_count = [], 0
        batch.append(index)
        word_count += length
    if batch:
        yield batch


def build_word_mask(lengths: IndexArray) -> BoolArray:
    """Return a [sentence, position] mask that is true for words and false for padding."""
    return np.arange(lengths.max()) < lengths[:, None]


class PaddedBatch:
    """The layout of some sentences of a block as a [sentence, position] grid.

    A row is an index into the flattened grid: `sentence * width + position`.

    Attributes:
        sentence_indices: The index of each sentence in the block.
        lengths: The number of words in each sentence.
        width: The length of the longest sentence.
        word_grid: [sentence, position] word indices in the block. Padding repeats the last word.
        rows: The row of each word, sentence by sentence, without padding.
        words: The index in the block of each of those words.
        positions: The position of each of those words in its sentence.
    """

    __slots__ = ("lengths", "positions", "rows", "sentence_indices", "width", "word_grid", "words")

    def __init__(self, block: SentenceBlock, sentence_indices: Sequence[int]) -> None:
        """Lay out the sentences at `sentence_indices` of `block`."""
        self.sentence_indices = np.array(sentence_indices, np.intp)
        self.lengths: IndexArray = block.lengths[self.sentence_indices]
        self.width: int = max(self.lengths.tolist())
        positions = np.arange(self.width)
        starts = block.boundaries.take(self.sentence_indices)[:, None]
        if len(sentence_indices) == 1:  # the same result, with less latency
            self.word_grid: IndexArray = starts + positions
            self.rows: IndexArray = positions
            self.words: IndexArray = self.word_grid[0]
            self.positions: IndexArray = positions
            return
        last_positions = self.lengths[:, None] - 1
        self.word_grid = starts + np.minimum(positions, last_positions)
        self.rows = (positions <= last_positions).ravel().nonzero()[0]
        self.words = self.word_grid.take(self.rows)
        self.positions = self.rows % self.width

    @property
    def has_padding(self) -> bool:
        """Whether any sentence is shorter than `width`."""
        return len(self.rows) < self.word_grid.size
