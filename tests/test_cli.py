"""The commands `parse` and `info`, and how the command line reports errors."""

import gzip
import json
import subprocess
import sys
from functools import partial
from typing import Annotated, Literal

import click
import pytest
import toy
from helpers import (
    find_validation_errors,
    format_row,
    get_annotation,
    invoke_cli,
    reconstruct_text,
    run_cli,
    run_failing_cli,
)

import treestill
from treestill import TreestillError
from treestill.cli import process
from treestill.cli.main import COMMAND_MODULES
from treestill.cli.signatures import Argument, Option, build_command
from treestill.corpus.conllu import parse_conllu
from treestill.model_format.registry import list_bundled_models
from treestill.tokenizer import blocks

TEXT = "Det regnar\ni dag. Vi läser.\n\nHon går hem.\n"


def run_python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, input="Hej.", capture_output=True, text=True)


def test_the_command_gives_what_the_library_gives(sv):
    assert run_cli("parse", "-m", "sv", stdin=TEXT) == sv(TEXT).to_conllu()
    marked = run_cli("parse", "-m", "sv", "--confidence", "--offsets", stdin=TEXT)
    assert marked == sv(TEXT, confidence=True, offsets=True).to_conllu()
    assert run_cli("parse", "-m", "sv") == ""


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        "\n" + TEXT.replace("\n\n", "\n \n\n"),
        TEXT[:-1],
    ],
)
def test_byte_order_marks_and_line_endings_do_not_change_the_parse(sv, saved):
    sentences = list(parse_conllu(run_cli("parse", "-m", "sv", stdin=saved)))
    assert get_annotation(sentences) == get_annotation(sv(TEXT))
    assert reconstruct_text(sentences) == saved


def test_input_paragraphs_starts_a_paragraph_on_every_line():
    conllu = run_cli("parse", "-m", "sv", "--input", "paragraphs", stdin=TEXT)
    paragraph_starts = [s.form[0] for s in parse_conllu(conllu) if s.starts_paragraph]
    assert paragraph_starts == ["Det", "i", "Hon"]


def test_several_files_make_one_valid_file(tmp_path):
    (tmp_path / "a b.txt").write_text("Hej då.", "utf-8")
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress(TEXT.encode()))
    inputs = tmp_path / "a b.txt", tmp_path / "b.txt.gz"
    run_cli("parse", *inputs, "-m", "sv", "-o", tmp_path / "out.conllu.gz")
    output = gzip.decompress((tmp_path / "out.conllu.gz").read_bytes()).decode()
    assert output.count("# newdoc id = ") == 2
    assert not find_validation_errors(output, tmp_path)
    assert run_cli("parse", tmp_path / "out.conllu.gz", "-m", "sv") == output


def test_the_encoding_applies_to_input_but_not_to_abbreviations(tmp_path):
    data = "Hej.\nSe försöket. Det går.".encode("latin-1")
    message = run_failing_cli("parse", "-m", "sv", stdin=data)
    assert "<stdin>:2: invalid utf-8 text; set --encoding" in message
    (tmp_path / "list").write_text("\ufeffförsöket.\r\n", "utf-8")
    arguments = "parse", "-m", "sv", "--encoding", "latin-1", "--abbreviations", tmp_path / "list"
    assert "\tförsöket.\t" in run_cli(*arguments, stdin=data)
    (tmp_path / "list").write_text("försöket.", "latin-1")
    assert "list:1: invalid utf-8 text; save" in run_failing_cli(*arguments, stdin=data)


def test_only_the_command_line_spells_options(sv, tmp_path):
    (tmp_path / "a.txt").write_text("Hej.")
    with pytest.raises(TreestillError, match=r"^`keep` .*`input='conllu'`"):
        treestill.parse_files(sv, tmp_path / "a.txt", tmp_path / "out", keep="all")
    message = run_failing_cli("parse", "-m", "sv", "--keep", "all", stdin="Hej.")
    assert message.startswith("treestill: --keep ")
    assert "--input conllu" in message


def test_an_error_leaves_the_old_output(tmp_path):
    (tmp_path / "bad.conllu").write_text(format_row(1, "a") + "\n2\tb\n")
    (tmp_path / "out").write_text("old")
    message = run_failing_cli("parse", tmp_path / "bad.conllu", "-m", "sv", "-o", tmp_path / "out")
    assert "bad.conllu:3: " in message
    assert (tmp_path / "out").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.conllu", "out"]


