"""Each network architecture learns, and its int8 graph agrees with torch."""

import numpy as np
import pytest
import toy
from helpers import get_annotation, is_tree, run_cli, run_failing_cli

import treestill
from treestill import Sentence, TreestillError
from treestill.corpus.block import SentenceBlock
from treestill.corpus.conllu import parse_conllu
from treestill.decoding.batching import PaddedBatch
from treestill.neural.annotator import TorchAnnotator
from treestill.runtime.model import Model
from treestill.runtime.parser import Parser

ARCHITECTURES = {
    "transformer": {
        "encoder": "transformer",
        "hidden": 16,
        "attention_heads": 2,
        "feed_forward": 16,
    },
    "convolutions": {"convolutions": 3, "layers": 0},
    "mixed": {"convolutions": 1, "layers": 1},
    "the paper's BiLSTM": {"residual": False, "layer_norm": True, "head": "relative-pos"},
    "vectors alone": {"buckets": 0, "subword_vectors": True},
}


@pytest.fixture(scope="module")
def vectors(files, tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "words.npz"
    config = treestill.load_config(vectors={"dimensions": 12, "subsampling": 0})
    treestill.embed(files.raw, path, config=config, workers=1)
    return path


def compute_scores(annotator, sentences):
    """Return all outputs for sentences of one length, as [word, label] matrices."""
    block = SentenceBlock.from_sentences(sentences)
    batch = PaddedBatch(block, range(len(block)))
    (scores,) = annotator.score_batches(block, [batch])
    outputs = [*scores.column_tags, scores.score_rules(batch.rows)]
    if scores.positions is not None:
        return [*outputs, scores.positions]
    relations = scores.score_relations(batch.rows, batch.rows - batch.positions)
    return [*outputs, scores.arcs.reshape(block.word_count, -1), relations]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_architecture_learns_and_exports(architecture, files, tiny, vectors, tmp_path):
    config = tiny(
        network=ARCHITECTURES[architecture], training={"learning_rate": 1e-2, "passes": 20}
    )
    model = treestill.train(
        files.train, tmp_path / "m", dev=files.dev, config=config, vectors=vectors
    )
    assert model.card["scores"]["dev"]["LAS"] > 90
    nlp = treestill.load(tmp_path / "m")
    (float_annotator,), (onnx_annotator,) = model.annotators, nlp.model.annotators
    # A network that is saved without float weights is restored from its graphs.
    (tmp_path / "m/0/weights.safetensors").unlink()
    restored_annotator = TorchAnnotator.load(tmp_path / "m/0")
    sentences = [*toy.treebank(60, 7), Sentence(["Baumhund"])]
    for length in set(map(len, sentences)):
        batch = [sentence for sentence in sentences if len(sentence) == length]
        expected, actual = (compute_scores(a, batch) for a in (float_annotator, onnx_annotator))
        restored = compute_scores(restored_annotator, batch)
        alone = compute_scores(onnx_annotator, batch[-1:])
        for index, scores in enumerate(expected):
            tolerance = 0.1 * max(np.ptp(scores), 10)
            assert np.array_equal(alone[index], actual[index][-length:])
            assert np.abs(actual[index] - scores).max() < tolerance
            assert np.abs(restored[index] - scores).max() < tolerance / 2
    forms = [sentence.form for sentence in sentences]
    assert get_annotation(nlp(forms)) == [get_annotation(nlp(words))[0] for words in forms]


def test_model_without_float_weights_loads_in_torch(tmp_path):
    model = Model.load("sv", backend="torch")
    model.annotators[0].saves_float_weights = False
    model.save(tmp_path / "m")
    assert not list(tmp_path.rglob("*.safetensors"))
    restored = Parser(Model.load(tmp_path / "m", backend="torch"))
    text = "Hon läser en bok. Vi går hem i kväll."
    assert get_annotation(restored(text)) == get_annotation(treestill.load("sv")(text))


def test_relative_positions_obey_kept_heads_and_give_confidences(files, tiny, tmp_path):
    config = tiny(network={"head": "relative-pos", "tags": "xpos+Number"}, training={"passes": 3})
    treestill.train(files.train, tmp_path / "m", config=config)
    kept = toy.treebank(20, 3)
    for sentence in kept:
        sentence.head = [0, -1, 1, *[-1] * (len(sentence) - 3)]
    text = treestill.Document(kept).to_conllu()
    for parsed in treestill.load(tmp_path / "m")(
        text, input="conllu", keep="head", confidence=True
    ):
        assert is_tree(parsed.head)
        assert (parsed.head[0], parsed.head[2], parsed.deprel.count("root")) == (0, 1, 1)
        assert 0 <= parsed.confidence <= 1


def test_inconsistent_settings_are_rejected_before_training(files, tiny, tmp_path):
    assert "--vectors" in run_failing_cli(
        "train", files.train, "-o", tmp_path / "m", "--preset", "paper-bilstm"
    )
    with pytest.raises(TreestillError, match="set folds"):
        tiny(network={"tag_vectors": True})
    config = tiny(network={"head": "relative-pos", "tags": "xpos"}, skip=["xpos"])
    with pytest.raises(TreestillError, match="needs XPOS"):
        treestill.train(files.train, tmp_path / "m", config=config)


def test_jackknife_changes_tags_and_nothing_else(files, tmp_path):
    sentences = toy.treebank(100, 1)
    sentences[0].lemma[0], sentences[0].xpos[0] = "unique", "UNIQUE"
    treestill.write_conllu(sentences, path := tmp_path / "a.conllu")
    options = "--folds", 3, "--config", files.config, "--workers", 1, "--tagger", tmp_path / "m"
    tagged = list(parse_conllu(run_cli("jackknife", path, *options)))
    assert [(s.form, s.head, s.deprel, s.comments) for s in tagged] == [
        (s.form, s.head, s.deprel, s.comments) for s in sentences
    ]
    assert (tagged[0].lemma[0], tagged[0].xpos[0]) == ("der", "DE")
    assert treestill.evaluate(sentences, tagged)["UPOS"].f1 > 95
    assert treestill.model_info(tmp_path / "m")["columns"] == ["lemma", "upos", "xpos", "feats"]
    assert "won't overwrite" in run_failing_cli("jackknife", path, "-o", path)
