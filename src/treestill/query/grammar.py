"""A recursive descent parser for requests (https://grew.fr/doc/request/) and count keys."""

import re
from typing import Literal, cast

from treestill.query.request import (
    LABEL_PARTS,
    METADATA_PREFIX,
    SENTENCE,
    STRUCTURES,
    Comparison,
    DependentTest,
    Distance,
    Dominance,
    Edge,
    Expression,
    Feature,
    FeatureTest,
    NodeTest,
    Operator,
    Pattern,
    Request,
    SpanRelation,
    WordOrder,
)
from treestill.query.scanner import Scanner

MAX_NODES = 32
"""The largest number of nodes in the pattern, and in each `with` or `without` item."""

_KEYWORD = re.compile(r"(?:pattern|without|with|global)\b")
_NAME = re.compile(r"[^\W\d][\w']*\$?")
_FEATURE_NAME = re.compile(r"\w+(?:-\w+)*")
_METADATA_NAME = re.compile(r"\w+(?:[-.:]+\w+)*")
_VALUE = re.compile(r"-?\w[\w']*(?:[-.]\w[\w']*)*\$?")
_LABEL = re.compile(r"\w[\w:@.-]*")
_LABEL_FEATURE_AHEAD = re.compile(r"(?=!|\w+\s*(?:=|<>))")
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]*)?(?!\w)")
_DISTANCE = re.compile(r"(delta|length)\s*\(")
_METADATA = re.compile(r"meta\.")
_EXPRESSION_AHEAD = re.compile(rf"(?={_DISTANCE.pattern}|{_NAME.pattern}\.)")
_ADJACENCY = re.compile(r"[<>](?![<>=])")
_STRUCTURE = re.compile(r"is_(not_)?(\w+)(?=\s*[;}%])")


def parse_request(text: str, source: str = "request") -> Request:
    """Parse a request. Errors name `source`, the line and the column."""
    scanner = Scanner(text, source)
    # Items and clauses can refer to names that come later, so their offsets are collected first.
    items = [_scan_item(scanner)]
    while not scanner.is_at_end:
        items.append(_scan_item(scanner))

    parser = _ClauseParser(scanner, Pattern(), outer=Pattern())
    parser.parse_clauses([o for keyword, offsets in items if keyword == "pattern" for o in offsets])
    extensions: dict[str, list[Pattern]] = {"with": [], "without": []}
    for keyword, offsets in items:
        if keyword == "global":
            parser.parse_global_clauses(offsets)
        elif keyword in extensions:
            extension = Pattern()
            _ClauseParser(scanner, extension, outer=parser.pattern).parse_clauses(offsets)
            extensions[keyword].append(extension)
    return Request(text, parser.pattern, tuple(extensions["with"]), tuple(extensions["without"]))


def parse_keys(text: str, request: Request) -> dict[str, Expression]:
    """Parse comma-separated count keys. Return each expression under the text of its key."""
    scanner = Scanner(text, "count keys")
    parser = _ClauseParser(scanner, Pattern(), outer=request.pattern)
    keys: dict[str, Expression] = {}
    while True:
        start = scanner.offset
        expression = parser.parse_key()
        name = scanner.text[start : scanner.offset].strip()
        if name in keys:
            raise scanner.build_error(f"the key {name} is repeated", start)
        keys[name] = expression
        if scanner.is_at_end:
            return keys
        scanner.expect(",")


def _scan_item(scanner: Scanner) -> tuple[str, list[int]]:
    """Consume one item. Return its keyword and the offset of each of its clauses."""
    keyword = scanner.expect_token(_KEYWORD, "'pattern', 'with', 'without' or 'global'")
    scanner.expect("{")
    offsets = []
    while not scanner.accept("}"):
        if scanner.is_at_end:
            raise scanner.build_syntax_error("'}'")
        if not scanner.accept(";"):
            offsets.append(scanner.offset)
            scanner.skip_clause()
    return keyword, offsets


