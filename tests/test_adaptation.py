import json
import logging

import pytest
import toy
from helpers import find_validation_errors, run_cli, run_failing_cli

import treestill
from treestill.training.adaptation import choose_factor


def test_factor_is_the_smallest_with_most_of_the_gain():
    assert choose_factor(80, {0.4: 81, 0.7: 81.9, 1.0: 82}) == 0.7
    assert choose_factor(80, {0.4: 79, 0.7: 79.5, 1.0: 70}) == 0.7


def test_small_treebank_is_cross_validated_and_keeps_base_data(trained, tmp_path):
    treestill.write_conllu(toy.treebank(20, 4), tmp_path / "new.conllu")
    config = treestill.load_config(adaptation={"passes": 1})
    treestill.train(tmp_path / "new.conllu", tmp_path / "m", base=trained.directory, config=config)
    base, model = (treestill.Model.load(path) for path in (trained.directory, tmp_path / "m"))
    training = model.card["training"]
    assert (training["sentences"], training["dev_folds"]) == (20, 3)
    assert model.card["scores"]["dev"]["LAS"] >= training["base_dev"]["LAS"]
    assert model.tokenizer == base.tokenizer
    old, new = base.annotators[0].decoder, model.annotators[0].decoder
    assert (new.calibration, new.labels.tree_rules) == (old.calibration, old.labels.tree_rules)


def test_select_writes_valid_distinct_sentences_within_budget(trained, files, tmp_path):
    output = tmp_path / "selected.conllu"
    run_cli("select", files.raw, files.raw, "-m", trained.directory, "--words", 100, "-o", output)
    sentences = list(treestill.read_conllu(output))
    assert 85 < sum(map(len, sentences)) <= 100
    assert len({sentence.text for sentence in sentences}) == len(sentences)
    assert not find_validation_errors(output.read_text("utf-8"), tmp_path)


def test_select_prefers_uncertain_sentences(de, tmp_path):
    hard = "Ob weil der dem trotz gehen Haus ihm gewesen"
    lines = ["Der Hund schläft .", hard, "Sie liest ein gutes Buch .", "1 2 3 4 5 6 7"]
    (tmp_path / "a.txt").write_text("\n".join(lines), "utf-8")
    (sentence,) = treestill.select(tmp_path / "a.txt", de, 10, input="tokens", workers=1)
    assert sentence.text == hard
    assert "# sent_id = 2" in sentence.comments


@pytest.mark.parametrize("has_teacher", [False, True])
def test_raw_adaptation_requires_another_teacher(trained, files, tmp_path, has_teacher):
    teacher = ["--teacher", trained.directory] if has_teacher else []
    arguments = "--from", trained.directory, "--raw", files.raw, "-o", tmp_path / "run"
    message = run_failing_cli("distill", *arguments, *teacher)
    assert "stronger" in message
    assert "--teacher" in message
    assert not (tmp_path / "run").exists()


def test_raw_adaptation_raises_agreement(trained, files, tiny, tmp_path, caplog):
    caplog.set_level(logging.INFO, "treestill")
    treestill.train(files.dev, tmp_path / "weak", config=tiny(training={"passes": 2}))
    report = treestill.distill(
        raw=files.raw,
        output=tmp_path / "run",
        base=tmp_path / "weak",
        teacher=trained.directory,
        config=tiny(raw_adaptation={"learning_rate": 2e-2, "batch_words": 200}),
    )
    base, adapted = report["stages"]
    assert adapted["agreement"]["LAS"] > base["agreement"]["LAS"]
    assert (report["best"], adapted["dev"]) == ("adapted", {})
    assert json.loads((tmp_path / "run" / "report.json").read_text())["best"] == "adapted"
    assert list(treestill.model_info(tmp_path / "run" / "model")["scores"]) == ["agreement"]
    assert "Agreement with the teacher" in (tmp_path / "run" / "report.html").read_text("utf-8")
    assert "too few to gain much" in caplog.text
    assert "the whole run should take" in caplog.text


def test_student_starts_from_base(trained, files, tiny, tmp_path):
    config = tiny(
        network={"word_vectors": 0},
        distillation={"baseline": False, "raw_words": 500},
        student_training={"passes": 0.1, "learning_rate": 1e-5},
        fine_tuning={"passes": 0.1},
    )
    base = trained.directory
    report = treestill.distill(
        files.train, files.raw, tmp_path, dev=files.dev, base=base, teacher=base, config=config
    )
    assert report["stages"][0]["dev"]["LAS"] > 90
