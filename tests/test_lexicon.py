import json
import lzma
from dataclasses import asdict

import pytest

from treestill.corpus.conllu import parse_conllu
from treestill.corpus.sentence import COLUMNS
from treestill.encoding.labels import IGNORE_INDEX, Labels
from treestill.encoding.lemmas import derive_edit_rule
from treestill.encoding.lexicon import Analysis, Lexicon
from treestill.encoding.tag_correction import TagCorrector
from treestill.errors import TreestillError

STEMS = ["mach", "sag", "lach", "koch", "kauf", "hol"]


def format_feats(person):
    return f"Mood=Ind|Number=Sing|Person={person}|VerbForm=Fin"


def parse_clause(subject, subject_person, verb, lemma, person, upos="VERB"):
    (sentence,) = parse_conllu(
        f"1\t{subject}\t{subject}\tPRON\tP\tNumber=Sing|Person={subject_person}\t2\tnsubj\t_\t_\n"
        f"2\t{verb}\t{lemma}\t{upos}\tVFIN\t{format_feats(person)}\t0\troot\t_\t_\n\n"
    )
    return sentence


def read_lexicon(directory, text):
    (path := directory / "lexicon.tsv").write_text(text, "utf-8")
    return Lexicon.read(path)


@pytest.fixture(scope="module")
def treebank():
    """Clauses in the first and third person only."""
    return [
        parse_clause(subject, person, stem + ending, stem + "en", person)
        for stem in STEMS[:4]
        for subject, person, ending in (("ich", 1, "e"), ("er", 3, "t"))
    ]


@pytest.fixture(scope="module")
def lexicon(tmp_path_factory):
    rows = [
        f"{stem}en\t{stem}{ending}\tV;IND;SG;{person}\n"
        for stem in STEMS
        for person, ending in ((1, "e"), (2, "st"), (3, "t"))
    ]
    rows += ["lesen\tliest\tV;IND;SG;2\n", "lesen\tliest\tV;IND;SG;3\n"]
    return read_lexicon(tmp_path_factory.mktemp("lexicon"), "".join(rows))


def test_unimorph_table_is_converted(tmp_path):
    table = (
        "anrufen\trufst an\tV;IND;SG;2;PRS\nanrufen\tangerufen\tV.PTCP;PST\n\n"
        "Haus\tHäusern\tN;DAT;NEUT;PL\nschön\tam schönsten\tADJ;SPRL\nanrufen\t\tV;NFIN\n"
    )
    (path := tmp_path / "table.xz").write_bytes(lzma.compress(table.encode()))
    assert Lexicon.read(path).analyses == {
        "rufst": [
            Analysis("rufen", "VERB", "Mood=Ind|Number=Sing|Person=2|Tense=Pres|VerbForm=Fin")
        ],
        "angerufen": [Analysis("anrufen", "VERB", "Tense=Past|VerbForm=Part")],
        "anrufen": [Analysis("anrufen", "VERB")],
        "Häusern": [Analysis("Haus", "NOUN", "Case=Dat|Gender=Neut|Number=Plur")],
        "Haus": [Analysis("Haus", "NOUN")],
    }


@pytest.mark.parametrize(
    "text",
    [
        "gäss\tgås\tNOUN\ngås\tgås\tNOUN\n",
        "\ufeff# nouns\r\ngäss \t gås\tNOUN\t\t\r\n\r\ngås\tgås\tNOUN",
        'Form\tLemma\tTag\n"ga\u0308ss"\t"gås"\t"NOUN"\ngås\tgås\tNOUN\n',
        "lemma\tform\ttag\ngås\tgäss\tnoun\ngås\tgås\tNOUN\n",
        "gäss\tgås\tN;LGSPEC1\ngås\tgås\tN;LGSPEC1\n",
    ],
)
def test_list_is_read_as_people_save_it(text, tmp_path):
    expected = {form: [Analysis("gås", "NOUN")] for form in ("gäss", "gås")}
    assert read_lexicon(tmp_path, text).analyses == expected


