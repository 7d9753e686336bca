import json
import os
from pathlib import Path

import pytest
import toy
from helpers import format_row, is_tree, run_cli, run_failing_cli
from hypothesis import given
from hypothesis import strategies as st

import treestill
from treestill import Sentence
from treestill.encoding.positions import (
    ROOT_TAG,
    RelativePosition,
    decode_positions,
    encode_positions,
)
from treestill.encoding.tagsets import DEFAULT_TAGSETS, get_tags

ROOT = RelativePosition("root", ROOT_TAG, -1)
TAGS = st.sampled_from(["N", "V", "root"])


def encode_and_decode(sentence, tags):
    tree = decode_positions([[(label, 1.0)] for label in encode_positions(sentence, tags)], tags)
    return [arc.head for arc in tree], [arc.relation for arc in tree]


@st.composite
def trees(draw):
    order = draw(st.integers(1, 12).flatmap(lambda n: st.permutations(range(n))))
    sentence = Sentence(["w"] * len(order))
    for rank, word in enumerate(order):
        sentence.head[word] = draw(st.sampled_from(order[:rank])) + 1 if rank else 0
        sentence.deprel[word] = draw(st.sampled_from("ab")) if rank else "root"
        sentence.upos[word] = draw(TAGS)
    return sentence


@given(trees())
def test_any_tree_round_trips(sentence):
    assert encode_and_decode(sentence, sentence.upos) == (sentence.head, sentence.deprel)


def test_whole_treebanks_round_trip(files):
    """The variable TREEBANKS may name a directory of further treebanks."""
    extra_directory = os.environ.get("TREEBANKS")
    for path in [
        files.train,
        *(Path(extra_directory).rglob("*.conllu") if extra_directory else ()),
    ]:
        for s in treestill.read_conllu(path):
            for tagset in DEFAULT_TAGSETS:
                assert encode_and_decode(s, get_tags(s, tagset)) == (s.head, s.deprel)


def test_offsets_count_words_with_the_heads_tag():
    sentence = Sentence("Ich glaube er liest Bücher".split())
    sentence.head, sentence.deprel = [4, 0, 4, 2, 2], ["a", "root", "b", "c", "d"]
    labels = encode_positions(sentence, "N V N V N".split())
    assert labels == [("a", "V", 2), ROOT, ("b", "V", 1), ("c", "V", -1), ("d", "V", -2)]


LABELS = st.builds(
    RelativePosition, st.just("a"), TAGS, st.sampled_from([-3, -2, -1, 1, 2])
) | st.just(ROOT)


@given(
    st.lists(st.tuples(TAGS, st.lists(st.tuples(LABELS, st.floats(0, 1)), max_size=3)), min_size=1)
)
def test_any_scores_give_one_root_and_no_cycle(words):
    tags, ranked = zip(*words, strict=True)
    tree = decode_positions(ranked, tags)
    assert is_tree([arc.head for arc in tree])
    assert all((arc.relation == "root") == (arc.head == 0) for arc in tree)


def build_label(offset, relation="a"):
    return RelativePosition(relation, "N", offset)


@pytest.mark.parametrize(
    ("ranked", "expected"),
    [
        pytest.param(
            [[build_label(5), build_label(-1), build_label(2, "b")], [build_label(7, "c")], [ROOT]],
            [(3, "b"), (3, "c"), (0, "root")],
            id="the next label that fits, else the root word",
        ),
        pytest.param(
            [[build_label(1), build_label(2), ROOT], [build_label(1), ROOT], [build_label(-1)]],
            [(2, "a"), (0, "root"), (2, "a")],
            id="no root: the likeliest",
        ),
        pytest.param(
            [[build_label(1)], [build_label(-1)], [build_label(-1)]],
            [(0, "root"), (1, "a"), (2, "a")],
            id="else the leftmost",
        ),
        pytest.param(
            [[build_label(2)], [build_label(1, "b")], [build_label(-1)], [ROOT]],
            [(3, "a"), (4, "b"), (2, "a"), (0, "root")],
            id="a cycle: its leftmost word",
        ),
        pytest.param(
            [[build_label(9, "b"), ROOT], [ROOT]],
            [(2, "b"), (0, "root")],
            id="two roots: the likelier",
        ),
    ],
)
def test_invalid_trees_are_repaired(ranked, expected):
    scored = [list(zip(labels, (0.6, 0.3, 0.1), strict=False)) for labels in ranked]
    assert [arc[:2] for arc in decode_positions(scored, ["N"] * len(ranked))] == expected


def test_tagset_joins_columns_and_features():
    sentence = toy.treebank(1, 0)[0]
    verb = sentence.head.index(0)
    assert get_tags(sentence, "upos+Tense+Case")[verb] == "VERB+Pres"
    assert get_tags(sentence, "xpos+feats")[verb] == "VE+Tense=Pres"


def test_labels_counts_tags_and_labels(tmp_path):
    common = format_row(1, "a", 2, "nsubj", "PRON") + format_row(2, "b", 0, "root", "VERB") + "\n"
    path = tmp_path / "a.conllu"
    path.write_text(common * 10 + format_row(1, "c", 0, "root", "VERB"))
    counts = json.loads(run_cli("labels", path, "--json"))
    assert list(counts) == ["upos", "upos+VerbForm+PronType"]
    assert counts["upos"] == {"tags": 2, "rare_tags": 1, "labels": 2, "rare_labels": 1}
    assert "upos+Case" in run_cli("labels", path, "--tags", "upos+Case")
    assert "invalid tagset 'UPOS'" in run_failing_cli("labels", path, "--tags", "UPOS")
