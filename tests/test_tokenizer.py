from itertools import batched, pairwise

import pytest
import regex
import toy
from helpers import format_row, reconstruct_text
from hypothesis import given
from hypothesis import strategies as st

from treestill.corpus.conllu import parse_conllu
from treestill.errors import TreestillError
from treestill.tokenizer import atoms, blocks
from treestill.tokenizer.raw_statistics import RawStatistics
from treestill.tokenizer.sentences import MAX_RUNNING_TOKENS
from treestill.tokenizer.tokenizer import Tokenizer, TokenizerData
from treestill.tokenizer.training import learn_tokenizer


def learn_from(*sentences):
    """Learn a tokenizer. `|` splits tokens, `~` is a space in one, and `a>b+c` expands."""
    text = ""
    for sentence in sentences:
        word = 1
        for chunk in sentence.split():
            *attached, last = chunk.split("|")
            for token, misc in [(t, "SpaceAfter=No") for t in attached] + [(last, "_")]:
                form, _, expansion = token.replace("~", " ").partition(">")
                parts = expansion.split("+") if expansion else []
                text += format_row(
                    f"{word}-{word + len(parts) - 1}" if parts else word, form, misc=misc
                )
                text += "".join(format_row(word + n, part) for n, part in enumerate(parts))
                word += len(parts) or 1
        text += "\n"
    return Tokenizer(learn_tokenizer(list(parse_conllu(text * 3))))


def get_forms(tokenizer, text, kind="text"):
    return [" / ".join(sentence.form) for sentence in tokenizer.tokenize_text(text, kind)]


def tokenize_blocks(tokenizer, text_blocks, kind):
    return [
        sentence
        for block in text_blocks
        for sentence in tokenizer.tokenize_text(block.text, kind, block.offset, block.new_paragraph)
    ]


def describe(sentences):
    return [(s.form, s.misc, s.comments, s.start, list(s.multiwords), s.offsets) for s in sentences]


def test_hyphens_are_split_as_in_the_treebank():
    assert get_forms(
        learn_from("a rot|-|grün b|.", "c alt|-|neu", "hin|-|her d"), "x blau-weiß"
    ) == ["x / blau / - / weiß"]
    assert get_forms(learn_from("a rot-grün b|."), "x blau-weiß") == ["x / blau-weiß"]


def test_forms_with_spaces_survive_a_line_break():
    tokenizer = learn_from("Han har t~ex 10~000 kr|.")
    (sentence,) = tokenizer.tokenize_text("Hon fick t\nex 25 000.")
    assert sentence.form == ["Hon", "fick", "t ex", "25 000", "."]
    assert reconstruct_text([sentence]) == "Hon fick t\nex 25 000."


def test_multiword_tokens_come_from_the_table_and_from_rules():
    nouns = ("cat", "dog", "man", "king")
    tokenizer = learn_from("zum>zu+dem Ziel|.", *(f"the {o}'s>{o}+'s hat|." for o in nouns))
    assert get_forms(tokenizer, "Zum ZUM queen’s") == ["Zu / dem / ZU / DEM / queen / ’s"]


def test_neighbours_decide_an_ambiguous_multiword_token():
    tokenizer = learn_from("il parle des>de+les chats|.", "il mange des pommes|.")
    assert get_forms(tokenizer, "parle des chats\nmange des pommes", "lines") == [
        "parle / de / les / chats",
        "mange / des / pommes",
    ]


def test_a_script_without_spaces():
    tokenizer = learn_from("我们|喜欢|北京|。", "他们|喜欢|上海|。", "北京|很|大|。")
    assert get_forms(tokenizer, "他们喜欢北京。上海很大。") == [
        "他们 / 喜欢 / 北京 / 。",
        "上海 / 很 / 大 / 。",
    ]


