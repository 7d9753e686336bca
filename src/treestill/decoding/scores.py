"""The output of a network for one padded batch."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from treestill.arrays import FloatArray, IndexArray


class BatchScores(NamedTuple):
    """Scores for a `PaddedBatch`, which defines the rows. The decoder may modify the arrays."""

    joint_tags: FloatArray | None = None
    """[row, combination] scores of `Labels.tags`."""
    column_tags: Sequence[FloatArray] | None = None
    """Instead of `joint_tags`: [row, value] scores for each column of `Labels.values`."""
    score_rules: Callable[[IndexArray], FloatArray] | None = None
    """Maps rows to their [word, lemma rule] scores."""
    arcs: FloatArray | None = None
    """[sentence, dependent, head] scores, with those of the root on the diagonal."""
    score_relations: Callable[[IndexArray, IndexArray], FloatArray] | None = None
    """Maps the rows of dependents and of their heads to [arc, relation] scores."""
    positions: FloatArray | None = None
    """Instead of `arcs`: [row, label] scores of `Labels.positions`."""
