"""Several networks with the same labels as one annotator, which averages their scores."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from pathlib import Path

import numpy as np

from treestill.arrays import FloatArray, IndexArray
from treestill.corpus.block import SentenceBlock
from treestill.decoding.annotator import NetworkAnnotator
from treestill.decoding.batching import PaddedBatch
from treestill.decoding.decoder import Decoder
from treestill.decoding.scores import BatchScores
from treestill.decoding.tag_decoding import sum_column_scores
from treestill.runtime.onnx_annotator import OnnxNetwork


class Ensemble(NetworkAnnotator):
    """An ensemble of exported networks."""

    kind = "ensemble"

    def __init__(self, directories: Sequence[Path]) -> None:
        """Load the networks in `directories`."""
        self.members = [OnnxNetwork(directory) for directory in directories]
        labels = self.members[0].metadata.labels
        if any(member.metadata.labels != labels for member in self.members):
            raise ValueError("the networks of an ensemble must have the same labels")
        self.decoder = Decoder(labels, vocabulary=self.members[0].vectors.vocabulary)
        self.max_padding = min(member.max_padding for member in self.members)

    def score_batches(
        self, block: SentenceBlock, batches: Sequence[PaddedBatch]
    ) -> Iterator[BatchScores]:
        """Yield the members' mean scores for each of `batches` of `block`."""
        member_scores = (member.score_batches(block, batches) for member in self.members)
        for scores in zip(*member_scores, strict=True):
            yield average_scores(scores, self.decoder.tag_decoder.combinations)

    def save(self, directory: Path) -> None:
        """Copy each member to a subdirectory of `directory`."""
        for index, member in enumerate(self.members):
            member.save(directory / f"member-{index}")

    @classmethod
    def load(cls, directory: Path) -> Ensemble:
        """Load the ensemble that `save` wrote to `directory`."""
        return cls(sorted(directory.glob("member-*")))


def average_scores(scores: Sequence[BatchScores], tag_combinations: IndexArray) -> BatchScores:
    """Return the mean of several networks' `scores` for one batch."""
    joint_tags = [member.joint_tags for member in scores if member.joint_tags is not None]
    column_tags = [member.column_tags for member in scores if member.column_tags is not None]
    if joint_tags:  # members of format 3 and earlier
        joint_tags += [sum_column_scores(columns, tag_combinations) for columns in column_tags]
        column_tags = []
    arcs = [member.arcs for member in scores if member.arcs is not None]
    positions = [member.positions for member in scores if member.positions is not None]
    return BatchScores(
        joint_tags=_average(joint_tags) if joint_tags else None,
        column_tags=list(map(_average, zip(*column_tags, strict=True))) or None,
        score_rules=_average_functions([member.score_rules for member in scores]),
        arcs=_average(arcs) if arcs else None,
        score_relations=_average_functions([member.score_relations for member in scores]),
        positions=_average(positions) if positions else None,
    )


def _average(arrays: Sequence[FloatArray]) -> FloatArray:
    total: FloatArray = reduce(np.add, arrays)
    return total / np.float32(len(arrays))


def _average_functions(
    functions: Sequence[Callable[..., FloatArray] | None],
) -> Callable[..., FloatArray]:
    return lambda *rows: _average([function(*rows) for function in functions if function])
