import json
import os
import shutil
import subprocess
import sys
import time

import pytest
import toy
from helpers import COMMAND, is_tree, run_cli, run_failing_cli

import treestill
from treestill import TreestillError
from treestill.training import labelling, sampling
from treestill.training.agreement import filter_by_agreement
from treestill.training.cross_validation import jackknife
from treestill.training.data import TrainingOptions, read_training_data
from treestill.training.run_directory import open_run

STAGES = ["baseline", "distilled-1", "fine-tuned-1", "distilled-2", "fine-tuned-2"]


def get_stage_names(report):
    return [stage["name"] for stage in report["stages"]]


def read_texts(directory):
    return [s.text for path in sorted(directory.iterdir()) for s in treestill.read_conllu(path)]


@pytest.fixture(scope="module")
def run_recipe(files, tiny):
    def call_recipe(directory, recipe=treestill.distill, raw=files.raw, config=None, **options):
        options = {"dev": files.dev, "test": files.test, "workers": 1} | options
        return recipe(files.train, raw, directory, config=config or tiny(), **options)

    return call_recipe


@pytest.fixture(scope="module")
def run(run_recipe, tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs") / "run"
    run_recipe(directory)
    return directory


def test_run_publishes_best_model_and_report(run):
    report = json.loads((run / "report.json").read_text())
    assert get_stage_names(report) == STAGES
    assert all(s["test"]["LAS"] > 90 and s["words"] and s["seconds"] for s in report["stages"])
    best = max(stage["dev"]["LAS"] for stage in report["stages"])
    assert treestill.model_info(run / "model")["scores"]["dev"]["LAS"] == best


def test_html_report_renders_all_stages(run, browser):
    page = browser.new_page()
    page.goto((run / "report.html").as_uri())
    assert page.locator("#curves polyline").count() == len(STAGES)
    assert "fine-tuned-2" in page.locator("table").first.inner_text()


def test_killed_run_resumes_to_same_model(run, files, tmp_path):
    directory = tmp_path / "run"
    arguments = ["distill", files.train, "--raw", files.raw, "-o", directory, "--workers", "1"]
    arguments += ["--dev", files.dev, "--test", files.test, "--config", files.config]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.DEVNULL) as process:
        while not (directory / "stages/distilled-1").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert not (directory / "report.html").exists()
    modified_time = (directory / "stages/baseline/model.json").stat().st_mtime_ns
    run_cli(*arguments)
    assert (directory / "stages/baseline/model.json").stat().st_mtime_ns == modified_time
    last = "stages/fine-tuned-2/model.json"
    assert (directory / last).read_text() == (run / last).read_text()
    assert not list(directory.rglob(".*"))


def test_resumed_run_applies_card_options(run, run_recipe, tmp_path):
    directory = shutil.copytree(run, tmp_path / "run")
    run_recipe(directory, language="xx", licence="CC0")
    run_recipe(directory, credits="The toy grammar")
    for model in ("model", "stages/baseline"):
        card = treestill.model_info(directory / model)
        assert (card["language"], card["licence"]) == ("xx", "CC0")
        assert card["credits"] == "The toy grammar"


@pytest.mark.parametrize("preset", ["paper-bilstm", "paper-transformer"])
def test_paper_preset_trains_and_parses_without_torch(preset, run_recipe, tiny, tmp_path):
    network = {"buckets": 0, "hidden": 16, "layers": 1, "feed_forward": 16, "attention_heads": 2}
    changes = {"network": network, "student_network": network, "vectors": {"subsampling": 0}}
    changes |= {"training": {"passes": 10}, "student_training": {"passes": 4, "dropout": 0.05}}
    changes |= {"tagger_training": {"passes": 10}}
    report = run_recipe(tmp_path / "run", config=tiny(preset, folds=2, **changes))
    assert get_stage_names(report) == STAGES
    assert report["stages"][-1]["test"]["LAS"] > 80
    assert {"jackknifed.conllu", "upos-vectors.npz"} < set(os.listdir(tmp_path / "run"))
    script = (
        "import sys, treestill; sys.modules.update(torch=None, numba=None);"
        "print(*treestill.load(sys.argv[1])('Der Hund malt.').sentences[0].deprel)"
    )
    parsed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "run/model"])
    assert parsed.split() == [b"det", b"nsubj", b"root", b"punct"]


def test_changed_settings_and_foreign_directories_are_rejected(
    run, run_recipe, tiny, files, tmp_path
):
    for change, key in (
        ({"seed": 2}, "seed"),
        ({"raw": files.config}, "raw"),
        ({"dev": files.test}, "dev"),
        ({"config": tiny(fine_tuning={"passes": 3})}, "fine_tuning.passes"),
    ):
        with pytest.raises(TreestillError, match=rf"other settings or data \({key}\)"):
            run_recipe(run, **change)
    (tmp_path / "thesis.tex").write_text("")
    with pytest.raises(TreestillError, match="not a run"):
        run_recipe(tmp_path)


