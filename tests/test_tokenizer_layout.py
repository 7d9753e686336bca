"""Line breaks, hyphenation and special tokens, with tokenizers that have learned little."""

import textwrap

import pytest
import toy
from helpers import reconstruct_text
from hypothesis import given
from hypothesis import strategies as st

from treestill.tokenizer import layout
from treestill.tokenizer.data import LanguageData, TokenizerData
from treestill.tokenizer.tokenizer import Tokenizer

WORDS = dict.fromkeys(["der", "die", "das", "und", "am", "in"], 99)
WORDS |= dict.fromkeys(["ich", "wir", "hat", "gut", "Kinder", "vielen"], 9)
LANGUAGE = LanguageData(
    abbreviations=["usw"],
    non_final_abbreviations=["inkl"],
    numeric_abbreviations=["art"],
    bound_suffixes=["*innen", ":in", "(innen)"],
    clitics=["'s"],
    salutations=["liebe"],
    suspension_words=["und", "der"],
)
DATA = TokenizerData(
    WORDS, language=LANGUAGE, dotted_tokens=["inkl", "art"], hyphenated_words=["rot-grün"]
)
TOKENIZER = Tokenizer(DATA)


def get_texts(text, kind="text"):
    sentences = TOKENIZER.tokenize_text(text, kind)
    assert reconstruct_text(sentences) == text
    return [sentence.text for sentence in sentences]


def get_forms(text, tokenizer=TOKENIZER):
    return [form for sentence in tokenizer.tokenize_text(text) for form in sentence.form]


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "lines",
    [
        ["Überblick", "Wir stellen hier zwei Verfahren vor."],
        ["Ergebnisse der zweiten Runde", "Die Beteiligung war hoch."],
        ["Wir brauchen:", "- frische Eier", "- etwas Milch"],
        ["1. Teig kneten", "2. Ofen heizen", "3. Brot backen"],
        ["a) wer zu spät kommt", "b) wer früher geht"],
        ["\uf0b7 leicht", "\uf0b7 leise"],
        ["•schnell", "•sicher"],
        ["Liebe Kolleginnen,", "vielen Dank für alles."],
    ],
)
def test_a_heading_item_or_salutation_is_a_sentence(lines, line_break):
    assert get_texts(line_break.join(lines)) == lines


@pytest.mark.parametrize("width", [58, 65, 72, 80])
def test_hard_wrapping_changes_no_sentence(width):
    text = " ".join(sentence.text for sentence in toy.treebank(60, 5))
    assert get_texts(textwrap.fill(text, width)) == get_texts(text)


@pytest.mark.parametrize(
    "text",
    [
        "Der Zug fährt\nmorgen nicht.",
        "Wir treffen uns in\nBremen.",
        "Die nächste ordentliche Versammlung aller Mitglieder beginnt am\n3. Tag der Messe.",
        "Die nächste ordentliche Versammlung aller Mitglieder des Vereins\n– so der Plan – tagt.",
    ],
)
def test_a_line_break_inside_a_sentence_is_a_space(text):
    assert get_texts(text) == [text.replace("\n", " ")]


def test_each_line_is_a_paragraph_with_the_kind_paragraphs():
    sentences = TOKENIZER.tokenize_text("Wir warten. Ich gehe\nnach Hause", "paragraphs")
    assert [(sentence.text, sentence.starts_paragraph) for sentence in sentences] == [
        ("Wir warten.", True),
        ("Ich gehe", False),
        ("nach Hause", True),
    ]


@pytest.mark.parametrize(
    ("text", "forms"),
    [
        ("Ver-\nwaltung", ["Verwaltung"]),
        ("(Ver-\r\n  wal\u00ad\ntung),", ["(", "Verwaltung", ")", ","]),
        ("VERWAL-\nTUNG", ["VERWALTUNG"]),
        ("Kin-\nder", ["Kinder"]),
        ("Nord-\nItalien", ["Nord-Italien"]),
        ("EU-\nweit", ["EU-weit"]),
        ("rot-\ngrün", ["rot-grün"]),
        ("Hin-\nund her", ["Hin", "-", "und", "her"]),
        ("Ver-\n\nwaltung", ["Ver", "-", "waltung"]),
    ],
)
def test_hyphens_at_a_line_end(text, forms):
    assert get_forms(text) == forms
    assert reconstruct_text(TOKENIZER.tokenize_text(text)) == text


