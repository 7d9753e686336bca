"""The matcher against two oracles: enumeration of all bindings, and spaCy's DependencyMatcher."""

import operator
import tracemalloc
from itertools import product

import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st

import treestill
from treestill import Sentence, TreestillError
from treestill.query import matcher

OPERATORS = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# Each entry pairs a piece of a request with its meaning, as a predicate.
FEATURE_TESTS = {
    "upos=VERB": lambda f: f.get("upos") == "VERB",
    "upos = NOUN|VERB": lambda f: f.get("upos") in ("NOUN", "VERB"),
    "upos<>NOUN": lambda f: f.get("upos") not in (None, "NOUN"),
    "upos": lambda f: "upos" in f,
    "Case=*": lambda f: "Case" in f,
    "!Case": lambda f: "Case" not in f,
    "Case<>Nom|Dat": lambda f: f.get("Case") not in (None, "Nom", "Dat"),
    'form="äb"': lambda f: f["form"] == "äb",
    'form=re"a.*"': lambda f: f["form"].startswith("a"),
    "form=/.?B/i": lambda f: f["form"].endswith("b"),
    'lemma<>re"a\\|b"': lambda f: f.get("lemma") not in (None, "a", "b"),
}
ARROWS = {
    "->": lambda label: True,
    "-[obj]->": lambda label: label == "obj",
    "-[nsubj:pass|obj]->": lambda label: label in ("nsubj:pass", "obj"),
    "-[^nsubj|obj]->": lambda label: label not in ("nsubj", "obj"),
    '-[re".*bj"]->': lambda label: label.endswith("bj"),
    "-[1=nsubj]->": lambda label: label.startswith("nsubj"),
    "-[1=nsubj, !2]->": lambda label: label == "nsubj",
    "-[2=*]->": lambda label: ":" in label,
}


class Tree:
    """A sentence as plain lists, indexed by word id. Index 0 is the anchor."""

    def __init__(self, sentence):
        self.heads = [None, *(word.head for word in sentence)]
        self.labels = [None, *sentence.deprel]
        self.features = [{"form": "__0__"}]
        for word in sentence:
            columns = {"form": word.form, "lemma": word.lemma, "upos": word.upos}
            defined = {name: value for name, value in columns.items() if value != "_"}
            self.features.append(defined | word.features)

    def has_edge(self, head, arrow, dependent):
        return self.heads[dependent] == head and ARROWS[arrow](self.labels[dependent])

    def dominates(self, ancestor, node):
        while (node := self.heads[node]) is not None:
            if node == ancestor:
                return True
        return False

    def compare_features(self, left, left_name, symbol, right, right_name):
        values = self.features[left].get(left_name), self.features[right].get(right_name)
        return None not in values and OPERATORS[symbol](*values)


@st.composite
def draw_sentence(draw):
    length = draw(st.integers(1, 5))

    def draw_column(*values):
        return [draw(st.sampled_from(values)) for _ in range(length)]

    sentence = Sentence(draw_column("a", "b", "ab", "äb"))
    sentence.lemma = draw_column("a", "b", "ab", "_")
    sentence.upos = draw_column("NOUN", "VERB", "ADP", "_")
    sentence.feats = draw_column("_", "Case=Nom", "Case=Acc|Person=1", "Person=3")
    sentence.deprel = draw_column("nsubj", "nsubj:pass", "obj", "case")
    attached = [0]
    for word_id in draw(st.permutations(range(1, length + 1))):
        sentence.head[word_id - 1] = draw(st.sampled_from([*attached[::-1], -1]))
        attached.append(word_id)
    return sentence


@st.composite
def draw_clause(draw, names):
    """Return the text of a clause, and its predicate on a `Tree` and a binding."""
    x, y = draw(st.permutations(names * 2 if len(names) == 1 else names))[:2]
    arrow = draw(st.sampled_from(list(ARROWS)))
    first, second, third = (draw(st.sampled_from(list(FEATURE_TESTS))) for _ in range(3))
    symbol = draw(st.sampled_from(list(OPERATORS)))
    equality = draw(st.sampled_from(["=", "<>"]))
    number = draw(st.integers(-2, 3))

    def passes(tree, node, *tests):
        return all(FEATURE_TESTS[test](tree.features[node]) for test in tests)

    clauses = {
        f"{x} {arrow} {y}": lambda t, b: t.has_edge(b[x], arrow, b[y]),
        f"{y}->{x}": lambda t, b: t.has_edge(b[y], "->", b[x]),
        f"{x} [{first}]": lambda t, b: passes(t, b[x], first),
        f"{x} [{first}, {second}]|[{third}]": lambda t, b: (
            passes(t, b[x], first, second) or passes(t, b[x], third)
        ),
        f"{x} {arrow} *": lambda t, b: any(t.has_edge(b[x], arrow, d) for d in range(len(t.heads))),
        f"* {arrow} {x}": lambda t, b: any(t.has_edge(h, arrow, b[x]) for h in range(len(t.heads))),
        f"{x} ->> {y}": lambda t, b: t.dominates(b[x], b[y]),
        f"{x} < {y}": lambda t, b: b[x] + 1 == b[y],
        f"{x} > {y}": lambda t, b: b[x] == b[y] + 1,
        f"{x} << {y}": lambda t, b: b[x] < b[y],
        f"{x} >> {y}": lambda t, b: b[x] > b[y],
        f"delta({x},{y}) {symbol} {number}": lambda t, b: OPERATORS[symbol](b[y] - b[x], number),
        f"length({x}, {y}) {symbol} {number}": lambda t, b: OPERATORS[symbol](
            abs(b[y] - b[x]), number
        ),
        f"{x}.form {equality} {y}.lemma": lambda t, b: t.compare_features(
            b[x], "form", equality, b[y], "lemma"
        ),
        f"{x}.Person {symbol} {y}.Person": lambda t, b: t.compare_features(
            b[x], "Person", symbol, b[y], "Person"
        ),
        f"{x}.__id__ < {y}.__id__": lambda t, b: b[x] < b[y],
    }
    text = draw(st.sampled_from(list(clauses)))
    return text, clauses[text]