def test_run_trains_on_existing_labels(run, run_recipe, tmp_path):
    report = run_recipe(tmp_path / "run", raw=sorted((run / "labels/ensemble").iterdir()))
    assert get_stage_names(report) == STAGES[:3]
    assert not (tmp_path / "run/labels").exists()


def test_intermediate_student_labels_further_text(files, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "SHARD_WORDS", 1000)
    directory = tmp_path / "run"
    run_cli(
        *("distill", files.train, "--raw", files.raw, "--dev", files.dev, "-o", directory),
        *("--config", files.config, "--teacher", trained.directory, "--no-baseline"),
        *("--raw-words", 2500, "--intermediate-words", 1500, "--workers", 1),
    )
    report = json.loads((directory / "report.json").read_text())
    assert get_stage_names(report) == ["intermediate", "intermediate-fine-tuned", *STAGES[1:3]]
    assert report["best"] in STAGES[1:3]
    first = read_texts(directory / "labels/teacher")
    second = read_texts(directory / "labels" / report["best_intermediate"])
    assert not set(first) & set(second)
    assert len(first) + len(second) == report["raw"]["sampled"]
    large, final = (treestill.model_info(directory / m) for m in ("intermediate-model", "model"))
    assert 2500 <= large["training"]["raw_words"] < 2520
    assert 4000 <= final["training"]["raw_words"] < 4040
    assert large["scores"]["dev"]["LAS"] > 90
    assert final["scores"]["dev"]["LAS"] > 90
    sizes = [
        (directory / m / "0/table.npy").stat().st_size for m in ("intermediate-model", "model")
    ]
    assert sizes[0] > sizes[1]


def test_skipping_baseline_requires_teacher(files, tmp_path):
    arguments = "distill", files.train, "--raw", files.raw, "-o", tmp_path / "run", "--no-baseline"
    assert "--teacher" in run_failing_cli(*arguments)
    assert not (tmp_path / "run").exists()


def test_perceptron_teaches_network_through_agreement_filter(files, run_recipe, tiny, tmp_path):
    treestill.train(files.train, tmp_path / "teacher", config=tiny("paper-perceptron"))
    config = tiny(distillation={"agreement": True})
    report = run_recipe(tmp_path / "run", teacher=tmp_path / "teacher", config=config)
    assert report["stages"][1]["dev"]["LAS"] > 90
    assert read_texts(tmp_path / "run/labels/teacher-agreed")


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """A tiny BERT with random weights, whose window is shorter than most sentences."""
    import torch
    import transformers

    directory = tmp_path_factory.mktemp("encoder")
    letters = "abcdefghijklmnopqrstuvwxyz"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", *letters]
    pieces += ["##" + letter for letter in letters]
    transformers.BertTokenizer({p: i for i, p in enumerate(pieces)}).save_pretrained(directory)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "max_position_embeddings": 36}
    config = transformers.BertConfig(
        vocab_size=len(pieces), num_hidden_layers=2, num_attention_heads=2, **sizes
    )
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(directory)
    return directory


