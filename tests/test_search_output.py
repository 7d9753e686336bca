"""`treestill search` from files to each output format."""

import csv
import io
import json
import math
from collections import Counter

import pytest
import toy
from helpers import find_validation_errors, invoke_cli, run_cli, run_failing_cli

import treestill
from treestill import Document, TreestillError
from treestill.corpus import conllu
from treestill.query import sources

OBJECTS = "pattern { V [upos=VERB]; O [upos=NOUN]; V -[obj]-> O }"
GENRES = ("news", "blog", None)


@pytest.fixture(scope="module")
def documents():
    """Three documents, of which the last has no genre. Their first sentences have no object."""
    documents = []
    for index, genre in enumerate(GENRES):
        sentences = sorted(toy.treebank(30, index), key=lambda sentence: "obj" in sentence.deprel)
        for number, sentence in enumerate(sentences):
            sentence.comments[0] = f"# sent_id = d{index}-{number}"
        documents.append(Document(sentences, f"d{index}", metadata={"genre": genre}))
    return documents


@pytest.fixture(scope="module")
def corpus(documents, tmp_path_factory):
    path = tmp_path_factory.mktemp("search") / "corpus.conllu"
    path.write_text("".join(document.to_conllu() for document in documents), "utf-8")
    return path


@pytest.fixture(scope="module")
def objects(documents):
    """The document and the word of each match of OBJECTS."""
    return [(d, word) for d in documents for word in d.words if word.deprel == "obj"]


@pytest.fixture
def small_chunks(monkeypatch):
    """Make documents span several chunks."""
    monkeypatch.setattr("treestill.io.streams._CHUNK_SIZE", 500)
    monkeypatch.setattr(conllu.split_conllu, "__defaults__", (3000,))
    monkeypatch.setattr(sources, "_CHUNK_SENTENCES", 7)


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def build_sentence(forms):
    sentence = treestill.Sentence(forms)
    sentence.head = list(range(len(forms)))
    return sentence


@pytest.mark.parametrize("workers", [1, 2])
def test_table_has_a_row_for_each_match_in_corpus_order(corpus, objects, small_chunks, workers):
    rows = read_csv(run_cli("search", OBJECTS, corpus, "--format", "csv", "--workers", workers))
    assert list(rows[0])[:6] == ["doc_id", "genre", "sentence_id", "sentence", "V.id", "V.form"]
    names = ("doc_id", "genre", "sentence_id", "sentence", "V.lemma", "O.id", "O.feats")
    assert [tuple(map(row.get, names)) for row in rows] == [
        (
            document.id,
            document.metadata["genre"] or "",
            word.sentence.comment("sent_id"),
            word.sentence.text,
            word.parent.lemma,
            str(word.id),
            word.feats,
        )
        for document, word in objects
    ]


def test_matched_sentences_keep_their_documents(corpus, objects, small_chunks, tmp_path):
    output = run_cli("search", "pattern { V -[obj]-> *; V -> X }", corpus, "--format", "conllu")
    assert output.count("# sent_id") == len(objects)
    assert output.count("# newdoc") == len(GENRES)
    assert find_validation_errors(output, tmp_path) == []
    table = run_cli("search", OBJECTS, "--format", "csv", stdin=output)
    assert table == run_cli("search", OBJECTS, corpus, "--format", "csv")


@pytest.mark.parametrize("kind", ["file", "documents", "generator"])
def test_sentences_inherit_metadata_across_chunks(kind, corpus, documents, objects, small_chunks):
    def search(request):
        source = {"file": corpus, "documents": documents, "generator": iter(documents)}[kind]
        return treestill.search(request, source, workers=1)

    groups = search(OBJECTS).count(["meta.doc_id", "meta.genre", "O.Number"])
    assert {tuple(group.values())[:3]: group["count"] for group in groups} == Counter(
        (document.id, document.metadata["genre"], word.features["Number"])
        for document, word in objects
    )
    matches = search(OBJECTS + "global { genre <> news }")
    assert [(m.document_id, m.metadata, m["O"].form) for m in matches] == [
        ("d1", {"genre": "blog"}, word.form) for document, word in objects if document.id == "d1"
    ]


