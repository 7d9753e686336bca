"""What the tokenizer learns from raw text, and its sentence network."""

import json
import random
from dataclasses import asdict

import pytest
import toy

from treestill.tokenizer import blocks, raw_statistics, training
from treestill.tokenizer.data import LanguageData, TokenizerData
from treestill.tokenizer.raw_statistics import RawStatistics
from treestill.tokenizer.tokenizer import Tokenizer

HEADINGS = ["Erster Abschnitt", "Letztes Kapitel", "Weitere Hinweise"]


def build_treebank(size, seed):
    """Return toy sentences, about every fourth of them a heading without punctuation."""
    generator = random.Random(seed)
    untrained = Tokenizer(TokenizerData())
    headings = untrained.tokenize_text("\n".join(HEADINGS), "tokens", new_paragraph=False)
    sentences = []
    for sentence in toy.treebank(size, seed):
        sentences += generator.sample(headings, generator.random() < 0.3)
        sentences.append(sentence)
    return sentences


@pytest.fixture(scope="module")
def data():
    raw = ["\n".join(sentence.text for sentence in build_treebank(2000, 1))]
    raw += [f"{heading}." for heading in HEADINGS] * 20
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "MIN_NETWORK_SENTENCES", 1000)
        patch.setattr(training, "MIN_NETWORK_RAW_CHARACTERS", 0)
        learned = training.learn_tokenizer(build_treebank(1500, 0), raw)
    return TokenizerData.from_json(json.loads(json.dumps(asdict(learned))))


def test_the_network_finds_sentence_ends_without_punctuation(data):
    expected = [sentence.text for sentence in build_treebank(60, 2)]
    sentences = Tokenizer(data).tokenize_text(" ".join(expected))
    assert data.network
    assert [sentence.text for sentence in sentences] == expected


def test_network_scores_do_not_depend_on_the_batch(data):
    tokenizer = Tokenizer(data)

    def compute_scores(texts):
        analyzed, splitter = tokenizer.analyze_texts(texts, "text"), tokenizer.sentence_splitter
        decisions = splitter.apply_rules(analyzed, True)
        candidates = splitter.find_candidates(analyzed, decisions)
        return splitter.score_gaps(analyzed, decisions, candidates, candidates[:0])[0].tolist()

    texts = [f'("{HEADINGS[0]} {sentence.text} Ja' for sentence in toy.treebank(40, 3)] + ["", "a"]
    alone = [score for text in texts for score in compute_scores([text])]
    assert len(alone) > 40
    assert compute_scores(texts) == alone


@pytest.mark.parametrize("gap", [" ", "\n"])
def test_block_size_does_not_change_the_network_s_sentences(data, gap):
    tokenizer, text = Tokenizer(data), gap.join(s.text for s in build_treebank(300, 4))
    text_blocks = list(blocks.iter_text_blocks([text], tokenizer, "text", "a", 1500))
    streamed = [s.text for block in text_blocks for s in tokenizer.tokenize_text(block.text)]
    assert len(text_blocks) > 4
    assert streamed == [sentence.text for sentence in tokenizer.tokenize_text(text)]


def test_word_lists_are_learned_from_raw_text():
    line = "Siehe Art. 5 zur Art der Ein- und Ausfuhr, rot-grün bzw. blau.\n"
    statistics = RawStatistics([line * 30, "Das ist eine Art.\n"])
    assert statistics.find_abbreviations() == ["bzw"]
    assert statistics.find_numeric_abbreviations() == ["art"]
    assert statistics.find_suspension_words() == ["und"]
    assert statistics.find_hyphenated_words() == ["rot-grün"]
    assert "zur" in statistics.find_non_final_words()
    assert "blau" not in statistics.find_non_final_words()


def test_raw_text_is_read_to_its_end_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(raw_statistics, "_MAX_SAMPLE_CHARACTERS", 2000)
    monkeypatch.setattr(raw_statistics, "_MAX_CHUNK_TYPES", 100)
    pieces = [f"Kunde k{index} ruft an." for index in range(3000)] + ["Tee bzw. Saft bzw. so."] * 9
    statistics = RawStatistics(iter(pieces))
    assert statistics.find_abbreviations() == ["bzw"]
    assert len(statistics.chunk_parts) <= 100
    assert 1000 <= sum(map(len, statistics.sentence_pieces)) <= 2000


def test_wrapped_raw_text_gives_no_sentence_examples():
    assert RawStatistics(["Ein Satz, der\nüber drei Zeilen\ngeht.\n"]).sentence_pieces == []


def test_provided_abbreviations_keep_their_full_stop():
    language = LanguageData(non_final_abbreviations=["bezügl"])
    tokenizer = Tokenizer(training.learn_tokenizer(toy.treebank(30, 0), language=language))
    (sentence,) = tokenizer.tokenize_text("Er fragt bezügl. Der Hund")
    assert "bezügl." in sentence.form
