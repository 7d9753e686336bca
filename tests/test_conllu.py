import gzip
import io
import os
import pickle

import numpy as np
import pytest
from helpers import format_row, get_annotation

from treestill import Document, TreestillError, read_conllu, write_conllu
from treestill.corpus.block import SentenceBlock
from treestill.corpus.column import Column
from treestill.corpus.conllu import (
    format_block,
    format_sentences,
    parse_conllu,
    parse_conllu_block,
    split_conllu,
)
from treestill.corpus.treebank import read_treebank
from treestill.io.atomic_writes import write_atomically

FIRST_SENTENCE = (
    "# newdoc\n# sent_id = a-1\n# note = x = y\n# free text \n"
    + format_row("0.1", "es", deps="0:root")
    + "1-2\tIm\t_\t_\t_\tTypo=Yes\t_\t_\t_\tOwn=1\n"
    + format_row(1, "In", 3, "case", "ADP", deps="3:case")
    + format_row("1.1", "kam", deps="0:root")
    + format_row(2, "dem", 3, "det")
    + format_row(3, "t ex", 0, "root", misc="SpaceAfter=No|X=a b")
    + format_row("3.1", "ging")
    + "\n"
)
SECOND_SENTENCE = format_row(1, "#", misc="SpacesAfter=\u00a0") + "\n"
CONLLU = FIRST_SENTENCE + SECOND_SENTENCE


def test_round_trip_is_lossless():
    first, second = parse_conllu(CONLLU)
    assert format_sentences([first, second]) == format_block(parse_conllu_block(CONLLU)) == CONLLU
    assert first.form == ["In", "dem", "t ex"]
    assert second.words[0].head is None


def test_block_selection_concatenation_and_pickling_are_lossless():
    block = parse_conllu_block(CONLLU)
    assert format_block(block.select([1, 0, 0])) == SECOND_SENTENCE + FIRST_SENTENCE * 2
    joined = SentenceBlock.concatenate([block.select([1]), block.select([]), block])
    assert format_block(pickle.loads(pickle.dumps(joined))) == SECOND_SENTENCE + CONLLU
    assert joined.get_head_indices().tolist() == [-1, 3, 3, -1, -1]


def test_editing_a_sentence_leaves_its_block_unchanged():
    block = parse_conllu_block(CONLLU)
    sentence = block.to_sentences()[0]
    sentence.form[0], sentence.head[0] = "An", 2
    sentence.comments.clear()
    assert format_block(block) == CONLLU


def test_compact_column_has_distinct_used_values():
    column = Column.from_cells(["a", "b", "c", "a"]).map_strings(
        lambda cell: cell.replace("c", "b")
    )
    compact = column.replace(column.equals("a"), ["d", "b"]).compact()
    assert compact.cells == ["d", "b", "b", "b"]
    assert sorted(compact.values) == ["b", "d"]


@pytest.mark.parametrize("suffix", ["", ".gz", ".xz", ".bz2", ".zst"])
def test_files_are_compressed_by_suffix(tmp_path, suffix):
    path = tmp_path / f"a.conllu{suffix}"
    write_conllu(parse_conllu(CONLLU), path)
    assert (path.read_bytes() == CONLLU.encode()) == (not suffix)
    assert format_sentences(list(read_conllu(path))) == CONLLU
    if suffix:
        for corrupt in (path.read_bytes()[:-9], CONLLU.encode()):
            path.write_bytes(corrupt)
            with pytest.raises(TreestillError, match=path.name):
                list(read_conllu(path))


@pytest.mark.parametrize("stream_class", [io.StringIO, io.BytesIO])
def test_file_objects_are_read_and_written(stream_class):
    stream = stream_class()
    write_conllu(parse_conllu(CONLLU), stream)
    stream.seek(0)
    assert format_sentences(list(read_conllu(stream))) == CONLLU
    assert not stream.closed


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CONLLU,
        CONLLU.replace("\n\n", "\n\n\ufeff", 1),
        CONLLU.replace("\n", "\r\n"),
        CONLLU.replace("\n", "\r"),
        "\n\n" + CONLLU.replace("\n\n", "\n \t\n\n"),
        CONLLU.rstrip("\n"),
    ],
)
def test_byte_order_marks_and_line_endings_are_normalized(tmp_path, saved):
    (tmp_path / "a").write_bytes(saved.encode())
    assert format_sentences(list(read_conllu(tmp_path / "a"))) == CONLLU
    assert format_block(parse_conllu_block(saved)) == CONLLU


@pytest.mark.parametrize(
    ("rows", "line", "cause"),
    [
        ("1\tHej\t_\n", 2, "10 columns"),
        (format_row(1, "a").replace("\t", " "), 2, "10 columns"),
        (format_row(1, "a") + format_row(3, "b"), 3, "expected the id 2"),
        (format_row(1, "a") + format_row(1, "b"), 3, "expected the id 2"),
        (format_row(1, ""), 2, "FORM is empty"),
        (format_row(1, "a", 2), 2, "HEAD is '2'"),
        (format_row(1, "a", -1), 2, "HEAD is '-1'"),
        (format_row(1, "a", upos="NO UN"), 2, "white space"),
        (format_row("1-3", "ab") + format_row(1, "a") + format_row(2, "b"), 2, "ends after"),
        (format_row(1, "a") + "# late\n", 3, "comment"),
        (format_row("0.1", "a"), 2, "without words"),
        ("1\tEr\ter\tPRO\tPPER\t_\t0\tROOT\t0\tROOT\n \n", 2, "CoNLL-X"),
        (format_row("1-2", "ab") + format_row(1, "a", 2) + format_row(2, "b", 1), 3, "cycle"),
        (format_row(1, "a", 0) + format_row("1.1", "e") + format_row(2, "b", 0), 4, "second root"),
        ("", 1, "no sentence"),
    ],
)
def test_errors_name_the_file_and_line(tmp_path, rows, line, cause):
    (tmp_path / "bad.conllu").write_text("# sent_id = 1\n" + rows)
    with pytest.raises(TreestillError, match=f"bad.conllu:{line}: .*{cause}"):
        read_treebank([tmp_path / "bad.conllu"])