def test_two_keys_give_sorted_counts_with_association_measures(corpus, objects, tmp_path):
    run_cli("search", OBJECTS, corpus, "--count", "V.lemma,O.lemma", "-o", tmp_path / "pairs.csv")
    rows = read_csv((tmp_path / "pairs.csv").read_text("utf-8"))
    pairs = [(word.parent.lemma, word.lemma) for _, word in objects]
    expected = sorted(Counter(pairs).items(), key=lambda item: (-item[1], item[0]))
    assert [((row["V.lemma"], row["O.lemma"]), int(row["count"])) for row in rows] == expected

    def measure_entropy(values):
        return -sum(count * math.log(count / len(values)) for count in Counter(values).values())

    for row in rows:
        has_verb = [verb == row["V.lemma"] for verb, _ in pairs]
        has_noun = [noun == row["O.lemma"] for _, noun in pairs]
        joint = list(zip(has_verb, has_noun, strict=True))
        information = measure_entropy(has_verb) + measure_entropy(has_noun) - measure_entropy(joint)
        assert float(row["log_likelihood"]) == pytest.approx(2 * information, abs=1e-4)
        conditional = joint.count((True, True)) / sum(has_verb)
        pmi = math.log2(conditional / (sum(has_noun) / len(pairs)))
        assert float(row["pmi"]) == pytest.approx(pmi, abs=1e-4)


def test_distance_order_and_edge_keys(corpus, objects):
    request = "pattern { e: V -[obj]-> O; V -[nsubj]-> S }"
    keys = "delta(O, V), O#S#V, e.label, O.Case"
    output = run_cli("search", request, corpus, "--count", keys, "--format", "jsonl")
    distances = Counter(word.head - word.id for _, word in objects)
    assert list(map(json.loads, output.splitlines())) == [
        {"delta(O, V)": delta, "O#S#V": "S << V << O", "e.label": "obj", "O.Case": None, "count": n}
        for delta, n in sorted(distances.items(), key=lambda item: (-item[1], item[0]))
    ]


@pytest.mark.parametrize("count", [[], ["--count", "O.lemma,length(V,O)"]])
def test_parquet_equals_json_lines(corpus, tmp_path, count):
    from pyarrow import parquet

    run_cli("search", OBJECTS, corpus, *count, "-o", tmp_path / "table.parquet")
    expected = run_cli("search", OBJECTS, corpus, *count, "--format", "jsonl").splitlines()
    assert parquet.read_table(tmp_path / "table.parquet").to_pylist() == [
        *map(json.loads, expected)
    ]


def test_corpus_without_documents_is_copied_unchanged(files):
    output = run_cli("search", "pattern { }", files.dev, "--format", "conllu")
    assert output == files.dev.read_text("utf-8")


def test_concordance_is_aligned_and_marks_surface_tokens():
    forms = ["Wir", "sind", "in", "dem", "漢字\x1b", *["lang"] * 20, "Haus", *["Ende"] * 10]
    sentence = build_sentence(forms)
    sentence.multiwords = [toy.Multiword(3, 4, "im")]
    output = io.StringIO()
    request = "pattern { A [form=in|lang]; B [form=dem|Haus]; A < B }"
    treestill.search(request, sentence).write(output)
    treestill.search("pattern { A [form=Wir]; B [form=Haus] }", sentence).write(output)
    treestill.search("pattern { A [id=6] }", sentence).write(output)
    assert output.getvalue().splitlines() == [
        "                     Wir sind [A,B im] 漢字� lang lang lang lang lang …  (1)",
        "…ang lang lang lang lang lang [A lang] [B Haus] Ende Ende Ende Ende Ende Ende…  (1)",
        "                              [A Wir] sind im 漢字� lang lang lang la…lang lang lang lang "
        "lang lang [B Haus] Ende Ende Ende Ende Ende Ende…  (1)",
        "            Wir sind im 漢字� [A lang] lang lang lang lang lang lang…  (1)",
    ]


def test_limit_and_totals(corpus, objects):
    result = invoke_cli("search", OBJECTS, corpus)
    assert len(result.stdout.splitlines()) == len(objects)
    assert result.stderr == f"matches: {len(objects)}; sentences searched: 90\n"
    limited = run_cli("search", OBJECTS, corpus, "--limit", 3)
    assert limited.splitlines() == result.stdout.splitlines()[:3]
    table = run_cli("search", "pattern { X [] }", corpus, "--count", "X.upos", "--limit", 20)
    assert table.startswith("X.upos  count\n")
    assert "\n_          90\n" in table


def test_misspelled_feature_gives_a_warning_and_an_empty_table(corpus):
    request = "pattern { X [pos=VERB] }"
    result = invoke_cli("search", request, corpus, "--count", "X.form", "--format", "tsv")
    assert result.stdout.lstrip("\ufeff").splitlines() == ["X.form\tcount"]
    assert "warning: pos is undefined" in result.stderr


