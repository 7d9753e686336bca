"""Matching the edges of enhanced dependency graphs (DEPS), for ELAS and EULAS."""

from typing import NamedTuple

import numpy as np

from treestill.arrays import IndexArray
from treestill.corpus.block import compute_boundaries
from treestill.corpus.column import Column
from treestill.corpus.misc import BLANK
from treestill.evaluation.alignment import UNALIGNED, Alignment, encode_jointly, expand_ranges
from treestill.evaluation.flat_corpus import ROOT, UNATTACHED, FlatCorpus

_MAX_HEAD_DIGITS = 9


class Edges(NamedTuple):
    """The enhanced edges of a corpus, except those from empty nodes.

    Attributes:
        dependents: [edge] word indices.
        heads: [edge] word indices, `ROOT`, or `UNATTACHED` for an id outside the sentence.
        labels: [edge] relations, or paths of them such as `conj:and>obj`.
    """

    dependents: IndexArray
    heads: IndexArray
    labels: Column

    def remove_subtypes(self) -> Edges:
        """Return the edges with only the universal part of each relation."""
        return self._replace(labels=self.labels.map_strings(_remove_subtypes))


def has_enhanced_graph(corpus: FlatCorpus) -> bool:
    """Return whether any word has DEPS."""
    return not corpus.block.deps.equals(BLANK).all()


def extract_edges(corpus: FlatCorpus) -> Edges:
    """Parse the DEPS column, each distinct cell once."""
    block = corpus.block
    head_ids, labels, edge_counts = [], [], []
    for cell in block.deps.values.tolist():
        edge_count = 0
        for edge in cell.split("|"):
            head, _, label = edge.partition(":")
            if head.isdecimal() and len(head) <= _MAX_HEAD_DIGITS:
                head_ids.append(int(head))
                labels.append(label)
                edge_count += 1
        edge_counts.append(edge_count)
    cell_offsets = compute_boundaries(edge_counts)
    word_edge_counts = np.diff(cell_offsets)[block.deps.ids]
    edges = expand_ranges(cell_offsets[block.deps.ids], word_edge_counts)
    dependents = np.arange(len(corpus)).repeat(word_edge_counts)
    edge_head_ids = np.array(head_ids, np.intp)[edges]
    sentences = block.sentence_indices[dependents]
    heads = np.where(edge_head_ids == 0, ROOT, block.boundaries[sentences] + edge_head_ids - 1)
    heads[edge_head_ids > block.lengths[sentences]] = UNATTACHED
    return Edges(dependents, heads, Column.from_cells(labels).take(edges))


def count_matching_edges(alignment: Alignment, gold: Edges, system: Edges) -> int:
    """Count the pairs of a gold and a system edge with aligned ends and equal labels."""
    gold_labels, system_labels = encode_jointly(gold.labels, system.labels)
    block = alignment.gold.block
    head_id_count = int(block.lengths.max()) + 1

    def compute_keys(dependents: IndexArray, heads: IndexArray, labels: IndexArray) -> IndexArray:
        """Return one integer for each edge that is possible in the gold corpus."""
        sentences = block.sentence_indices[dependents.clip(min=0)]
        head_ids = np.where(heads == ROOT, 0, heads - block.boundaries[sentences] + 1)
        is_possible = (heads == ROOT) | ((head_ids > 0) & (head_ids <= block.lengths[sentences]))
        is_possible &= (dependents != UNALIGNED) & (labels >= 0)
        arc_keys = dependents * head_id_count + head_ids
        keys: IndexArray = (arc_keys * len(gold.labels.values) + labels)[is_possible]
        return keys

    gold_keys = np.sort(compute_keys(gold.dependents, gold.heads, gold_labels))
    system_keys = compute_keys(
        alignment.system_to_gold[system.dependents],
        alignment.map_heads_to_gold(system.heads),
        system_labels,
    )
    counts = gold_keys.searchsorted(system_keys, "right") - gold_keys.searchsorted(system_keys)
    return int(counts.sum())


def _remove_subtypes(label: str) -> str:
    return ">".join(relation.partition(":")[0] for relation in label.split(">"))
