"""The parser's feature templates, and the scores of a sentence's arcs and pairs of arcs.

A feature has consecutive weights: one shared by all relations, then one for each relation.
Nodes count from 1, with 0 for the root. `attributes` is one sentence's slice of an
`AttributeTable`, with its padding, so that row `PADDING - 1` is the root.
"""

from typing import NamedTuple

import numpy as np

from treestill.arrays import BoolArray, FloatArray, IndexArray, Int64Array, UInt32Array
from treestill.jit import jit_inline, jit_kernel
from treestill.perceptron.decoding import (
    INNER,
    NO_ARC,
    OUTER,
    SIBLING,
    ArcGraph,
    build_empty_graph,
    get_pair_row,
)
from treestill.perceptron.features import (
    PADDING,
    UPOS,
    compile_templates,
    extract_features,
    get_weight_index,
    mix_hash,
)

_PRUNER = """h.upos m.upos distance, h.xpos m.xpos, h.xpos m.upos distance, h.upos m.xpos distance
h.form m.upos, h.upos m.form distance, h.lemma m.lemma, h.form distance
h.upos h+1.upos m-1.upos m.upos, h-1.upos h.upos m-1.upos m.upos
h.upos h+1.upos m.upos m+1.upos, h-1.upos h.upos m.upos m+1.upos
h.supertag m.supertag, h.upos m.supertag distance, h.supertag m.upos distance
"""
PRUNER_TEMPLATES = compile_templates(_PRUNER, seed=4)
ARC_TEMPLATES = compile_templates(
    _PRUNER
    + """h.upos m.upos, m.upos, m.upos distance, m.form, m.lemma m.upos, m.xpos, m.feats m.upos
    h.upos, h.lemma h.upos, h.xpos, h.form m.form, h.lemma m.upos, h.lemma m.xpos, h.xpos m.lemma
    h.upos m.lemma, h.feats m.feats h.upos m.upos, h.lemma m.upos distance, m.suffix3 h.upos
    h.upos m-1.upos m.upos, h.upos m.upos m+1.upos, h-1.upos h.upos m.upos, h.upos h+1.upos m.upos
    h.upos m-1.form m.upos, h.upos m.upos m+1.form, h-1.form h.upos m.upos, h.upos h+1.form m.upos
    h.lemma m-1.form, h.upos m-2.upos m-1.upos m.upos, h.upos m.upos m+1.upos m+2.upos
    h.upos m-1.upos m.upos distance, h.upos h+1.upos m.upos distance, m-1.upos m.form m+1.upos
    h-1.upos h.upos m.upos distance, h.upos m.upos m+1.upos distance, h.suffix2 m.suffix2
    m.supertag, m.supertag m.lemma, h.upos m-1.supertag m.upos, h.upos m.upos m+1.supertag
    h+1.supertag h.upos m.upos, h-1.supertag h.upos m.upos, h.lemma m.supertag""",
    seed=5,
)
PAIR_TEMPLATES = compile_templates(
    """h.upos m.upos c.upos, m.upos c.upos distance, h.upos c.upos, m.xpos c.xpos, h.xpos c.xpos
    m.lemma c.upos, m.upos c.form, m.lemma c.lemma, h.lemma c.lemma, h.upos m.upos c.form
    h.lemma m.upos c.upos, h.upos m.form c.upos, h.upos m.upos c.upos c+1.upos
    h.upos m.upos c-1.upos c.upos, h.upos m.upos c.supertag, m.supertag c.supertag""",
    seed=6,
)
MAX_FEATURES = 128
"""The limit for one factor: its templates, and each distinct tag between head and dependent."""
ROOT_RELATION_ID = 0
_MASKED_ARC_SCORE = -1e4
_MASKED_RELATION_SCORE = -1e5
_MAX_ARC_LENGTH = 150
"""The pruner masks longer arcs."""
_ROOT_ROW = PADDING - 1
_ABSENT_WORD_ROW = 1
"""A padding row whose neighbours are padding too."""


