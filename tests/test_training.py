import logging

import numpy as np
import pytest
import toy
from helpers import format_row, is_tree, run_cli, run_failing_cli

import treestill
from treestill import TreestillError
from treestill.config import list_presets
from treestill.corpus.block import SentenceBlock
from treestill.corpus.treebank import split_dev_set
from treestill.decoding.batching import PaddedBatch
from treestill.decoding.confidence import (
    compute_confidence_features,
    compute_confidences,
    fit_calibration,
)
from treestill.training.data import TrainingOptions, read_training_data


def test_model_learns_all_columns(trained, files):
    gold = list(treestill.read_conllu(files.test))
    parsed = treestill.load(trained.directory)(" ".join(sentence.text for sentence in gold))
    scores = treestill.evaluate(gold, parsed)
    assert all(scores[name].f1 > 95 for name in ("Sentences", "Words", "AllTags", "Lemmas", "LAS"))


def compute_scores(annotator, sentences, index):
    """Return the tag, lemma-rule and arc scores of `sentences[index]`, scored in one batch."""
    block = SentenceBlock.from_sentences(sentences)
    batch = PaddedBatch(block, range(len(block)))
    (scores,) = annotator.score_batches(block, [batch])
    length = len(sentences[index])
    rows = index * batch.width + np.arange(length)
    tags = scores.joint_tags
    if tags is None:
        combinations = np.array(annotator.decoder.labels.tags).T
        tags = sum(s[:, ids] for s, ids in zip(scores.column_tags, combinations, strict=True))
    return tags[rows], scores.score_rules(rows), scores.arcs[index, :length, :length]


def test_int8_scores_match_torch_and_are_batch_independent(trained):
    sentences = toy.treebank(12, 7)
    (exact,), (fast,) = trained.model.annotators, treestill.load(trained.directory).model.annotators
    for index, sentence in enumerate(sentences):
        for alone, batched, expected in zip(
            compute_scores(fast, [sentence], 0),
            compute_scores(fast, sentences, index),
            compute_scores(exact, sentences, index),
            strict=True,
        ):
            assert np.array_equal(alone, batched)
            assert np.abs(alone - expected).max() < 0.1 * np.ptp(expected)


def test_training_is_deterministic(trained, files, tmp_path):
    options = "--dev", files.dev, "--config", trained.settings, "--workers", 1
    assert run_cli("train", files.train, "-o", tmp_path / "m", *options) == ""
    assert (tmp_path / "m/model.json").read_text() == (trained.directory / "model.json").read_text()


def test_dev_slice_is_held_out():
    sentences = toy.treebank(200, 1)
    train, dev = split_dev_set(sentences)
    assert 10 < len(dev) < 25
    assert set(train) == set(sentences) - set(dev)


@pytest.mark.parametrize("kind", ["network", "perceptron"])
def test_partly_annotated_data_trains(tiny, tmp_path, kind):
    first = (
        format_row(1, "De", 2, "det")
        + format_row(2, "kat", 0, "root", "NOUN")
        + format_row("2.1", "is")
    )
    second = (
        format_row(1, "Sie", 2, "nsubj", "PRON")
        + format_row(2, "liest", 0, "root")
        + format_row(3, "gern", upos="ADV")
    )
    (tmp_path / "a.conllu").write_text(f"{first}\n{second}\n" * 3)
    treestill.train(tmp_path / "a.conllu", tmp_path / "m", config=tiny(kind=kind))
    (sentence,) = treestill.load(tmp_path / "m")("De kat liest gern")
    assert "_" not in sentence.upos + sentence.deprel
    assert set(sentence.lemma + sentence.xpos + sentence.feats) == {"_"}
    assert is_tree(sentence.head)


