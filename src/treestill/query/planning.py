"""The order in which a pattern's variables are bound.

A plan depends only on the request, so the order of the matches does not depend on how the corpus
is split into blocks.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from treestill.query.request import (
    Comparison,
    Distance,
    Dominance,
    Edge,
    JoinConstraint,
    Pattern,
    is_injective,
)

_UNBOUNDED = 1 << 40


class Window(NamedTuple):
    """The range of positions, relative to the bound variable `origin`, that a node must lie in."""

    origin: str
    minimum: int
    maximum: int


class JoinStep(NamedTuple):
    """How to bind one more variable."""

    node: str
    link: Edge | Dominance | None
    """The constraint that generates the candidates. Without one, they lie in `windows`."""
    windows: list[Window]
    constraints: list[JoinConstraint]
    """The other constraints that can be checked as soon as `node` is bound."""
    distinct_from: list[str]


class JoinPlan(NamedTuple):
    """The joins that extend a binding of `bound_nodes` to a match of `pattern`."""

    pattern: Pattern
    bound_nodes: Sequence[str]
    constraints: list[JoinConstraint]
    """The constraints on `bound_nodes` alone."""
    steps: list[JoinStep]


def plan_joins(pattern: Pattern, bound_nodes: Sequence[str]) -> JoinPlan:
    """Order the variables of `pattern`, always taking next the one with the cheapest join."""
    bound = list(bound_nodes)
    steps = []
    while unbound := [node for node in pattern.nodes if node not in bound]:
        step = min((_build_step(node, bound, pattern) for node in unbound), key=_estimate_cost)
        steps.append(step)
        bound.append(step.node)
    return JoinPlan(pattern, bound_nodes, _select_constraints(pattern, bound_nodes), steps)


def _select_constraints(pattern: Pattern, nodes: Collection[str]) -> list[JoinConstraint]:
    return [c for c in pattern.constraints if all(node in nodes for node in c.nodes)]


def _build_step(node: str, bound: list[str], pattern: Pattern) -> JoinStep:
    constraints = [c for c in _select_constraints(pattern, [*bound, node]) if node in c.nodes]
    binary = [constraint for constraint in constraints if len(set(constraint.nodes)) == 2]
    links: list[Edge | Dominance] = [
        *(c for c in binary if isinstance(c, Edge) and c.nodes[0] == node),
        *(c for c in binary if isinstance(c, Edge) and c.nodes[1] == node),
        *(c for c in binary if isinstance(c, Dominance) and c.nodes[1] == node),
    ]
    if links:
        constraints.remove(links[0])
    windows = [window for c in binary if (window := _derive_window(c, node))]
    distinct_from = [other for other in bound if is_injective(other) and is_injective(node)]
    return JoinStep(node, links[0] if links else None, windows, constraints, distinct_from)


def _derive_window(constraint: JoinConstraint, node: str) -> Window | None:
    """Return a window that holds every position of `node` that satisfies `constraint`."""
    match constraint:
        case Comparison(Distance((first, second), is_absolute), operator, float(number)):
            number = max(-_UNBOUNDED, min(number, _UNBOUNDED))
            minimum = math.floor(number) if operator in ("=", ">", ">=") else -_UNBOUNDED
            maximum = math.ceil(number) if operator in ("=", "<", "<=") else _UNBOUNDED
            origin = first if node == second else second
            if is_absolute:
                return Window(origin, -maximum, maximum)
            if node == second:
                return Window(origin, minimum, maximum)
            return Window(origin, -maximum, -minimum)
    return None


def _estimate_cost(step: JoinStep) -> int:
    """Rank a step by the number of candidates that it is likely to generate for each row."""
    if isinstance(step.link, Edge):
        return 0
    if any(window.maximum - window.minimum < _UNBOUNDED // 2 for window in step.windows):
        return 1
    if step.link:
        return 2
    return 3 if step.constraints else 4