@st.composite
def draw_item(draw, keyword, new_names, outer_names):
    """Return the text of an item, the names that it declares, and its predicates."""
    clauses = draw(st.lists(draw_clause(outer_names + new_names), min_size=1, max_size=3))
    texts = draw(st.permutations([f"{name} []" for name in new_names] + [c[0] for c in clauses]))
    return f"{keyword} {{ {'; '.join(texts)} }}", new_names, [c[1] for c in clauses]


def enumerate_bindings(tree, names, predicates, outer):
    for nodes in product(range(len(tree.heads)), repeat=len(names)):
        binding = outer | dict(zip(names, nodes, strict=True))
        injective = [node for name, node in binding.items() if not name.endswith("$")]
        if len(set(injective)) == len(injective) and all(p(tree, binding) for p in predicates):
            yield binding


def find_ids(request, sentences, names):
    return [
        (match.sentence.comment("sent_id"), *(match.ids[name] for name in names))
        for match in treestill.search(request, sentences)
    ]


def number_sentences(sentences):
    for index, sentence in enumerate(sentences):
        sentence.comments = [f"# sent_id = {index}"]
    return sentences


@settings(max_examples=250)
@given(st.lists(draw_sentence(), min_size=2, max_size=3), st.data())
def test_matches_equal_exhaustive_enumeration(sentences, data):
    names = data.draw(st.sampled_from([["A", "B"], ["A", "B", "C"], ["A", "B$", "C"], ["A"]]))
    pattern, _, predicates = data.draw(draw_item("pattern", names, []))
    filters = [
        data.draw(draw_item(keyword, data.draw(st.sampled_from([["X"], [], ["X", "Y$"]])), names))
        for keyword in data.draw(st.lists(st.sampled_from(["without", "with"]), max_size=2))
    ]
    request = "\n".join(data.draw(st.permutations([pattern, *(item[0] for item in filters)])))

    expected = []
    for index, tree in enumerate(map(Tree, number_sentences(sentences))):
        expected += [
            (str(index), *binding.values())
            for binding in enumerate_bindings(tree, names, predicates, {})
            if all(
                any(enumerate_bindings(tree, new_names, tests, binding)) == text.startswith("with ")
                for text, new_names, tests in filters
            )
        ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matcher, "_CHUNK_ROWS", data.draw(st.sampled_from([1000, 4])))
        actual = find_ids(request, sentences, names)
    assert sorted(actual) == expected
    assert [match[0] for match in actual] == [match[0] for match in expected]


@given(st.lists(draw_sentence(), min_size=1, max_size=4))
def test_edge_positions_and_projectivity_equal_their_definitions(sentences):
    expected = {"e >< f": [], "e << f": [], "e <> f": [], "B$ << f": []}
    for index, sentence in enumerate(number_sentences(sentences)):
        edges = [(word.head, word.id) for word in sentence if word.head is not None]
        for e, f in product(edges, repeat=2):
            e_gaps, f_gaps = (set(range(min(edge), max(edge))) for edge in (e, f))
            relations = {
                "e >< f": e_gaps & f_gaps and e_gaps - f_gaps and f_gaps - e_gaps,
                "e << f": e_gaps < f_gaps,
                "e <> f": not e_gaps & f_gaps,
                "B$ << f": min(f) < e[1] < max(f),
            }
            for clause in filter(relations.get, relations):
                expected[clause].append((str(index), e[1], f[1]))
    for clause, matches in expected.items():
        request = f"pattern {{ e: A$ -> B$; f: C$ -> D$; {clause} }}"
        assert sorted(find_ids(request, sentences, ["B$", "D$"])) == matches
    non_projective = sorted({match[:1] for match in expected["e >< f"]})
    assert find_ids("global { is_not_projective }", sentences, []) == non_projective