@pytest.mark.parametrize(("format", "start_method"), [("conllu", "spawn"), ("csv", "fork")])
def test_any_number_of_workers_gives_the_same_bytes(monkeypatch, format, start_method):
    monkeypatch.setattr(blocks, "BLOCK_CHARACTERS", 2000)
    monkeypatch.setattr("treestill.workers.count_available_cores", lambda: 2)
    monkeypatch.setattr("treestill.workers.choose_start_method", lambda: start_method)
    text = " ".join(sentence.text for sentence in toy.treebank(300, 1))
    arguments = "parse", "-m", "de", "--offsets", "--format", format
    expected = run_cli(*arguments, "--workers", 1, stdin=text)
    assert run_cli(*arguments, "--workers", 2, stdin=text) == expected
    assert f"TokenRange={len(text) - 1}:{len(text)}" in expected


def test_wildcards_are_expanded_only_on_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("b[1].txt", "a[1].txt"):
        (tmp_path / name).touch()
    arguments = ["parse", "?[1].txt", "*.csv"]
    assert process.expand_wildcards(arguments) == arguments
    monkeypatch.setattr(sys, "platform", "win32")
    assert process.expand_wildcards(arguments) == ["parse", "a[1].txt", "b[1].txt", "*.csv"]


def test_every_command_has_help():
    assert run_cli("--version") == f"treestill {treestill.__version__}\n"
    overview = run_cli("--help")
    for name in COMMAND_MODULES:
        assert f"\n  {name} " in overview
        assert run_cli(name, "-h").startswith(f"Usage: treestill {name} ")


def test_parameters_are_built_from_annotations():
    calls = []

    def command(
        paths: Annotated[list[str] | None, Argument()] = None,
        count: Annotated[int, Option("--count", "-n", min=1)] = 2,
        rate: Annotated[float | None, Option()] = None,
        kind: Annotated[Literal["a", "b"] | None, Option()] = None,
        tags: Annotated[list[str] | None, Option("--tag")] = None,
        use_cache: Annotated[bool, Option()] = True,
        as_json: Annotated[bool, Option("--json")] = False,
    ):
        calls.append((paths, count, rate, kind, tags, use_cache, as_json))

    invoke = partial(build_command("x", command).main, standalone_mode=False)
    invoke([])
    invoke("p -n 3 q --rate .5 --kind b --tag t --tag u --no-use-cache --json".split())
    assert calls == [
        (None, 2, None, None, None, True, False),
        (["p", "q"], 3, 0.5, "b", ["t", "u"], False, True),
    ]
    for arguments in (["-n", "0"], ["--kind", "c"]):
        with pytest.raises(click.BadParameter):
            invoke(arguments)


@pytest.mark.parametrize("arguments", [["parse"], ["train", "-o", "x"], ["serve"], ["pars"], []])
def test_usage_errors_exit_with_status_2(arguments):
    result = invoke_cli(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("Usage: treestill")


def test_parsing_imports_nothing_heavy():
    script = (
        "import os, sys; from treestill.cli.main import run_command;"
        "assert not run_command(['parse', '-m', 'sv', '-o', os.devnull]);"
        "heavy = 'torch numba pydantic rich jinja2 markdown_it pyarrow multiprocessing'.split();"
        "print(*set(heavy) & set(sys.modules))"
    )
    result = run_python(script)
    assert (result.returncode, result.stdout.split()) == (0, []), result.stderr


def test_a_plain_install_imports_every_name_and_names_missing_extras(files, tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys("torch numba ray pyarrow spacy starlette onnx".split()))
from treestill import *
print(load.__name__, Config.__name__, Model.__name__, Score.__name__, Comparison.__name__)
from treestill.cli.main import run_command
print(run_command(["train", sys.argv[1], "-o", sys.argv[2]]))
print(run_command(["convert", sys.argv[1], "-o", sys.argv[2] + ".parquet"]))
"""
    result = run_python(script, files.train, tmp_path / "out")
    assert result.stdout.split() == "load Config Model Score Comparison 1 1".split(), result.stderr
    assert "treestill[train]" in result.stderr
    assert "treestill[parquet]" in result.stderr


@pytest.mark.parametrize("language", list_bundled_models())
def test_bundled_models_have_a_card_and_fit_their_size(language):
    description = json.loads(run_cli("info", language, "--json"))
    assert description["columns"] == ["lemma", "upos", "xpos", "feats", "head", "deprel"]
    assert description["megabytes"] <= 15
    assert description["licence"] == "CC BY-SA 4.0"
    assert f"LAS: {description['scores']['dev']['LAS']}" in run_cli("info", language)
