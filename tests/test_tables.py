"""Tables with a row per word, and the writers of their formats."""

import codecs
import csv
import io
import json
from functools import partial

import pandas
import pytest
import toy
from helpers import find_validation_errors, format_row, run_cli, run_failing_cli
from hypothesis import given
from hypothesis import strategies as st

import treestill
from treestill import Document
from treestill.corpus.conllu import format_sentences, parse_conllu, split_conllu
from treestill.corpus.document import write_document_table
from treestill.corpus.document_output import iter_output_sentences
from treestill.execution import jobs
from treestill.io.tables import write_table

WORD_COLUMNS = "id form lemma upos xpos feats head deprel deps misc".split()
COLUMNS = ["paragraph_id", "sentence_id", "sentence", *WORD_COLUMNS]
COLUMNS += ["head_form", "head_lemma", "head_upos"]

CONLLU = (
    "# newdoc id = d1\n# meta::genre = news\n# newpar id = p7\n# sent_id = s1\n# text = Im Haus\n"
    + format_row("1-2", "Im", misc="TokenRange=0:2")
    + format_row(1, "In", 3, "case", "ADP", "in", misc="Confidence=0.50")
    + format_row(2, "dem", 3, "det", "DET", "der")
    + format_row(3, "Haus", 0, "root", "NOUN", "Haus", misc="TokenRange=3:7")
    + "\n# meta::id = only here\n"
    + format_row(1, "Ja", misc="SpaceAfter=No")
    + format_row("1.1", "ist", deps="0:root")
    + format_row(2, "!")
    + "\n# newpar\n"
    + format_row(1, "Gut", 0, "root")
    + "\n# newdoc\n"
    + format_row(1, "Ende", 0, "root")
    + "\n"
)


def convert_to_records(source, **options):
    output = io.StringIO()
    treestill.convert(source, output, format="jsonl", workers=1, **options)
    return [json.loads(line) for line in output.getvalue().splitlines()]


def select_columns(records, *names):
    return [tuple(record[name] for name in names) for record in records]


def test_convert_gives_a_row_per_word_with_its_context():
    records = convert_to_records(io.StringIO(CONLLU), offsets=True, confidence=True)
    assert list(records[0]) == [
        "doc_id",
        "genre",
        "meta_id",
        *COLUMNS,
        "start",
        "end",
        "confidence",
    ]
    assert select_columns(records[2:], "doc_id", "genre", "meta_id", *COLUMNS[:5]) == [
        ("d1", "news", None, "p7", "s1", "Im Haus", 3, "Haus"),
        ("d1", "news", "only here", "p7", "2", "Ja!", 1, "Ja"),
        ("d1", "news", "only here", "p7", "2", "Ja!", 2, "!"),
        ("d1", "news", None, "2", "3", "Gut", 1, "Gut"),
        ("2", None, None, "1", "4", "Ende", 1, "Ende"),
    ]
    assert select_columns(records[:4], "head", "head_upos", "start", "end", "confidence") == [
        (3, "NOUN", 0, 2, 0.5),
        (3, "NOUN", 0, 2, None),
        (0, None, 3, 7, None),
        (None, None, None, None, None),
    ]


def test_rows_do_not_depend_on_where_blocks_are_cut(monkeypatch):
    sentences = toy.treebank(60, 1)
    sentences[0].comments.append("# meta::source = first")
    for index in (7, 8, 40):
        sentences[index].comments[:0] = [f"# meta::n = {index}", f"# newdoc id = d{index}"]
    sentences[20].comments.append("# note = newdoc")
    conllu = format_sentences(sentences)
    expected = convert_to_records(io.StringIO(conllu))

    def split_small_blocks(chunks, source):
        return split_conllu(b"".join(chunks).splitlines(keepends=True), source, 700)

    monkeypatch.setattr(jobs, "split_conllu", split_small_blocks)
    assert convert_to_records(io.StringIO(conllu)) == expected
    assert select_columns(expected, "doc_id", "source", "n")[-1] == ("d40", None, "40")


