"""The constraints of a parsed request.

A word has at most one head, so a constraint on the label of an edge is stored as a feature test
on the dependent. A constraint on a whole sentence is a feature test on the variable `SENTENCE`.
"""

from dataclasses import dataclass, field
from typing import Literal

import regex

SENTENCE = "(sentence)"
"""A hidden variable that every match binds to the anchor node of its sentence."""
METADATA_PREFIX = "meta."
"""The prefix of the features of `SENTENCE` that are read from comments."""
LABEL_PARTS = ("1", "2")
"""The features that hold the parts of DEPREL before and after its first colon."""
STRUCTURES = ("is_projective", "is_tree", "is_forest", "is_cyclic")
"""The features that `SENTENCE` has if its graph has that property."""

type Operator = Literal["=", "<>", "<", "<=", ">", ">="]


@dataclass(frozen=True)
class FeatureTest:
    """A test of the value of one feature. An undefined feature passes only `absent`."""

    names: tuple[str, ...]
    """The first of these features that a node has is tested."""
    kind: Literal["present", "absent", "in", "not in"]
    values: frozenset[str] = frozenset()
    patterns: tuple[regex.Pattern[str], ...] = ()

    def accepts_value(self, value: str | None) -> bool:
        """Return whether `value` passes the test. None stands for an undefined feature."""
        if value is None:
            return self.kind == "absent"
        if self.kind in ("present", "absent"):
            return self.kind == "present"
        is_listed = value in self.values or any(p.fullmatch(value) for p in self.patterns)
        return is_listed == (self.kind == "in")


@dataclass(frozen=True)
class NodeTest:
    """`X [...]|[...]`: the node passes all the tests of at least one alternative."""

    node: str
    alternatives: tuple[tuple[FeatureTest, ...], ...]


@dataclass(frozen=True)
class DependentTest:
    """`X -[...]-> *`: some dependent of the node passes all the tests."""

    node: str
    tests: tuple[FeatureTest, ...]


@dataclass(frozen=True)
class Feature:
    """`X.lemma` or `X.ExtPos/upos`: the value of the first of `names` that the node has."""

    node: str
    names: tuple[str, ...]

    @property
    def nodes(self) -> tuple[str, ...]:
        """The variables that the value depends on."""
        return (self.node,)


@dataclass(frozen=True)
class Distance:
    """`delta(X,Y)`, the position of Y minus that of X, or its absolute value `length(X,Y)`."""

    nodes: tuple[str, str]
    is_absolute: bool = False


@dataclass(frozen=True)
class WordOrder:
    """The count key `X#Y#Z`: the order of the nodes in the sentence."""

    nodes: tuple[str, ...]


@dataclass(frozen=True)
class Edge:
    """`X -> Y`: the first node is the head of the second."""

    nodes: tuple[str, str]


@dataclass(frozen=True)
class Dominance:
    """`X ->> Y`: a path of one or more edges leads from the first node to the second."""

    nodes: tuple[str, str]


@dataclass(frozen=True)
class Comparison:
    """A comparison of two values, which fails if either is undefined."""

    left: Feature | Distance
    operator: Operator
    right: Feature | Distance | float

    @property
    def nodes(self) -> tuple[str, ...]:
        """The variables that the comparison depends on."""
        return self.left.nodes + (() if isinstance(self.right, float) else self.right.nodes)


@dataclass(frozen=True)
class SpanRelation:
    """The relative position of two spans, each from the left to the right node of a pair.

    The span of a node is the pair that holds it twice.
    """

    kind: Literal["crossing", "inside", "disjoint"]
    nodes: tuple[str, str, str, str]


type Expression = Feature | Distance | WordOrder
type UnaryConstraint = NodeTest | DependentTest
type JoinConstraint = Edge | Dominance | Comparison | SpanRelation


@dataclass
class Pattern:
    """The clauses of all `pattern` and `global` items, or of one `with` or `without` item."""

    nodes: list[str] = field(default_factory=list)
    """The variables that these clauses introduce, in order of appearance."""
    edges: dict[str, Edge] = field(default_factory=dict)
    """The edges that have a name."""
    tests: list[UnaryConstraint] = field(default_factory=list)
    constraints: list[JoinConstraint] = field(default_factory=list)


@dataclass(frozen=True)
class Request:
    """A pattern, and the extensions that each of its matches must or must not have."""

    text: str
    pattern: Pattern
    required: tuple[Pattern, ...]
    forbidden: tuple[Pattern, ...]


def is_injective(node: str) -> bool:
    """Return whether the variable `node` must be bound to a node that no other such one is."""
    return node != SENTENCE and not node.endswith("$")
