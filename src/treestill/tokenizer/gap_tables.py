"""The rules that depend only on the two chunks around a gap, as tables over the gap's flags.

A gap's flags are the `ChunkFlags` that describe the end of the chunk before it, and those that
describe the start of the chunk after it. A rule then costs one lookup, whatever its complexity.
"""

import numpy as np

from treestill.arrays import BoolArray, Int64Array
from treestill.tokenizer.chunk_flags import ChunkFlags

# NumPy converts a Python integer on each call, so the masks are arrays.
_END_MASK = np.array(ChunkFlags.MAY_START - 1)
"""The flags up to `NUMERIC_ABBREVIATION`."""
_START_MASK = np.array(2 * ChunkFlags.CLOSING - ChunkFlags.MAY_START)
"""The flags from `MAY_START` to `CLOSING`."""
_ALL_GAP_FLAGS = np.arange(2 * ChunkFlags.CLOSING, dtype=np.int16)


def combine_flags(flags: Int64Array) -> Int64Array:
    """Return the flags of the gap between each two consecutive chunks with `flags`."""
    gap_flags: Int64Array = flags[:-1] & _END_MASK | flags[1:] & _START_MASK
    return gap_flags


def _tabulate_flag(flag: int) -> BoolArray:
    return (_ALL_GAP_FLAGS & flag).astype(bool)


_after_plain_stop = _tabulate_flag(ChunkFlags.PLAIN_STOP)
_after_mark = _tabulate_flag(ChunkFlags.MAY_END)
_after_comma = _tabulate_flag(ChunkFlags.COMMA)
_after_terminal = _tabulate_flag(ChunkFlags.TERMINAL)
_after_non_final = _tabulate_flag(ChunkFlags.NON_FINAL)
_after_abbreviation = _tabulate_flag(ChunkFlags.ABBREVIATION)
_after_numeric_abbreviation = _tabulate_flag(ChunkFlags.NUMERIC_ABBREVIATION)
_before_start = _tabulate_flag(ChunkFlags.MAY_START)
_before_upper = _tabulate_flag(ChunkFlags.STARTS_UPPER)
_before_lower = _tabulate_flag(ChunkFlags.LOWER)
_before_digit = _tabulate_flag(ChunkFlags.DIGIT)
_before_closing = _tabulate_flag(ChunkFlags.CLOSING)

# The decisions for an open gap after a chunk with `MAY_END`.
IS_PLAIN_END = _after_plain_stop & _before_upper
IS_FINAL = IS_PLAIN_END | (_before_closing & ~_after_abbreviation)
IS_UNDECIDED = ~(
    IS_PLAIN_END
    | _after_non_final
    | (_after_numeric_abbreviation & _before_digit)
    | _before_closing
)

# The open gaps that are scored: in text with a sentence a line, and by either classifier.
_is_possible = (
    (_after_terminal | ~(_after_non_final | _before_lower))
    & (_before_start | ~_after_abbreviation)
    & ~_before_closing
)
IS_CANDIDATE_IN_LINE = _is_possible & _after_mark
IS_NETWORK_CANDIDATE = _is_possible & (_before_start | ~_after_comma)
IS_LINEAR_CANDIDATE = _is_possible & (_before_start | _after_mark)
