"""The Python API, on the kinds of input that users have."""

import pickle
import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import pandas
import pytest
import toy
from helpers import find_validation_errors, format_row, get_annotation, reconstruct_text
from hypothesis import example, given
from hypothesis import strategies as st

import treestill
from treestill import TreestillError
from treestill.corpus.conllu import parse_conllu
from treestill.corpus.sentence import MAX_WORDS
from treestill.features import form_inputs
from treestill.runtime import reading
from treestill.tokenizer.atoms import GAP


def get_token_forms(document):
    return [[token.form for token in sentence.tokens] for sentence in document]


def test_sentence_and_word_attributes(de):
    (sentence,) = de("Sie geht zum Bahnhof.").sentences
    assert sentence.form == ["Sie", "geht", "zu", "dem", "Bahnhof", "."]
    assert sentence.lemma[1:5] == ["gehen", "zu", "der", "Bahnhof"]
    assert sentence.head == [2, 0, 5, 5, 2, 2]
    noun = sentence.words[4]
    assert noun.parent == sentence.root
    assert [word.form for word in noun.children] == ["zu", "dem"]
    assert [word.id for word in noun.subtree] == [3, 4, 5]
    assert noun.features["Case"] == "Dat"
    assert "Bahnhof" in repr(noun) and "zum" in repr(sentence)


def test_noun_chunks_are_spans_of_words(de):
    text = "Der alte Mann geht zum Bahnhof."
    subject, goal = de(text).sentences[0].noun_chunks
    assert (subject.text, subject.root.form) == ("Der alte Mann", "Mann")
    assert text[subject.start : subject.end] == str(subject)
    assert [word.form for word in goal] == ["dem", "Bahnhof"]
    assert goal.text == "dem Bahnhof"


def test_records_make_a_data_frame(de):
    frame = pandas.DataFrame(de("Im Haus. Gut so.", confidence=True).to_records(offsets=True))
    assert frame["id"].tolist() == [1, 2, 3, 4, 1, 2, 3]
    assert frame["start"].tolist()[:3] == [0, 0, 3]
    assert frame["confidence"].between(0, 1).all()


def test_word_lists_are_not_tokenized(de):
    words = ["Er", "wohnt", "im", "New York."]
    assert get_token_forms(de(words)) == [words]
    assert get_token_forms(de([["Ja"], [], ["Nein", "!"]])) == [["Ja"], ["Nein", "!"]]
    for invalid in ("", " ", "a\tb", "a\n", "a  b", " a"):
        with pytest.raises(TreestillError, match="at index 1"):
            de(["gut", invalid])


def test_strings_and_word_lists_can_share_a_batch(de):
    texts = ["Im Haus. Gut.", ["Bis", "bald"], "", [["Ja"], ["Nein"]], " Zum Glück"]

    def describe(document):
        return document.to_conllu(), document.text, [(w.start, w.end) for w in document.words]

    expected = [describe(de(text, offsets=True)) for text in texts]
    assert list(map(describe, de.pipe(texts, offsets=True))) == expected
    assert [text for _, text, _ in expected] == [texts[0], None, "", None, texts[4]]


def test_long_text_is_parsed_in_parts_with_the_same_result(de, monkeypatch):
    text = "Im Haus ist es warm. Gut so.\n\n" * 40
    expected = de(text, offsets=True).to_conllu()
    monkeypatch.setattr(reading, "BLOCK_CHARACTERS", 100)
    monkeypatch.setattr("treestill.tokenizer.blocks.BLOCK_CHARACTERS", 100)
    assert [d.to_conllu() for d in de.pipe([text, text], offsets=True)] == [expected] * 2


