"""Tree rules, against the official validator, on trees decoded from random scores."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from helpers import format_row
from udtools import Validator
from udtools.incident import IncidentType

from treestill.corpus.block import SentenceBlock, compute_boundaries
from treestill.corpus.column import Column
from treestill.corpus.conllu import format_block, parse_conllu
from treestill.corpus.sentence import COLUMNS
from treestill.decoding.batching import PaddedBatch
from treestill.decoding.decoder import Decoder
from treestill.decoding.predictions import DecodeOptions, set_annotations
from treestill.decoding.scores import BatchScores
from treestill.encoding.labels import Labels
from treestill.encoding.lemmas import IDENTITY_RULE
from treestill.encoding.tree_checks import find_invalid_words
from treestill.encoding.tree_rules import RULE_RELATIONS, TreeRules

TAGS = [
    *((upos, "_") for upos in ("NOUN", "VERB", "PROPN", "AUX", "ADP", "ADV", "PUNCT", "NUM", "X")),
    ("PART", "Polarity=Neg"),
    ("DET", "Poss=Yes"),
    ("ADP", "ExtPos=ADV"),
    ("NOUN", "Typo=Yes"),
]
RELATIONS = [
    *("nsubj", "nsubj:pass", "nsubj:outer", "csubj", "obj", "obl", "nmod", "advmod", "aux", "cop"),
    *("case", "mark", "det", "cc", "conj", "appos", "flat", "fixed", "nummod", "expl", "punct"),
    *("goeswith", "parataxis"),
]
UPOS, FEATS = (list(dict.fromkeys(values)) for values in zip(*TAGS, strict=True))
LABELS = Labels(
    values={"upos": UPOS, "feats": FEATS},
    tags=[[UPOS.index(upos), FEATS.index(feats)] for upos, feats in TAGS],
    rules=[IDENTITY_RULE],
    relations=RELATIONS,
    tree_rules=list(RULE_RELATIONS),
)
UNCONSTRAINED = replace(LABELS, tree_rules=[])


class RandomNetwork:
    """Fixed random scores for each word of some sentences, in any batch."""

    def __init__(self, lengths):
        random = np.random.default_rng(0)
        self.boundaries = compute_boundaries(lengths)
        shape = sum(lengths), max(lengths)
        self.tags = random.normal(size=(shape[0], len(TAGS))).astype(np.float32)
        self.arcs = random.normal(size=shape).astype(np.float32)
        self.relations = random.normal(size=(*shape, len(RELATIONS))).astype(np.float32)
        is_mark = random.random(shape[0]) < 0.25
        self.tags[is_mark, TAGS.index(("PUNCT", "_"))] += 5
        self.relations[is_mark, :, RELATIONS.index("punct")] += 5

    def create_block(self):
        comments = [
            [f"# sent_id = {index}", "# text = " + " ".join("w" * (end - start))]
            for index, (start, end) in enumerate(pairwise(self.boundaries))
        ]
        return SentenceBlock(Column.full(len(self.tags), "w"), self.boundaries, comments=comments)

    def score_batch(self, batch):
        words = batch.word_grid.ravel()
        return BatchScores(
            joint_tags=self.tags[words],
            score_rules=lambda rows: np.zeros((len(rows), 1), np.float32),
            arcs=self.arcs[batch.word_grid, : batch.width],
            score_relations=lambda rows, heads: self.relations[words[rows], heads % batch.width],
        )

    def parse(self, labels, block=None, batch_size=1000, **options):
        block = block or self.create_block()
        indices = range(len(block))
        batches = [PaddedBatch(block, indices[i : i + batch_size]) for i in indices[::batch_size]]
        scored = [(batch, self.score_batch(batch)) for batch in batches]
        set_annotations(block, Decoder(labels).predict(block, scored, DecodeOptions(**options)))
        return block


@pytest.fixture(scope="module")
def network():
    return RandomNetwork([1, *[2, 3, 3, 4, 5, 7, 10] * 30])


def find_rejected_sentences(block, directory, ignored=()):
    (path := directory / "parsed.conllu").write_text(format_block(block), "utf-8")
    state = Validator(lang="ud", level=3, output=None, max_store=0).validate_files([str(path)])
    errors = [error for error in state.error_tracker if error.get_type() == IncidentType.ERROR]
    return {int(error.sentid) for error in errors if error.testid not in ignored}


def test_check_agrees_with_the_validator(network, tmp_path):
    block = network.parse(UNCONSTRAINED)
    invalid = set(block.sentence_indices[find_invalid_words(TreeRules(RULE_RELATIONS), block)])
    assert 100 < len(invalid) < len(block) - 20
    assert invalid == find_rejected_sentences(block, tmp_path, ignored=["goeswith-lemma"])


def test_projectivity_check_agrees_with_the_validator(network, tmp_path):
    others = [name for name in RULE_RELATIONS if name != "projective-punctuation"]
    block = network.parse(replace(LABELS, tree_rules=others))
    invalid = set(block.sentence_indices[find_invalid_words(TreeRules(RULE_RELATIONS), block)])
    assert len(invalid) > 20
    assert invalid == find_rejected_sentences(block, tmp_path)


def test_repaired_trees_pass_the_validator(network, tmp_path):
    block = network.parse(LABELS)
    assert len(find_rejected_sentences(block, tmp_path)) <= len(block) // 100


def test_valid_sentences_are_unchanged(network, tmp_path):
    before, after = network.parse(UNCONSTRAINED), network.parse(LABELS)
    valid = sorted(set(range(len(before))) - find_rejected_sentences(before, tmp_path))
    assert format_block(before.select(valid)) == format_block(after.select(valid))


def test_repair_is_independent_of_the_batch(network):
    alone, together = (network.parse(LABELS, batch_size=n, confidence=True) for n in (1, 1000))
    assert format_block(alone) == format_block(together)
    np.testing.assert_allclose(alone.confidences, together.confidences, rtol=1e-5)


@pytest.mark.parametrize("keep", [["head"], ["deprel"], ["upos"], ["head", "deprel", "upos"]])
def test_kept_cells_win_and_the_rest_is_repaired(keep, network):
    invalid = network.parse(UNCONSTRAINED)
    block = network.parse(LABELS, network.parse(UNCONSTRAINED), keep=keep)
    for kept, parsed in zip(invalid.to_sentences(), block.to_sentences(), strict=True):
        assert all(getattr(kept, name) == getattr(parsed, name) for name in keep)
    if len(keep) == 1:
        counts = [len(find_invalid_words(TreeRules(RULE_RELATIONS), b)) for b in (invalid, block)]
        assert counts[1] < counts[0] / 2


def test_confidence_is_that_of_the_final_arc(network):
    block = network.parse(LABELS, confidence=True)
    for word in np.flatnonzero(block.head > 0):
        head, length = block.head[word] - 1, block.lengths[block.sentence_indices[word]]
        arcs, relations = np.exp(network.arcs[word, :length]), np.exp(network.relations[word, head])
        relation = RELATIONS.index(block.deprel[word])
        expected = arcs[head] / arcs.sum() * relations[relation] / relations.sum()
        assert block.confidences[word] == pytest.approx(expected, abs=2e-4)


def test_cheaper_of_two_subjects_becomes_the_object():
    network = RandomNetwork([3])
    network.tags[:] = network.arcs[:] = network.relations[:] = 0
    network.arcs[:, 1] = 9
    network.relations[:, :, RELATIONS.index("nsubj")] = 9
    network.relations[:, :, RELATIONS.index("obj")] = [[8], [0], [5]]
    assert network.parse(LABELS).deprel.cells == ["obj", "root", "nsubj"]


def test_only_rules_that_the_treebank_obeys_are_learned():
    rows = [("a", 2, "conj", "NOUN"), ("b", 3, "nsubj", "NOUN"), ("c", 0, "root", "VERB")]
    text = "".join(format_row(index, *row) for index, row in enumerate(rows, 1))
    assert Labels.learn(list(parse_conllu(text)), COLUMNS).tree_rules == ["one-subject"]
