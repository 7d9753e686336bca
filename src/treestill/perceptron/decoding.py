"""Second-order decoding: the projective chart of Carreras (2007), then hill climbing.

Node 0 is the root and has one dependent. For each candidate label, the score of an arc is the sum
of four factors: the arc alone; the arc with its SIBLING, the nearest dependent of the head between
the two nodes; and the arc with the dependent's outermost child on the INNER side (toward the head)
and on the OUTER side.

A tree is an array that holds, for each node, the index of its incoming arc in the `ArcGraph`.
"""

from typing import NamedTuple

import numpy as np

from treestill.arrays import BoolArray, FloatArray, IndexArray
from treestill.jit import jit_inline, jit_kernel

SIBLING, INNER, OUTER = 0, 1, 2
"""The factors that score a pair of arcs."""
NO_ARC = -1
_PAIR_FACTOR_COUNT = 3
_MAX_MOVES = 50


class ArcGraph(NamedTuple):
    """The candidate arcs of a sentence, sorted by head and then dependent, with their scores.

    Attributes:
        head: [arc] head nodes.
        dependent: [arc] dependent nodes.
        first_arc: [node + 1] offsets: the arcs from `h` are `first_arc[h] : first_arc[h + 1]`.
        score: [arc, label] first-order scores.
        pair_offset: [arc + 1] offsets into `pair_score`. The rows of an arc are: one for each
            pair factor without a second arc, then one for each arc from its head, then one for
            each arc from its dependent.
        pair_score: [row, label] second-order scores; see `get_pair_row`.
    """

    head: IndexArray
    dependent: IndexArray
    first_arc: IndexArray
    score: FloatArray
    pair_offset: IndexArray
    pair_score: FloatArray


@jit_kernel
def build_empty_graph(arc_mask: BoolArray, label_count: int) -> ArcGraph:
    """Build the graph of the arcs in a [head, dependent] mask, with all scores zero."""
    head, dependent = np.nonzero(arc_mask)
    first_arc = np.searchsorted(head, np.arange(len(arc_mask) + 1))
    degree = first_arc[1:] - first_arc[:-1]
    pair_offset = np.zeros(len(head) + 1, np.intp)
    pair_offset[1:] = (degree[head] + degree[dependent] + _PAIR_FACTOR_COUNT).cumsum()
    score = np.zeros((len(head), label_count), np.float32)
    pair_score = np.zeros((pair_offset[-1], label_count), np.float32)
    return ArcGraph(head.copy(), dependent.copy(), first_arc, score, pair_offset, pair_score)


@jit_inline
def get_pair_row(graph: ArcGraph, arc: int, factor: int, second_arc: int) -> int:
    """Return the row of `pair_score` for `arc` with `second_arc` (or NO_ARC) in `factor`."""
    first_row = int(graph.pair_offset[arc])
    head = graph.head[arc]
    if second_arc == NO_ARC:
        return first_row + factor
    if factor == SIBLING:
        return int(first_row + _PAIR_FACTOR_COUNT + second_arc - graph.first_arc[head])
    return int(graph.pair_offset[arc + 1] - graph.first_arc[graph.dependent[arc] + 1] + second_arc)


@jit_inline
def _find_best_half(
    graph: ArcGraph, complete: FloatArray, arc: int, label: int, factor: int, node: int, end: int
) -> tuple[float, int]:
    """Return the score and outermost arc of the best half subtree from `node` out to `end`.

    The score includes the `factor` that pairs the outermost arc with `arc`.
    """
    if end == node:
        return graph.pair_score[get_pair_row(graph, arc, factor, NO_ARC), label], NO_ARC
    best_score, best_arc = -np.inf, NO_ARC
    low, high = (node + 1, end) if end > node else (end, node - 1)
    base_row = get_pair_row(graph, arc, factor, 0)
    for child_arc in range(graph.first_arc[node], graph.first_arc[node + 1]):
        if low <= graph.dependent[child_arc] <= high:
            score = complete[child_arc, end] + graph.pair_score[base_row + child_arc, label]
            if score > best_score:
                best_score, best_arc = score, child_arc
    return best_score, best_arc


