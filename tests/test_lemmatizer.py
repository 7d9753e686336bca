from dataclasses import replace

import numpy as np
import pytest
from helpers import format_row

import treestill
from treestill.corpus.block import SentenceBlock
from treestill.corpus.column import Column
from treestill.corpus.conllu import parse_conllu
from treestill.decoding import lemmatizer as lemmatizer_module
from treestill.decoding.lemmatizer import BlockLemmas, Lemmatizer
from treestill.encoding.labels import Labels
from treestill.encoding.lemmas import IDENTITY_RULE, EditRule, derive_edit_rule
from treestill.encoding.lexicon import Analysis, Lexicon
from treestill.encoding.particles import ParticleJoiner, attach_block_particles, learn_particles


def lemmatize_word(labels, form, scores=(0,), vocabulary=(), upos="X"):
    lemmatizer = Lemmatizer(labels, vocabulary)
    return lemmatizer.lemmatize([form], [upos], lambda _: np.array([scores], np.float32))[0][0]


def build_entries(text):
    """Split `form:lemma:UPOS` triples."""
    return [entry.split(":") for entry in text.split()]


def learn_labels(treebank, lexicon="", rules=(IDENTITY_RULE,)):
    rows = [format_row(1, f, upos=upos, lemma=lemma) for f, lemma, upos in build_entries(treebank)]
    entries = Lexicon()
    for form, lemma, upos in build_entries(lexicon):
        entries.add(form, Analysis(lemma, upos))
    labels = Labels.learn(list(parse_conllu("\n".join(rows))), ["lemma", "upos"], lexicon=entries)
    return replace(labels, rules=list(rules))


@pytest.mark.parametrize("normalizes_lemmas", [False, True])
def test_known_word_wins_within_the_margin(normalizes_lemmas):
    rules = [EditRule("lower", old_suffix="te", new_suffix=new) for new in ("en", "ken")]
    labels = Labels(rules=rules, normalizes_lemmas=normalizes_lemmas)
    assert lemmatize_word(labels, "schikte", [1, 0], ["schikken"]) == "schikken"
    assert lemmatize_word(labels, "schikte", [9, 0], ["schikken"]) == "schiken"
    assert lemmatize_word(labels, "schikte", [1, 0]) == "schiken"


@pytest.mark.parametrize("normalizes_lemmas", [False, True])
def test_compound_separator_goes_only_between_words(normalizes_lemmas):
    rules = [derive_edit_rule("fietspad", "fiets_pad"), IDENTITY_RULE]
    labels = Labels(rules=rules, normalizes_lemmas=normalizes_lemmas)
    assert lemmatize_word(labels, "bloeddruk", [9, 0], ["bloed", "druk"]) == "bloed_druk"
    assert lemmatize_word(labels, "meegedaan", [9, 0], ["aan"]) == "meegedaan"
    assert lemmatize_word(labels, "scoorden", [9, 0], ["sc", "oorden"]) == "scoorden"


@pytest.mark.parametrize(
    ("form", "vocabulary", "expected"),
    [
        ("Kulturhäuser", ["kulturhaus"], "Kulturhaus"),
        ("kulturhäuser", ["kulturhaus"], "kulturhaus"),
        ("Kulturhäuser", ["kultur"], "Kulturhäus"),
        ("Kulturhäuser", ["kulturhaus", "kulturhäus"], "Kulturhäus"),
        ("EU-Häuser", ["eu-haus"], "EU-Häus"),
    ],
)
def test_unknown_lemma_of_a_stored_model_falls_back_to_lexicon_suffix(form, vocabulary, expected):
    labels = Labels(rules=[EditRule("keep", old_suffix="er")], lexicon={"X": {"Häuser": "Haus"}})
    assert lemmatize_word(labels, form, vocabulary=vocabulary) == expected


@pytest.mark.parametrize("normalizes_lemmas", [False, True])
@pytest.mark.parametrize(
    ("listed", "form", "expected"),
    [
        ({"EU-landen": "EU-land"}, "PSV-fans", "PSV-fan"),
        ({"EU-landen": "eu-land"}, "PSV-fans", "psv-fan"),
        ({"EU-landen": "EU-land"}, "FANS", "fan"),
        ({"auto's": "auto"}, "foto’s", "foto"),
        ({"auto’s": "auto"}, "auto's", "auto"),
        ({}, "https://Example.org/As", "https://Example.org/As"),
    ],
)
def test_capitals_and_apostrophes_follow_the_treebank(listed, form, expected, normalizes_lemmas):
    rules = [EditRule("lower", old_suffix=suffix) for suffix in ("'s", "s")]
    labels = Labels(rules=rules, lexicon={"X": listed}, normalizes_lemmas=normalizes_lemmas)
    assert lemmatize_word(labels, form, [9, 0]) == expected