class _ClauseParser:
    """Adds clauses to `pattern`. They can also refer to the nodes and edges of `outer`."""

    def __init__(self, scanner: Scanner, pattern: Pattern, outer: Pattern) -> None:
        self.scanner = scanner
        self.pattern = pattern
        self.outer = outer

    def parse_clauses(self, offsets: list[int]) -> None:
        """Parse the clauses at `offsets`: those that declare names first, then the others."""
        constraint_offsets = []
        for offset in offsets:
            self.scanner.move_to(offset)
            if self._accept_declaration():
                self.scanner.expect(";", "}")
            else:
                constraint_offsets.append(offset)
        for offset in constraint_offsets:
            self.scanner.move_to(offset)
            if self.scanner.accept_token(_EXPRESSION_AHEAD):
                self._parse_comparison()
            else:
                self._parse_position_constraint()
            self.scanner.expect(";", "}")

    def parse_global_clauses(self, offsets: list[int]) -> None:
        """Parse the clauses of a `global` item."""
        for offset in offsets:
            self.scanner.move_to(offset)
            if structure := self.scanner.accept_token(_STRUCTURE):
                name = f"is_{structure[2]}"
                if name not in STRUCTURES:
                    cause = f"unknown property {structure[0]}; expected {', '.join(STRUCTURES)}"
                    raise self.scanner.build_error(cause, offset)
                test = FeatureTest((name,), "absent" if structure[1] else "present")
            else:
                is_absent = bool(self.scanner.accept("!"))
                self.scanner.accept_token(_METADATA)
                test = self._parse_feature_test((self._parse_metadata_name(),), is_absent)
            self._add_tests(SENTENCE, (test,))
            self.scanner.expect(";", "}")

    def parse_key(self) -> Expression:
        """Parse one count key."""
        if self.scanner.accept_token(_EXPRESSION_AHEAD):
            return self._parse_expression()
        start = self.scanner.offset
        self.scanner.expect_token(_NAME, "a key such as V.lemma, meta.NAME or V#O")
        if not self.scanner.accept("#"):
            raise self.scanner.build_error(
                "expected a key such as V.lemma, meta.NAME or V#O", start
            )
        self.scanner.move_to(start)
        nodes = [self._parse_declared_node()]
        while self.scanner.accept("#"):
            nodes.append(self._parse_declared_node())
        return WordOrder(tuple(nodes))

    def _accept_declaration(self) -> bool:
        """Parse a clause that can declare names. Return False if the clause is of another kind."""
        scanner = self.scanner
        if scanner.accept("*"):
            tests = (FeatureTest(("head",), "present"), *self._parse_arrow())
            self._add_tests(self._declare_node(), tests)
            return True
        start = scanner.offset
        name = scanner.expect_token(_NAME, "the name of a node or an edge")
        if scanner.accept(":"):
            edge = self._parse_edge(self._declare_node())
            if self._is_node(name) or self._find_edge(name):
                raise scanner.build_error(f"the name {name} is already in use", start)
            self.pattern.edges[name] = edge
            return True
        if not (scanner.accept("[", "-") or scanner.accept_token(_ADJACENCY)):
            return False

        scanner.move_to(start)
        node = self._declare_node()
        if scanner.accept("->>"):
            self.pattern.constraints.append(Dominance((node, self._declare_node())))
        elif symbol := scanner.accept("<", ">"):
            distance = Distance((node, self._declare_node()))
            self.pattern.constraints.append(
                Comparison(distance, "=", 1.0 if symbol == "<" else -1.0)
            )
        elif scanner.text.startswith("[", scanner.offset):
            alternatives = [self._parse_feature_structure()]
            while scanner.accept("|"):
                alternatives.append(self._parse_feature_structure())
            self.pattern.tests.append(NodeTest(node, tuple(alternatives)))
        else:
            arrow_offset = scanner.offset
            tests = self._parse_arrow()
            if scanner.accept("*"):
                self.pattern.tests.append(DependentTest(node, tests))
            else:
                scanner.move_to(arrow_offset)
                self._parse_edge(node)
        return True

    def _parse_edge(self, head: str) -> Edge:
        tests = self._parse_arrow()
        dependent = self._declare_node()
        edge = Edge((head, dependent))
        self.pattern.constraints.append(edge)
        if tests:
            self._add_tests(dependent, tests)
        return edge

    def _parse_arrow(self) -> tuple[FeatureTest, ...]:
        """Parse `->` or `-[...]->`. Return the tests of the dependent that the label implies."""
        scanner = self.scanner
        if scanner.expect("->", "-[") == "->":
            return ()
        tests = []
        start = scanner.offset
        if scanner.accept_token(_LABEL_FEATURE_AHEAD):
            while True:
                start = scanner.offset
                test = self._parse_named_feature_test()
                if test.names[0] in LABEL_PARTS:
                    tests.append(test)
                elif test != FeatureTest(("enhanced",), "absent"):
                    cause = f"the edge feature {test.names[0]} is not supported; expected 1 or 2"
                    raise scanner.build_error(cause, start)
                if not scanner.accept(","):
                    break
        else:
            kind: Literal["in", "not in"] = "not in" if scanner.accept("^") else "in"
            tests.append(self._parse_values(("deprel",), kind, _LABEL))
            if any(label.startswith("E:") for label in tests[0].values):
                raise scanner.build_error("enhanced dependencies (E:) are not supported", start)
        scanner.expect("]->")
        return tuple(tests)

    def _parse_feature_structure(self) -> tuple[FeatureTest, ...]:
        self.scanner.expect("[")
        tests = []
        while not self.scanner.accept("]"):
            tests.append(self._parse_named_feature_test())
            if self.scanner.expect(",", "]") == "]":
                break
        return tuple(tests)

    def _parse_named_feature_test(self) -> FeatureTest:
        is_absent = bool(self.scanner.accept("!"))
        name = self._parse_feature_name()
        return self._parse_feature_test((name,), is_absent)

    def _parse_feature_test(self, names: tuple[str, ...], is_absent: bool) -> FeatureTest:
        """Parse what follows the name of a feature: nothing, `=*`, `=...` or `<>...`."""
        if is_absent:
            return FeatureTest(names, "absent")
        operator = self.scanner.accept("=", "<>")
        if operator is None or (operator == "=" and self.scanner.accept("*")):
            return FeatureTest(names, "present")
        return self._parse_values(names, "in" if operator == "=" else "not in", _VALUE)

    def _parse_values(
        self, names: tuple[str, ...], kind: Literal["in", "not in"], unquoted: re.Pattern[str]
    ) -> FeatureTest:
        scanner = self.scanner
        values, patterns = set(), []
        while True:
            start = scanner.offset
            if pattern := scanner.accept_regex():
                patterns.append(pattern)
            elif (string := scanner.accept_string()) is not None:
                values.add(string)
            elif unquoted is _VALUE and scanner.accept_token(_EXPRESSION_AHEAD):
                raise scanner.build_error(
                    "lexicons are not supported; quote a value that has a dot, "
                    "or compare nodes in a separate clause such as X.lemma = Y.lemma",
                    start,
                )
            else:
                values.add(scanner.expect_token(unquoted, 'a value, "string" or /regex/'))
            if not scanner.accept("|"):
                return FeatureTest(names, kind, frozenset(values), tuple(patterns))

    def _parse_comparison(self) -> None:
        scanner = self.scanner
        left = self._parse_expression()
        operator = cast(Operator, scanner.expect("=", "<>", "<=", ">=", "<", ">"))
        if scanner.accept_token(_EXPRESSION_AHEAD):
            self.pattern.constraints.append(Comparison(left, operator, self._parse_expression()))
        elif isinstance(left, Feature) and operator in ("=", "<>"):
            if operator == "=" and scanner.accept("*"):
                test = FeatureTest(left.names, "present")
            else:
                test = self._parse_values(left.names, "in" if operator == "=" else "not in", _VALUE)
            self._add_tests(left.node, (test,))
        else:
            number = float(scanner.expect_token(_NUMBER, "a number"))
            self.pattern.constraints.append(Comparison(left, operator, number))

    def _parse_expression(self) -> Feature | Distance:
        scanner = self.scanner
        if function := scanner.accept_token(_DISTANCE):
            first = self._parse_declared_node()
            scanner.expect(",")
            second = self._parse_declared_node()
            scanner.expect(")")
            return Distance((first, second), is_absolute=function[1] == "length")
        if scanner.accept_token(_METADATA):
            return Feature(SENTENCE, (self._parse_metadata_name(),))
        if edge := self._accept_edge():
            scanner.expect(".")
            name = scanner.expect("label", "length", "delta", *LABEL_PARTS)
            if name in ("length", "delta"):
                return Distance(edge.nodes, is_absolute=name == "length")
            return Feature(edge.nodes[1], ("deprel" if name == "label" else name,))
        node = self._parse_declared_node()
        scanner.expect(".")
        names = [self._parse_feature_name()]
        while scanner.accept("/"):
            names.append(self._parse_feature_name())
        return Feature(node, tuple(names))

    def _parse_feature_name(self) -> str:
        start = self.scanner.offset
        name = self.scanner.expect_token(_FEATURE_NAME, "the name of a feature")
        if name.startswith("__") and name != "__id__":
            raise self.scanner.build_error(f"the special feature {name} is not supported", start)
        return name

    def _parse_metadata_name(self) -> str:
        name = self.scanner.accept_string()
        if name is None:
            name = self.scanner.expect_token(_METADATA_NAME, "the name of a metadata field")
        return METADATA_PREFIX + name

    def _parse_position_constraint(self) -> None:
        """Parse `X << Y`, `X >> Y`, `X << e`, `e << f`, `e >< f` or `e <> f`."""
        scanner, constraints = self.scanner, self.pattern.constraints
        if left_edge := self._accept_edge():
            symbol = scanner.expect("<<", "><", "<>")
            right_edge = self._accept_edge()
            if not right_edge:
                raise scanner.build_syntax_error("the name of an edge")
            nodes = (*left_edge.nodes, *right_edge.nodes)
            if symbol == "<<":
                constraints.append(SpanRelation("inside", nodes))
            else:
                constraints.append(
                    SpanRelation("crossing" if symbol == "><" else "disjoint", nodes)
                )
            return
        start = scanner.offset
        scanner.accept_token(_NAME)
        if not scanner.accept("<<", ">>"):
            raise scanner.build_syntax_error("'[', '->', '-[', '->>', '<', '<<', '>', '>>' or '.'")
        scanner.move_to(start)
        node = self._parse_declared_node()
        symbol = scanner.expect("<<", ">>")
        if symbol == "<<" and (edge := self._accept_edge()):
            constraints.append(SpanRelation("inside", (node, node, *edge.nodes)))
        else:
            distance = Distance((node, self._parse_declared_node()))
            constraints.append(Comparison(distance, ">" if symbol == "<<" else "<", 0.0))

    def _add_tests(self, node: str, tests: tuple[FeatureTest, ...]) -> None:
        self.pattern.tests.append(NodeTest(node, (tests,)))

    def _is_node(self, name: str) -> bool:
        return name in self.pattern.nodes or name in self.outer.nodes

    def _find_edge(self, name: str) -> Edge | None:
        return self.pattern.edges.get(name) or self.outer.edges.get(name)

    def _accept_edge(self) -> Edge | None:
        """Consume the name of an edge, if one comes next, and return the edge."""
        name = _NAME.match(self.scanner.text, self.scanner.offset)
        edge = self._find_edge(name[0]) if name else None
        if edge:
            self.scanner.accept_token(_NAME)
        return edge

    def _declare_node(self) -> str:
        """Consume the name of a node, and add it to the pattern if it is new."""
        start = self.scanner.offset
        name = self.scanner.expect_token(_NAME, "the name of a node")
        if self._find_edge(name) or name == "meta":
            raise self.scanner.build_error(f"the name {name} is already in use", start)
        if not self._is_node(name):
            if len(self.pattern.nodes) == MAX_NODES:
                raise self.scanner.build_error(f"expected at most {MAX_NODES} nodes", start)
            self.pattern.nodes.append(name)
        return name

    def _parse_declared_node(self) -> str:
        start = self.scanner.offset
        name = self.scanner.expect_token(_NAME, "the name of a node")
        if not self._is_node(name):
            declared = ", ".join(self.outer.nodes + self.pattern.nodes) or "none"
            cause = f"the node {name} is not declared; declared nodes: {declared}"
            raise self.scanner.build_error(cause, start)
        return name
