"""Documents from JSON Lines, CSV, TSV and directories."""

import csv
import gzip
import io
import json

import pytest
from helpers import find_validation_errors, format_row, invoke_cli, run_cli, run_failing_cli
from hypothesis import given
from hypothesis import strategies as st

import treestill
from treestill import TreestillError
from treestill.corpus.conllu import parse_conllu
from treestill.corpus.records import RecordFields, read_records
from treestill.execution import input_files, jobs
from treestill.tokenizer import blocks

DOCUMENTS = [("a", 'Hon sa "nej", tack.', {"år": "2020"}), ("b", "Ett\nTvå", {"år": "2021"})]
CSV = 'id,text,år\na,"Hon sa ""nej"", tack.",2020\nb,"Ett\nTvå",2021\n'


def read_documents(text, kind="csv", **fields):
    chunks = [text[index : index + 7] for index in range(0, len(text), 7)]
    records = read_records(chunks, kind, "f", RecordFields(**fields), "f")
    return [(record.header.id, record.text, record.header.metadata) for record in records]


def write_json_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def get_document_ids(conllu):
    ids = (sentence.comment("newdoc id") for sentence in parse_conllu(conllu))
    return [document_id for document_id in ids if document_id]


@pytest.mark.parametrize(
    "saved",
    [
        CSV,
        "\ufeff" + CSV.rstrip(),
        'id;text;år\r\na;"Hon sa ""nej"", tack.";2020\r\nb;"Ett\nTvå";2021\r\n;;\r\n',
        'sep=|\nid|text|år\na|"Hon sa ""nej"", tack."|2020\nb|"Ett\nTvå"|2021',
        'ID, Text, år\ra, "Hon sa ""nej"", tack.", 2020\r\rb, "Ett\nTvå", 2021\r',
        'id\ttext\tår\t\na\tHon sa "nej", tack.\t2020\t\nb\t"Ett\nTvå"\t2021\n',
        "Min korpus,,\n,,\n" + CSV,
        CSV.replace("2020\n", "2020\n\ufeffid,text,år\n"),
    ],
)
def test_spreadsheet_dialects_give_the_same_documents(saved):
    assert read_documents(saved) == DOCUMENTS


@given(
    st.lists(st.text(' a",;\t\r\n|', max_size=8).map(lambda text: text + "x"), max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_cells_that_the_csv_module_writes_are_read_exactly(texts, delimiter, quoting):
    stream = io.StringIO(newline="")
    writer = csv.writer(stream, delimiter=delimiter, quoting=quoting)
    writer.writerows([("id", "text"), *enumerate(texts)])
    assert [text for _, text, _ in read_documents(stream.getvalue())] == texts


def test_unquoted_tsv_and_single_columns_keep_their_quotes_and_commas():
    texts = ['"Nej", sa hon.', '"Öppet citat', "Ja; tack, gärna."]
    tsv = "id\ttext\n" + "".join(f"{index}\t{text}\n" for index, text in enumerate(texts))
    assert [text for _, text, _ in read_documents(tsv, "tsv")] == texts
    column = read_documents("\n".join(["text", *texts]))
    assert column == [(f"f:{line}", text, {}) for line, text in enumerate(texts, 2)]


def test_json_values_become_text():
    line = r'{"id": 7, "text": "Hej \ud83d", "tags": ["å"], "ok": true, "n": null, "x": 1.5}'
    metadata = {"tags": '["å"]', "ok": "true", "x": "1.5"}
    assert read_documents(f'\n{line}\r\n{{"text": null}}', "jsonl") == [
        ("7", "Hej \ufffd", metadata),
        ("f:3", "", {}),
    ]


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("csv", "id,type,body\n1,text,Hej\n", "f:1: no field 'text'.* 'id', 'type', 'body'"),
        ("csv", "id,text\n1,Hej\n2,Ja, tack\n", "f:3: expected 2 cells, found 3"),
        ("csv", "id,text\n1,Hej\ndå\n", "f:3: expected 2 cells, found 1"),
        ("csv", 'id,text\n1,"Hej\n2,Ja\n', "f:2: invalid quoting"),
        ("csv", "text,text\nHej,Ja\n", "f:1: two columns are called 'text'"),
        ("jsonl", '{"text": "Hej"}\n{"text": "Ja', "f:2: invalid JSON"),
        ("jsonl", '[\n{"text": "Hej"}]', "f:1: found a JSON array"),
        ("jsonl", '"Hej"', "f:1: .*expected one JSON object"),
        ("jsonl", '{"text": ["Hej"]}', "f:1: .*expected a string"),
        ("jsonl", '{"text": "Hej"}\n{"body": "Ja"}', "f:2: no field 'text'"),
    ],
)
def test_malformed_records_are_rejected_with_their_line(kind, text, message):
    with pytest.raises(TreestillError, match=message):
        read_documents(text, kind)


