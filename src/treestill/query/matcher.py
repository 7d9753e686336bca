"""Pattern matching by array joins over all the sentences of a block at once.

The partial matches are a table with a column for each bound variable. A join gives each row a
range in a sorted array of candidates, and expands the ranges in chunks of bounded size, depth
first. Memory use is therefore independent of the number of matches.
"""

import operator
from collections.abc import Callable, Iterator

import numpy as np

from treestill.arrays import BoolArray, Float64Array, IndexArray
from treestill.query.graph import NO_NODE, Graph, expand_ranges
from treestill.query.planning import JoinPlan, JoinStep, plan_joins
from treestill.query.request import (
    SENTENCE,
    Comparison,
    DependentTest,
    Distance,
    Dominance,
    Edge,
    Feature,
    FeatureTest,
    JoinConstraint,
    Operator,
    Request,
    SpanRelation,
    UnaryConstraint,
)

MAX_CANDIDATES = 50_000_000
"""The most partial matches that are tried in one sentence: enough for all pairs of 5,000 words."""

_CHUNK_ROWS = 1 << 15
_ROW = "(row)"
"""The column that links the rows of a `with` or `without` item to the match that they extend."""
_OPERATORS: dict[Operator, Callable[[Float64Array, Float64Array], BoolArray]] = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

type Bindings = dict[str, IndexArray]
"""For each variable, the graph node that it is bound to in each match."""


