"""Selection of each word's best combination of UPOS, XPOS and FEATS."""

from collections.abc import Mapping, Sequence

import numpy as np

from treestill.arrays import BoolArray, FloatArray, IndexArray
from treestill.corpus.column import Column, to_object_array
from treestill.decoding.predictions import FORBIDDEN
from treestill.decoding.scores import BatchScores
from treestill.encoding.labels import Labels

NO_VALUE = -1


def sum_column_scores(column_scores: Sequence[FloatArray], combinations: IndexArray) -> FloatArray:
    """Return [word, combination] sums of [word, value] scores. `combinations` is [column, id]."""
    total: FloatArray = column_scores[0].take(combinations[0], axis=1)
    for scores, value_ids in zip(column_scores[1:], combinations[1:], strict=True):
        total += scores.take(value_ids, axis=1)
    return total


_PENALTIES = {"upos": 4 * FORBIDDEN, "xpos": 2 * FORBIDDEN, "feats": FORBIDDEN}
"""If no combination has all kept values, an earlier column takes precedence over later ones."""


class TagDecoder:
    """Chooses among the tag combinations that occur in the treebank."""

    def __init__(self, labels: Labels) -> None:
        """Index the tag combinations of `labels`."""
        self.names = list(labels.values)
        self.combinations = (
            np.array(labels.tags, np.intp).reshape(-1, len(self.names) or 1).T.copy()
        )
        self._values = [to_object_array(values) for values in labels.values.values()]
        self._sizes = [len(values) for values in self._values]
        keys = self._compute_keys(list(self.combinations))
        self._key_order = keys.argsort(kind="stable")
        self._sorted_keys = keys[self._key_order]

    def get_column(self, name: str, combination_ids: IndexArray) -> Column:
        """Return the column `name` of the combinations `combination_ids`."""
        index = self.names.index(name)
        return Column.from_ids(self.combinations[index].take(combination_ids), self._values[index])

    def encode_kept(self, name: str, column: Column, is_kept: BoolArray) -> IndexArray:
        """Return the value id of each kept cell, and `NO_VALUE` for other or unknown cells."""
        values = self._values[self.names.index(name)].tolist()
        value_to_id = {value: value_id for value_id, value in enumerate(values)}
        ids = column.map_to_array(lambda cell: value_to_id.get(cell, NO_VALUE), np.intp)
        return np.where(is_kept, ids, NO_VALUE)

    def decode(
        self, scores: BatchScores, rows: IndexArray, kept_ids: Mapping[str, IndexArray]
    ) -> IndexArray:
        """Return the best combination for each of `rows`.

        Args:
            scores: Scores with `joint_tags` or `column_tags`.
            rows: The rows of the words.
            kept_ids: By column, the value that each word must have (see `encode_kept`).
        """
        if scores.column_tags is not None:
            for name, ids in kept_ids.items():
                column_scores = scores.column_tags[self.names.index(name)]
                value_ids = np.arange(column_scores.shape[1])
                _penalize_other_values(column_scores, value_ids, rows, ids, _PENALTIES[name])
            return self._decode_columns(scores.column_tags, rows)
        assert scores.joint_tags is not None
        for name, ids in kept_ids.items():
            value_ids = self.combinations[self.names.index(name)]
            _penalize_other_values(scores.joint_tags, value_ids, rows, ids, _PENALTIES[name])
        best: IndexArray = scores.joint_tags.argmax(axis=1).take(rows)
        return best

    def _decode_columns(self, column_scores: Sequence[FloatArray], rows: IndexArray) -> IndexArray:
        """Take the best value of each column, and score all combinations only on a conflict."""
        keys = self._compute_keys([scores.argmax(axis=1) for scores in column_scores]).take(rows)
        indices = self._sorted_keys.searchsorted(keys)
        best: IndexArray = self._key_order.take(indices, mode="clip")
        conflicts = (self._sorted_keys.take(indices, mode="clip") != keys).nonzero()[0]
        if len(conflicts):
            conflict_rows = rows[conflicts]
            conflict_scores = [scores.take(conflict_rows, axis=0) for scores in column_scores]
            best[conflicts] = sum_column_scores(conflict_scores, self.combinations).argmax(axis=1)
        return best

    def _compute_keys(self, value_ids: Sequence[IndexArray]) -> IndexArray:
        keys = value_ids[0]
        for ids, size in zip(value_ids[1:], self._sizes[1:], strict=True):
            keys = keys * size + ids
        return keys


def _penalize_other_values(
    scores: FloatArray,
    value_ids: IndexArray,
    rows: IndexArray,
    kept_ids: IndexArray,
    penalty: float,
) -> None:
    """Penalize, in each of `rows`, the columns of `scores` whose value is not the kept one."""
    is_kept = kept_ids != NO_VALUE
    scores[rows[is_kept]] -= np.float32(penalty) * (value_ids != kept_ids[is_kept, None])