def test_streaming_preserves_sentences_and_line_numbers():
    text = ("# header\n\n" + CONLLU) * 20
    data = text.encode()
    chunks = (data[start : start + 37] for start in range(0, len(data), 37))
    blocks = [parse_conllu_block(part, "a", line) for part, line in split_conllu(chunks, "a", 50)]
    streamed = [sentence for block in blocks for sentence in block.to_sentences()]
    expected = list(parse_conllu(text))
    assert len(blocks) > 10
    assert get_annotation(streamed) == get_annotation(expected)
    assert [(s.line, s.comments) for s in streamed] == [(s.line, s.comments) for s in expected]


def test_other_encodings_must_be_specified(tmp_path):
    (tmp_path / "a").write_bytes((format_row(1, "a") + format_row(2, "för")).encode("latin-1"))
    with pytest.raises(TreestillError, match=r"a:2: .*`encoding`"):
        list(read_conllu(tmp_path / "a"))
    assert next(read_conllu(tmp_path / "a", "latin-1")).form == ["a", "för"]


def test_truncated_archive_is_an_error(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(CONLLU.encode())[:-20])
    with pytest.raises(TreestillError, match=r"a\.gz"):
        list(read_conllu(tmp_path / "a.gz"))


def test_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyError), write_atomically(tmp_path / "out") as stream:
        stream.write(b"new")
        raise KeyError
    assert os.listdir(tmp_path) == ["out"]
    assert (tmp_path / "out").read_text() == "old"


@pytest.mark.parametrize(
    ("column", "value"),
    [
        *[("head", head) for head in (4, 5, -2, None, 1.5, "x", 10**30)],
        *[("lemma", cell) for cell in ("", "a\tb", "a\nb", "a\rb", None, 3)],
        ("upos", "NO UN"),
        ("form", " "),
        ("deps", "nsubj"),
    ],
)
def test_cells_that_could_not_be_read_back_are_rejected(tmp_path, column, value):
    sentences = list(parse_conllu(CONLLU))
    getattr(sentences[0], column)[1] = value
    with pytest.raises(TreestillError, match=f"input:9: `{column}` of word 2"):
        write_conllu(sentences, tmp_path / "out")
    assert not os.listdir(tmp_path)


def test_ragged_columns_and_invalid_comments_are_rejected():
    first, second = parse_conllu(CONLLU)
    first.upos.pop()
    with pytest.raises(TreestillError, match="`upos` has 2 cells; expected 3"):
        format_sentences([first])
    for comment in ("note", "# a\nb"):
        second.comments = [comment]
        with pytest.raises(TreestillError, match="invalid comment"):
            format_sentences([second])


def test_confidences_and_offsets_are_restored_from_misc(de):
    parsed = de("Im Haus.  Gut so.", confidence=True, offsets=True)
    restored = Document(list(read_conllu(io.StringIO(parsed.to_conllu()))))
    assert [(w.start, w.end) for w in restored.words] == [(w.start, w.end) for w in parsed.words]
    expected = [word.confidence for word in parsed.words]
    assert [word.confidence for word in restored.words] == pytest.approx(expected, abs=0.0051)
    assert restored.sentences[1].tokens[0][:3] == ("Gut", 10, 13)
    word = next(parse_conllu(CONLLU)).words[0]
    assert (word.confidence, word.start, word.end) == (None, None, None)


def test_documents_are_written_with_ids_and_unique_sentence_ids(de):
    pairs = de.pipe([("Ja.", "a"), ("Nein.", {"id": "b", "year": 1999})], as_tuples=True)
    documents, stream = [document for document, _ in pairs], io.StringIO()
    write_conllu(documents, stream)
    first, second = parse_conllu(stream.getvalue())
    assert (first.comment("newdoc id"), second.comment("newdoc id")) == ("a", "b")
    assert (first.comment("sent_id"), second.comment("sent_id")) == ("1", "2")
    assert second.comment("meta::year") == "1999"
    write_conllu(documents[1], stream := io.StringIO())
    assert stream.getvalue() == documents[1].to_conllu()


@pytest.mark.parametrize("word_count", [0, 1, 5, 400])
def test_joined_columns_equal_joined_cells(word_count):
    """With 400 words, the 84 pairs are tabulated; with fewer, each word is joined."""
    generator = np.random.default_rng(word_count)
    left = Column.from_ids(generator.integers(12, size=word_count), list("abcdefghijka"))
    right = Column.from_ids(generator.integers(7, size=word_count), list("1234567"))
    expected = [f"{first}\t{second}" for first, second in zip(left.cells, right.cells, strict=True)]
    assert left.join("\t", right).cells == expected