@pytest.mark.parametrize("workers", [1, 2])
def test_pipe_as_tuples_sets_ids_and_metadata(de, workers):
    contexts = ["a", 7, {"id": 3, "genre": "news"}, None, {"genre": "blog"}]
    texts = ["Eins.", "", "Drei.", ["Vier"], "Fünf."]
    pairs = list(de.pipe(zip(texts, contexts, strict=True), 2, workers, as_tuples=True))
    assert [context for _, context in pairs] == contexts
    assert [document.id for document, _ in pairs] == ["a", "7", "3", None, None]
    assert [document.metadata.get("genre") for document, _ in pairs][2::2] == ["news", "blog"]
    assert [document.text for document, _ in pairs] == ["Eins.", "", "Drei.", None, "Fünf."]
    assert contexts[2] == {"id": 3, "genre": "news"}


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ([("Guten Tag.", "doc-1")], {}, "as_tuples=True"),
        (pandas.DataFrame({"text": ["Guten Tag."]}), {}, "pass one column"),
        ({"doc-1": "Guten Tag."}, {}, "mapping"),
        ([{"text": "Guten Tag."}], {}, "not dict"),
        (pandas.Series(["Guten Tag.", None]), {}, "must be a string"),
        ("Guten Tag.", {}, "one string"),
        (["ab"], {"as_tuples": True}, "pair"),
    ],
)
def test_pipe_rejects_items_that_are_not_texts(de, texts, options, message):
    with pytest.raises(TypeError, match=message):
        list(de.pipe(texts, **options))


def test_paragraphs_and_markdown_input(de):
    document = de("Titel\nEs regnet. Gut so.", input="paragraphs")
    assert [sentence.starts_paragraph for sentence in document] == [True, True, False]
    text = "# Titel\n\nEs **regnet**.\n\n```\ncode\n```\n"
    document = de(text, input="markdown")
    assert get_token_forms(document) == [["Titel"], ["Es", "regnet", "."]]
    assert [text[w.start : w.end] for w in document.words] == ["Titel", "Es", "regnet", "."]


def test_byte_order_marks_are_in_no_form(de):
    document = de("\ufeffDer Hund schläft.\n\ufeffEr träumt.")
    assert [sentence.form[0] for sentence in document] == ["Der", "Er"]
    assert (document.words[0].start, document.words[0].end) == (1, 4)


def test_windows_line_endings(nl):
    text = "Het regent\r\nvandaag.\r\n\r\nWij blijven thuis.\r\n"
    document = nl(text, offsets=True)
    assert get_annotation(document) == get_annotation(nl(text.replace("\r", "")))
    assert document.to_conllu().count("# newpar") == 2
    assert "\r" not in document.to_conllu()
    assert "TokenRange=24:27" in document.sentences[1].misc[0]


def test_unicode_spaces_separate_tokens_and_are_escaped(de, sv):
    assert get_token_forms(de("Es kostet 5\u00a0Euro.")) == [["Es", "kostet", "5", "Euro", "."]]
    output = sv("Vi går hem.\u2028Hon stannar.\u2029Slut.").to_conllu()
    assert output.splitlines() == output.split("\n")[:-1]


def test_decomposed_text_parses_like_composed_text(de):
    text = "Das ist fu\u0308r die Ma\u0308dchen."
    decomposed, composed = de(text), de(unicodedata.normalize("NFC", text))
    assert get_annotation(decomposed)[0][1:] == get_annotation(composed)[0][1:]
    assert decomposed.sentences[0].tokens[2][:3] == ("fu\u0308r", 8, 12)


def test_addresses_are_one_token(de):
    text = "Mehr auf example.org oder https://example.com/a?b=1 und per info@example.org."
    assert get_token_forms(de(text)) == [[*text[:-1].split(), "."]]


def test_empty_input(de):
    assert [de(text).to_conllu() for text in ("", " \t\n", [])] == ["", "", ""]
    assert de("", input="conllu", confidence=True).sentences == []
    assert list(de.pipe([])) == []
    for batch_size in range(1, 7):
        documents = de.pipe(["Guten Tag.", "", " ", "Bis bald.", ""], batch_size=batch_size)
        assert list(map(len, documents)) == [1, 0, 0, 1, 0]


