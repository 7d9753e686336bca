"""Passive-aggressive updates for the pruner and the second-order parser.

The kernels take the arrays of an `AveragedWeights`, and the current step number.
"""

from typing import NamedTuple

import numpy as np

from treestill.arrays import Float64Array, FloatArray, IndexArray, UInt32Array
from treestill.jit import jit_kernel
from treestill.perceptron.decoding import INNER, NO_ARC, OUTER, SIBLING, ArcGraph, find_paired_arcs
from treestill.perceptron.factors import (
    ARC_TEMPLATES,
    MAX_FEATURES,
    PRUNER_TEMPLATES,
    extract_arc_features,
    extract_pair_features,
    score_unlabelled_arcs,
)
from treestill.perceptron.weights import update_weight

HEAD_COST = 1.0
"""The loss for a word with an incorrect head."""
RELATION_COST = 0.5
"""The loss for a word with the correct head and an incorrect relation."""
_ARC_FACTOR = -1


class LabelledTree(NamedTuple):
    """The incoming arc and the relation id of each node of an `ArcGraph`."""

    arcs: IndexArray
    relations: IndexArray


@jit_kernel
def update_passive_aggressive(
    weights: FloatArray,
    update_sums: Float64Array,
    step: int,
    gold_features: IndexArray,
    predicted_features: IndexArray,
    margin: float,
) -> None:
    """Apply the smallest update that scores `gold_features` `margin` above `predicted_features`."""
    # Sorting brings equal features together. The lowest bit of a key tells whether it is gold.
    keys = np.sort(np.concatenate((2 * gold_features + 1, 2 * predicted_features)))
    indices, differences = np.empty(len(keys), np.intp), np.zeros(len(keys))
    count = 0
    for key in keys:
        if not count or indices[count - 1] != key >> 1:
            indices[count] = key >> 1
            count += 1
        differences[count - 1] += 1 if key & 1 else -1
    squared_norm = (differences**2).sum()
    loss = margin - (weights[indices[:count]] * differences[:count]).sum()
    if squared_norm and loss > 0:
        for position in range(count):
            if differences[position]:
                delta = differences[position] * loss / squared_norm
                update_weight(weights, update_sums, indices[position], delta, step)


@jit_kernel
def update_pruner(
    weights: FloatArray,
    update_sums: Float64Array,
    step: int,
    attributes: UInt32Array,
    gold_heads: IndexArray,
) -> None:
    """Separate each word's gold head from its best alternative by a margin of `HEAD_COST`."""
    scores = score_unlabelled_arcs(weights, attributes, len(gold_heads) - 1)
    gold, alternative = np.empty(MAX_FEATURES, np.intp), np.empty(MAX_FEATURES, np.intp)
    for word in range(1, len(gold_heads)):
        gold_head = gold_heads[word]
        gold_score = scores[word, gold_head]
        scores[word, gold_head] = scores[word, word] = -np.inf
        alternative_head = int(scores[word].argmax())
        if scores[word, alternative_head] + HEAD_COST > gold_score:
            gold_count = extract_arc_features(gold, PRUNER_TEMPLATES, attributes, gold_head, word)
            alternative_count = extract_arc_features(
                alternative, PRUNER_TEMPLATES, attributes, alternative_head, word
            )
            update_passive_aggressive(
                weights,
                update_sums,
                step,
                gold[:gold_count],
                alternative[:alternative_count],
                HEAD_COST,
            )


@jit_kernel
def _extract_differing_features(
    graph: ArcGraph, attributes: UInt32Array, tree: LabelledTree, reference: LabelledTree
) -> IndexArray:
    """Return the weight indices of the factors that are in `tree` and not in `reference`."""
    indices, index_count = np.empty(4 * MAX_FEATURES * len(tree.arcs), np.intp), 0
    features = np.empty(MAX_FEATURES, np.intp)
    for word in range(1, len(tree.arcs)):
        arc, relation = tree.arcs[word], tree.relations[word]
        head = graph.head[arc]
        is_shared_arc = arc == reference.arcs[word] and relation == reference.relations[word]
        paired_arcs = find_paired_arcs(graph, tree.arcs, word)
        reference_arcs = find_paired_arcs(graph, reference.arcs, word)
        for factor in (_ARC_FACTOR, SIBLING, INNER, OUTER):
            if factor == _ARC_FACTOR:
                if is_shared_arc:
                    continue
                count = extract_arc_features(features, ARC_TEMPLATES, attributes, head, word)
            else:
                second_arc = paired_arcs[factor]
                if is_shared_arc and second_arc == reference_arcs[factor]:
                    continue
                third_word = 0 if second_arc == NO_ARC else graph.dependent[second_arc]
                count = extract_pair_features(features, attributes, head, word, factor, third_word)
            for feature in features[:count]:
                indices[index_count] = feature
                indices[index_count + 1] = feature + 1 + relation
                index_count += 2
    return indices[:index_count]


@jit_kernel
def update_parser(
    weights: FloatArray,
    update_sums: Float64Array,
    step: int,
    graph: ArcGraph,
    attributes: UInt32Array,
    gold: LabelledTree,
    predicted: LabelledTree,
) -> None:
    """Separate the `gold` tree from the `predicted` one by the cost of the latter's errors."""
    is_attached = gold.arcs == predicted.arcs
    is_mislabelled = is_attached & (gold.relations != predicted.relations)
    cost = HEAD_COST * (~is_attached).sum() + RELATION_COST * is_mislabelled.sum()
    if cost:
        gold_features = _extract_differing_features(graph, attributes, gold, predicted)
        predicted_features = _extract_differing_features(graph, attributes, predicted, gold)
        update_passive_aggressive(
            weights, update_sums, step, gold_features, predicted_features, cost
        )