def test_learning_needs_neither_text_nor_spacing():
    sentences = toy.treebank(50, 1)
    for sentence in sentences:
        sentence.comments, sentence.misc = [], ["_"] * len(sentence)
    assert get_forms(Tokenizer(learn_tokenizer(sentences)), "Der Hund malt. Der Berg, ja!") == [
        "Der / Hund / malt / .",
        "Der / Berg / , / ja / !",
    ]


def test_abbreviations_and_ordinals_are_learned_from_raw_text():
    raw = ["Er kam am 3. Mai bzw. am 4. Mai. Er kam bzw. ging am 12. Mai mit 3 Hunden."]
    assert RawStatistics(raw).find_abbreviations() == ["bzw"]
    assert RawStatistics(raw).find_ordinal_cues() == ["0. mai", "am 0."]


def test_users_add_abbreviations():
    text = "Se (Kapitlet. Tre) nu. Kapitlet. Fyra."
    assert len(get_forms(Tokenizer(TokenizerData()), text)) == 4
    assert get_forms(Tokenizer(TokenizerData(), ["kapitlet"]), text) == [
        "Se / ( / Kapitlet. / Tre / ) / nu / .",
        "Kapitlet. / Fyra / .",
    ]


def test_input_kinds():
    tokenizer, text = Tokenizer(TokenizerData()), "Ett slut. Två,\ntre\n\nfyra"
    assert get_forms(tokenizer, text) == ["Ett / slut / .", "Två / , / tre", "fyra"]
    assert get_forms(tokenizer, text, "paragraphs") == ["Ett / slut / .", "Två / ,", "tre", "fyra"]
    assert get_forms(tokenizer, text, "lines") == ["Ett / slut / . / Två / ,", "tre", "fyra"]
    assert get_forms(tokenizer, text, "tokens") == ["Ett / slut. / Två,", "tre", "fyra"]


def test_an_endless_sentence_is_cut_at_punctuation():
    sentences = Tokenizer(TokenizerData()).tokenize_text(("ord " * 49 + "ord; ") * 40)
    assert max(map(len, sentences)) <= MAX_RUNNING_TOKENS
    assert {sentence.form[-1] for sentence in sentences} == {";"}


VISIBLE = r"[^\s\p{Cc}\p{Default_Ignorable_Code_Point}\u2800\ufff9-\ufffb]"
PIECES = [
    *"aB1.,-'\" \n\r\t\ufeff\u200d\u0301\u00ad\u2028。漢",
    "im",
    "Dr.",
    "👩‍👩‍👧",
    "🇸🇪",
    "a.se",
]
texts = st.lists(st.sampled_from(PIECES) | st.characters(), max_size=40).map("".join)


@given(texts, st.sampled_from(["text", "paragraphs", "lines", "tokens"]))
def test_tokens_rebuild_any_text_and_split_no_character(de, text, kind):
    sentences = de.tokenizer.tokenize_text(text, kind)
    has_visible_character = regex.search(VISIBLE, text)
    assert reconstruct_text(sentences) == (text if has_visible_character else "")
    boundaries = {match.start() for match in regex.finditer(r"\X", text)}
    tokens = [token for sentence in sentences for token in sentence.tokens]
    for token in tokens:
        assert text[token.start : token.end] == token.form
        assert regex.search(VISIBLE, token.form)
    ends = {token.end for token in tokens}
    assert {token.start for token in tokens} & ends <= boundaries


@pytest.mark.parametrize("kind", ["text", "lines"])
@pytest.mark.parametrize("gap", [" ", "\n", "\r\n\r\n"])
def test_block_size_does_not_change_sentences(de, kind, gap):
    text = "\n" + gap.join(sentence.text for sentence in toy.treebank(150, 3))
    pieces = [text[start : start + 333] for start in range(0, len(text), 333)]
    cut = list(blocks.iter_text_blocks(pieces, de.tokenizer, kind, "a", 700))
    streamed = tokenize_blocks(de.tokenizer, cut, kind)
    whole = de.tokenizer.tokenize_text(text, kind)
    assert len(cut) > 5 or (kind, gap) == ("lines", " ")
    assert describe(streamed) == describe(whole)