class CostAugmentation(NamedTuple):
    """Costs that are added to the scores of incorrect arcs, for loss-augmented decoding.

    Attributes:
        gold_heads: [node] head nodes.
        gold_relations: [node] relation ids.
        head_cost: Added to an arc with an incorrect head.
        relation_cost: Added to an arc with the correct head and an incorrect relation.
    """

    gold_heads: IndexArray
    gold_relations: IndexArray
    head_cost: float
    relation_cost: float


def build_zero_costs(node_count: int) -> CostAugmentation:
    """Build the costs for prediction, which leave all scores unchanged."""
    zeros = np.zeros(node_count, np.intp)
    return CostAugmentation(zeros, zeros, head_cost=0.0, relation_cost=0.0)


@jit_inline
def _bucket_distance(first: int, second: int) -> int:
    distance = abs(first - second)
    if distance <= 5:
        return distance
    return 6 if distance <= 7 else 7 if distance <= 10 else 8 if distance <= 20 else 9


@jit_inline
def _get_direction(head: int, dependent: int) -> int:
    """Return 0 for an arc to the left, 1 for an arc to the right and 2 for the root's arc."""
    return 2 if head == 0 else int(head < dependent)


@jit_inline
def extract_arc_features(
    features: IndexArray, templates: Int64Array, attributes: UInt32Array, head: int, dependent: int
) -> int:
    """Write the weight indices of an arc's features to `features`, and return their count."""
    head_row, dependent_row = head + _ROOT_ROW, dependent + _ROOT_ROW
    direction, distance = _get_direction(head, dependent), _bucket_distance(head, dependent)
    count = extract_features(
        features, templates, attributes, head_row, dependent_row, dependent_row, direction, distance
    )
    if head == 0:
        return count
    # One more feature for each distinct UPOS between the two words.
    arc_hash = mix_hash(np.uint64(direction + 77), attributes[head_row, UPOS])
    arc_hash = mix_hash(arc_hash, attributes[dependent_row, UPOS])
    seen_tags = 0
    for row in range(min(head_row, dependent_row) + 1, max(head_row, dependent_row)):
        tag_bit = 1 << (attributes[row, UPOS] % 61)
        if not seen_tags & tag_bit:
            seen_tags |= tag_bit
            features[count] = get_weight_index(mix_hash(arc_hash, attributes[row, UPOS]))
            count += 1
    return count


@jit_inline
def extract_pair_features(
    features: IndexArray,
    attributes: UInt32Array,
    head: int,
    dependent: int,
    factor: int,
    third_word: int,
) -> int:
    """Write the weight indices of a pair factor's features to `features`; return their count.

    `third_word` is the sibling or grandchild, or 0 if there is none.
    """
    context = 4 * factor + _get_direction(head, dependent)
    distance = _bucket_distance(dependent, third_word) if third_word else 0
    head_row, dependent_row = head + _ROOT_ROW, dependent + _ROOT_ROW
    third_row = third_word + _ROOT_ROW if third_word else _ABSENT_WORD_ROW
    return extract_features(
        features, PAIR_TEMPLATES, attributes, head_row, dependent_row, third_row, context, distance
    )


@jit_kernel
def score_unlabelled_arcs(
    weights: FloatArray, attributes: UInt32Array, word_count: int
) -> FloatArray:
    """Return the pruner's first-order [dependent, head] scores."""
    scores = np.full((word_count + 1, word_count + 1), _MASKED_ARC_SCORE, np.float32)
    features = np.empty(MAX_FEATURES, np.intp)
    for word in range(1, word_count + 1):
        for head in range(word_count + 1):
            if head != word and (head == 0 or abs(head - word) <= _MAX_ARC_LENGTH):
                count = extract_arc_features(features, PRUNER_TEMPLATES, attributes, head, word)
                score = np.float32(0)
                for index in range(count):
                    score += weights[features[index]]
                scores[word, head] = score
    return scores