def test_a_rejoined_word_has_offsets_into_the_original():
    text = "Die (Ver-\nwaltung) ruht"
    (sentence,) = TOKENIZER.tokenize_text(text)
    assert sentence.text == "Die (Verwaltung) ruht"
    originals = [text[token.start : token.end] for token in sentence.tokens]
    assert originals == ["Die", "(", "Ver-\nwaltung", ")", "ruht"]


@given(st.lists(st.sampled_from(["ab", "Cd", "-\n", "\u00ad\n", "-", " ", "\n", ".", "im", "7"])))
def test_any_hyphenation_rebuilds_the_text(de, pieces):
    text = "x" + "".join(pieces)
    sentences = de.tokenizer.tokenize_text(text)
    assert reconstruct_text(sentences) == text
    assert [sentence.text for sentence in sentences] == [s.join_tokens() for s in sentences]


@pytest.mark.parametrize(
    "tokens",
    [
        "#früh_auf #2gether|#b",
        "(|@eine_person|) @nutzer@social.example",
        "Sieg|🎉|🎉|#finale",
        "gut|:-) :D <3 ^^ xD :'( gut|;)",
        "https://example.org/a#b info@example.org 12:30",
        "Fahrer*innen|, Chef:in Lehrer(innen)",
        "geht|'s geht|’s",
        "Studien|[12] Quelle|² km²",
    ],
)
def test_special_tokens(tokens):
    assert get_forms(tokens.replace("|", "")) == tokens.replace("|", " ").split()


@pytest.mark.parametrize("mark", ["¹", "¹²", "[4]", "7"])
def test_a_footnote_mark_ends_the_sentence_before_it(mark):
    first, second = TOKENIZER.tokenize_text(f"Das wurde bestritten.{mark} Wir zweifeln.")
    assert first.form == ["Das", "wurde", "bestritten", ".", mark]
    assert second.text == "Wir zweifeln."


@pytest.mark.parametrize(
    "sentences",
    [
        ["Endlich Urlaub! 🌴 🌞", "Morgen geht es los."],
        ["Das klappt schon :)", "Ich melde mich."],
        ["Geschafft.🎉", "Wir feiern."],
        ["Geschafft! #abschluss #endlich"],
        ["Wir ❤️ Bremen."],
        ["Das kostet inkl. Die-Hard-Poster nur wenig.", "Wir lesen Art. 12 vor."],
        ["Wir kaufen Brot usw.", "Die Läden schließen."],
    ],
)
def test_emoji_and_abbreviations_at_sentence_ends(sentences):
    assert get_texts(" ".join(sentences)) == sentences


def test_short_lines_without_punctuation_are_sentences_whatever_the_weights():
    tokenizer = Tokenizer(TokenizerData(line_weights={str(layout.SHORT): -20.0}))
    assert len(tokenizer.tokenize_text("Eva Roth\nAm Markt 3\n28195 Bremen")) == 3
    assert len(tokenizer.tokenize_text("Es kam Eva\nRoth zu Besuch.")) == 1


@pytest.mark.parametrize("temperature", ["30 °C", "86 °F", "-2,5°C", "30 ℃"])
def test_stop_after_a_temperature_unit_ends_the_sentence(temperature):
    tokenizer = Tokenizer(TokenizerData(WORDS, sentence_weights={"t .": -99.0}))
    first, second = tokenizer.tokenize_text(f"Es hat {temperature}. Backe ihn.")
    assert (first.form[-1], second.text) == (".", "Backe ihn.")
    assert first.form[:-1] == get_forms(f"Es hat {temperature}", tokenizer)
