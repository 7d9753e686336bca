"""A feed-forward network that scores a sentence end from the chunks around it.

A chunk is the sum of five embeddings: word, last letters, shape, leading punctuation and trailing
punctuation. The hidden layer sees `WINDOW_RADIUS` chunks on each side of the gap, and a summary of
each side up to the next probable sentence end. All arithmetic is on integers that the floating
point types represent exactly, so a score does not depend on its batch or on the BLAS library.
"""

import re
from base64 import b64decode
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treestill.arrays import BoolArray, Float64Array, IndexArray, Int8Array, Int64Array

WINDOW_RADIUS = 6
EMBEDDING_WIDTH = 16
POSITION_COUNT = 2 * WINDOW_RADIUS + 4
"""The window, the outermost chunk of each side's summary, and the two summaries."""
INPUT_WIDTH = POSITION_COUNT * EMBEDDING_WIDTH
MAX_WEIGHT = 112
"""With weights up to this size, a hidden unit's input is below 2**24, and exact in float32."""
SUFFIX_LENGTH = 3

FIRST_ID_BIT = 19
"""A chunk's feature ids are packed into the same integer as its flags, from this bit on."""
WORD_BITS, SUFFIX_BITS, SHAPE_BITS, LEADING_BITS, TRAILING_BITS = _ID_BITS = 14, 10, 8, 5, 7
_SHIFTS = np.cumsum([FIRST_ID_BIT, *_ID_BITS[:-1]])
_MASKS = (1 << np.array(_ID_BITS)) - 1
_WORD_SHIFT, _SUFFIX_SHIFT, _SHAPE_SHIFT, _LEADING_SHIFT, _TRAILING_SHIFT = map(int, _SHIFTS)

_TEXT_START = np.array([True])
_WINDOW_OFFSETS = np.array([*range(1 - WINDOW_RADIUS, WINDOW_RADIUS + 1), 0, 0])[:, None]
# The counts in a side's summary, and the largest of each that is distinguished.
_CHUNKS, _FINITE_VERBS, _QUOTES, _OPEN_BRACKETS = range(4)
_MAX_COUNTS = np.array([24, 3, 1, 2])
_MIN_COUNTS = np.zeros_like(_MAX_COUNTS)
_COUNT_OFFSETS = np.array([0, 0, 0, 1], np.int16)
"""A side can close more brackets than it opens."""
_QUOTE_PARITY_MASK = np.array(~(0xFFFE << 16 * _QUOTES))
_SUMMARY_OFFSETS = np.cumsum([0, *(_MAX_COUNTS[:-1] + 1)])
_SUMMARY_ROW_COUNT = int((_MAX_COUNTS + 1).sum())
_GAPS_PER_BATCH = 112
"""Small batches stay in the cache, and reuse their memory."""
_ROWS_PER_PRODUCT = 16
"""BLAS libraries multiply matrices this small on one thread."""

_MAX_LENGTH_CLASS = 4

_DIGIT = re.compile(r"\d")
_ADDRESS_CHARACTER = re.compile(r"[./@]")
_QUOTE = re.compile("\"|''|``|,,")
_PUNCTUATION, _LOWER, _TITLE, _UPPER, _MIXED, _NUMBER, _NUMERIC, _DOTTED = range(8)


@dataclass
class NetworkData:
    """The stored network. Each vocabulary counts from 1, with 0 for an unknown string."""

    words: list[str]
    """Case-sensitive, with 0 for any digit."""
    suffixes: list[str]
    leading_punctuation: list[str]
    trailing_punctuation: list[str]
    finite_verb_ids: list[int]
    embeddings: str = ""
    """An int8 matrix [row, `EMBEDDING_WIDTH`], in Base64."""
    hidden_weights: str = ""
    """An int8 matrix [`INPUT_WIDTH`, hidden unit], in Base64."""
    hidden_biases: list[int] = field(default_factory=list)
    output_weights: list[int] = field(default_factory=list)
    output_scale: float = 1.0
    output_bias: float = 0.0


class NetworkInputs(NamedTuple):
    """The inputs for several gaps."""

    type_rows: IndexArray
    """[chunk type, feature] rows of the embeddings. The last type is the padding."""
    windows: IndexArray
    """[gap, position] indices into `type_rows`."""
    summary_rows: IndexArray
    """[gap, side, count] rows of the embeddings."""


def get_word_key(core: str) -> str:
    """Return the vocabulary key for a chunk without its punctuation."""
    return _DIGIT.sub("0", core) if not core.isalpha() and _DIGIT.search(core) else core