@jit_kernel
def prune_arcs(scores: FloatArray, head_count: int) -> BoolArray:
    """Return a [head, dependent] mask of each word's best `head_count` heads.

    Arcs between adjacent words and the best root arc are added, so that a projective tree exists.
    """
    node_count = len(scores)
    arc_mask = np.zeros((node_count, node_count), np.bool_)
    for word in range(1, node_count):
        for head in np.argsort(-scores[word], kind="mergesort")[: min(head_count, node_count - 1)]:
            arc_mask[head, word] = True
        if word > 1:
            arc_mask[word - 1, word] = arc_mask[word, word - 1] = True
    arc_mask[0, scores[1:, 0].argmax() + 1] = True
    return arc_mask


@jit_inline
def _forms_pair_factor(head: int, dependent: int, factor: int, third_word: int) -> bool:
    """Return whether `third_word` is on the side of the arc that `factor` describes."""
    if factor == SIBLING:
        return head != 0 and min(head, dependent) < third_word < max(head, dependent)
    is_inner = (third_word < dependent) == (head < dependent)
    return third_word != head and is_inner == (factor == INNER)


@jit_inline
def _score_pair_factors(
    graph: ArcGraph,
    arc: int,
    relations: IndexArray,
    weights: FloatArray,
    attributes: UInt32Array,
    features: IndexArray,
) -> None:
    """Fill the rows of `pair_score` for `arc`, whose candidate labels are `relations`."""
    head, dependent = graph.head[arc], graph.dependent[arc]
    for factor in (SIBLING, INNER, OUTER):
        node = head if factor == SIBLING else dependent
        # The extra first iteration scores the factor without a second arc.
        for index in range(graph.first_arc[node] - 1, graph.first_arc[node + 1]):
            second_arc, third_word = NO_ARC, 0
            if index >= graph.first_arc[node]:
                second_arc, third_word = index, graph.dependent[index]
                if not _forms_pair_factor(head, dependent, factor, third_word):
                    continue
            row = get_pair_row(graph, arc, factor, second_arc)
            count = extract_pair_features(features, attributes, head, dependent, factor, third_word)
            for label in range(len(relations)):
                offset, score = 1 + relations[label], np.float32(0)
                for feature in range(count):
                    score += weights[features[feature]] + weights[features[feature] + offset]
                graph.pair_score[row, label] = score


@jit_kernel
def score_graph(
    weights: FloatArray,
    attributes: UInt32Array,
    arc_mask: BoolArray,
    relation_count: int,
    label_count: int,
    costs: CostAugmentation,
) -> tuple[ArcGraph, IndexArray]:
    """Score the arcs in `arc_mask`, keeping the best `label_count` relations of each.

    Returns:
        The graph, and the [arc, label] relation id of each candidate label.
    """
    graph = build_empty_graph(arc_mask, label_count)
    candidates = np.zeros((len(graph.head), label_count), np.intp)
    features = np.empty(MAX_FEATURES, np.intp)
    sums = np.empty(relation_count + 1, np.float32)
    for arc in range(len(graph.head)):
        head, word = graph.head[arc], graph.dependent[arc]
        sums[:] = 0
        for index in range(extract_arc_features(features, ARC_TEMPLATES, attributes, head, word)):
            feature_weights = weights[features[index] : features[index] + len(sums)]
            for offset in range(len(sums)):
                sums[offset] += feature_weights[offset]
        relation_scores = sums[1:]
        for relation in range(relation_count):
            if (relation == ROOT_RELATION_ID) != (head == 0):
                relation_scores[relation] = _MASKED_RELATION_SCORE
            elif head != costs.gold_heads[word]:
                relation_scores[relation] += costs.head_cost
            elif relation != costs.gold_relations[word]:
                relation_scores[relation] += costs.relation_cost
        for label in range(label_count):
            best_relation = relation_scores.argmax()
            candidates[arc, label] = best_relation
            graph.score[arc, label] = sums[0] + relation_scores[best_relation]
            relation_scores[best_relation] = _MASKED_RELATION_SCORE
        _score_pair_factors(graph, arc, candidates[arc], weights, attributes, features)
    return graph, candidates
