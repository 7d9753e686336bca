import json
import shutil
import zlib

import pytest
from helpers import DATA, run_failing_cli

import treestill
from treestill import TreestillError

STORED = sorted(path for path in (DATA / "stored").iterdir() if path.is_dir())


@pytest.fixture
def directory(trained, tmp_path):
    return shutil.copytree(trained.directory, tmp_path / "copy")


@pytest.mark.parametrize("model", STORED, ids=lambda path: path.name)
def test_stored_model_output_is_unchanged(model):
    text = (DATA / "stored" / "input.txt").read_text("utf-8")
    expected = model.with_suffix(".conllu").read_text("utf-8")
    assert treestill.load(model)(text).to_conllu() == expected


def test_stored_network_can_be_trained_further(files, tiny, tmp_path):
    config, base = tiny(training={"passes": 0.1}), DATA / "stored" / "format-1-network"
    model = treestill.train(files.train, tmp_path / "m", dev=files.dev, config=config, base=base)
    assert model.card["scores"]["dev"]["LAS"] > 95


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04cut", b"[]", None])
def test_corrupt_file_is_named(directory, content):
    for path in [path for path in directory.rglob("*") if path.is_file()]:
        original = path.read_bytes()
        path.unlink() if content is None else path.write_bytes(content)
        with pytest.raises(TreestillError, match=path.name):
            treestill.load(directory)
        path.write_bytes(original)


def test_corrupt_graph_with_valid_checksum_prints_nothing(directory, capfd):
    graph, manifest = (
        directory / "0/network.onnx",
        json.loads((directory / "model.json").read_text()),
    )
    graph.write_bytes(graph.read_bytes().replace(b"Reshape", b"Resh\xd4pe"))
    manifest["checksums"]["0/network.onnx"] = zlib.crc32(graph.read_bytes())
    (directory / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(TreestillError, match="damaged"):
        treestill.load(directory)
    assert capfd.readouterr() == ("", "")


def test_model_files_have_same_permissions(trained):
    assert len({path.stat().st_mode for path in trained.directory.rglob("*.*")}) == 1


def test_newer_format_is_rejected(directory):
    (directory / "model.json").write_text('{"format": 999}')
    assert "format 999" in run_failing_cli("parse", "-m", directory)


def test_manifest_cannot_list_outside_files(directory):
    manifest = json.loads((directory / "model.json").read_text())
    (directory / "model.json").write_text(json.dumps(manifest | {"checksums": {"../other": 0}}))
    with pytest.raises(TreestillError, match="outside"):
        treestill.load(directory)


def test_unknown_model_error_lists_installed_models():
    assert "nl, sv" in run_failing_cli("parse", "-m", "klingon")


def test_only_model_directory_is_overwritten(trained, directory):
    trained.model.save(directory)
    (directory / "notes.txt").write_text("mine")
    for target in (directory, directory.parent, directory / "notes.txt"):
        with pytest.raises(TreestillError):
            trained.model.save(target)
    assert (directory / "notes.txt").read_text() == "mine"


def test_failed_save_preserves_old_model(trained, directory):
    with pytest.raises(ZeroDivisionError):
        trained.model.save(directory, score=lambda _: 1 / 0)
    assert [path.name for path in directory.parent.iterdir()] == ["copy"]
    assert len(treestill.load(directory)("Der Hund malt.")) == 1
