"""Soft targets: a teacher's next-best heads and relations, stored in MISC.

`HeadRivals=5/1.2,0/3.4` says that head 5 scored 1.2 less than the chosen head, and the root 3.4.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from treestill.arrays import FloatArray, IndexArray, ObjectArray
from treestill.corpus.block import SentenceBlock
from treestill.corpus.column import Column, to_object_array
from treestill.corpus.heads import decode_heads, encode_heads
from treestill.corpus.misc import set_column_attribute

ALTERNATIVE_COUNT = 2
SOFT_TARGET_ATTRIBUTES = {"head": "HeadRivals", "deprel": "RelationRivals"}
"""The MISC attribute for each column."""

_MAX_MARGIN = 6.0
_MAX_HEAD_DIGITS = 9


class SoftTargets(NamedTuple):
    """The best alternatives to each word's chosen label. Both arrays are [word, alternative]."""

    labels: IndexArray
    """Relation ids, or encoded heads (see `corpus.heads`)."""
    margins: FloatArray
    """The chosen label's score minus the alternative's; infinite if there is no alternative."""

    @classmethod
    def create_empty(cls, word_count: int) -> SoftTargets:
        """Return targets in which no word has an alternative."""
        shape = word_count, ALTERNATIVE_COUNT
        return cls(np.zeros(shape, np.intp), np.full(shape, np.inf, np.float32))

    def fill(self, words: IndexArray, scores: FloatArray, chosen: IndexArray) -> None:
        """Set the alternatives of `words` from their [word, label] `scores` and `chosen` labels."""
        rows = np.arange(len(words))
        margins = scores[rows, chosen, None] - scores
        for rank in range(ALTERNATIVE_COUNT):
            margins[rows, chosen] = np.inf
            chosen = margins.argmin(axis=1)
            self.labels[words, rank] = chosen
            self.margins[words, rank] = margins[rows, chosen]


def write_soft_targets(
    block: SentenceBlock, column: str, targets: SoftTargets, relations: Sequence[str] = ()
) -> None:
    """Write the close alternatives for `column` (`head` or `deprel`) to the MISC of `block`.

    Args:
        block: The annotated block.
        column: The column that `targets` are alternatives for.
        targets: The alternatives, best first.
        relations: The name of each relation id, for `deprel`.
    """
    if column == "head":
        labels = decode_heads(targets.labels, block.positions[:, None])
        names = to_object_array(list(map(str, range(labels.max(initial=0) + 1))))
    else:
        labels, names = targets.labels, to_object_array(relations)
    values = np.full(block.word_count, "", object)
    for rank in range(ALTERNATIVE_COUNT):
        words = np.flatnonzero(targets.margins[:, rank] < _MAX_MARGIN)
        prefixes = "," + names if rank else names
        values[words] += prefixes[labels[words, rank]] + _format_margins(
            targets.margins[words, rank]
        )
    cells = Column.from_ids(np.arange(block.word_count), values)
    block.misc = set_column_attribute(block.misc, SOFT_TARGET_ATTRIBUTES[column], cells)


def _format_margins(margins: FloatArray) -> ObjectArray:
    tenths, indices = np.unique(np.rint(margins * 10).astype(np.intp), return_inverse=True)
    return to_object_array([f"/{value / 10:.1f}" for value in tenths.tolist()])[indices]


def read_soft_targets(
    block: SentenceBlock, column: str, relation_to_id: Mapping[str, int]
) -> SoftTargets:
    """Read the alternatives for `column` (`head` or `deprel`) from the MISC of `block`.

    Malformed alternatives and relations that are not in `relation_to_id` are ignored.
    """
    parse_label = _parse_head if column == "head" else relation_to_id.get
    targets = SoftTargets.create_empty(block.word_count)
    # Each step runs once per distinct string and in C: MISC has few repeats, its parts many.
    cells = map("|".__add__, block.misc.values.tolist())
    at_name = map(str.partition, cells, repeat(f"|{SOFT_TARGET_ATTRIBUTES[column]}="))
    at_value_end = map(str.partition, map(itemgetter(2), at_name), repeat("|"))
    remainders = list(map(itemgetter(0), at_value_end))
    for rank in range(ALTERNATIVE_COUNT):
        parts = list(map(str.partition, remainders, repeat(",")))
        remainders = list(map(itemgetter(2), parts))
        alternatives = Column.from_cells(list(map(itemgetter(0), parts)))
        parsed = [_parse_alternative(value, parse_label) for value in alternatives.values.tolist()]
        table = np.array(parsed, np.float64).reshape(-1, 2)[alternatives.ids[block.misc.ids]]
        targets.labels[:, rank], targets.margins[:, rank] = table.T
    if column == "head":
        heads = encode_heads(targets.labels, block.positions[:, None])
        return targets._replace(labels=np.where(np.isfinite(targets.margins), heads, 0))
    return targets


def _parse_head(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= _MAX_HEAD_DIGITS else None


def _parse_alternative(text: str, parse_label: Callable[[str], int | None]) -> tuple[int, float]:
    name, _, margin_text = text.rpartition("/")
    label = parse_label(name)
    try:
        margin = float(margin_text)
    except ValueError:
        return 0, math.inf
    if label is None or not abs(margin) <= float(np.finfo(np.float32).max):
        return 0, math.inf
    return label, margin