@pytest.mark.parametrize("format", ["text", "csv", "conllu", "html"])
def test_empty_input_has_no_matches(format):
    request = "pattern { X ->> Y } global { is_projective; is_tree; genre }"
    assert "matches: 0;" in invoke_cli("search", request, "--format", format).stderr


def test_search_with_a_model_equals_search_of_the_parse(tmp_path):
    records = [
        {"id": "a", "genre": "news", "text": "Es regnet. Die Stadt baut eine Brücke."},
        {"id": "b", "genre": "blog", "text": "Hallo! Wir lesen ein Buch.\n\nIch kaufe Brot."},
    ]
    raw, parsed = tmp_path / "raw.jsonl", tmp_path / "parsed.conllu"
    raw.write_text("\n".join(map(json.dumps, records)))
    run_cli("parse", raw, "-m", "de", "-o", parsed)
    request = "pattern { X [form=Brücke|Buch|Brot]; H -> X }"
    for options in (["--format", "csv"], ["--format", "conllu"], ["--count", "meta.genre"]):
        output = run_cli("search", request, raw, "-m", "de", *options)
        assert output == run_cli("search", request, parsed, *options)
        assert "blog" in output
    assert "parse it with a model" in run_failing_cli("search", request, raw)


def test_request_file_is_read_named_in_errors_and_not_overwritten(corpus, tmp_path):
    path = tmp_path / "objects.req"
    path.write_bytes(b"\xef\xbb\xbf% objects\r\n" + OBJECTS.encode())
    assert run_cli("search", path, corpus) == run_cli("search", OBJECTS, corpus)
    assert "won't overwrite" in run_failing_cli("search", path, corpus, "-o", path)
    path.write_text("pattern {\n  V -[obj]->\n}")
    assert "objects.req:3:1: expected the name of a node" in run_failing_cli("search", path, corpus)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["V -> O"], "REQUEST is 'V -> O', which is no file"),
        ([OBJECTS, "--count", "V.lemma", "--format", "conllu"], "--count cannot be written"),
        ([OBJECTS, "--count", "X.lemma"], "the node X is not declared"),
        ([OBJECTS, "--join-particles"], "--join-particles requires --model"),
        ([OBJECTS, "-o", "table.xlsx"], "workbooks are not supported"),
    ],
)
def test_invalid_arguments_are_rejected(corpus, arguments, message):
    assert message in run_failing_cli("search", *arguments, corpus)


@pytest.mark.parametrize("count", [[], ["--count", "V.lemma"]])
def test_corpus_is_not_overwritten(corpus, count):
    error = run_failing_cli("search", OBJECTS, corpus, *count, "--format", "csv", "-o", corpus)
    assert "won't overwrite" in error


def test_result_can_be_used_again_unless_its_source_is_a_stream(corpus, objects):
    result = treestill.search(OBJECTS, corpus)
    assert len(list(result)) == len(list(result)) == len(objects)
    result = treestill.search(OBJECTS, treestill.read_conllu(corpus))
    assert len(list(result)) == len(objects)
    with pytest.raises(TreestillError, match="only once"):
        result.count("V.lemma")


def test_pages_mark_matches_and_keep_text_as_text(browser, tmp_path):
    markup = "</svg></pre><img src=x id=injected>"
    sentence = build_sentence(["a", markup, "=1+1", "d"])
    document = Document([sentence], markup, metadata={markup: markup})
    result = treestill.search(f'pattern {{ H [form="{markup}"]; H -> D }}', document)
    page = browser.new_page()

    result.write(tmp_path / "matches.html")
    page.goto((tmp_path / "matches.html").as_uri())
    assert page.locator("#injected").count() == 0
    assert page.locator("mark").all_inner_texts() == [markup, "=1+1"]
    boxes = [box.bounding_box() for box in page.locator("svg rect.match").all()]
    for box, form in zip(boxes, [markup, "=1+1"], strict=True):
        word = page.locator("svg text").get_by_text(form, exact=True).bounding_box()
        assert box["x"] < word["x"] + word["width"] / 2 < box["x"] + box["width"]

    result.write(tmp_path / "counts.html", count="H.form")
    page.goto((tmp_path / "counts.html").as_uri())
    assert page.locator("#injected").count() == 0
    assert page.locator("td").all_inner_texts() == [markup, "1"]

    result.write(tmp_path / "counts.csv", count="D.form")
    assert read_csv((tmp_path / "counts.csv").read_text("utf-8"))[0]["D.form"] == "'=1+1"