def test_words_of_a_multiword_token_share_its_offsets(de):
    document = de("Im Haus.", offsets=True)
    assert "1-2\tIm\t_\t_\t_\t_\t_\t_\t_\tTokenRange=0:2\n" in document.to_conllu()
    assert [(w.start, w.end) for w in document.words] == [(0, 2), (0, 2), (3, 7), (7, 8)]
    assert document.sentences[0].misc[:2] == ["_", "_"]


def test_plain_lemmas_have_no_compound_separators(nl):
    text = "Wij willen de fietsenstalling opruimen."
    assert "_" in "".join(nl(text).sentences[0].lemma)
    assert nl(text, plain_lemmas=True).sentences[0].lemma[3:5] == ["fietsenstalling", "opruimen"]


@pytest.mark.parametrize("language", ["de", "nl", "sv"])
def test_results_do_not_depend_on_the_batch(request, language):
    nlp = request.getfixturevalue(language)
    texts = ["Das geht.", "Kurz", "Ein viel längerer Satz steht hier daneben, " * 20 + "und endet."]
    texts += [sentence.text for sentence in toy.treebank(60, 5)]

    def describe(documents):
        return [(d.to_conllu(), [round(w.confidence, 9) for w in d.words]) for d in documents]

    expected = describe(nlp(text, confidence=True) for text in texts)
    for batch_size in (2, 7, 1000):
        assert describe(nlp.pipe(texts, batch_size, confidence=True)) == expected
    assert describe(nlp.pipe(texts[::-1], confidence=True)) == expected[::-1]
    assert describe(nlp.pipe(texts, 9, workers=2, confidence=True)) == expected
    with ThreadPoolExecutor(4) as pool:
        assert describe(pool.map(lambda text: nlp(text, confidence=True), texts)) == expected


def test_pipe_is_lazy(sv):
    documents = sv.pipe((f"Nummer {n}" for n in count()), batch_size=10)
    assert [d.words[1].form for d in islice(documents, 25)] == list(map(str, range(25)))


def test_parser_can_be_pickled():
    nlp = treestill.load("nl", abbreviations=["proefje."])
    text = "Het proefje. Dat lukt."
    assert get_token_forms(pickle.loads(pickle.dumps(nlp))(text)) == get_token_forms(nlp(text))
    assert len(nlp(text)) == 1