def test_formatted_rows_read_back(lexicon, tmp_path):
    restored = read_lexicon(tmp_path, "".join(lexicon.format_rows()))
    assert restored.analyses == {form: sorted(rows) for form, rows in lexicon.analyses.items()}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tb\ngäss,gås,NOUN\n", r"lexicon.tsv:2: .* tab-separated"),
        ("\n", "has no entries"),
        ("NOUN\tgås\tgäss\n", "columns has tags"),
        ("a\tb\ngäss\tgås\tNOUN\t17\n", "lexicon.tsv:2: "),
    ],
)
def test_invalid_lexicon_is_rejected(text, message, tmp_path):
    with pytest.raises(TreestillError, match=message):
        read_lexicon(tmp_path, text)


def test_lexicon_adds_tags_and_rules_that_the_treebank_lacks(treebank, lexicon):
    labelled = [parse_clause("er", 3, "holst", "holen", 2)]
    plain, labels = (
        Labels.learn(treebank, COLUMNS),
        Labels.learn(treebank, COLUMNS, lexicon=lexicon),
    )
    for column in ("feats", "lemma"):
        assert plain.encode_targets(labelled, column)[1] == IGNORE_INDEX
        assert labels.encode_targets(labelled, column)[1] != IGNORE_INDEX
    assert len(labels.tags) == len(plain.tags) + 1
    assert labels.rules[: len(plain.rules)] == plain.rules


def test_only_attested_forms_are_stored(treebank, lexicon):
    labels = Labels.learn(treebank, COLUMNS, lexicon=lexicon, attested={"holst"})
    stored = json.dumps(asdict(labels))
    assert "holst" in stored and "kaufst" not in stored
    assert Labels.from_json(json.loads(stored)).inflections == labels.inflections


def test_refresh_and_continued_training_keep_ids_and_entries(treebank, lexicon):
    plain = Labels.learn(treebank, COLUMNS)
    refreshed = plain.refresh(treebank, lexicon)
    assert (refreshed.rules, refreshed.tags) == (plain.rules, plain.tags)
    assert "holst" in str(refreshed.inflections) and "holst" not in str(plain.inflections)
    assert "holst" in str(Labels.learn(treebank[:1], COLUMNS, refreshed).inflections)


def test_lemma_targets_have_no_alternatives():
    treebank = [parse_clause("er", 3, f"{stem}t", f"{stem}en|{stem}t", 3) for stem in STEMS]
    labels = Labels.learn(treebank, COLUMNS)
    assert labels.rules[labels.encode_targets(treebank, "lemma")[1]] == derive_edit_rule(
        "malt", "malen"
    )


@pytest.mark.parametrize(
    ("clause", "lemma", "person"),
    [
        pytest.param(("er", 3, "kaufst", "kaufsen", 3), "kaufen", 2, id="unambiguous"),
        pytest.param(("er", 3, "kaufst", "ein_kaufen", 3), "ein_kaufen", 2, id="particle"),
        pytest.param(("du", 2, "liest", "lesen", 3), "lesen", 2, id="agreement"),
        pytest.param(("er", 3, "liest", "lesen", 3), "lesen", 3, id="ambiguous"),
        pytest.param(("du", 2, "kauft", "kaufen", 3), "kaufen", 3, id="no-such-reading"),
        pytest.param(("er", 3, "malst", "malsen", 3), "malsen", 3, id="unlisted"),
        pytest.param(("er", 3, "kaufst", "x", 3, "NOUN"), "x", 3, id="other-upos-lacks-evidence"),
    ],
)
def test_teacher_tags_are_corrected(clause, lemma, person, treebank, lexicon):
    sentence = parse_clause(*clause)
    TagCorrector(treebank, lexicon).correct([sentence])
    assert sentence.xpos[1] == "VFIN"
    assert (sentence.lemma[1], sentence.feats[1]) == (lemma, format_feats(person))


def test_feature_that_contradicts_the_treebank_corrects_nothing(lexicon):
    treebank = [parse_clause("er", 3, stem + "e", stem + "en", 3) for stem in STEMS[:4]]
    assert TagCorrector(treebank, lexicon).correct([parse_clause("er", 3, "hole", "holen", 3)]) == 0
