from itertools import product

import numpy as np
import pytest
from helpers import format_row, is_tree
from hypothesis import given
from hypothesis import strategies as st

from treestill.corpus.column import Column
from treestill.corpus.conllu import parse_conllu
from treestill.corpus.sentence import COLUMNS, Sentence
from treestill.encoding.labels import IGNORE_INDEX, Labels
from treestill.encoding.lemmas import apply_edit_rule, derive_edit_rule, remove_compound_separators
from treestill.encoding.mst import decode_mst, decode_mst_batch
from treestill.encoding.punctuation import PunctuationSubstitutes, learn_punctuation
from treestill.features.cache import StringCache
from treestill.features.hashing import get_word_shape, hash_word_features


def to_conllu_heads(heads):
    return [0 if head == word else int(head) + 1 for word, head in enumerate(heads)]


@pytest.mark.parametrize("length", [1, 2, 3, 4, 5, 6])
def test_mst_matches_brute_force(length):
    trees = np.array(
        [h for h in product(range(length), repeat=length) if is_tree(to_conllu_heads(h))]
    )
    rng, words = np.random.default_rng(length), np.arange(length)
    for trial in range(300):
        arcs = rng.normal(size=(length, length)).astype(np.float32)
        arcs = arcs + arcs.T * (trial % 2) + np.eye(length, dtype=np.float32) * (trial % 3 - 1)
        heads = decode_mst(arcs)
        assert is_tree(to_conllu_heads(heads))
        assert arcs[words, heads].sum() == pytest.approx(arcs[words, trees].sum(1).max(), abs=1e-4)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.integers(0, 99), st.booleans())
def test_batched_mst_matches_single_sentences(lengths, seed, ties):
    width = max(lengths)
    arcs = np.random.default_rng(seed).normal(size=(len(lengths), width, width)).astype(np.float32)
    arcs = arcs.round() if ties else arcs
    for sentence_arcs, length in zip(arcs, lengths, strict=True):
        sentence_arcs[:, length:] = -np.inf
    for sentence_arcs, heads, n in zip(
        arcs, decode_mst_batch(arcs, np.array(lengths)), lengths, strict=True
    ):
        assert is_tree(to_conllu_heads(heads[:n]))
        assert heads[:n].tolist() == decode_mst(sentence_arcs[:n, :n])


@pytest.mark.parametrize(
    ("form", "lemma", "other", "expected"),
    [
        ("Hundar", "hund", "BILAR", "bil"),
        ("Häuser", "Haus", "Wälder", "Wald"),
        ("gemacht", "machen", "gesagt", "sagen"),
        ("aufgemacht", "aufmachen", "abgeholt", "abholen"),
        ("boten", "boot", "poten", "poot"),
        ("EU:s", "EU", "McDonald:s", "McDonald"),
        ("hundar", "hund", "katt", None),
        ("huisdeuren", "huis_deur", "tuinhekken", None),
        ("huisdeuren", "huis_deur", "tuinpoorten", "tuin_poort"),
    ],
)
def test_edit_rules_generalize_to_other_words(form, lemma, other, expected):
    rule, known = derive_edit_rule(form, lemma), {"deur", "poort"}
    assert apply_edit_rule(rule, form, known) == lemma
    assert apply_edit_rule(rule, other, known) == expected


@given(st.text("abcÄäö", min_size=1, max_size=9), st.text("abcäö", min_size=1, max_size=9))
def test_edit_rule_reproduces_its_lemma(form, lemma):
    assert apply_edit_rule(derive_edit_rule(form, lemma), form, {lemma}) == lemma


@pytest.mark.parametrize(
    ("form", "lemma", "upos", "plain"),
    [
        ("fietsenstallingen", "fiets_stalling", "NOUN", "fietsenstalling"),
        ("Staatshoofd", "staat_hoofd", "NOUN", "staatshoofd"),
        ("opgeruimd", "op_ruimen", "VERB", "opruimen"),
        ("snake_case", "snake_case", "X", "snake_case"),
    ],
)
def test_compound_separators_are_removed(form, lemma, upos, plain):
    assert remove_compound_separators(form, lemma, upos) == plain


def test_blank_cells_are_not_labels_or_targets():
    rows = (
        format_row(1, "De", 2, "det")
        + format_row(2, "kat", 0, "root", "NOUN")
        + format_row(3, "hier", upos="ADV")
    )
    sentences = list(parse_conllu(rows))
    labels = Labels.learn(sentences, COLUMNS)
    assert labels.columns == ("upos", "head", "deprel")
    assert labels.values == {"upos": ["NOUN", "ADV"]}
    assert labels.encode_targets(sentences, "upos") == [IGNORE_INDEX, 0, 1]
    assert labels.encode_targets(sentences, "head") == [1, 1, IGNORE_INDEX]


def test_hashes_of_stored_models_are_unchanged():
    assert hash_word_features(["Häuser"], 65536)[0].tolist() == [
        2138,
        12244,
        13953,
        31010,
        14994,
        3837,
        39073,
        45178,
        3179,
        4919,
        16254,
        37910,
        63819,
        28850,
        29938,
        40151,
    ]
    assert [get_word_shape(form) for form in ("Haus", "1987.", "EU:s", "a")] == [
        "Xxx",
        "dd.",
        "XX:x",
        "x",
    ]


def test_features_are_invariant_to_normal_form_and_typography():
    assert (
        hash_word_features(["fu\u0308r", "„"], 999) == hash_word_features(["für", '"'], 999)
    ).all()


def test_string_cache_is_bounded():
    cache = StringCache(len, size=10)
    assert [cache["x" * size] for size in range(200)] == list(range(200))
    assert len(cache) <= 10
    assert "x" in cache
    assert max(map(len, cache)) <= 64


@pytest.mark.parametrize(
    ("form", "expected"),
    [("[", "("), (",,", '"'), ("?!", "?"), ("•", "-"), ("£", "€"), ("....", "..."), ("“", "“")]
    + [(same, same) for same in ("%", "(", "u.a.", "3,5")],
)
def test_unknown_punctuation_is_replaced_by_a_similar_form(form, expected):
    known = learn_punctuation([Sentence(["a", ".", "...", "„", "(", "?", "-", "€", "z.B."])])
    forms = Column.from_cells(["a", form])
    assert PunctuationSubstitutes(known).substitute(forms).cells == ["a", expected]
    assert forms.cells == ["a", form]
    assert PunctuationSubstitutes([]).substitute(forms) is forms


def test_rare_punctuation_is_unknown_if_its_category_has_a_frequent_form():
    assert learn_punctuation([Sentence(["(", "(", "(", "{", "€", "~"])]) == ["(", "€", "~"]