def build_sentence(heads):
    sentence = Sentence(["a"] * len(heads))
    sentence.head = list(heads)
    return sentence


@pytest.mark.parametrize(
    ("clause", "expected"),
    [
        ("is_tree", "0"),
        ("is_not_tree", "12"),
        ("is_forest", "01"),
        ("is_cyclic", "2"),
        ("is_not_cyclic; is_not_tree", "1"),
    ],
)
def test_structure_constraints(clause, expected):
    sentences = number_sentences([build_sentence(h) for h in ([2, 0], [0, -1], [0, 3, 2, 3])])
    assert find_ids(f"global {{ {clause} }}", sentences, []) == [(index,) for index in expected]


def test_dominance_in_a_cycle_is_rejected_with_its_line(tmp_path):
    path = tmp_path / "cycle.conllu"
    treestill.write_conllu([build_sentence([0]), build_sentence([0, 3, 2])], path)
    assert len(list(treestill.search("pattern { X -> Y }", path))) == 4
    with pytest.raises(TreestillError, match=r"cycle\.conllu:3: .*cycle"):
        list(treestill.search("pattern { X ->> Y }", path))


def test_connected_requests_are_linear_in_sentence_length():
    chain = [build_sentence(range(20_000))]
    for request in ("A -> B; C -> D; B -> C", "A < B; C < D; length(B, C) = 1; B << C"):
        result = treestill.search(f"pattern {{ {request} }}", chain)
        assert result.count("A#D") == [{"A#D": "A << D", "count": 19_998}]


def test_unconnected_nodes_need_bounded_memory(monkeypatch):
    monkeypatch.setattr("treestill.query.sources._raise_mmap_threshold", lambda: None)
    result = treestill.search("pattern { A []; B [] }", [build_sentence(range(1000))])
    tracemalloc.start()
    try:
        counts = result.count("A#B")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [group["count"] for group in counts] == [500_500, 500_500]
    assert peak_bytes < 8_000_000


@pytest.mark.parametrize("items", ["pattern { A []; B []; C [] }", "without { A []; B []; C [] }"])
def test_too_many_partial_matches_are_rejected(items, tmp_path):
    path = tmp_path / "long.conllu"
    treestill.write_conllu([build_sentence([0]), build_sentence(range(3000))], path)
    with pytest.raises(TreestillError, match=r"long\.conllu:3: .*partial matches.*3,000 words"):
        list(treestill.search(items, path))


def test_matches_equal_those_of_spacy_dependency_matcher():
    from spacy.matcher import DependencyMatcher
    from spacy.tokens import Doc
    from spacy.vocab import Vocab

    vocab = Vocab()
    sentences = number_sentences(toy.treebank(40, 0))
    docs = [
        Doc(
            vocab,
            words=s.form,
            pos=s.upos,
            deps=s.deprel,
            heads=[head - 1 if head else index for index, head in enumerate(s.head)],
        )
        for s in sentences
    ]
    relations = {
        ">": "{0} -> {1}",
        "<": "{1} -> {0}",
        ">>": "{0} ->> {1}",
        "<<": "{1} ->> {0}",
        ".": "{0} < {1}",
        ".*": "{0} << {1}",
        ";": "{0} > {1}",
        ";*": "{0} >> {1}",
        ">++": "{0} -> {1}; {0} << {1}",
        "<--": "{1} -> {0}; {1} << {0}",
    }
    match_count = 0
    for first, second in product(relations, repeat=2):
        oracle = DependencyMatcher(vocab)
        tags = {"POS": {"NOT_IN": ["PUNCT"]}}
        labels = {"DEP": {"REGEX": "^(?:.*bj|root|det)$"}}
        nodes = [
            {"RIGHT_ID": "A$", "RIGHT_ATTRS": {"POS": {"IN": ["NOUN", "VERB"]}}},
            {"LEFT_ID": "A$", "REL_OP": first, "RIGHT_ID": "B$", "RIGHT_ATTRS": tags},
            {"LEFT_ID": "B$", "REL_OP": second, "RIGHT_ID": "C$", "RIGHT_ATTRS": labels},
        ]
        oracle.add("request", [nodes])
        expected = {
            (str(index), *(token + 1 for token in tokens))
            for index, doc in enumerate(docs)
            for _, tokens in oracle(doc)
        }
        request = (
            "pattern { A$ [upos=NOUN|VERB]; B$ [upos<>PUNCT]; * -[/.*bj|root|det/]-> C$;"
            f"{relations[first].format('A$', 'B$')}; {relations[second].format('B$', 'C$')} }}"
        )
        assert sorted(find_ids(request, sentences, ["A$", "B$", "C$"])) == sorted(expected), request
        match_count += len(expected)
    assert match_count > 1000