def _encode_shape(word_class: int, case: int, length_class: int) -> int:
    return word_class * 40 + case * 5 + length_class << _SHAPE_SHIFT


UNKNOWN_LOWER_SHAPE = _encode_shape(0, _LOWER, _MAX_LENGTH_CLASS)
UNKNOWN_TITLE_SHAPE = _encode_shape(0, _TITLE, _MAX_LENGTH_CLASS)


class InputEncoder:
    """Maps chunks to embedding rows.

    Attributes:
        word_ids: The packed id of each word of the vocabulary.
        suffix_ids: The packed id for the last `SUFFIX_LENGTH` characters of a lower-case word.
        row_count: The number of embeddings.
    """

    def __init__(self, data: NetworkData) -> None:
        def index(strings: list[str], shift: int) -> dict[str, int]:
            return dict(zip(strings, range(1 << shift, 1 << 63, 1 << shift), strict=False))

        self.word_ids = index(data.words, _WORD_SHIFT)
        self.suffix_ids = index(data.suffixes, _SUFFIX_SHIFT)
        self._leading = index(data.leading_punctuation, _LEADING_SHIFT)
        self._trailing = index(data.trailing_punctuation, _TRAILING_SHIFT)
        sizes = [len(data.words) + 1, *(1 << bits for bits in _ID_BITS[1:])]
        *first_rows, self._padding_row = np.cumsum([0, *sizes]).tolist()
        self._first_rows = np.array(first_rows)
        self._summary_rows = self._padding_row + 1 + _SUMMARY_OFFSETS
        self.row_count: int = self._padding_row + 1 + _SUMMARY_ROW_COUNT
        # The four counts have 16 bits each, so that one running sum accumulates all of them.
        counts = np.zeros((self.row_count, 4), np.int64)
        counts[: sizes[0], _CHUNKS] = 1
        counts[data.finite_verb_ids, _FINITE_VERBS] = 1
        punctuation = data.leading_punctuation, data.trailing_punctuation
        for first_row, strings in zip(first_rows[3:], punctuation, strict=True):
            for row, string in enumerate(strings, first_row + 1):
                counts[row, _QUOTES] = len(_QUOTE.findall(string))
                counts[row, _OPEN_BRACKETS] = string.count("(") - string.count(")")
        self._packed_counts = counts @ (1 << np.arange(0, 64, 16))

    def encode_core(self, core: str, lower_core: str, word_class: int) -> int:
        """Return the packed ids of a chunk's normalized text without its outer punctuation.

        Args:
            core: That text.
            lower_core: The same in lower case.
            word_class: The frequency class of `lower_core` (0 to 2), plus 3 for an abbreviation.
        """
        length = len(core)
        if core.isalpha():
            case = _LOWER if core == lower_core else _UPPER if core.isupper() else _TITLE
        else:
            case = _classify_mixed_core(core)
            core, lower_core = get_word_key(core), get_word_key(lower_core)
        length_class = _MAX_LENGTH_CLASS if length > _MAX_LENGTH_CLASS else length and length - 1
        return (
            (self.word_ids.get(core) or self.word_ids.get(lower_core, 0))
            | self.suffix_ids.get(lower_core[-SUFFIX_LENGTH:], 0)
            | _encode_shape(word_class, case, length_class)
        )

    def encode_punctuation(self, leading: str, trailing: str) -> int:
        """Return the packed ids of a chunk's normalized outer punctuation."""
        leading_id = self._leading.get(leading) or self._leading.get(leading[:1], 0)
        return leading_id | (
            self._trailing.get(trailing)
            or self._trailing.get(trailing[-2:])
            or self._trailing.get(trailing[-1:], 0)
        )

    def build_inputs(
        self,
        type_flags: Int64Array,
        type_ids: IndexArray,
        indices: IndexArray,
        is_certain_end: BoolArray,
        is_probable_end: BoolArray,
    ) -> NetworkInputs:
        """Return the inputs for the gaps after the chunks at `indices`.

        Args:
            type_flags: The flags and packed ids of each distinct chunk.
            type_ids: For each chunk, its index into `type_flags`.
            indices: The chunks whose ends are scored.
            is_certain_end: For each chunk, whether no window may reach past it.
            is_probable_end: For each chunk, whether a summary stops after it.
        """
        type_rows = np.empty((len(type_flags) + 1, len(_ID_BITS)), np.intp)
        type_rows[-1] = self._padding_row
        np.add(type_flags[:, None] >> _SHIFTS & _MASKS, self._first_rows, out=type_rows[:-1])
        following = indices + 1
        summary_starts, summary_ends = _find_limits(is_probable_end, indices, following)
        # The arrays are [position, gap], so that the limits broadcast along contiguous rows.
        positions = _WINDOW_OFFSETS + indices
        positions[-2], positions[-1] = summary_starts, summary_ends - 1
        windows = type_ids.take(positions, mode="clip")
        starts, ends = _find_limits(is_certain_end, indices, following)
        windows[(positions < starts) | (positions >= ends)] = len(type_flags)

        totals = np.zeros(len(type_ids) + 1, np.int64)
        np.add.accumulate(np.add.reduce(self._packed_counts[type_rows.T])[type_ids], out=totals[1:])
        packed_counts = np.empty((len(indices), 2), np.int64)
        gap_totals = totals[following]
        packed_counts[:, 0] = gap_totals - totals[summary_starts]
        packed_counts[:, 1] = totals[summary_ends] - gap_totals
        counts = (packed_counts & _QUOTE_PARITY_MASK).view("<i2").reshape(-1, 2, 4)
        clipped = np.maximum(np.minimum(counts + _COUNT_OFFSETS, _MAX_COUNTS), _MIN_COUNTS)
        return NetworkInputs(type_rows, windows.T, clipped + self._summary_rows)