@jit_inline
def _find_best_split(
    graph: ArcGraph, complete: FloatArray, arc: int, label: int
) -> tuple[float, int]:
    """Return the best score of the incomplete span of `arc`, and the end of the head's half."""
    head, dependent = graph.head[arc], graph.dependent[arc]
    step = 1 if dependent > head else -1
    best_score, best_split = -np.inf, head
    for split in range(head, dependent if head else 1, step):
        score = _find_best_half(graph, complete, arc, label, SIBLING, head, split)[0]
        if score > -np.inf:
            score += _find_best_half(graph, complete, arc, label, INNER, dependent, split + step)[0]
            if score > best_score:
                best_score, best_split = score, split
    return best_score + graph.score[arc, label], best_split


@jit_kernel
def decode_projective(graph: ArcGraph) -> IndexArray:
    """Return the highest-scoring projective tree. `graph` must contain one."""
    node_count = len(graph.first_arc) - 1
    arc_count, label_count = graph.score.shape
    # complete[arc, end]: the head's half subtree out to `end`, with `arc` as its outermost arc.
    complete = np.full((arc_count, node_count), -np.inf, np.float32)
    complete_label = np.zeros((arc_count, node_count), np.int8)
    # incomplete[arc, label]: the arc and everything between its two nodes.
    incomplete = np.full((arc_count, label_count), -np.inf, np.float32)
    splits = np.zeros((arc_count, label_count), np.intp)
    for width in range(1, node_count):
        for arc in range(arc_count):
            head, dependent = graph.head[arc], graph.dependent[arc]
            end = head + width if dependent > head else head - width
            if abs(dependent - head) > width or not 0 < end < node_count:
                continue
            if head == 0 and end < node_count - 1:  # the root's only arc spans the sentence
                continue
            for label in range(label_count):
                if end == dependent or head == 0:
                    inner_score, splits[arc, label] = _find_best_split(graph, complete, arc, label)
                    incomplete[arc, label] = inner_score
                outer_score = _find_best_half(graph, complete, arc, label, OUTER, dependent, end)[0]
                if incomplete[arc, label] + outer_score > complete[arc, end]:
                    complete[arc, end] = incomplete[arc, label] + outer_score
                    complete_label[arc, end] = label

    tree = np.full(node_count, NO_ARC, np.intp)
    root_arc = int(complete[: graph.first_arc[1], node_count - 1].argmax())
    stack = [(root_arc, node_count - 1)]
    while stack:
        arc, end = stack.pop()
        head, dependent, label = graph.head[arc], graph.dependent[arc], complete_label[arc, end]
        tree[dependent] = arc
        split = splits[arc, label]
        step = 1 if dependent > head else -1
        halves = (SIBLING, head, split), (INNER, dependent, split + step), (OUTER, dependent, end)
        for factor, node, half_end in halves:
            if half_end != node:
                child_arc = _find_best_half(graph, complete, arc, label, factor, node, half_end)[1]
                stack.append((child_arc, half_end))
    return tree


@jit_inline
def find_paired_arcs(graph: ArcGraph, tree: IndexArray, node: int) -> tuple[int, int, int]:
    """Return the SIBLING, INNER and OUTER arcs of the arc into `node`, each NO_ARC if absent."""
    head = graph.head[tree[node]]
    sibling = leftmost = rightmost = NO_ARC
    for arc in range(graph.first_arc[head], graph.first_arc[head + 1]):
        word = graph.dependent[arc]
        if tree[word] == arc and (head < word < node or (node < word < head and sibling == NO_ARC)):
            sibling = arc
    for arc in range(graph.first_arc[node], graph.first_arc[node + 1]):
        word = graph.dependent[arc]
        if tree[word] == arc:
            if word > node:
                rightmost = arc
            elif leftmost == NO_ARC:
                leftmost = arc
    return (sibling, leftmost, rightmost) if head < node else (sibling, rightmost, leftmost)