@pytest.mark.parametrize("unit", ["a", "e\u0301", "a.", "漢", "ord ", "@", "a-", " \n a"])
def test_text_of_any_shape_comes_in_bounded_blocks(de, unit):
    cut = list(blocks.iter_text_blocks([unit * 3000], de.tokenizer, "text", "a", 1000))
    assert max(len(block.text) for block in cut) <= 1000
    assert reconstruct_text(tokenize_blocks(de.tokenizer, cut, "text")) == unit * 3000


def test_a_lone_closing_mark_stays_with_its_sentence_unless_the_treebank_opens_with_it():
    text = "Ja gut. » Nein danke."
    assert get_forms(learn_from("Er kam|."), text) == ["Ja / gut / . / »", "Nein / danke / ."]
    assert get_forms(learn_from("» Er kam|."), text) == ["Ja / gut / .", "» / Nein / danke / ."]


def test_a_number_ends_a_sentence_if_much_text_has_no_ordinals():
    treebank, text = toy.treebank(30, 0), "1. Siehe Seite 3. Ajax gewann."
    raw = ["Seite 3 fehlt. " * 70_000]
    assert len(Tokenizer(learn_tokenizer(treebank)).tokenize_text(text)) == 1
    sentences = Tokenizer(learn_tokenizer(treebank, raw)).tokenize_text(text)
    assert [sentence.text for sentence in sentences] == ["1. Siehe Seite 3.", "Ajax gewann."]


@given(st.lists(texts, max_size=5), st.sampled_from(["text", "lines", "tokens"]))
def test_texts_in_one_call_equal_each_text_alone(de, batch, kind):
    block, boundaries = de.tokenizer.tokenize_texts(batch, kind)
    sentences = block.to_sentences()
    assert [describe(sentences[start:end]) for start, end in pairwise(boundaries)] == [
        describe(de.tokenizer.tokenize_text(text, kind)) for text in batch
    ]


@given(st.text("aB.ä„ \t\r\n", max_size=30))
def test_long_and_short_texts_have_the_same_chunks(de, text):
    block, boundaries = de.tokenizer.tokenize_texts([text, "x" * 2000])
    assert describe(block.to_sentences()[: boundaries[1]]) == describe(
        de.tokenizer.tokenize_text(text)
    )


def test_a_run_of_flags_is_split_in_pairs_without_looking_back():
    # With `\X` alone, this length takes hours.
    assert atoms.split_atoms("🇸🇪" * 200_000 + "🇩") == ["🇸🇪"] * 200_000 + ["🇩"]


@pytest.mark.parametrize("piece_length", [7, 10_000])
@pytest.mark.parametrize("after", ["", "\nja\n"])
def test_the_line_length_limit_is_exact(monkeypatch, piece_length, after):
    monkeypatch.setattr(blocks, "MAX_SENTENCE_CHARACTERS", 1000)

    def read_blocks(length):
        text = "ja\n\n" + "x" * length + after
        pieces = map("".join, batched(text, piece_length, strict=False))
        return list(blocks.iter_text_blocks(pieces, Tokenizer(TokenizerData()), "lines", "a", 64))

    assert "x" * 1000 in read_blocks(1000)[1].text
    with pytest.raises(TreestillError, match="a:3: no sentence ends within 1,000 characters"):
        read_blocks(1001)


@pytest.mark.parametrize("kind", ["text", "lines"])
def test_blank_lines_do_not_count_toward_the_limit(monkeypatch, kind):
    monkeypatch.setattr(blocks, "MAX_SENTENCE_CHARACTERS", 1000)
    tokenizer, text = Tokenizer(TokenizerData()), "\n" * 5000 + ("Ja." + "\n" * 5000) * 2
    cut = list(blocks.iter_text_blocks(text, tokenizer, kind, "a", 64))
    assert [block.line for block in cut] == [1, 10_001]
    assert reconstruct_text(tokenize_blocks(tokenizer, cut, kind)) == text
