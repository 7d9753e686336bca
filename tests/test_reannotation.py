"""Parsing CoNLL-U that already has annotation: what is kept, replaced and removed."""

import pytest
from helpers import find_validation_errors, format_row, is_tree
from hypothesis import given
from hypothesis import strategies as st

from treestill import TreestillError
from treestill.corpus.conllu import parse_conllu
from treestill.runtime.parser import ParseOptions

# Complete annotation that no model would predict: nouns without features, and a gapped clause.
GOLD = """\
# sent_id = 1
# text = Jij leest en ik ook
# confidence = 0.12
1	Jij	j_ij	NOUN	A	_	2	nsubj	2:nsubj	Own=1|Confidence=0.12|HeadRivals=0/1.0
2	leest	lezen	VERB	B	_	0	root	0:root	Confidence=0.12
3	en	_	CCONJ	C	_	2	goeswith	2:goeswith	Confidence=0.12
4	ik	ik	PRON	D	Case=Nom	2	conj	4.1:nsubj	Confidence=0.12|RelationRivals=obj/0.5
4.1	lees	lezen	VERB	B	_	_	_	2:conj	CopyOf=2
5	ook	ook	ADV	E	_	4	orphan	4.1:advmod	Confidence=0.12

"""


def test_comments_misc_and_empty_nodes_without_a_graph_are_preserved(nl):
    comments = "# newdoc\n# sent_id = a-1\n# note = x = y\n# free text\n"
    empty_node = format_row("1.1", "komt", deps="0:root")
    first_word = format_row(1, "Jij", 0, "root", "X", misc="Own=1")
    text = comments + first_word + empty_node + format_row(2, "ook", 1, "orphan")
    output = nl(text, input="conllu").to_conllu()
    assert output.startswith(comments + "1\tJij\tjij\tPRON")
    assert "\tOwn=1\n" + empty_node in output


@pytest.mark.parametrize("keep", ["", "upos", "head", "deprel"])
def test_new_tree_removes_what_described_the_old_one(nl, tmp_path, keep):
    output = nl(GOLD, input="conllu", keep=keep).to_conllu()
    (sentence,) = parse_conllu(output)
    assert sentence.deps == ["_"] * 5
    assert not sentence.empty_nodes
    assert sentence.misc == ["Own=1", "_", "_", "_", "_"]
    assert sentence.comments == GOLD.splitlines()[:2]
    assert not find_validation_errors(output, tmp_path)


def test_annotating_sentences_removes_stale_confidences(nl):
    (sentence,) = parse_conllu(GOLD)
    assert sentence.confidence == pytest.approx(0.12)
    nl.annotate([sentence], ParseOptions())
    assert (sentence.confidence, sentence.deps[0], sentence.misc[1]) == (None, "_", "_")


def test_keep_all_leaves_complete_annotation_unchanged(nl):
    incomplete = GOLD.replace("\t4\torphan\t", "\t_\t_\t")
    output = nl(GOLD + incomplete, input="conllu", keep="all", plain_lemmas=True).to_conllu()
    assert output.startswith(GOLD)
    assert "Confidence" not in output.removeprefix(GOLD)


def test_kept_tree_retains_its_graph_when_tags_are_replaced(nl):
    (sentence,) = nl(GOLD, input="conllu", keep="head,deprel")
    assert (sentence.upos[0], sentence.deps[0], len(sentence.empty_nodes)) == ("PRON", "2:nsubj", 1)


def test_plain_lemmas_applies_to_predicted_lemmas_only(nl):
    text = format_row(1, "fietsenstalling", lemma="fiets_stalling") + format_row(2, "opruimen")
    (sentence,) = nl(text, input="conllu", keep="all", plain_lemmas=True)
    assert sentence.lemma == ["fiets_stalling", "opruimen"]
    assert nl(text, input="conllu", keep="all").sentences[0].lemma[1] == "op_ruimen"


def test_kept_cells_are_preserved_and_blank_ones_predicted(nl):
    text = format_row(1, "Wij", 3, "own", "NOUN", "eigen")
    text += format_row(2, "lezen") + format_row(3, "veel")
    (sentence,) = nl(text, input="conllu", keep="all")
    word = sentence.words[0]
    assert (word.lemma, word.upos, word.head, word.deprel) == ("eigen", "NOUN", 3, "own")
    assert word.xpos.startswith("N|")  # the other tags agree with the kept one
    assert word.feats == "_" != sentence.feats[1]
    assert "_" not in sentence.lemma + sentence.upos + sentence.deprel
    assert is_tree(sentence.head)
    (sentence,) = nl(text, input="conllu", keep="lemma")
    assert (sentence.lemma[0], sentence.upos[0]) == ("eigen", "PRON")


@given(st.permutations(range(1, 8)), st.lists(st.booleans(), min_size=7, max_size=7))
def test_any_part_of_any_tree_can_be_kept(de, order, is_kept):
    heads = dict(zip(order, [0, *order], strict=False))
    forms = "Der alte Hund schläft gern hier .".split()
    kept = {word_id: head for word_id, head in heads.items() if is_kept[word_id - 1]}
    rows = "".join(format_row(i, form, kept.get(i, "_")) for i, form in enumerate(forms, 1))
    sentence = de(format_row(1, "Ja") + "\n" + rows, input="conllu", keep="head").sentences[1]
    assert is_tree(sentence.head)
    assert {word_id: sentence.head[word_id - 1] for word_id in kept} == kept
    assert [name == "root" for name in sentence.deprel] == [head == 0 for head in sentence.head]


def test_kept_root_relation_determines_the_root(de):
    text = format_row(1, "Sie", relation="root") + format_row(2, "schläft")
    sentences = de(text + "\n" + text, input="conllu", keep="deprel").sentences
    assert [sentence.head for sentence in sentences] == [[0, 1]] * 2
    with pytest.raises(TreestillError, match="input:3: word 3 is a second root"):
        de(text + format_row(3, "gut", relation="root"), input="conllu", keep="deprel")