@pytest.mark.parametrize(
    ("treebank", "lexicon", "word", "expected"),
    [
        pytest.param("geht:gehen:VERB", "hilfst:helfen:VERB", "Hilfst:VERB", "helfen", id="listed"),
        pytest.param(
            "geht:gehen:VERB ist:sein:AUX", "magst:mögen:VERB", "magst:AUX", "mögen", id="auxiliary"
        ),
        pytest.param("hus:hus:NOUN", "möss:mus:_", "möss:NOUN", "mus", id="untagged"),
        pytest.param("ser:se:VERB bra:bra:ADJ", "sedd:se:_", "sedd:ADJ", "sedd", id="other-class"),
        pytest.param(
            "Haus:Haus:NOUN", "Gänse:Gans:NOUN", "Wildgänse:NOUN", "Wildgans", id="suffix"
        ),
        pytest.param("geht:gehen:VERB", "durfte:dürfen:VERB", "durftest:VERB", "dürfen", id="stem"),
        pytest.param("Gänse:Gans:NOUN", "", "GÄNSE:NOUN", "Gans", id="upper-case"),
        pytest.param("misst:messen:VERB", "", "mißt:VERB", "messen", id="sharp-s"),
        pytest.param("saß:sitzen:VERB", "", "sass:VERB", "sitzen", id="double-s"),
        pytest.param("Füße:Fuß:NOUN", "Fusses:Fuss:NOUN", "Fusses:NOUN", "Fuß", id="one-spelling"),
        pytest.param("Füße:Fuß:NOUN", "", "Fuss:NOUN", "Fuß", id="spelling-of-a-rule"),
        pytest.param("Maße:Maß:NOUN", "Masse:Masse:NOUN", "Masse:NOUN", "Masse", id="minimal-pair"),
        pytest.param("Weiß:Weiß:PROPN Weiss:Weiss:PROPN", "", "Weiss:PROPN", "Weiss", id="name"),
        pytest.param("berg:berg:PROPN", "", "Berg:PROPN", "Berg", id="case-of-a-name"),
        pytest.param("fand:finden:VERB", "", "ﬁndig:ADJ", "findig", id="ligature"),
        pytest.param("ﬁel:ﬁllen:VERB", "", "ﬁel:VERB", "fillen", id="ligature-in-treebank"),
        pytest.param("Tagen:Tag|Tagen:NOUN", "", "Tagen:NOUN", "Tag", id="alternatives"),
        pytest.param("|:|:SYM", "", "|:SYM", "|", id="bar"),
        pytest.param("Äste:Äste:NOUN", "Äste:Ast:NOUN", "Äste:NOUN", "Ast", id="treebank-error"),
        pytest.param("Äste:Äste:NOUN " * 3, "Äste:Ast:NOUN", "Äste:NOUN", "Äste", id="convention"),
        pytest.param(
            "weiß:wissen:VERB " * 5,
            "weißt:weißen:VERB weißt:wissen:VERB",
            "weißt:VERB",
            "wissen",
            id="frequent-homograph",
        ),
    ],
)
def test_tables_and_spelling_determine_the_lemma(treebank, lexicon, word, expected):
    form, upos = word.split(":")
    labels = learn_labels(treebank, lexicon)
    assert lemmatize_word(labels, form, vocabulary=["und"], upos=upos) == expected


def test_rules_choose_between_listed_lemmas():
    rules = [
        EditRule("lower", old_suffix="t", new_suffix="en"),
        derive_edit_rule("fällt", "fallen"),
    ]
    labels = learn_labels("geht:gehen:VERB", "fällt:fallen:VERB fällt:fällen:VERB", rules)
    assert lemmatize_word(labels, "fällt", [1, 0], upos="VERB") == "fällen"
    assert lemmatize_word(labels, "fällt", [0, 1], upos="VERB") == "fallen"


def test_lexicon_entries_in_another_convention_are_dropped():
    stems = "kok", "mal", "lag", "bak"
    treebank = " ".join(f"{stem}ad:{stem}ad:ADJ" for stem in stems[:3])
    labels = learn_labels(treebank, " ".join(f"{stem}ad:{stem}a:ADJ" for stem in stems))
    assert lemmatize_word(labels, "bakad", upos="ADJ") == "bakad"


def test_listed_lemma_keeps_the_compound_separator_of_a_rule():
    rules = [derive_edit_rule("fietspaden", "fiets_pad")]
    labels = learn_labels("fietspad:fiets_pad:NOUN", "zandpaden:zandpad:NOUN", rules)
    assert (
        lemmatize_word(labels, "zandpaden", vocabulary=["zand", "pad"], upos="NOUN") == "zand_pad"
    )


