from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treestill.corpus.noun_chunks import find_noun_chunks

# Each word is FORM/UPOS/HEAD/DEPREL.
GOLD_TREES = [
    (
        "My/PRON/2/nmod:poss sister/NOUN/5/nmod:poss 's/PART/2/case old/ADJ/5/amod "
        "car/NOUN/6/nsubj hit/VERB/0/root a/DET/9/det stone/NOUN/9/compound wall/NOUN/6/obj "
        "in/ADP/12/case New/PROPN/12/compound York/PROPN/9/nmod ./PUNCT/6/punct",
        ["My sister 's old car", "a stone wall", "New York"],
    ),
    (
        "She/PRON/6/nsubj is/AUX/6/cop not/PART/6/advmod a/DET/6/det good/ADJ/6/amod "
        "cook/NOUN/0/root",
        ["She", "a good cook"],
    ),
    (
        "There/PRON/2/expl are/VERB/0/root cats/NOUN/2/nsubj and/CCONJ/6/cc two/NUM/6/nummod "
        "dogs/NOUN/3/conj that/PRON/8/nsubj bark/VERB/6/acl:relcl",
        ["cats", "two dogs", "that"],
    ),
    (
        "Ada/PROPN/7/nsubj Byron/PROPN/1/flat ,/PUNCT/5/punct the/DET/5/det poet/NOUN/1/appos "
        ",/PUNCT/5/punct eats/VERB/0/root sugar/NOUN/10/compound -/PUNCT/8/punct "
        "free/ADJ/7/xcomp",
        ["Ada Byron", "the poet"],
    ),
    (
        "Of/ADP/3/case the/DET/3/det books/NOUN/4/nmod none/PRON/5/nsubj sold/VERB/0/root",
        ["the books", "none"],
    ),
    (
        "Der/DET/5/det von/ADP/3/case Eva/PROPN/4/obl gebaute/ADJ/5/amod Turm/NOUN/8/nsubj "
        "der/DET/7/det Stadt/NOUN/5/nmod steht/VERB/0/root in/ADP/10/case Nord/PROPN/8/obl "
        "-/PUNCT/12/punct Holland/PROPN/10/flat ./PUNCT/8/punct",
        ["Der von Eva gebaute Turm", "der Stadt", "Nord - Holland"],
    ),
    (
        "Bücher/NOUN/2/obj liest/VERB/0/root er/PRON/2/nsubj viele/DET/1/det",
        ["Bücher", "er"],
    ),
    (
        "Zij/PRON/2/nsubj ziet/VERB/0/root de/DET/7/det grote/ADJ/7/amod ,/PUNCT/6/punct "
        "rode/ADJ/4/conj fiets/NOUN/2/obj van/ADP/9/case Jan/PROPN/7/nmod",
        ["Zij", "de grote , rode fiets", "Jan"],
    ),
    (
        "Hon/PRON/2/nsubj bor/VERB/0/root i/ADP/6/case landets/NOUN/6/nmod:poss "
        "största/ADJ/6/amod stad/NOUN/2/obl vid/ADP/8/case havet/NOUN/6/nmod",
        ["Hon", "landets största stad", "havet"],
    ),
]


@pytest.mark.parametrize(("tree", "expected"), GOLD_TREES, ids=lambda value: value[0])
def test_chunks_of_gold_trees(tree, expected):
    forms, upos, heads, relations = zip(*(word.split("/") for word in tree.split()), strict=True)
    chunks = find_noun_chunks(upos, list(map(int, heads)), relations)
    assert [" ".join(forms[start:end]) for start, end, _ in chunks] == expected


def test_words_outside_the_tree_are_in_no_chunk():
    assert find_noun_chunks(["NOUN"] * 4, [-1, 3, 2, 0], ["nmod"] * 4) == [(3, 4, 3)]


@given(st.data(), st.integers(1, 12))
def test_chunks_of_any_tree_are_disjoint_and_dominated_by_their_root(data, word_count):
    order = data.draw(st.permutations(range(word_count)))
    heads = [0] * word_count
    for position, word in enumerate(order[1:], 1):
        heads[word] = 1 + data.draw(st.sampled_from(order[:position]))
    labels = st.sampled_from(["amod", "flat", "nmod", "punct", "case", "obj"])
    relations = [data.draw(labels) if head else "root" for head in heads]
    chunks = find_noun_chunks(["NOUN"] * word_count, heads, relations)
    assert order[0] in [chunk.root for chunk in chunks]
    assert all(first.end <= second.start for first, second in pairwise(chunks))
    for start, end, root in chunks:
        for word in range(start, end):
            while word not in (root, -1):
                word = heads[word] - 1
            assert word == root
