import json
import shutil

import pytest
from helpers import DATA

import treestill
from treestill import TreestillError
from treestill.training.migration import migrate_config

STAGES = ["baseline", "distilled-1", "fine-tuned-1", "distilled-2", "fine-tuned-2"]
INPUTS = DATA / "stored-run"
FORMAT_1_RUN, FORMAT_3_RUN = INPUTS / "run", DATA / "stored-run-format-3" / "run"
CONFIG_FILES = {FORMAT_1_RUN: INPUTS / "tiny.toml", FORMAT_3_RUN: FORMAT_3_RUN.parent / "tiny.toml"}


def resume_run(stored, directory, **changes):
    shutil.copytree(stored, directory)
    config = treestill.load_config(path=CONFIG_FILES[stored], **changes)
    paths = INPUTS / "train.conllu", INPUTS / "raw.txt", directory
    return treestill.distill(*paths, dev=INPUTS / "dev.conllu", config=config)


def read_format_3_settings():
    return json.loads((FORMAT_3_RUN / "run.json").read_text())


def test_format_1_run_resumes_with_former_defaults(tmp_path):
    report = resume_run(FORMAT_1_RUN, tmp_path / "run")
    assert [stage["name"] for stage in report["stages"]] == STAGES
    stored_curve = json.loads((INPUTS / "curve.json").read_text())
    assert report["stages"][1]["curve"][:3] == stored_curve[:3]
    assert report["stages"][-1]["dev"]["LAS"] > 90
    manifest = "stages/baseline/model.json"
    assert (tmp_path / "run" / manifest).read_bytes() == (FORMAT_1_RUN / manifest).read_bytes()
    assert not list(tmp_path.rglob("*vectors.npz"))


def test_format_3_run_resumes_with_inherited_passes(tmp_path):
    report = resume_run(FORMAT_3_RUN, tmp_path / "run")
    assert [stage["name"] for stage in report["stages"]] == STAGES[:3]
    fine_tuned = report["stages"][-1]
    assert round(fine_tuned["curve"][-1][0] / fine_tuned["words"]) == 14
    assert fine_tuned["dev"]["LAS"] > 90


@pytest.mark.parametrize(
    ("stored", "section", "key", "value"),
    [
        (FORMAT_1_RUN, "distillation", "like_treebank", 0.5),
        (FORMAT_3_RUN, "distillation", "intermediate_words", 100),
        (FORMAT_3_RUN, "student_network", "trainable_vectors", True),
        (FORMAT_3_RUN, "student_training", "muon_rate", 0.123),
    ],
)
def test_stored_run_rejects_setting_added_later(tmp_path, stored, section, key, value):
    with pytest.raises(TreestillError, match=rf"\({section}.{key}\)"):
        resume_run(stored, tmp_path / "run", **{section: {key: value}})


@pytest.mark.parametrize(("version", "expected"), [(2, 4e-3), (3, 1e-3)])
def test_format_2_transformer_run_keeps_its_learning_rate(version, expected):
    config = treestill.load_config("paper-transformer", student_training={"learning_rate": 4e-3})
    stored = config.model_dump(mode="json") | {"format": version}
    migrated = migrate_config(treestill.load_config("paper-transformer"), stored)
    assert migrated.student_training.learning_rate == expected


def test_format_3_selftrain_run_keeps_its_network():
    config = treestill.load_config("paper-perceptron", CONFIG_FILES[FORMAT_3_RUN])
    stored = read_format_3_settings() | {"recipe": "selftrain"}
    assert migrate_config(config, stored).kind == "network"