def test_only_unlisted_words_are_scored_and_caches_change_nothing(monkeypatch):
    monkeypatch.setattr(lemmatizer_module, "_CACHE_SIZE", 2)
    rules = [EditRule("lower", old_suffix="s"), IDENTITY_RULE]
    lemmatizer = Lemmatizer(learn_labels("men:man:NOUN", "geese:goose:NOUN", rules), ["bus"])
    forms = ["men", "cats", "Geese", "bus", "bus"]
    scores = np.array([[0, 0], [9, 0], [0, 0], [1, 0], [9, 0]], np.float32)

    def score_rules(indices):
        assert indices.tolist() == [1, 3, 4]
        return scores[indices]

    for _ in range(3):
        lemmas, unlisted = lemmatizer.lemmatize(forms, ["NOUN"] * 5, score_rules)
        assert lemmas == ["man", "cat", "goose", "bus", "bu"]
        assert unlisted == [1, 3, 4]


@pytest.mark.parametrize("batch_size", [1, 2, 3, 8])
def test_words_share_a_lemma_only_if_it_is_listed_for_their_upos(batch_size):
    rules = [EditRule("lower", old_suffix="s"), IDENTITY_RULE]
    lemmatizer = Lemmatizer(learn_labels("saw:see:VERB", "saw:saw:NOUN", rules))
    forms = Column.from_cells(["saw", "saw", "saw", "bus", "saw", "bus", "saw", "saw"])
    upos = Column.from_cells(["VERB", "NOUN", "NOUN", "NOUN", "VERB", "NOUN", "VERB", "X"])
    scores = np.array([[0, 9]] * 5 + [[9, 0]] * 3, np.float32)
    lemmas = BlockLemmas(lemmatizer, forms)
    for start in range(0, len(forms), batch_size):
        words = np.arange(len(forms))[start : start + batch_size]
        lemmas.add_batch(words, upos.take(words), scores[words].__getitem__)
    assert lemmas.build_column().cells == ["see", "saw", "saw", "bus", "see", "bu", "see", "saw"]


def parse_clause(verb, particle, lemma):
    rows = format_row(1, "Hij", 2, "nsubj", "PRON", "hij")
    rows += format_row(2, verb, 0, "root", "VERB", lemma)
    if particle:
        rows += format_row(3, particle, 2, "compound:prt", "ADP", particle)
    return list(parse_conllu(rows + "\n"))


@pytest.mark.parametrize(
    ("lemma", "prefix"), [("op_bellen", "op_"), ("opbellen", "op"), ("bellen", None)]
)
def test_particle_prefixes_are_learned(lemma, prefix):
    assert learn_particles(parse_clause("belt", "op", lemma)).get("op") == prefix


def test_verb_takes_a_particle_that_it_was_never_seen_with():
    treebank = parse_clause("belt", "op", "op_bellen") + parse_clause("komt", "aan", "aan_komen")
    labels = Labels.learn(treebank, ["lemma", "upos", "head"], particles=True)
    assert labels.lexicon["VERB"] == {"belt": "bellen", "komt": "komen"}
    block = SentenceBlock.from_sentences(parse_clause("belt", "aan", "bellen"))
    assert attach_block_particles(block, block.lemma, labels.particles)[1] == "aan_bellen"


@pytest.mark.parametrize(
    ("prefixes", "verbs", "clause", "expected"),
    [
        ({}, {"vorgestellt": "vorstellen"}, ("stellt", "vor", "stellen"), "vorstellen"),
        ({}, {"vorgestellt": "vorstellen"}, ("zuckt", "ZU", "zucken"), "zuzucken"),
        ({}, {"gave": "give", "upheld": "uphold"}, ("gave", "up", "give"), "give up"),
        ({"op": "op_"}, {}, ("belt", "op", "op_bellen"), "op_bellen"),
        ({"op": "op_"}, {}, ("belt", "terug", "bellen"), "terug_bellen"),
        ({}, {}, ("gave", "up", "_"), "_"),
    ],
)
def test_particles_join_as_the_language_writes_them(prefixes, verbs, clause, expected):
    block = SentenceBlock.from_sentences(parse_clause(*clause))
    assert ParticleJoiner(prefixes, verbs).join(block)[1] == expected


def test_separated_and_attached_particles_give_one_lemma():
    parser, text = treestill.load("de"), "Sie stellt den Plan vor. Er hat ihn vorgestellt."
    first, second = parser(text, join_particles=True)
    assert first.lemma[1] == second.lemma[3] == "vorstellen"
    assert parser(text).sentences[0].lemma[1] == "stellen"
