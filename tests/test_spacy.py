import shutil
import subprocess
import sys

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.matcher import DependencyMatcher
from spacy.tokens import Doc, DocBin, Span, Token
from spacy.tokens.underscore import Underscore

from treestill import Parser, TreestillError
from treestill.model_format.registry import list_bundled_models
from treestill.runtime.model import Model
from treestill.spacy_plugin import component
from treestill.spacy_plugin.extensions import register_extensions

TEXT_PIECES = st.lists(
    st.sampled_from([*" \n\t.-\ufeff\u00a0_", "im", "Haus", "E-Mail", "Klaar.\n2.\tVolgende  \n"])
)
NOUN_CHUNK_CASES = {
    "de": ("Der alte Hund sucht den Ball im Garten.", ["Der alte Hund", "den Ball", "Garten"]),
    "en": ("The old dog found John's ball in a park.", ["The old dog", "John's ball", "a park"]),
    "nl": ("De oude hond zoekt de bal in de tuin.", ["De oude hond", "de bal", "de tuin"]),
    "sv": ("Den gamla hunden har en boll från skolan.", ["Den gamla hunden", "en boll", "skolan"]),
}


@pytest.fixture(scope="module", autouse=True)
def share_german_model(de):
    """Avoid loading the model again for each pipeline."""
    load = component.load
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            component, "load", lambda name, *rest: de if name == "de" else load(name, *rest)
        )
        yield


@pytest.fixture
def isolated_extensions(monkeypatch):
    for name in ("token_extensions", "span_extensions", "doc_extensions"):
        monkeypatch.setattr(Underscore, name, {})


def create_pipeline(language="de", before=(), **config):
    pipeline = spacy.blank(language)
    for name in before:
        pipeline.add_pipe(name)
    pipeline.add_pipe("treestill", config=config)
    return pipeline


@pytest.fixture(scope="module")
def nlp():
    return create_pipeline()


@pytest.fixture(scope="module")
def keeping_nlp():
    return create_pipeline(keep_tokens=True)


def describe_tokens(doc):
    return [(t.text_with_ws, t.lemma_, t.pos_, t.tag_, str(t.morph), t.dep_, t.head.i) for t in doc]


def test_sets_sentences_tags_lemmas_and_heads(nlp):
    doc = nlp("Sie geht zum Bahnhof. Er schläft.")
    assert [sentence.text for sentence in doc.sents] == ["Sie geht zum Bahnhof.", "Er schläft."]
    verb = doc[1]
    assert (verb.lemma_, verb.pos_, verb.tag_, verb.dep_) == ("gehen", "VERB", "VVFIN", "ROOT")
    assert doc[3].morph.get("Case") == ["Dat"]
    assert [token.head.i for token in doc] == [1, 1, 3, 1, 1, 6, 6, 6]


def test_contraction_stays_one_token(nlp):
    text = "Wir  sind im Garten\n  und gehen zum See."
    doc = nlp(text)
    assert doc.text == text
    assert (doc[3].text, doc[3].head.text, doc[4]._.words) == ("im", "Garten", None)
    assert [word["form"] for word in doc[3]._.words] == ["in", "dem"]
    assert (doc[1].lemma_, doc[1].pos_, doc[1].head.i) == (" ", "SPACE", 0)


@given(st.lists(TEXT_PIECES.map("".join), min_size=1, max_size=4), st.booleans())
def test_any_batch_keeps_its_texts_and_gives_trees(nlp, keeping_nlp, texts, keep_tokens):
    pipeline = keeping_nlp if keep_tokens else nlp
    # Unlike `pipe`, this doesn't retry a failed batch one text at a time.
    docs = pipeline.get_pipe("treestill")._annotate(list(map(pipeline.make_doc, texts)))
    for text, doc in zip(texts, docs, strict=True):
        assert doc.text == text
        assert describe_tokens(doc) == describe_tokens(pipeline(text))
        for sentence in doc.sents:
            assert len(list(sentence.root.subtree)) == len(sentence)
        if keep_tokens:
            assert [t.text for t in doc] == [t.text for t in pipeline.make_doc(text)]


def test_displacy_and_dependency_matcher(nlp):
    doc, matcher = nlp("Der Hund sucht den Ball."), DependencyMatcher(nlp.vocab)
    subject = {"LEFT_ID": "v", "REL_OP": ">", "RIGHT_ID": "s", "RIGHT_ATTRS": {"DEP": "nsubj"}}
    matcher.add("clause", [[{"RIGHT_ID": "v", "RIGHT_ATTRS": {"LEMMA": "suchen"}}, subject]])
    assert [tokens for _, tokens in matcher(doc)] == [[2, 1]]
    assert "nsubj" in spacy.displacy.render(doc)


