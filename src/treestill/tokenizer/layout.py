"""Line breaks as evidence for a sentence end. The feature strings are part of the model format.

In hard-wrapped text a line ends because the next word does not fit, which says nothing about the
sentence. Any other line break was typed on purpose. The lengths of the neighbouring lines tell the
two apart.
"""

from itertools import product

import numpy as np

from treestill.arrays import BoolArray, Float64Array, IndexArray, Int8Array, Int64Array
from treestill.tokenizer.chunk_flags import ChunkFlags
from treestill.tokenizer.chunks import ChunkedTexts
from treestill.tokenizer.classifier import BoundaryFeatures, Weights, compute_log_odds

_MAX_WRAP_WIDTH = 135
_MIN_WRAP_WIDTH = 30
_MIN_USUAL_WRAP_WIDTH = 55
_MIN_FILL = 0.75
"""In a proportional font, a full line has at least this fraction of the longest's characters."""
_NEIGHBOUR_OFFSETS = np.array([-2, -1, 1, 2, -6, -5, -4, -3, 3, 4, 5, 6])
_NEAR_NEIGHBOURS = slice(4)
_TEXT_WEIGHT = 0.7
_MAX_TEXT_LOG_ODDS = 8.0

NO_BREAK, WRAPPED, FULL, NARROW, LOOSE, SHORT, SLACK, UNWRAPPED = range(8)
"""The classes of a gap.

- `WRAPPED`: the next word does not fit, and a neighbouring line is as long.
- `FULL`: the next word does not fit, and the line has a usual width for wrapping.
- `NARROW`: likewise, but the line is narrower.
- `LOOSE`: the next word fits, but the line is nearly as long as its longest neighbour.
- `SHORT`: the line and its neighbours are too short for wrapped prose.
- `SLACK`: the line is much shorter than its longest neighbour.
- `UNWRAPPED`: the line or a neighbour is too long for wrapped prose.
"""
_LINE_PRIORS = {FULL: -1.0, NARROW: 2.0, LOOSE: 0.0, SHORT: 5.0, SLACK: 5.0, UNWRAPPED: 5.0}
# The prior log odds for each class of the chunk before a line break, and of the chunk after it.
_LAST_PRIORS = {"word": 0.0, "mark": 1.0, "comma": -3.0, "function": -5.0}
_NEXT_PRIORS = {"other": 0.0, "start": 1.0, "lower": -5.0}


def classify_gaps(chunked: ChunkedTexts, is_break: BoolArray, is_forced: BoolArray) -> Int8Array:
    """Return the class of the gap after each chunk.

    Args:
        chunked: The texts.
        is_break: For each chunk, whether a line break follows it.
        is_forced: For each chunk, whether it ends a paragraph. Those have the class `NO_BREAK`.
    """
    last_chunks = (is_break | is_forced).nonzero()[0]
    first_chunks = np.concatenate([[0], last_chunks[:-1] + 1])
    lengths = chunked.ends[last_chunks] - chunked.starts[first_chunks]
    # A single chunk, such as a URL, can exceed any width.
    lengths[(first_chunks == last_chunks) & (lengths > _MIN_USUAL_WRAP_WIDTH)] = _MIN_WRAP_WIDTH
    ends_paragraph = is_forced[last_chunks]
    paragraphs = ends_paragraph.cumsum() - ends_paragraph
    lines = (~ends_paragraph).nonzero()[0]
    neighbours = lines[:, None] + _NEIGHBOUR_OFFSETS
    is_neighbour = (neighbours >= 0) & (neighbours < len(lengths))
    is_neighbour &= paragraphs.take(neighbours, mode="clip") == paragraphs[lines, None]
    neighbour_lengths = lengths.take(neighbours, mode="clip") * is_neighbour

    indices, length = last_chunks[lines], lengths[lines]
    extended_length = length + 1 + chunked.ends[indices + 1] - chunked.starts[indices + 1]
    max_length = np.maximum(neighbour_lengths.max(1), length)
    neighbour_lengths = neighbour_lengths[:, _NEAR_NEIGHBOURS]
    width = np.maximum(neighbour_lengths.max(1), length)
    is_full = extended_length > width
    is_nearly_full = extended_length > _MIN_FILL * width
    has_full_neighbour = (neighbour_lengths > 0.85 * width[:, None]).any(1)
    line_classes = np.select(
        [
            max_length > _MAX_WRAP_WIDTH,
            width < _MIN_WRAP_WIDTH,
            ~is_nearly_full,
            width < _MIN_USUAL_WRAP_WIDTH,
            ~is_full,
            has_full_neighbour,
        ],
        [UNWRAPPED, SHORT, SLACK, NARROW, LOOSE, WRAPPED],
        FULL,
    )
    classes = np.zeros(len(is_break), np.int8)
    classes[indices] = line_classes
    return classes


