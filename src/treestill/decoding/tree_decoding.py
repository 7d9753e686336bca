"""Decoding of trees from biaffine arc scores or from relative-position labels."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from treestill.arrays import BoolArray, Float64Array, FloatArray, IndexArray
from treestill.corpus.block import compute_boundaries
from treestill.corpus.column import Column
from treestill.corpus.heads import NO_HEAD, decode_heads, encode_heads
from treestill.corpus.misc import BLANK
from treestill.corpus.sentence import Sentence
from treestill.decoding.batching import PaddedBatch
from treestill.decoding.predictions import FORBIDDEN
from treestill.encoding.labels import Labels
from treestill.encoding.mst import decode_mst, decode_mst_batch
from treestill.encoding.positions import TOP_LABEL_COUNT, Attachment, decode_positions


class ArcConstraints(NamedTuple):
    """What the kept heads and relations require of each word."""

    heads: IndexArray
    """The required encoded head, or `NO_HEAD`."""
    is_non_root: BoolArray
    """Whether a word without a required head has a kept relation other than the root's."""

    @classmethod
    def build(
        cls,
        heads: IndexArray,
        relations: Column,
        positions: IndexArray,
        keep: Collection[str],
        root_relation: str,
    ) -> ArcConstraints:
        """Derive the constraints from the words' CoNLL-U `heads` and `relations`."""
        if "head" not in keep:
            heads = np.full_like(heads, NO_HEAD)
        is_non_root = np.zeros(len(heads), bool)
        if "deprel" in keep:
            heads = np.where((heads == NO_HEAD) & relations.equals(root_relation), 0, heads)
            is_non_root = (heads == NO_HEAD) & ~relations.equals(BLANK)
        return cls(encode_heads(heads, positions), is_non_root)

    def take(self, words: IndexArray | slice) -> ArcConstraints:
        """Return the constraints of `words`."""
        return ArcConstraints(self.heads[words], self.is_non_root[words])

    def apply(self, arcs: FloatArray, rows: IndexArray, positions: IndexArray) -> None:
        """Modify the words' `rows` of the [row, head] scores so that the best tree complies."""
        arcs[rows[self.is_non_root], positions[self.is_non_root]] -= FORBIDDEN
        has_head = self.heads != NO_HEAD
        arcs[rows[has_head]] = -2 * FORBIDDEN
        arcs[rows[has_head], self.heads[has_head]] = 0


def constrain_arcs(
    sentence: Sentence, arcs: FloatArray, keep: Collection[str], root_relation: str
) -> None:
    """Modify the [dependent, head] scores of `sentence` so that the best tree obeys `keep`."""
    positions = np.arange(len(sentence))
    heads, relations = np.array(sentence.head, np.intp), Column.from_cells(sentence.deprel)
    constraints = ArcConstraints.build(heads, relations, positions, keep, root_relation)
    constraints.apply(arcs, positions, positions)


def decode_arcs(
    batch: PaddedBatch, arcs: FloatArray, constraints: ArcConstraints | None
) -> IndexArray:
    """Return the encoded head of each word of `batch`. Sets the scores of padding to -inf."""
    if constraints is not None:
        constraints.apply(arcs.reshape(-1, batch.width), batch.rows, batch.positions)
    if len(arcs) == 1:
        return np.array(decode_mst(arcs[0]), np.intp)
    if batch.has_padding:
        sentences, positions = (np.arange(batch.width) >= batch.lengths[:, None]).nonzero()
        arcs[sentences, :, positions] = -np.inf
    return decode_mst_batch(arcs, batch.lengths).take(batch.rows)


def decode_position_trees(
    scores: FloatArray,
    lengths: IndexArray,
    tags: Sequence[str],
    labels: Labels,
    constraints: ArcConstraints | None,
) -> tuple[IndexArray, list[str], Float64Array]:
    """Return each word's CoNLL-U head, relation and probability.

    Args:
        scores: [word, label] scores, without padding.
        lengths: The length of each sentence.
        tags: Each word's tag in the tagset of `labels`.
        labels: The network's labels.
        constraints: The constraints of the words, if any cells are kept.
    """
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    totals, words = weights.sum(axis=1), np.arange(len(weights))
    ranks = []
    for _ in range(min(TOP_LABEL_COUNT, weights.shape[1])):
        best = weights.argmax(axis=1)
        best_labels = map(labels.positions.__getitem__, best.tolist())
        ranks.append(zip(best_labels, (weights[words, best] / totals).tolist(), strict=True))
        weights[words, best] = -1
    ranked_labels = list(zip(*ranks, strict=True))
    attachments: list[Attachment] = []
    for start, end in pairwise(compute_boundaries(lengths).tolist()):
        tree = decode_positions(ranked_labels[start:end], tags[start:end], labels.root_relation)
        if constraints is not None:
            tree = _repair_tree(tree, constraints.take(slice(start, end)), labels.root_relation)
        attachments += tree
    heads, relations, probabilities = zip(*attachments, strict=True)
    return np.array(heads, np.intp), list(relations), np.array(probabilities, np.float64)


def _repair_tree(
    tree: list[Attachment], constraints: ArcConstraints, root_relation: str
) -> list[Attachment]:
    """Return the tree that obeys `constraints` and retains the most probable arcs of `tree`."""
    positions = np.arange(len(tree))
    arcs = np.zeros((len(tree), len(tree)), np.float32)
    original_heads = encode_heads(np.array([arc.head for arc in tree]), positions)
    arcs[positions, original_heads] = [1 + arc.probability for arc in tree]
    constraints.apply(arcs, positions, positions)
    heads = decode_heads(np.array(decode_mst(arcs)), positions).tolist()
    repaired = []
    for arc, head, required_head in zip(tree, heads, constraints.heads.tolist(), strict=True):
        relation = root_relation if not head else arc.relation if arc.head else "dep"
        probability = 1.0 if required_head != NO_HEAD else arc.probability * (head == arc.head)
        repaired.append(Attachment(head, relation, probability))
    return repaired