def test_automatic_device_without_a_gpu_uses_onnx_and_not_torch():
    script = (
        "import sys, treestill; sys.modules['torch'] = None\n"
        "nlp = treestill.load('sv', device='auto')\n"
        "print(nlp.device, type(nlp.model.annotators[0]).__name__, len(nlp('Hej.')))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["cpu", "OnnxAnnotator", "1"]


def test_input_cache_is_bounded(sv, monkeypatch):
    monkeypatch.setattr(form_inputs, "_CACHE_BYTES", 50_000)
    assert sum(1 for _ in sv.pipe((f"Kund x{n:x} ringde." for n in range(2000)), 50)) == 2000
    assert len(sv.model.annotators[0]._form_inputs._cache) < 500


def test_long_sentence_shares_no_batch_with_short_ones(de, monkeypatch):
    annotator, shapes = de.model.annotators[0], []
    score_batches = annotator.score_batches

    def record_shapes(block, batches):
        shapes.extend(batch.word_grid.shape for batch in batches)
        return score_batches(block, batches)

    monkeypatch.setattr(annotator, "score_batches", record_shapes)
    assert len(de("und dann " * 600 + "Schluss.\n\n" + "Gut so.\n\n" * 200, input="lines")) == 201
    assert (1, 1202) in shapes


def test_presegmented_sentences_parse_up_to_the_limit(sv):
    (sentence,) = sv("hon läser en bok , " * (MAX_WORDS // 5), input="tokens")
    sentence.check_tree()
    assert sentence.head.count(0) == 1
    with pytest.raises(TreestillError, match=r"input:3: a sentence of 5,001 words"):
        list(sv.pipe(["Hej\n", "Hej\n\n" + "ord " * (MAX_WORDS + 1)], input="lines"))
    with pytest.raises(TreestillError, match="a sentence of 5,001 words"):
        sv(["ord"] * (MAX_WORDS + 1))


@given(
    st.lists(st.text(st.characters(codec="utf-8")) | st.sampled_from(["im ", "t ex", "_", ". "]))
)
@example(["Im Haus, t ex."])
def test_any_text_gives_valid_conllu_that_reconstructs_it(de, sv, tmp_path, pieces):
    text = unicodedata.normalize("NFC", "".join(pieces))
    for nlp in (de, sv):
        output = nlp(text, offsets=True, confidence=True).to_conllu()
        if not GAP.sub("", text):
            assert not output
            continue
        assert reconstruct_text(parse_conllu(output)) == text
        assert not find_validation_errors(output, tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input": "conllu", "keep": "head"}, "input:1: .*cycle"),
        ({"input": "conllu", "keep": "heads"}, "`keep` has 'heads'"),
        ({"keep": "head"}, "input='conllu'"),
        ({"input": "conllu", "offsets": True}, "`offsets`"),
        ({"input": "xml"}, "`input` is 'xml'"),
    ],
)
def test_invalid_options_are_rejected(de, options, message):
    with pytest.raises(TreestillError, match=message):
        de(format_row(1, "a", 2) + format_row(2, "b", 1), **options)


def test_confidence_is_lower_for_shuffled_words(sv):
    texts = "Hon läser en bok.", "en av läser om hon att"
    grammatical, shuffled = sv.pipe(texts, confidence=True)
    assert grammatical.sentences[0].confidence > 0.9 > shuffled.sentences[0].confidence
    reparsed = sv(grammatical.to_conllu(), input="conllu", confidence=True)
    assert reparsed.to_conllu() == grammatical.to_conllu()


def test_unknown_abbreviation_before_lower_case_ends_no_sentence(de, nl):
    assert len(de("Die Zwiebeln etwa 5 Min. in Olivenöl anbraten.")) == 1
    assert len(nl("Bak de uien 5 min. in de olijfolie.")) == 1


@pytest.mark.parametrize("pair", ["[ ]", ",, ''", "• •", "** **", "→ ?!", "{ }", "<< >>", "😀 :)"])
def test_unknown_punctuation_is_tagged_as_punctuation(de, nl, sv, pair):
    first, second = pair.split()
    for nlp, text in ((de, "das ist gut"), (nl, "dat is goed"), (sv, "det är bra")):
        (sentence,) = nlp(f"Ja : {first} {text} {second} .", input="tokens").sentences
        assert sentence.form[2::4] == sentence.lemma[2::4] == [first, second]
        assert sentence.upos[2::4] == ["PUNCT"] * 2
        assert sentence.deprel[2::4] == ["punct"] * 2


def test_brackets_inside_a_word_stay_paired(nl):
    forms = nl("De koning(in) sluit het (boek)jaar (nu) af.").sentences[0].form
    assert forms == ["De", "koning(in)", "sluit", "het", "(boek)jaar", "(", "nu", ")", "af", "."]


def test_initials_and_single_quotes(de, nl, sv):
    assert len(de("Der Verein Beispiel e. V. tagt bei 30 °C. Backe ihn.").sentences) == 2
    assert len(sv("Det sa A. I. Rabin i går.").sentences) == 1
    forms = nl("Hij zou 's avonds 'per ongeluk' komen.").sentences[0].form
    assert forms == ["Hij", "zou", "'s", "avonds", "'", "per", "ongeluk", "'", "komen", "."]
