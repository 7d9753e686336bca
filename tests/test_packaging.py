import json
import shutil
import subprocess
import sys

import pytest
from helpers import DATA, run_cli, run_failing_cli

import treestill
from treestill import TreestillError

MODEL = DATA / "stored" / "format-3-network"


def test_installed_wheel_is_found_without_importing_it(tmp_path, monkeypatch):
    wheel = run_cli("package", MODEL, "-o", tmp_path / "dist", "--name", "xx-toy").strip()
    installer = ["uv", "pip"] if shutil.which("uv") else [sys.executable, "-m", "pip"]
    python = ["--python", sys.executable] if shutil.which("uv") else []
    site = tmp_path / "site"
    command = [*installer, "install", *python, "-q", "--no-index", "--target", site, wheel]
    subprocess.run(command, check=True)
    assert not list(site.rglob("*.py"))
    (site / "treestill_model_xx_toy/__init__.py").write_text("raise SystemExit('imported')")
    assert "xx-toy" not in treestill.list_models()

    monkeypatch.syspath_prepend(site)
    text = "Der Hund malt."
    assert treestill.load("xx-toy")(text).to_conllu() == treestill.load(MODEL)(text).to_conllu()
    assert {"de", "xx-toy"} <= json.loads(run_cli("info", "--json")).keys()
    assert "xx-toy" in run_failing_cli("parse", "-m", "klingon")


def test_wheel_is_reproducible_and_named_after_run(tmp_path):
    model = shutil.copytree(MODEL, tmp_path / "my-run/model")
    (tmp_path / "my-run/run.json").write_text("{}")
    first, second = (treestill.package(model, tmp_path / name, version="2.1") for name in "ab")
    assert first.name == "treestill_model_my_run-2.1-py3-none-any.whl"
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"name": "a b"}, "name"), ({"name": "de"}, "bundled"), ({"version": "1-x"}, "version")],
)
def test_invalid_name_or_version_is_rejected(tmp_path, options, message):
    with pytest.raises(TreestillError, match=message):
        treestill.package(MODEL, tmp_path / "dist", **options)
    assert not (tmp_path / "dist").exists()


def test_missing_model_error_lists_the_installed_models(monkeypatch):
    monkeypatch.setattr("importlib.metadata.entry_points", lambda group: [])
    assert "installed models are de, en, nl, sv" in run_failing_cli("parse", "-m", "de-news")


def test_bundled_model_does_not_scan_entry_points(monkeypatch):
    monkeypatch.setattr("importlib.metadata.entry_points", None)
    assert treestill.model_info("de")["columns"]
