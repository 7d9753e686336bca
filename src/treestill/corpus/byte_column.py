"""Columns whose cells stay in a UTF-8 buffer until they are used."""

from collections import defaultdict
from itertools import count

import numpy as np

from treestill.arrays import IndexArray, ObjectArray, UInt64Array
from treestill.corpus.column import Column, to_object_array

KEY_BYTES = 8
"""A cell of up to this many bytes is its own integer key."""

_PADDING = b"\xff"
"""A byte that never occurs in UTF-8."""
_PADDING_BY_LENGTH = np.frombuffer(
    b"".join(bytes(length).ljust(KEY_BYTES, _PADDING) for length in range(KEY_BYTES + 1)), "<u8"
)
_HASH_BITS = 12
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class TextBuffer:
    """A text as UTF-8, from which ranges of bytes without newlines can be extracted in bulk.

    Attributes:
        codes: The bytes of the text, with a newline before and after them.
    """

    def __init__(self, data: bytes) -> None:
        # The further newlines let a key be read at any offset.
        self.data = b"".join([b"\n", data, b"\n" * KEY_BYTES])
        size = len(self.data) - KEY_BYTES + 1
        self.codes = np.frombuffer(self.data, np.uint8, size)
        self._keys = np.ndarray((size,), "<u8", self.data, strides=(1,))

    def slice_ranges(self, starts: IndexArray, stops: IndexArray) -> list[bytes]:
        """Return the bytes in each range."""
        data = self.data
        return [data[i:j] for i, j in zip(starts.tolist(), stops.tolist(), strict=True)]

    def decode_ranges(self, starts: IndexArray, stops: IndexArray) -> list[str]:
        """Return the text in each range."""
        return _decode_cells(self.slice_ranges(starts, stops))

    def intern_ranges(
        self, starts: IndexArray, stops: IndexArray
    ) -> tuple[IndexArray, list[bytes]]:
        """Return an id for each range, and for each id the distinct bytes that it stands for."""
        lengths = stops - starts
        is_long = lengths > KEY_BYTES
        if not is_long.any():
            ids, keys = _intern_keys(self._keys[starts] | _PADDING_BY_LENGTH[lengths])
            return ids, [key.rstrip(_PADDING) for key in keys.view(f"V{KEY_BYTES}").tolist()]
        ids, is_short = np.empty(len(starts), np.intp), ~is_long
        ids[is_short], values = self.intern_ranges(starts[is_short], stops[is_short])
        long_cells = self.slice_ranges(starts[is_long], stops[is_long])
        value_to_id: defaultdict[bytes, int] = defaultdict(count(len(values)).__next__)
        ids[is_long] = np.fromiter(map(value_to_id.__getitem__, long_cells), np.intp)
        return ids, [*values, *value_to_id]


def _intern_keys(keys: UInt64Array) -> tuple[IndexArray, UInt64Array]:
    """Return an id for each key, and the distinct keys. Only hash collisions need sorting."""
    slots = (keys * _HASH_MULTIPLIER >> np.uint64(64 - _HASH_BITS)).view(np.intp)
    table, is_used = np.empty(1 << _HASH_BITS, np.uint64), np.zeros(1 << _HASH_BITS, bool)
    table[slots], is_used[slots] = keys, True
    used_slots = np.flatnonzero(is_used)
    slot_ids = np.empty(1 << _HASH_BITS, np.intp)
    slot_ids[used_slots] = np.arange(len(used_slots))
    ids, distinct_keys = slot_ids[slots], table[used_slots]
    if len(collisions := np.flatnonzero(table[slots] != keys)):
        other_keys, other_ids = np.unique(keys[collisions], return_inverse=True)
        ids[collisions] = other_ids + len(distinct_keys)
        distinct_keys = np.concatenate([distinct_keys, other_keys])
    return ids, distinct_keys


def _decode_cells(cells: list[bytes]) -> list[str]:
    return b"\n".join(cells).decode("utf-8", "surrogatepass").split("\n") if cells else []


class ByteColumn(Column):
    """A column of cells in a `TextBuffer`. Only the cells that are read are ever decoded.

    Cell `i` lies between the offsets `separators[indices[i]]` and `separators[indices[i] + 1]`.
    """

    __slots__ = ("_buffer", "_indices", "_separators")

    def __init__(self, buffer: TextBuffer, separators: IndexArray, indices: IndexArray) -> None:
        super().__init__(None, None)
        self._buffer, self._separators, self._indices = buffer, separators, indices

    def __len__(self) -> int:
        return len(self._indices)

    def get_ranges(self) -> tuple[IndexArray, IndexArray]:
        """Return the offsets at which the cells start and stop."""
        return self._separators[self._indices] + 1, self._separators[1:][self._indices]

    def _encode(self) -> tuple[IndexArray, ObjectArray]:
        ids, values = self._buffer.intern_ranges(*self.get_ranges())
        self._encoded = ids, to_object_array(_decode_cells(values))
        return self._encoded

    def take(self, indices: IndexArray) -> Column:
        """Return the column of the words at `indices`."""
        if self._encoded:
            return super().take(indices)
        return ByteColumn(self._buffer, self._separators, self._indices[indices])
