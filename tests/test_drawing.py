import gzip
import subprocess
from xml.etree import ElementTree

import pytest
from helpers import COMMAND, format_row, run_cli, run_failing_cli

import treestill
from treestill import TreestillError

TREE = (
    format_row(1, "A&<", 2, "nsubj", "PRON")
    + format_row(2, "b\x1b", 0, "root", "VERB")
    + format_row(3, "c", 1, "acl")
)


def format_flat_tree(word_count, first_form="w"):
    dependents = (format_row(word, "w", 1, "flat") for word in range(2, word_count + 1))
    return format_row(1, first_form, 0, "root") + "".join(dependents)


def test_text_drawing():
    assert run_cli("show", stdin=TREE).splitlines()[1:4] == [
        "╭─┬──► A&<  nsubj  PRON   _",
        "│ ╰──● b\ufffd   root   VERB   _",
        "╰────► c    acl    _      _",
    ]


def test_deeply_nested_tree_lists_heads_instead_of_arcs():
    assert "╰" in run_cli("show", stdin=format_flat_tree(101))
    lines = run_cli("show", stdin=format_flat_tree(5000)).splitlines()
    assert lines[2].split()[:5] == ["0", "►", "1", "w", "root"]
    assert lines[5001].split()[:5] == ["1", "►", "5000", "w", "flat"]
    assert max(map(len, lines[2:])) < 40


def test_one_long_form_does_not_pad_every_line():
    assert len(run_cli("show", stdin=format_flat_tree(500, "x" * 10_000))) < 100_000


@pytest.mark.parametrize("format", ["text", "svg", "html"])
def test_overlong_sentence_is_rejected(format):
    message = run_failing_cli("show", "--format", format, stdin=format_flat_tree(5001))
    assert "<stdin>:1: a sentence of 5,001 words" in message


def test_svg_is_well_formed_and_contains_words(tmp_path):
    run_cli("show", "-o", tmp_path / "a.svg.gz", stdin=TREE + "\n" + TREE)
    image = ElementTree.fromstring(gzip.decompress((tmp_path / "a.svg.gz").read_bytes()))
    assert [text.text for text in image.iterfind(".//{*}text")].count("A&<") == 2
    assert len(image.findall(".//{*}path")) == 6


def test_html_and_notebook_output_escape_text(sv):
    assert "A&amp;&lt;" in run_cli("show", "--format", "html", stdin=TREE)
    html = sv(["<b>", "går"])._repr_html_()
    assert "<svg" in html
    assert "<b>" not in html


def test_invalid_arguments_are_named():
    assert "no sentence 2" in run_failing_cli("show", "--sentence", 2, stdin=TREE)
    with pytest.raises(TreestillError, match="`sentence` is 0"):
        treestill.show("-", sentence=0)
    with pytest.raises(TreestillError, match="`format` is 'png'"):
        treestill.show("-", format="png")


def test_show_does_not_overwrite_redirected_standard_input(tmp_path):
    (path := tmp_path / "a.conllu").write_text(TREE)
    with path.open("rb") as stdin:
        result = subprocess.run([*COMMAND, "show", "-o", path], stdin=stdin, capture_output=True)
    assert b"won't overwrite the input <stdin>" in result.stderr
    assert path.read_text() == TREE