def find_line_breaks(
    gap_classes: Int8Array, flags: Int64Array, is_open: BoolArray
) -> tuple[IndexArray, tuple[Int8Array, IndexArray, IndexArray]]:
    """Return the open gaps with a line break that wrapping does not explain, and their classes.

    Those are the classes of the gap, of the chunk before it and of the chunk after it.
    """
    indices = ((gap_classes > WRAPPED) & is_open).nonzero()[0]
    last, following = flags[indices], flags[indices + 1]
    last_flags = ChunkFlags.MAY_END, ChunkFlags.COMMA, ChunkFlags.NON_FINAL
    last_classes = np.select([last & flag != 0 for flag in last_flags], [1, 2, 3])
    next_flags = ChunkFlags.MAY_START, ChunkFlags.LOWER
    next_classes = np.select([following & flag != 0 for flag in next_flags], [1, 2])
    return indices, (gap_classes[indices], last_classes, next_classes)


def are_in_typed_lines(
    gap_classes: Int8Array, is_forced: BoolArray, indices: IndexArray
) -> BoolArray:
    """Return whether each chunk at `indices` is in a line next to a deliberate line break."""
    line_ends = ((gap_classes != NO_BREAK) | is_forced).nonzero()[0]
    is_typed: BoolArray = gap_classes[line_ends] >= SHORT
    lines = line_ends.searchsorted(indices)
    is_typed[1:] |= is_typed[:-1].copy()
    result: BoolArray = is_typed[lines]
    return result


def precede_bare_lines(
    gap_classes: Int8Array, is_forced: BoolArray, flags: Int64Array, breaks: IndexArray
) -> BoolArray:
    """Return whether each of `breaks` is deliberate, and precedes a line like those of an address.

    Such a line does not start in lower case, and ends deliberately without punctuation.
    """
    line_ends = ((gap_classes != NO_BREAK) | is_forced).nonzero()[0]
    next_ends = line_ends[line_ends.searchsorted(breaks, "right")]
    continuation_flags = (
        flags[breaks] & (ChunkFlags.NON_FINAL | ChunkFlags.COMMA)
        | flags[breaks + 1] & ChunkFlags.LOWER
        | flags[next_ends] & (ChunkFlags.MAY_END | ChunkFlags.COMMA | ChunkFlags.NON_FINAL)
    )
    is_deliberate = is_forced[next_ends] | (gap_classes[next_ends] >= SHORT)
    result: BoolArray = (gap_classes[breaks] >= SHORT) & is_deliberate & (continuation_flags == 0)
    return result


def extract_line_break(line_class: int, last_class: int, next_class: int) -> BoundaryFeatures:
    """Return the features of a line break, with classes from `find_line_breaks`."""
    last, following = list(_LAST_PRIORS)[last_class], list(_NEXT_PRIORS)[next_class]
    prior = _LINE_PRIORS[line_class] + _LAST_PRIORS[last] + _NEXT_PRIORS[following]
    return prior, (
        f"{line_class}",
        f"{line_class} {last} _",
        f"{line_class} _ {following}",
        f"{line_class} {last} {following}",
    )


def scale_text_log_odds(log_odds: Float64Array) -> Float64Array:
    """Return what the words around a line break, with these `log_odds`, add to its score."""
    clipped: Float64Array = log_odds.clip(-_MAX_TEXT_LOG_ODDS, _MAX_TEXT_LOG_ODDS)
    return _TEXT_WEIGHT * clipped


def tabulate_line_breaks(weights: Weights) -> Float64Array:
    """Return the log odds of a sentence end, by line class, last class and next class."""
    table = np.zeros((UNWRAPPED + 1, len(_LAST_PRIORS), len(_NEXT_PRIORS)))
    for classes in product(_LINE_PRIORS, range(len(_LAST_PRIORS)), range(len(_NEXT_PRIORS))):
        table[classes] = compute_log_odds(weights, extract_line_break(*classes))
    return table