@pytest.fixture(scope="module")
def pretrained_run(run_recipe, encoder, tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs") / "pretrained"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "SHARD_WORDS", 2000)
        run_recipe(directory, teacher=encoder)
    return directory


def test_pretrained_encoder_teaches(pretrained_run):
    report = json.loads((pretrained_run / "report.json").read_text())
    assert get_stage_names(report) == ["baseline", "teacher", *STAGES[1:3]]
    assert report["best"] != "teacher"
    teacher = treestill.load(pretrained_run / "stages/teacher")
    assert is_tree(teacher(["Hund", "malt"] * 100).sentences[0].head)


def test_unusable_teacher_is_rejected_before_training(run_recipe, tmp_path):
    with pytest.raises(TreestillError, match="encoder"):
        run_recipe(tmp_path / "run", teacher=tmp_path)
    assert not (tmp_path / "run").exists()


def test_reuse_repeats_no_work(pretrained_run, run_recipe, encoder, tiny, files, tmp_path):
    directory = tmp_path / "run"
    config = tiny(distillation={"baseline": False, "raw_words": 2000})
    report = run_recipe(directory, raw=[], teacher=encoder, reuse=pretrained_run, config=config)
    assert get_stage_names(report) == ["teacher", *STAGES[1:3]]
    assert 2000 <= report["raw"]["words"] < 2020
    for file in (
        "word-vectors.npz",
        "stages/teacher/model.json",
        "labels/teacher/000000.conllu.gz",
    ):
        assert (directory / file).samefile(pretrained_run / file)
    with pytest.raises(TreestillError, match=r"other settings or data \(dev\)"):
        run_recipe(tmp_path / "other", reuse=pretrained_run, dev=files.test)


def test_reuse_ignores_labels_of_another_teacher(
    pretrained_run, run_recipe, trained, tiny, tmp_path
):
    config = tiny(distillation={"baseline": False})
    report = run_recipe(tmp_path, teacher=trained.directory, reuse=pretrained_run, config=config)
    assert get_stage_names(report) == STAGES[1:3]
    labels = "labels/teacher/000000.conllu.gz"
    assert (tmp_path / labels).read_bytes() != (pretrained_run / labels).read_bytes()


def test_gpu_workers_write_same_labels(files, tiny, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "SHARD_WORDS", 2000)
    # `auto` takes the GPU's code path, and resolves to the CPU where there is no GPU.
    monkeypatch.setattr(labelling, "_choose_labelling_device", lambda *_: "auto")
    labels = []
    for worker_count in (1, 2):
        options = TrainingOptions(gpu_workers=worker_count, workers=1)
        data = read_training_data(files.train, files.dev, None, tiny(), options)
        with open_run(tmp_path, "distill", data, [files.raw]) as run:
            shards = labelling.label_shards(run, str(worker_count), trained.directory, run.shards)
        labels.append([shard.path.read_bytes() for shard in shards])
        monkeypatch.setattr(labelling, "load", None)  # Only a spawned process can still load.
    assert labels[0] == labels[1]
    assert len(labels[0]) > 1


def test_lexicon_supplies_irregular_lemma(run_recipe, tiny, trained, tmp_path):
    lexicon = tmp_path / "lexicon.tsv"
    lexicon.write_text("Hunden\tHund\tNOUN\tNumber=Plur\nKaktien\tKaktus\tNOUN\tNumber=Plur\n")
    config = tiny(distillation={"baseline": False})
    run_recipe(tmp_path / "run", teacher=trained.directory, lexicon=lexicon, config=config)
    (sentence,) = treestill.load(tmp_path / "run/model")("Der Hund malt den Kaktien.")
    assert sentence.lemma[4] == "Kaktus"
    with pytest.raises(TreestillError, match="lexicon_file"):
        run_recipe(tmp_path / "run", teacher=trained.directory, config=config)


def test_agreement_filter_drops_different_heads_and_relations(trained):
    model = treestill.load(trained.directory).model
    sentences = toy.treebank(3, 5)
    model.annotate(sentences)
    sentences[0].head[0] = len(sentences[0])
    sentences[1].deprel[0] = "dep"
    assert list(filter_by_agreement(sentences, model)) == sentences[2:]


def test_selftrain_adds_sentences_that_pass_all_filters(run_recipe, files, tiny, tmp_path):
    # The second parser learns another relation for obliques, and so disagrees on each.
    relabelled = toy.treebank(150, 0)
    for sentence in relabelled:
        sentence.deprel = [relation.replace("obl", "nmod") for relation in sentence.deprel]
    treestill.write_conllu(relabelled, tmp_path / "second.conllu")
    config = tiny("paper-perceptron", self_training={"longest": 9, "sentences": 50})
    treestill.train(tmp_path / "second.conllu", tmp_path / "second", config=config)
    options = {"recipe": treestill.selftrain, "config": config, "second": tmp_path / "second"}
    report = run_recipe(tmp_path / "run", **options)
    assert get_stage_names(report) == ["baseline", "self-trained"]
    counts = report["selection"]
    assert counts["examined"] > counts["of fit length"] >= counts["with few new words"]
    assert counts["with few new words"] > counts["agreed on"] > counts["added"] == 50
    added = list(treestill.read_conllu(tmp_path / "run/added.conllu"))
    assert len(added) == 50
    assert all(5 <= len(sentence) <= 9 and "obl" not in sentence.deprel for sentence in added)
    assert run_recipe(tmp_path / "run", **options) == report


def test_selftrain_config_file_keeps_perceptron_default(files, trained, tmp_path):
    arguments = "selftrain", files.train, "--raw", files.raw, "--second", trained.directory
    run_cli(*arguments, "-o", tmp_path, "--config", files.config, "--workers", 1)
    assert "perceptron-parser" in (tmp_path / "model/model.json").read_text()


def test_selftrain_trains_second_parser_of_other_kind(run_recipe, tmp_path):
    run_recipe(tmp_path, recipe=treestill.selftrain)
    assert "perceptron-parser" in (tmp_path / "helpers/second/model.json").read_text()


def test_jackknife_annotates_each_fold_out_of_sample():
    sentences = toy.treebank(23, 1)

    class RecordingAnnotator:
        def __init__(self, training):
            self.seen_ids = {sentence.comment("sent_id") for sentence in training}

        def annotate(self, batch):
            for sentence in batch:
                sentence.upos = [sentence.comment("sent_id") in self.seen_ids]

    annotator, copies = jackknife(sentences, RecordingAnnotator, fold_count=10, threads=2)
    assert len(annotator.seen_ids) == 23
    assert [copy.upos for copy in copies] == [[False]] * 23