def test_tagger_trains_without_parser(files, tiny, tmp_path):
    treestill.train(files.train, tmp_path / "m", config=tiny(skip=["head", "lemma"]))
    (sentence,) = treestill.load(tmp_path / "m")("Der Hund malt.")
    assert (sentence.upos, sentence.head) == (["DET", "NOUN", "VERB", "PUNCT"], [-1] * 4)


def test_large_tagset_warns_and_can_be_skipped(tiny, tmp_path, caplog):
    path = tmp_path / "a.conllu"
    path.write_text(
        "".join(format_row(1, "ja", 0, "root", "INTJ", xpos=f"I-{n}") + "\n" for n in range(4000))
    )
    with caplog.at_level(logging.WARNING):
        read_training_data(path, None, None, tiny(), TrainingOptions())
    assert "skip the column xpos" in caplog.text
    assert (
        "xpos"
        not in read_training_data(
            path, None, None, tiny(skip=["xpos"]), TrainingOptions()
        ).labels.columns
    )


def test_continued_training_adds_labels(trained, tiny, tmp_path):
    sentences = toy.treebank(60, 4)
    for s in sentences:
        s.deprel = [relation.replace("obl", "obl:place") for relation in s.deprel]
        s.upos = [tag.replace("ADP", "PART") for tag in s.upos]
        s.lemma = ["_"] * len(s)
    treestill.write_conllu(sentences, tmp_path / "new.conllu")
    config = tiny(training={"passes": 25})
    treestill.train(tmp_path / "new.conllu", tmp_path / "m", config=config, base=trained.directory)
    (parsed,) = treestill.load(tmp_path / "m")("Der Hund malt im Garten.")
    assert (parsed.upos[3], parsed.deprel[5], parsed.lemma[2]) == ("PART", "obl:place", "malen")


def test_bundled_model_can_be_trained_further(files, tiny, tmp_path):
    config = tiny(training={"passes": 1})
    treestill.train(files.dev, tmp_path / "m", config=config, base="de", workers=1)
    (parsed,) = treestill.load(tmp_path / "m")("Sie ging am Abend.")
    assert parsed.lemma[1:3] == ["gehen", "an"]


def test_calibration_corrects_an_overconfident_network():
    rng = np.random.default_rng(0)
    probabilities = rng.uniform(0.5, 1, 5000)
    features = compute_confidence_features(probabilities, np.ones(5000), np.full(500, 10))
    weights = fit_calibration(features, rng.random(5000) < probabilities - 0.2)
    assert np.abs(compute_confidences(features, weights) - (probabilities - 0.2)).mean() < 0.02


def test_invalid_training_input_gives_one_message(files, tmp_path):
    (tmp_path / "empty.conllu").write_text("\n")
    (tmp_path / "blank.conllu").write_text(format_row(1, "a"))
    model = "-o", tmp_path / "m"
    assert "empty.conllu: the treebank is empty" in run_failing_cli(
        "train", tmp_path / "empty.conllu", *model
    )
    assert "nothing to learn" in run_failing_cli("train", tmp_path / "blank.conllu", *model)
    assert "won't overwrite" in run_failing_cli("train", files.train, "-o", tmp_path)
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[network]\nlayer = 2", "network.layer: no such setting"),
        ("[training]\ndropout = 2", "training.dropout"),
        ("network = 3", "network"),
        ("preset = 'none'", "no preset"),
        ("\n[network", "line 2|end of document"),
    ],
)
def test_invalid_settings_are_named(tmp_path, text, cause):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(TreestillError, match=cause):
        treestill.load_config(path=tmp_path / "settings.toml")


@pytest.mark.parametrize("preset", list_presets())
def test_config_file_overrides_its_preset(tmp_path, preset):
    (tmp_path / "settings.toml").write_text(
        f"\ufeffpreset = '{preset}'\r\n[training]\r\naugment = 0.5"
    )
    config = treestill.load_config(path=tmp_path / "settings.toml")
    assert config.fine_tuning.augment == 0.5
    assert config.network == treestill.load_config(preset).network