def test_files_without_document_ids_are_named_after_themselves(tmp_path):
    for name in ("b.conllu", "a.conllu"):
        (tmp_path / name).write_text(format_row(1, "Hej") + "\n")
    records = convert_to_records(tmp_path)
    assert select_columns(records, "doc_id", "sentence_id") == [
        ("a.conllu", "1"),
        ("b.conllu", "2"),
    ]


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "jsonl", "parquet"])
def test_every_format_holds_the_same_table(suffix, tmp_path):
    lines = [{"id": "a", "text": 'Hon sa "ja", tack; NA.\n\nVi går.'}, {"text": "Slut.", "år": 1}]
    stdin = "".join(json.dumps(line) + "\n" for line in lines)
    options = "--offsets", "--confidence"
    direct, converted = tmp_path / f"direct.{suffix}", tmp_path / f"converted.{suffix}"
    run_cli("parse", "-m", "sv", *options, "-o", direct, stdin=stdin)
    conllu = run_cli("parse", "-m", "sv", *options, stdin=stdin)
    run_cli("convert", *options, "-o", converted, stdin=conllu)
    assert direct.read_bytes() == converted.read_bytes()

    text_types = dict.fromkeys(["år", "paragraph_id", "sentence_id"], str)
    read_delimited = partial(pandas.read_csv, dtype=text_types, keep_default_na=False, na_values="")
    readers = {
        "csv": read_delimited,
        "tsv.gz": partial(read_delimited, sep="\t"),
        "jsonl": lambda path: pandas.DataFrame(map(json.loads, path.read_bytes().splitlines())),
        "parquet": pandas.read_parquet,
    }
    expected = pandas.DataFrame(Document(list(parse_conllu(conllu))).to_records())
    assert list(expected) == ["doc_id", "år", *COLUMNS, "start", "end", "confidence"]
    pandas.testing.assert_frame_equal(readers[suffix](direct), expected)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_empty_input_gives_a_table_without_rows(format, tmp_path):
    run_cli("parse", "-m", "sv", "--format", format, "-o", tmp_path / "out")
    frame = getattr(pandas, f"read_{format}")(tmp_path / "out")
    assert (list(frame), len(frame)) == (["doc_id", *COLUMNS], 0)


def test_csv_files_have_a_byte_order_mark_and_pipes_have_none(tmp_path):
    run_cli("convert", "-o", tmp_path / "a.csv", stdin=CONLLU)
    piped = run_cli("convert", stdin=CONLLU)
    assert (tmp_path / "a.csv").read_bytes() == codecs.BOM_UTF8 + piped.encode()
    assert piped.startswith("doc_id,genre,")


def write_and_read(cells, format="csv", **options):
    stream = io.StringIO(newline="")
    write_table(stream, {"=name": str, "n": int}, [(cell, -1) for cell in cells], format, **options)
    stream.seek(0)
    return [row[0] for row in csv.reader(stream, delimiter="," if format == "csv" else "\t")]


@pytest.mark.parametrize("format", ["csv", "tsv"])
def test_cells_that_a_spreadsheet_would_evaluate_are_escaped(format):
    formulas = ["=1+1", "+49", "-Konzern", "@user", "--", "\t=A1", "-1+1", "'=1"]
    plain = ["-", "=", "-0.5", "'s", "a=b"]
    expected = ["'=name", *("'" + cell for cell in formulas), *plain]
    assert write_and_read(formulas + plain, format) == expected
    assert write_and_read(formulas, format, escape_formulas=False)[1:] == formulas


@given(st.lists(st.text(), max_size=4), st.sampled_from(["csv", "tsv"]))
def test_any_text_survives_quoting(cells, format):
    assert write_and_read(cells, format, escape_formulas=False)[1:] == cells
    stream = io.StringIO()
    write_table(stream, {"a": str}, [[cell] for cell in cells], "jsonl")
    assert [json.loads(line)["a"] for line in stream.getvalue().splitlines()] == cells


def test_rows_are_written_to_parquet_with_their_types(tmp_path):
    rows = [("a", 1, 0.5), (None, 2, 1.5)]
    write_table(tmp_path / "a.parquet", {"s": str, "n": int, "x": float}, rows)
    frame = pandas.read_parquet(tmp_path / "a.parquet")
    assert (list(frame.n), list(frame.x), list(frame.s.isna())) == ([1, 2], [0.5, 1.5], [0, 1])


def test_convert_rejects_what_is_not_conllu(tmp_path):
    (tmp_path / "a.txt").write_text("Hej.")
    assert "expected CoNLL-U" in run_failing_cli("convert", tmp_path / "a.txt")
    assert "<stdin>:1: " in run_failing_cli("convert", stdin="Hej.")
    assert "workbooks" in run_failing_cli("convert", "-o", tmp_path / "a.xlsx", stdin=CONLLU)


def test_documents_carry_their_id_and_metadata(sv, tmp_path):
    first, second = sv("Vi läser. Hon går."), sv("Slut.")
    first.id, first.metadata = "a", {"year": 2020}
    assert first.to_conllu().startswith("# newdoc id = a\n# meta::year = 2020\n# newpar\n")
    records = first.to_records()
    assert records == convert_to_records(io.StringIO(first.to_conllu()))
    assert select_columns(first.to_records(offsets=True), "start", "end")[1] == (3, 8)

    before = first.to_conllu(), second.to_conllu()
    conllu = format_sentences(list(iter_output_sentences([first, sv(""), second])))
    assert not find_validation_errors(conllu, tmp_path)
    assert (first.to_conllu(), second.to_conllu()) == before
    table = io.StringIO(newline="")
    write_document_table([first, second], table)
    assert table.getvalue() == run_cli("convert", stdin=conllu)
