import errno
import os
import re
import shutil
from pathlib import Path

import pytest
import toy
from helpers import DATA, run_failing_cli

import treestill
from treestill import TreestillError
from treestill.corpus.treebank import split_dev_set
from treestill.io.directories import lock_output_directory
from treestill.io.temporary_files import TEMPORARY_SUFFIX
from treestill.recipes import supervised
from treestill.training.data import TrainingOptions, read_training_data

BASE = DATA / "stored" / "format-3-network"


@pytest.fixture
def train_briefly(files, tiny):
    def call_train(output, config=None, **options):
        config = config or tiny(training={"passes": 1})
        return treestill.train(files.train, output, dev=files.dev, config=config, **options)

    return call_train


def call_during_training(monkeypatch, callback):
    train_model = supervised.train_model

    def train_after_callback(*arguments):
        callback()
        return train_model(*arguments)

    monkeypatch.setattr(supervised, "train_model", train_after_callback)


def get_recovered_directory(message):
    return Path(re.search(r"saved in (\S+) instead", message)[1])


def test_model_is_saved_in_mount_point(train_briefly, tmp_path, monkeypatch):
    volume = shutil.copytree(BASE, tmp_path / "volume")
    (volume / "lost+found").mkdir()
    rename = os.rename

    def rename_within_volume(source, target):
        if volume not in Path(source).parents or volume not in Path(target).parents:
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
        rename(source, target)

    monkeypatch.setattr(os, "rename", rename_within_volume)
    train_briefly(volume, language="yy")
    assert treestill.model_info(volume)["language"] == "yy"
    assert sorted(os.listdir(volume)) == ["0", "lost+found", "model.json", "tokenizer.json"]


def test_model_is_kept_if_file_appears_in_output(train_briefly, tmp_path, monkeypatch):
    call_during_training(monkeypatch, lambda: (tmp_path / "m/notes.txt").write_text("notes"))
    with pytest.raises(TreestillError, match=r"notes\.txt") as error:
        train_briefly(tmp_path / "m")
    assert treestill.model_info(get_recovered_directory(str(error.value)))["scores"]["dev"]
    assert os.listdir(tmp_path / "m") == ["notes.txt"]


def test_second_training_into_directory_is_rejected(train_briefly, tmp_path, monkeypatch):
    call_during_training(monkeypatch, lambda: train_briefly(tmp_path / "m"))
    with pytest.raises(TreestillError, match="another process"):
        train_briefly(tmp_path / "m")


def test_lock_removes_temporary_entries_of_killed_processes(tmp_path):
    for parent in (tmp_path, tmp_path / "run/stages"):
        (parent / f".m.0{TEMPORARY_SUFFIX}.d").mkdir(parents=True)
        (parent / f".m.0{TEMPORARY_SUFFIX}").touch()
    (tmp_path / "run/.model.123.draft").mkdir()
    with lock_output_directory(tmp_path / "run"):
        pass
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize("option", ["--dev", "--test", "--config", "--vectors"])
def test_jackknife_does_not_overwrite_input(files, tmp_path, option):
    path = shutil.copy(files.dev, tmp_path / "input.conllu")
    assert "won't overwrite" in run_failing_cli("jackknife", files.train, option, path, "-o", path)
    assert path.read_bytes() == files.dev.read_bytes()


@pytest.mark.parametrize("split", ["dev", "test"])
def test_held_out_data_in_training_data_is_rejected(files, tmp_path, split):
    path = getattr(files, split)
    copy = shutil.copy(path, tmp_path / "copy.conllu")
    message = run_failing_cli("train", files.train, copy, f"--{split}", path, "-o", tmp_path / "m")
    assert f"--{split} {path}" in message
    assert str(copy) in message
    assert not (tmp_path / "m").exists()


def test_few_shared_sentences_are_accepted(files, tiny, tmp_path):
    treestill.write_conllu(list(treestill.read_conllu(files.dev))[:3], tmp_path / "shared.conllu")
    paths = [files.train, tmp_path / "shared.conllu"]
    assert len(read_training_data(paths, files.dev, None, tiny(), TrainingOptions()).train) == 153


def test_dev_slice_of_repeated_treebank_is_not_trained_on():
    train, dev = split_dev_set(toy.treebank(100, 1) + toy.treebank(100, 1))
    assert not {s.text for s in train} & {s.text for s in dev}


def test_model_worse_than_base_is_not_saved_in_output(train_briefly, tiny, tmp_path, caplog):
    train_briefly(tmp_path / "m", tiny(training={"passes": 1, "learning_rate": 50}), base=BASE)
    info = treestill.model_info(tmp_path / "m")
    assert info["training"]["kept_base_weights"]
    assert info["scores"]["dev"] == info["training"]["base_dev"]
    assert "lowered the dev score" in caplog.text
    rejected = treestill.model_info(get_recovered_directory(caplog.text))
    assert rejected["scores"]["dev"]["LAS"] < info["scores"]["dev"]["LAS"]


@pytest.mark.parametrize("column", ["head", "lemma", "xpos"])
def test_continued_training_skips_column_and_keeps_language(train_briefly, tiny, tmp_path, column):
    model = treestill.load(BASE).model
    model.card["language"] = "xx"
    model.save(tmp_path / "base")
    config = tiny(skip=[column], training={"passes": 2, "learning_rate": 1e-3})
    train_briefly(tmp_path / "m", config, base=tmp_path / "base")
    info = treestill.model_info(tmp_path / "m")
    assert info["language"] == "xx"
    assert "upos" in info["columns"]
    assert column not in info["columns"]


def test_section_with_effort_does_not_inherit_passes():
    config = treestill.load_config(training={"passes": 40}, student_training={"effort": 5})
    sections = config.teacher_training, config.fine_tuning, config.tagger_training
    assert [section.epochs for section in (*sections, config.student_training)] == [None] * 4
    assert config.training.epochs == 40
    assert treestill.load_config(fine_tuning={"passes": 2}).fine_tuning.epochs == 2


def test_only_distill_accepts_ray(files, tmp_path):
    for recipe, arguments in (
        (treestill.train, [tmp_path / "m"]),
        (treestill.selftrain, [files.raw, tmp_path / "m"]),
        (treestill.jackknife, []),
    ):
        with pytest.raises(TreestillError, match="only to distill"):
            recipe(files.train, *arguments, ray="local")