@pytest.mark.parametrize("language", list_bundled_models())
def test_noun_chunks_in_each_bundled_language(language):
    text, expected = NOUN_CHUNK_CASES[language]
    pipeline = create_pipeline(language)
    doc = pipeline(text)
    (restored,) = DocBin().from_bytes(DocBin(docs=[doc]).to_bytes()).get_docs(pipeline.vocab)
    for candidate in (doc, doc.copy(), restored):
        assert [chunk.text for chunk in candidate.noun_chunks] == expected
    assert [chunk.text for chunk in doc[3:].noun_chunks] == expected[1:]


def test_noun_chunks_of_another_label_scheme_still_work(nlp):
    doc = Doc(
        nlp.vocab,
        ["Der", "Hund", "bellt"],
        heads=[1, 2, 2],
        deps=["nk", "sb", "ROOT"],
        pos=["DET", "NOUN", "VERB"],
    )
    assert [chunk.text for chunk in doc.noun_chunks] == ["Der Hund"]


def test_hyphenated_words_stay_whole_for_later_components():
    pipeline = create_pipeline()
    names = ["Baden-Württemberg", "Konrad-Adenauer-Stiftung", "US-Präsidenten"]
    patterns = [{"label": "NAME", "pattern": [{"TEXT": name}]} for name in names]
    pipeline.add_pipe("entity_ruler").add_patterns(patterns)
    doc = pipeline("In {} lobt die {} den {}.".format(*names))
    assert [entity.text for entity in doc.ents] == names
    assert [(token.lemma_, token.head.text) for token in doc[-2:-1]] == [("US-Präsident", "lobt")]


def test_multiword_token_is_split_where_the_pipeline_splits_it(de):
    pipeline = create_pipeline("en", model="de")
    data = de.model.tokenizer
    rules = type(data.word_rules)(expansions={"don't": ["do", "n't"]})
    tokenizer = type(data)(word_rules=rules, token_weights={"bias": -1.0})
    pipeline.get_pipe("treestill").parser = Parser(Model(tokenizer, de.model.annotators))
    assert [token.text for token in pipeline("I don't")] == ["I", "do", "n't"]
    (token,) = pipeline(Doc(pipeline.vocab, ["don't"]))
    assert [word["form"] for word in token._.words] == ["do", "n't"]


def test_given_tokens_and_sentence_starts_are_kept_on_request(keeping_nlp):
    words = ["Er", "wohnt", "in", "New York", ".", "Sie", "lebt", "\n", "im", "Bahn", "hof"]
    starts = [word in ("Er", "\n") for word in words]
    doc = Doc(keeping_nlp.vocab, words, [word != "Bahn" for word in words], sent_starts=starts)
    assert keeping_nlp(doc) is doc
    assert [(token.text, token.is_sent_start) for token in doc] == list(
        zip(words, starts, strict=True)
    )
    assert doc[1].lemma_ == "wohnen"
    assert [word["form"] for word in doc[8]._.words] == ["in", "dem"]
    assert len(list(keeping_nlp("Er wohnt hier. Sie lebt dort.").sents)) == 2


def test_model_without_a_parser_sets_sentences_and_keeps_other_attributes(de):
    pipeline = create_pipeline()
    pipeline.get_pipe("treestill").parser = Parser(Model(de.model.tokenizer, []))
    doc = pipeline.make_doc("  Er wohnt hier.\n\nSie lebt dort.")
    doc[1].lemma_ = "given"
    doc = pipeline(doc)
    assert [sentence.text for sentence in doc.sents] == ["  Er wohnt hier.\n\n", "Sie lebt dort."]
    assert (doc[1].lemma_, doc.has_annotation("DEP")) == ("given", False)


