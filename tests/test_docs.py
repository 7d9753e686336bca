"""The manual's examples run, its links resolve, and its reference is complete."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import treestill
from treestill.cli.main import COMMAND_MODULES, build_group

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK = re.compile(r"```(\w+)\n(.*?)```", re.DOTALL)
# The examples train with the default settings, which would take minutes.
SHELL_PRELUDE = """set -eo pipefail
pip() { :; }
pytest() { :; }
treestill() {
    case $1 in
        train|distill|selftrain|jackknife|embed)
            "$PYTHON" -m treestill "$@" --config tiny.toml --workers 1 ;;
        *) "$PYTHON" -m treestill "$@" ;;
    esac
}
"""


def get_anchors(page):
    """Return the anchors that GitHub generates for the headings of a page."""
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    prose = CODE_BLOCK.sub("", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in get_anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, files, tmp_path, monkeypatch):
    for path in vars(files).values():
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    settings = Path("tiny.toml").read_text()
    Path("tiny.toml").write_text(settings.replace("passes = 14", "passes = 2"))
    namespace = {}
    for language, code in CODE_BLOCK.findall(page.read_text("utf-8")):
        if language == "sh":
            result = subprocess.run(
                ["bash", "-c", SHELL_PRELUDE + code],
                env=os.environ | {"PYTHON": sys.executable},
                capture_output=True,
            )
            assert result.returncode == 0, result.stderr.decode()
        elif language == "python":
            exec(code, namespace)
        elif language == "toml":
            Path("example.toml").write_text(code)
            assert treestill.load_config(path="example.toml") != treestill.load_config()


@pytest.mark.parametrize("command", COMMAND_MODULES)
def test_reference_row_lists_exactly_the_options_of_its_command(command):
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    (row,) = re.findall(rf"^\| \[`{command}`.*", reference, re.MULTILINE)
    if "training options" in row:
        row += re.search(r"^The training options are.*?\n\n", reference, re.M | re.S)[0]
    documented = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", " ".join(re.findall("`(.*?)`", row))))
    parameters = build_group().commands[command].params
    options = [{*p.opts, *p.secondary_opts} for p in parameters if p.param_type_name == "option"]
    assert [flags for flags in options if not flags & documented] == []
    assert documented <= set().union(*options)