def _classify_mixed_core(core: str) -> int:
    if not core:
        return _PUNCTUATION
    if core[0].isdigit():
        return _NUMBER if core.isdigit() else _NUMERIC
    if _ADDRESS_CHARACTER.search(core):
        return _DOTTED
    return _LOWER if core[0].islower() else _MIXED


def _find_limits(
    is_end: BoolArray, indices: IndexArray, following: IndexArray
) -> tuple[IndexArray, IndexArray]:
    """Return the starts of the runs of chunks around `indices`, and the ends around `following`."""
    boundaries = np.concatenate([_TEXT_START, is_end]).nonzero()[0]
    inner = boundaries[1:]
    return boundaries[inner.searchsorted(indices, "right")], inner[
        inner.searchsorted(following, "right")
    ]


class SentenceNetwork:
    """Scores gaps with a stored network."""

    def __init__(self, data: NetworkData, encoder: InputEncoder) -> None:
        self._data = data
        embeddings = _decode_matrix(data.embeddings, (encoder.row_count, EMBEDDING_WIDTH))
        self._embeddings = embeddings.astype(np.int16)
        hidden_weights = _decode_matrix(data.hidden_weights, (INPUT_WIDTH, len(data.hidden_biases)))
        self._hidden_weights = hidden_weights.astype(np.float32)
        self._thresholds = -np.array(data.hidden_biases, np.float32)
        self._output_weights = np.array(data.output_weights, np.float64)
        self._output_offset = float(np.dot(data.hidden_biases, self._output_weights))

    def compute_log_odds(self, inputs: NetworkInputs) -> Float64Array:
        """Return the log odds of a sentence end at each gap of `inputs`."""
        type_vectors = self._sum_embeddings(inputs.type_rows.T)
        summary_vectors = self._sum_embeddings(inputs.summary_rows.transpose(2, 0, 1))
        outputs = np.empty(len(inputs.windows))
        for start in range(0, len(outputs), _GAPS_PER_BATCH):
            gaps = slice(start, start + _GAPS_PER_BATCH)
            windows = inputs.windows[gaps]
            size = len(windows)
            shape = size + -size % _ROWS_PER_PRODUCT, POSITION_COUNT, EMBEDDING_WIDTH
            vectors = np.zeros(shape, np.float32)
            vectors[:size, :-2] = type_vectors.take(windows, axis=0)
            vectors[:size, -2:] = summary_vectors[gaps]
            hidden = vectors.reshape(-1, _ROWS_PER_PRODUCT, INPUT_WIDTH) @ self._hidden_weights
            # relu(x + bias) = max(x, -bias) + bias, and the last term is in the output offset.
            activations = np.maximum(hidden, self._thresholds)
            outputs[gaps] = (activations @ self._output_weights).ravel()[:size]
        return (outputs + self._output_offset) * self._data.output_scale + self._data.output_bias

    def _sum_embeddings(self, rows: IndexArray) -> NDArray[np.int16]:
        vectors: NDArray[np.int16] = np.add.reduce(self._embeddings.take(rows, axis=0), 0, np.int16)
        return vectors


def _decode_matrix(encoded: str, shape: tuple[int, int]) -> Int8Array:
    return np.frombuffer(b64decode(encoded), np.int8).reshape(shape)