@jit_kernel
def find_best_label(graph: ArcGraph, tree: IndexArray, node: int) -> tuple[float, int]:
    """Return the best score of the arc into `node` within `tree`, and the label that gives it."""
    arc = tree[node]
    sibling, inner, outer = find_paired_arcs(graph, tree, node)
    rows = (
        get_pair_row(graph, arc, SIBLING, sibling),
        get_pair_row(graph, arc, INNER, inner),
        get_pair_row(graph, arc, OUTER, outer),
    )
    best_score, best_label = -np.inf, 0
    for label in range(graph.score.shape[1]):
        score = graph.score[arc, label]
        for row in rows:
            score += graph.pair_score[row, label]
        if score > best_score:
            best_score, best_label = score, label
    return best_score, best_label


@jit_inline
def _find_next_sibling(graph: ArcGraph, tree: IndexArray, arc: int) -> int:
    """Return the head's next dependent in `tree` beyond the dependent of `arc`, or 0."""
    head = graph.head[arc]
    step = 1 if graph.dependent[arc] > head else -1
    stop = graph.first_arc[head + 1] if step > 0 else graph.first_arc[head] - 1
    for next_arc in range(arc + step, stop, step):
        if tree[graph.dependent[next_arc]] == next_arc:
            return int(graph.dependent[next_arc])
    return 0


@jit_inline
def _creates_cycle(graph: ArcGraph, tree: IndexArray, arc: int) -> bool:
    """Return whether the head of `arc` is a descendant of its dependent in `tree`."""
    ancestor = graph.head[arc]
    while ancestor and ancestor != graph.dependent[arc]:
        ancestor = graph.head[tree[ancestor]]
    return bool(ancestor)


@jit_kernel
def hill_climb_tree(graph: ArcGraph, tree: IndexArray, threshold: float) -> None:
    """Apply the best change of one head to `tree`, while the score gains more than `threshold`.

    This step produces the non-projective arcs (McDonald and Pereira 2006).
    """
    node_scores = np.zeros(len(tree))
    for _ in range(_MAX_MOVES):
        for node in range(1, len(tree)):
            node_scores[node] = find_best_label(graph, tree, node)[0]
        best_gain, best_arc = threshold, NO_ARC
        for arc in range(graph.first_arc[1], len(graph.head)):
            node = graph.dependent[arc]
            old_arc = tree[node]
            if arc == old_arc or _creates_cycle(graph, tree, arc):
                continue
            old_head, new_head = graph.head[old_arc], graph.head[arc]
            old_sibling = _find_next_sibling(graph, tree, old_arc)
            new_sibling = _find_next_sibling(graph, tree, arc)
            # Only these nodes have a factor that contains the old or the new arc.
            affected_nodes = (
                node,
                old_head,
                new_head,
                0 if old_sibling == new_head else old_sibling,
                0 if new_sibling == old_head else new_sibling,
            )
            tree[node] = arc
            gain = 0.0
            for affected in affected_nodes:
                if affected:
                    gain += find_best_label(graph, tree, affected)[0] - node_scores[affected]
            tree[node] = old_arc
            if gain > best_gain:
                best_gain, best_arc = gain, arc
        if best_arc == NO_ARC:
            return
        tree[graph.dependent[best_arc]] = best_arc


@jit_kernel
def find_tree_arcs(graph: ArcGraph, heads: IndexArray) -> IndexArray:
    """Convert the head of each node to a tree. `graph` must contain all its arcs."""
    tree = np.full(len(heads), NO_ARC, np.intp)
    for arc in range(len(graph.head)):
        if heads[graph.dependent[arc]] == graph.head[arc]:
            tree[graph.dependent[arc]] = arc
    return tree


@jit_kernel
def decode_relations(graph: ArcGraph, tree: IndexArray, candidates: IndexArray) -> IndexArray:
    """Return the best relation id of each node in `tree`, from the [arc, label] `candidates`."""
    relations = np.zeros(len(tree), np.intp)
    for node in range(1, len(tree)):
        relations[node] = candidates[tree[node], find_best_label(graph, tree, node)[1]]
    return relations
