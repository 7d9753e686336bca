"""What an annotator is asked for, what it predicts, and how that is written to a block."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from treestill.arrays import BoolArray, Float64Array, IndexArray
from treestill.corpus.block import SentenceBlock
from treestill.corpus.column import Column
from treestill.corpus.misc import BLANK
from treestill.corpus.sentence import NO_HEAD
from treestill.encoding.soft_targets import SoftTargets, write_soft_targets

FORBIDDEN = 1e5
"""The penalty on a score that contradicts a kept cell: above any real score, yet finite."""


@dataclass(frozen=True)
class DecodeOptions:
    """Options of an annotator.

    Attributes:
        keep: The columns whose annotated cells are preserved and constrain the predictions.
        confidence: Whether to compute each word's confidence.
        soft_targets: Whether to write the next-best heads and relations to MISC.
    """

    keep: Collection[str] = ()
    confidence: bool = False
    soft_targets: bool = False


@dataclass
class Predictions:
    """The annotation that a network predicts for a block, merged with the kept cells.

    Attributes:
        columns: The predicted string columns, by name.
        head: The predicted CoNLL-U heads, or None.
        confidence_features: [word, feature] inputs of the calibration, if requested.
        confidences: The calibrated probability that head and relation are correct, likewise.
        soft_targets: The alternatives for `head` and `deprel`, if requested.
        relations: The names of the relation ids in `soft_targets`.
    """

    columns: dict[str, Column] = field(default_factory=dict)
    head: IndexArray | None = None
    confidence_features: Float64Array | None = None
    confidences: Float64Array | None = None
    soft_targets: dict[str, SoftTargets] = field(default_factory=dict)
    relations: list[str] = field(default_factory=list)


def set_annotations(block: SentenceBlock, predictions: Predictions) -> None:
    """Write `predictions` to `block`."""
    for name, column in predictions.columns.items():
        setattr(block, name, column)
    if predictions.head is not None:
        block.head = predictions.head
        block.confidences = predictions.confidences
    for name, targets in predictions.soft_targets.items():
        write_soft_targets(block, name, targets, predictions.relations)


def find_annotated_cells(block: SentenceBlock, name: str) -> BoolArray:
    """Return, per word, whether its cell in the column `name` is annotated.

    `_` is an annotation in FEATS if the word has a tag, and in LEMMA if the form is `_` or the
    word is a later part of a split word (`goeswith`).
    """
    if name == "head":
        return np.not_equal(block.head, NO_HEAD)
    is_annotated = ~block.get_column(name).equals(BLANK)
    if name == "feats":
        is_annotated |= ~(block.upos.equals(BLANK) & block.xpos.equals(BLANK))
    elif name == "lemma":
        is_annotated |= block.form.equals(BLANK) | block.deprel.equals("goeswith")
    return is_annotated