class Matcher:
    """A request with its join plans."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self._plan = plan_joins(request.pattern, [SENTENCE])
        nodes = [SENTENCE, *request.pattern.nodes]
        self._required = [plan_joins(pattern, nodes) for pattern in request.required]
        self._forbidden = [plan_joins(pattern, nodes) for pattern in request.forbidden]

    def find_matches(self, graph: Graph) -> Iterator[Bindings]:
        """Yield all matches in non-empty chunks, in the order of their sentences.

        Raises:
            TreestillError: A sentence has more than `MAX_CANDIDATES` partial matches.
        """
        candidate_counts = np.zeros(graph.sentence_count)
        join = _Join(self._plan, graph, candidate_counts)
        required = [_Join(plan, graph, candidate_counts) for plan in self._required]
        forbidden = [_Join(plan, graph, candidate_counts) for plan in self._forbidden]
        for matches in join.extend_rows({SENTENCE: graph.anchors}):
            for extension in required:
                matches = _select_rows(matches, extension.test_rows(matches))
            for extension in forbidden:
                matches = _select_rows(matches, ~extension.test_rows(matches))
            if len(matches[SENTENCE]):
                yield matches


class _Join:
    """Runs one plan on one graph, and adds the work for each sentence to `candidate_counts`."""

    def __init__(self, plan: JoinPlan, graph: Graph, candidate_counts: Float64Array) -> None:
        self.plan = plan
        self.graph = graph
        self.candidate_counts = candidate_counts
        self.masks: dict[str, BoolArray] = {}
        """For each variable that has tests, the graph nodes that pass them."""
        for test in plan.pattern.tests:
            mask = _evaluate_unary_constraint(test, graph)
            self.masks[test.node] = (
                mask & self.masks[test.node] if test.node in self.masks else mask
            )
        self.candidates = {step.node: self._sort_candidates(step) for step in plan.steps}

    def extend_rows(self, rows: Bindings) -> Iterator[Bindings]:
        """Yield, in chunks, all the extensions of `rows` that match the pattern."""
        graph = self.graph
        is_viable = np.ones(len(rows[SENTENCE]), bool)
        for node, mask in self.masks.items():
            if node in rows:
                is_viable &= mask[rows[node]]
            else:
                has_candidate = graph.test_any_node(mask)
                is_viable &= has_candidate[graph.sentence_indices[rows[SENTENCE]]]
        for constraint in self.plan.constraints:
            is_viable &= _evaluate_constraint(constraint, rows, graph)
        return self._run_steps(_select_rows(rows, is_viable), 0)

    def test_rows(self, rows: Bindings) -> BoolArray:
        """Return for each row whether it has an extension that matches the pattern."""
        has_extension = np.zeros(len(rows[SENTENCE]), bool)
        for extensions in self.extend_rows(rows | {_ROW: np.arange(len(has_extension))}):
            has_extension[extensions[_ROW]] = True
        return has_extension

    def _run_steps(self, rows: Bindings, step_index: int) -> Iterator[Bindings]:
        if not len(rows[SENTENCE]):
            return
        if step_index == len(self.plan.steps):
            yield rows
            return
        step = self.plan.steps[step_index]
        candidates, keys = self.candidates[step.node]
        starts, stops = np.searchsorted(keys, self._find_key_ranges(step, rows))
        counts = np.maximum(stops - starts, 0)
        self._count_candidates(rows, counts)
        for chunk in _split_rows(counts):
            row_indices, candidate_indices = expand_ranges(starts[chunk], counts[chunk])
            joined = _select_rows(rows, row_indices + chunk.start)
            joined[step.node] = candidates[candidate_indices]
            is_valid = np.ones(len(row_indices), bool)
            for other in step.distinct_from:
                is_valid &= joined[other] != joined[step.node]
            for constraint in step.constraints:
                is_valid &= _evaluate_constraint(constraint, joined, self.graph)
            yield from self._run_steps(_select_rows(joined, is_valid), step_index + 1)

    def _sort_candidates(self, step: JoinStep) -> tuple[IndexArray, IndexArray]:
        """Return the nodes that pass the tests of `step.node`, and their sorted join keys."""
        mask = self.masks.get(step.node)
        nodes = self.graph.nodes if mask is None else np.flatnonzero(mask)
        match step.link:
            case Edge((_, dependent)) if dependent == step.node:
                keys = self.graph.heads[nodes]
            case Dominance():
                keys = self.graph.subtrees.starts[nodes]
            case _:
                return nodes, nodes
        order = np.argsort(keys, kind="stable")
        return nodes[order], keys[order]

    def _find_key_ranges(self, step: JoinStep, rows: Bindings) -> tuple[IndexArray, IndexArray]:
        """Return for each row the half-open range of the join keys of its candidates."""
        graph = self.graph
        match step.link:
            case Edge((head, dependent)):
                keys = rows[head] if dependent == step.node else graph.heads[rows[dependent]]
                return keys, keys + 1
            case Dominance((ancestor, _)):
                ancestors = rows[ancestor]
                return graph.subtrees.starts[ancestors] + 1, graph.subtrees.stops[ancestors]
        starts = rows[SENTENCE]
        stops = graph.sentence_stops[graph.sentence_indices[starts]]
        for origin, minimum, maximum in step.windows:
            starts = np.maximum(starts, rows[origin] + minimum)
            stops = np.minimum(stops, rows[origin] + maximum + 1)
        return starts, stops

    def _count_candidates(self, rows: Bindings, counts: IndexArray) -> None:
        graph = self.graph
        sentence_indices = graph.sentence_indices[rows[SENTENCE]]
        self.candidate_counts += np.bincount(sentence_indices, counts, graph.sentence_count)
        sentence_index = int(self.candidate_counts.argmax())
        if self.candidate_counts[sentence_index] > MAX_CANDIDATES:
            sentence = graph.block.get_sentence(sentence_index)
            raise sentence.build_error(
                f"the request has more than {MAX_CANDIDATES:,} partial matches in this sentence "
                f"of {len(sentence):,} words; connect its nodes with edges or restrict them"
            )


def _select_rows(rows: Bindings, selection: BoolArray | IndexArray) -> Bindings:
    return {node: column[selection] for node, column in rows.items()}


def _split_rows(counts: IndexArray) -> Iterator[slice]:
    """Yield runs of rows whose `counts` add up to at most `_CHUNK_ROWS`, or single rows."""
    totals = np.cumsum(counts)
    start = 0
    while start < len(counts):
        limit = totals[start] - counts[start] + _CHUNK_ROWS
        stop = max(start + 1, int(np.searchsorted(totals, limit, "right")))
        yield slice(start, stop)
        start = stop


def _evaluate_unary_constraint(constraint: UnaryConstraint, graph: Graph) -> BoolArray:
    """Return for each node of `graph` whether it satisfies `constraint`."""
    mask = np.zeros(graph.node_count, bool)
    if isinstance(constraint, DependentTest):
        heads = graph.heads[_evaluate_tests(constraint.tests, graph)]
        mask[heads[heads != NO_NODE]] = True
    else:
        for tests in constraint.alternatives:
            mask |= _evaluate_tests(tests, graph)
    return mask


def _evaluate_tests(tests: tuple[FeatureTest, ...], graph: Graph) -> BoolArray:
    mask = np.ones(graph.node_count, bool)
    for test in tests:
        codes, values = graph.get_feature(test.names)
        mask &= np.fromiter(map(test.accepts_value, values), bool, len(values))[codes]
    return mask


def _evaluate_constraint(constraint: JoinConstraint, rows: Bindings, graph: Graph) -> BoolArray:
    """Return for each row whether it satisfies `constraint`."""
    result: BoolArray
    match constraint:
        case Edge((head, dependent)):
            result = graph.heads[rows[dependent]] == rows[head]
        case Dominance((ancestor, descendant)):
            starts, stops = graph.subtrees
            rank = starts[rows[descendant]]
            result = (starts[rows[ancestor]] < rank) & (rank < stops[rows[ancestor]])
        case SpanRelation(kind, nodes):
            result = _compare_spans(kind, [rows[node] for node in nodes])
        case Comparison(Feature() as left, "=" | "<>" as symbol, Feature() as right):
            left_ids = graph.get_value_ids(left.names)[rows[left.node]]
            right_ids = graph.get_value_ids(right.names)[rows[right.node]]
            result = _compare_values(left_ids, symbol, right_ids)
        case Comparison(left_operand, symbol, right_operand):
            left_numbers = evaluate_number(left_operand, rows, graph)
            result = _compare_values(
                left_numbers, symbol, evaluate_number(right_operand, rows, graph)
            )
    return result


def evaluate_number(
    operand: Feature | Distance | float, rows: Bindings, graph: Graph
) -> Float64Array:
    """Return the value of `operand` in each row, or NaN where it is undefined or no number."""
    match operand:
        case Feature(node, names):
            return graph.get_numbers(names)[rows[node]]
        case Distance((first, second), is_absolute):
            delta = (rows[second] - rows[first]).astype(np.float64)
            return np.abs(delta) if is_absolute else delta
        case _:
            return np.full(len(rows[SENTENCE]), operand)


def _compare_values(left: Float64Array, symbol: Operator, right: Float64Array) -> BoolArray:
    return _OPERATORS[symbol](left, right) & ~np.isnan(left + right)


def _compare_spans(kind: str, endpoints: list[IndexArray]) -> BoolArray:
    """Compare the span between the first two `endpoints` with that between the last two."""
    left, right = np.sort(endpoints[:2], axis=0)
    other_left, other_right = np.sort(endpoints[2:], axis=0)
    is_disjoint: BoolArray = (right <= other_left) | (other_right <= left)
    if kind == "disjoint":
        return is_disjoint
    contains_other = (left <= other_left) & (other_right <= right)
    is_inside: BoolArray = (other_left <= left) & (right <= other_right)
    overlaps: BoolArray = ~(is_disjoint | contains_other)
    return overlaps & (is_inside if kind == "inside" else ~is_inside)