def test_records_become_valid_documents_with_unique_sentence_ids(sv, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CHARACTERS", 200)
    texts = ["Det regnar.", " ", "Vi läser en bok.\n\n" * 30, "Slut"]
    records = [{"url": f"u {n}", "body": text, "a=b": "x\ny\0"} for n, text in enumerate(texts)]
    path = write_json_lines(tmp_path / "a.jsonl", records)
    fields = "--text-field", "body", "--id-field", "url"
    result = invoke_cli("parse", path, "-m", "sv", *fields, "--offsets", "--workers", 1)
    assert "skipped records without text: 1" in result.stderr
    assert not find_validation_errors(result.stdout, tmp_path)
    assert get_document_ids(result.stdout) == ["u 0", "u 2", "u 3"]
    assert result.stdout.count("# meta::a_b = x y\n") == 3
    sentences = list(parse_conllu(result.stdout))
    assert [s.comment("sent_id") for s in sentences] == [str(n) for n in range(1, 33)]
    expected = [word for text in texts for word in sv(text).words]
    actual = [word for sentence in sentences for word in sentence.words]
    assert [(w.form, w.head, w.start) for w in actual] == [
        (w.form, w.head, w.start) for w in expected
    ]
    assert "--id-field" in run_failing_cli("parse", path, "-m", "sv", *fields[:3], "key")


def test_short_documents_share_a_job_and_are_read_lazily(sv):
    stream = io.StringIO('{"text": "Det regnar i dag."}\n' * 100_000)
    with input_files.open_corpus(stream) as corpus:
        first_job = next(jobs.iter_jobs(corpus, sv.tokenizer))
    assert len(first_job.text_blocks) > 1000
    assert stream.tell() < len(stream.getvalue()) / 5


def test_the_text_of_a_record_can_have_another_layout():
    arguments = "parse", "-m", "sv", "--text-input", "tokens"
    (sentence,) = parse_conllu(run_cli(*arguments, stdin='{"text": "Hej, du."}'))
    assert sentence.form == ["Hej,", "du."]
    assert "set --input to jsonl" in run_failing_cli(*arguments, stdin="Hej.")


def test_a_directory_gives_its_text_files_in_sorted_order(tmp_path):
    for name in ("b.TXT", "a/z.md", "c d.txt.gz", ".hidden.txt", "index.csv", "old.conllu"):
        (path := tmp_path / "corpus" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(b"Hej") if name.endswith(".gz") else b"Hej")
    (tmp_path / "corpus/a/cycle").symlink_to(tmp_path / "corpus")
    result = invoke_cli("parse", tmp_path / "corpus", "-m", "sv", "--workers", 1)
    assert get_document_ids(result.stdout) == ["a/z.md", "b.TXT", "c d.txt.gz"]
    assert "skipping 2 others" in result.stderr
    assert not find_validation_errors(result.stdout, tmp_path)
    (tmp_path / "corpus/a/cycle").unlink()
    assert get_document_ids(run_cli("parse", tmp_path / "corpus/a", "-m", "sv")) == ["z.md"]
    arguments = "parse", tmp_path / "corpus", "-m", "sv", "-o", tmp_path / "corpus/b.TXT"
    assert "won't overwrite the input" in invoke_cli(*arguments).stderr


def test_a_directory_without_text_files_needs_one_kind(tmp_path):
    assert "has no text files" in run_failing_cli("parse", tmp_path, "-m", "sv")
    write_json_lines(tmp_path / "a.jsonl", [{"text": "Hej."}])
    assert get_document_ids(run_cli("parse", tmp_path, "-m", "sv")) == ["a.jsonl:1"]
    (tmp_path / "b.csv").write_text("text\nHej.\n")
    assert "set --input" in run_failing_cli("parse", tmp_path, "-m", "sv")
    assert get_document_ids(run_cli("parse", tmp_path, "-m", "sv", "--input", "csv")) == ["b.csv:2"]


@pytest.mark.parametrize("name", ["-", "a.conll", "a.txt", "a.tsv", "a"])
def test_conllu_is_never_parsed_as_prose(name, tmp_path):
    conllu = "\ufeff# note\r\n" + format_row(1, "Hej.då") + "\n"
    path = name if name == "-" else tmp_path / name
    (tmp_path / name).write_text(conllu, "utf-8")
    (sentence,) = parse_conllu(run_cli("parse", path, "-m", "sv", stdin=conllu))
    assert (sentence.form, sentence.comments) == (["Hej.då"], ["# note"])
    assert "\tnote\t" in run_cli("parse", path, "-m", "sv", "--input", "text", stdin=conllu)


def test_other_structured_input_is_read_or_rejected(tmp_path):
    assert get_document_ids(run_cli("parse", "-m", "sv", stdin='{"text": "Hej"}')) == ["<stdin>:1"]
    assert "--input csv" in run_failing_cli("parse", "-m", "sv", stdin=CSV)
    assert "\tText\t" in run_cli("parse", "-m", "sv", stdin="Text, bild, ljud\n1\tett\n")
    (tmp_path / "a.xlsx").write_bytes(b"PK")
    assert "not supported" in run_failing_cli("parse", tmp_path / "a.xlsx", "-m", "sv")


def test_parse_files_takes_file_objects(sv):
    text_output, binary_output = io.StringIO(), io.BytesIO()
    treestill.parse_files(sv, io.BytesIO("Hej då.".encode()), text_output)
    treestill.parse_files(sv, io.StringIO("Hej då."), binary_output)
    assert text_output.getvalue() == binary_output.getvalue().decode() == sv("Hej då.").to_conllu()
