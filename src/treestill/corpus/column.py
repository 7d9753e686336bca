"""A dictionary-encoded column of strings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, count

import numpy as np
from numpy.typing import DTypeLike

from treestill.arrays import Array, BoolArray, IndexArray, ObjectArray

_MAX_PAIRS_PER_WORD = 8
"""Beyond this, a table of all pairs of two columns' values costs more than it saves."""


def to_object_array(values: Sequence[str]) -> ObjectArray:
    """Return `values` as a one-dimensional array of Python strings."""
    return np.fromiter(values, object, len(values))


class Column:
    """An immutable sequence of strings, as a list (`cells`) and encoded (`values[ids]`).

    A column is created in one representation and derives the other on first use. `values` may
    contain duplicates and unused strings, except after `compact`.
    """

    __slots__ = ("_cells", "_encoded")

    def __init__(
        self, cells: list[str] | None, encoded: tuple[IndexArray, ObjectArray] | None
    ) -> None:
        """Store either representation; see `from_cells` and `from_ids`."""
        self._cells = cells
        self._encoded = encoded

    @classmethod
    def from_cells(cls, cells: list[str]) -> Column:
        """Wrap `cells` without copying. The caller must not modify the list afterwards."""
        return cls(cells, None)

    @classmethod
    def from_ids(cls, ids: IndexArray, values: Sequence[str] | ObjectArray) -> Column:
        """Create the column `values[ids]`."""
        return cls(
            None, (ids, values if isinstance(values, np.ndarray) else to_object_array(values))
        )

    @classmethod
    def full(cls, length: int, value: str) -> Column:
        """Create a column of `length` copies of `value`."""
        return cls(None, (np.zeros(length, np.intp), np.array([value], object)))

    @classmethod
    def concatenate(cls, columns: Iterable[Column]) -> Column:
        """Join `columns` end to end."""
        return cls.from_cells(list(chain.from_iterable([column.cells for column in columns])))

    def __len__(self) -> int:
        return len(self.ids) if self._cells is None else len(self._cells)

    def __getitem__(self, index: int) -> str:
        return self.values[self.ids[index]] if self._cells is None else self._cells[index]

    def __reduce__(self) -> tuple[Callable[..., Column], tuple[IndexArray, list[str]]]:
        return Column.from_ids, (self.ids, self.values.tolist())

    @property
    def cells(self) -> list[str]:
        """One string per word. The list is shared: do not modify it."""
        if self._cells is None:
            self._cells = self.values.take(self.ids).tolist()
        return self._cells

    @property
    def ids(self) -> IndexArray:
        """For each word, the index of its string in `values`."""
        return (self._encoded or self._encode())[0]

    @property
    def values(self) -> ObjectArray:
        """The strings that `ids` refer to."""
        return (self._encoded or self._encode())[1]

    def _encode(self) -> tuple[IndexArray, ObjectArray]:
        value_to_id: defaultdict[str, int] = defaultdict(count().__next__)
        ids = np.fromiter(map(value_to_id.__getitem__, self.cells), np.intp, len(self.cells))
        self._encoded = ids, np.fromiter(value_to_id, object, len(value_to_id))
        return self._encoded

    def slice_cells(self, start: int, end: int) -> list[str]:
        """Return `cells[start:end]`, without building all of `cells`."""
        if self._cells is not None:
            return self._cells[start:end]
        cells: list[str] = self.values.take(self.ids[start:end]).tolist()
        return cells

    def compact(self) -> Column:
        """Return an equal column whose `values` are distinct and all in use."""
        if self._encoded is None:
            self._encode()
            return self
        is_used = np.zeros(len(self.values), bool)
        is_used[self.ids] = True
        used = Column.from_cells(self.values[is_used].tolist())
        return Column.from_ids(used.ids[is_used.cumsum()[self.ids] - 1], used.values)

    def take(self, indices: IndexArray) -> Column:
        """Return the column of the words at `indices`."""
        return Column.from_ids(self.ids[indices], self.values)

    def map_strings(self, function: Callable[[str], str]) -> Column:
        """Return the column of `function(cell)`, calling `function` once per value."""
        return Column.from_ids(self.ids, list(map(function, self.values.tolist())))

    def map_to_array(self, function: Callable[[str], object], dtype: DTypeLike) -> Array:
        """Return `function(cell)` for each word, calling `function` once per value."""
        results: Array = np.fromiter(map(function, self.values.tolist()), dtype, len(self.values))
        return results[self.ids]

    def join(self, separator: str, other: Column) -> Column:
        """Return the column of `cell + separator + other_cell`, building frequent pairs once."""
        left_ids, right_ids, right_count = self.ids, other.ids, len(other.values)
        pair_count = len(self.values) * right_count
        if 0 < pair_count <= _MAX_PAIRS_PER_WORD * len(left_ids):
            pairs = left_ids * right_count + right_ids
            is_used, pair_to_id = np.zeros(pair_count, bool), np.empty(pair_count, np.intp)
            is_used[pairs] = True
            used_pairs = is_used.nonzero()[0]
            pair_to_id[used_pairs] = np.arange(len(used_pairs))
            ids = pair_to_id.take(pairs)
            left_ids, right_ids = np.divmod(used_pairs, right_count)
        else:
            ids = np.arange(len(left_ids))
        cells = self.values.take(left_ids).tolist(), other.values.take(right_ids).tolist()
        return Column.from_ids(ids, list(map(separator.join, zip(*cells, strict=True))))

    def equals(self, value: str) -> BoolArray:
        """Return, for each word, whether its cell is `value`."""
        return self.map_to_array(value.__eq__, bool)

    def replace(self, indices: IndexArray | BoolArray, cells: Sequence[str] | Column) -> Column:
        """Return a copy in which the words at `indices` have `cells`, in that order."""
        if isinstance(cells, Column):
            new_ids, new_values = cells.ids, cells.values
        else:
            new_ids, new_values = np.arange(len(cells)), to_object_array(cells)
        ids = self.ids.copy()
        ids[indices] = new_ids + len(self.values)
        return Column.from_ids(ids, np.concatenate([self.values, new_values]))
