"""Batching, tag decoding and soft targets, against direct computation."""

import numpy as np
import pytest
from helpers import format_row
from hypothesis import given
from hypothesis import strategies as st

from treestill.corpus.conllu import parse_conllu_block
from treestill.decoding.batching import PaddedBatch, batch_by_length
from treestill.decoding.scores import BatchScores
from treestill.decoding.tag_decoding import NO_VALUE, TagDecoder
from treestill.encoding.labels import Labels
from treestill.encoding.soft_targets import read_soft_targets
from treestill.runtime.ensemble import average_scores
from treestill.runtime.parser import ParseOptions

LABELS = Labels(
    values={"upos": ["A", "B"], "xpos": ["c", "d", "e"], "feats": ["f", "g", "h", "i"]},
    tags=[[1, 2, 3], [0, 0, 0], [1, 1, 0], [0, 2, 1], [1, 0, 2]],
)


def sample_tag_scores(seed, row_count=30):
    """Return random scores for each column, and their sums for each combination."""
    rng = np.random.default_rng(seed)
    columns = [rng.normal(size=(row_count, len(v))).astype("f") for v in LABELS.values.values()]
    sums = [
        sum(scores[:, i] for scores, i in zip(columns, tag, strict=True)) for tag in LABELS.tags
    ]
    return columns, np.stack(sums, axis=1)


@given(st.lists(st.integers(1, 40)), st.integers(1, 100), st.integers(0, 20))
def test_batches_cover_all_sentences_within_their_limits(lengths, max_size, max_padding):
    batches = list(batch_by_length(lengths, max_size, max_padding))
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    for batch in batches:
        padded_size = len(batch) * max(lengths[index] for index in batch)
        assert padded_size <= max_size or len(batch) == 1
        assert padded_size - sum(lengths[index] for index in batch) <= max_padding


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kept_id", [NO_VALUE, 0, 2])
def test_separate_tag_columns_give_the_best_combination(seed, kept_id):
    columns, joint = sample_tag_scores(seed)
    rows = np.arange(1, len(joint), 2)
    is_allowed = [kept_id in (NO_VALUE, tag[1]) for tag in LABELS.tags]
    expected = np.where(is_allowed, joint[rows], -np.inf).argmax(axis=1).tolist()
    kept_ids = {"xpos": np.full(len(rows), kept_id)}
    for scores in (BatchScores(column_tags=columns), BatchScores(joint_tags=joint)):
        assert TagDecoder(LABELS).decode(scores, rows, kept_ids).tolist() == expected


def test_ensemble_averages_members_with_joint_and_separate_tags():
    (columns, first_joint), (_, second_joint) = sample_tag_scores(1), sample_tag_scores(2)
    members = [BatchScores(column_tags=columns), BatchScores(joint_tags=second_joint)]
    mean = average_scores(members, TagDecoder(LABELS).combinations)
    assert mean.column_tags is None
    assert np.allclose(mean.joint_tags, (first_joint + second_joint) / 2, atol=1e-5)


def test_soft_targets_are_the_next_best_heads_and_relations(sv):
    texts = ["en av läser om hon att med på", "Hon ser mannen med kikaren på stranden ofta"]
    block, _ = sv.parse_block(texts, ParseOptions("tokens", soft_targets=True))
    (annotator,) = sv.model.annotators
    batch = PaddedBatch(block, range(len(block)))
    (scores,) = annotator.score_batches(block, [batch])
    relation_to_id = {name: i for i, name in enumerate(annotator.decoder.labels.relations)}
    heads = np.where(block.head == 0, block.positions, block.head - 1)
    columns = {
        "head": (scores.arcs.reshape(block.word_count, -1), heads),
        "deprel": (
            scores.score_relations(batch.rows, batch.rows - batch.positions + heads),
            list(map(relation_to_id.get, block.deprel.cells)),
        ),
    }
    for column, (matrix, chosen_labels) in columns.items():
        targets = read_soft_targets(block, column, relation_to_id)
        assert np.isfinite(targets.margins[:, 1]).any()
        for word, (row, chosen) in enumerate(zip(matrix, chosen_labels, strict=True)):
            others = [] if chosen is None else [i for i in np.argsort(-row) if i != chosen][:2]
            expected = {i: row[chosen] - row[i] for i in others if row[chosen] - row[i] < 6}
            pairs = zip(targets.labels[word], targets.margins[word], strict=True)
            actual = {label: margin for label, margin in pairs if np.isfinite(margin)}
            assert actual == pytest.approx(expected, abs=0.051)


def test_malformed_soft_targets_are_ignored():
    cells = [
        "A=1|HeadRivals=0/-0.5,2/1.5,3/2.0|RelationRivals=unknown/1.0,obj/2.0",
        "MyHeadRivals=1/1.0|RelationRivals=obj",
        f"HeadRivals=x/1.0,{'9' * 30}/1.0|RelationRivals=obj/nan,obj/1e99",
    ]
    rows = (format_row(word_id, "a", misc=misc) for word_id, misc in enumerate(cells, 1))
    block = parse_conllu_block("".join(rows))
    heads, relations = (read_soft_targets(block, name, {"obj": 7}) for name in ("head", "deprel"))
    assert (heads.labels[0].tolist(), heads.margins[0].tolist()) == ([0, 1], [-0.5, 1.5])
    assert (relations.labels[0, 1], relations.margins[0].tolist()) == (7, [np.inf, 2.0])
    assert np.isinf(heads.margins[1:]).all() and np.isinf(relations.margins[1:]).all()