def test_earlier_annotation_moves_to_the_new_tokens(nlp, isolated_extensions):
    register_extensions()
    Token.set_extension("note", default=None)
    Span.set_extension("score", default=None)
    Doc.set_extension("title", default=None)
    source = Doc(nlp.vocab, ["Ja,", "Ber", "lin", "wächst."], [True, False, True, False])
    source[2]._.note, source[3]._.note = "city", "verb"
    source.ents = [Span(source, 2, 3, "LOC", kb_id="Q64", span_id="berlin")]
    source.ents[0]._.score = 0.5
    source.spans["names"] = [source[1:3]]
    source.spans["names"].attrs["scores"] = [0.9]
    source.tensor = np.arange(4.0)[:, None]
    source.cats["news"], source.user_data["id"], source._.title = 1.0, 3, "Growth"

    ((doc, context),) = nlp.pipe([(source, 7)], as_tuples=True)
    assert [token.text for token in doc] == ["Ja", ",", "Berlin", "wächst", "."]
    assert [token._.note for token in doc] == [None, None, "city", "verb", "verb"]
    assert [token.ent_iob_ for token in doc] == ["O", "O", "B", "O", "O"]
    (entity,) = doc.ents
    assert (entity.text, entity.kb_id_, entity.id_, entity._.score) == (
        "Berlin",
        "Q64",
        "berlin",
        0.5,
    )
    assert (doc.spans["names"][0].text, doc.spans["names"].attrs) == ("Berlin", {"scores": [0.9]})
    assert doc.tensor[:, 0].tolist() == [0, 0, 1, 3, 3]
    assert (doc.cats, doc.user_data["id"], doc._.title, context) == ({"news": 1.0}, 3, "Growth", 7)


def test_user_extension_of_the_same_name_is_left_alone(isolated_extensions):
    Token.set_extension("words", default="user's")
    token = create_pipeline()("im Haus")[0]
    assert token._.words == "user's"
    assert [word["form"] for word in token._.treestill_words] == ["in", "dem"]


def test_confidences_on_request(nlp, de):
    text = "Der Hund sucht den Ball."
    doc = create_pipeline(confidence=True)(text)
    assert [t._.confidence for t in doc] == [w.confidence for w in de(text, confidence=True).words]
    assert {token._.confidence for token in nlp(doc)} == {None}


@pytest.mark.parametrize("is_set_first", [True, False])
def test_error_handler_gets_only_the_failing_doc(is_set_first):
    failures = []

    def record_failure(name, _, docs, error):
        failures.append((name, list(map(len, docs)), type(error)))

    pipeline = spacy.blank("de")
    if is_set_first:
        pipeline.set_error_handler(record_failure)
    pipeline.add_pipe("treestill", name="ud", config={"input": "lines"})
    texts = ["Ja", "ja " * 5001, "Nein"]
    if not is_set_first:
        with pytest.raises(TreestillError, match="5,000"):
            list(pipeline.pipe(texts))
        pipeline.set_error_handler(record_failure)
    assert [doc.text for doc in pipeline.pipe(texts)] == ["Ja", "Nein"]
    assert failures == [("ud", [5001], TreestillError)]


@pytest.mark.parametrize("config", [{"model": "missing"}, {"input": "conllu"}], ids=str)
def test_invalid_settings_are_refused_at_once(config):
    with pytest.raises(TreestillError, match=next(iter(config.values()))):
        create_pipeline(**config)


def test_saved_pipeline_names_a_bundled_model(nlp, tmp_path):
    nlp.to_disk(tmp_path)
    assert not list(tmp_path.rglob("model.json"))
    assert spacy.load(tmp_path)("Sie geht.")[1].lemma_ == "gehen"


def test_saved_pipeline_carries_a_custom_model(sv, tmp_path):
    custom, first, second = (tmp_path / name for name in ("custom", "first", "second"))
    shutil.copytree(sv.model.directory, custom)
    create_pipeline("xx", model=str(custom)).to_disk(first)
    shutil.rmtree(custom)
    loaded = spacy.load(first)
    loaded.to_disk(first)
    loaded.to_disk(second)
    shutil.rmtree(first)
    assert spacy.load(second)("Hon läser en bok.")[1].lemma_ == "läsa"


def test_unused_plugin_is_inert_and_processes_match_one():
    script = """
import multiprocessing, sys, spacy
nlp = spacy.blank("de")
assert nlp.has_factory("treestill") and "onnxruntime" not in sys.modules
assert not spacy.tokens.Token.has_extension("words")
nlp.add_pipe("treestill")
texts = ["Ich lese.", "Du schreibst im Haus."] * 10

def run(process_count):
    return [
        (
            [(t.text, t.lemma_, t.head.i, str(t.morph), t._.words and t._.words[0]) for t in doc],
            [chunk.text for chunk in doc.noun_chunks],
        )
        for doc in nlp.pipe(texts, n_process=process_count, batch_size=5)
    ]

expected = run(1)
assert expected[1][0][2][-1]["form"] == "in" and expected[1][1] == ["Du", "Haus"]
for method in ("fork", "spawn"):
    multiprocessing.set_start_method(method, force=True)
    assert run(2) == expected, method
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=200).returncode == 0
