"""The bulk analysis of chunk types must agree with the analysis of each one alone."""

import random

import pytest

from treestill.tokenizer.data import LanguageData, TokenizerData
from treestill.tokenizer.multiword import WordRules
from treestill.tokenizer.network import NetworkData
from treestill.tokenizer.tokenizer import Tokenizer
from treestill.tokenizer.unlisted_words import UnlistedWordFinder

NETWORK = NetworkData(["Berlin", "gestern"], ["ung", "öße", "ng", "ščí"], ["("], [",", "."], [])


def test_only_regular_unlisted_words_are_found():
    unlisted = ["Zeitung", "größer,", "Ärger."]
    others = ["Kinder", "kinder,", "Haus.", "ZEITUNG", "Zeitung!", "(Zeitung", "Dvořák", ",", "a"]
    words = UnlistedWordFinder(["kinder"], {"ung": 8}).find_words(unlisted + others)
    assert words.is_unlisted.tolist() == [True] * len(unlisted) + [False] * len(others)
    assert words.suffix_ids[:3].tolist() == [8, 0, 0]


@pytest.mark.parametrize("network", [NETWORK, None])
def test_flags_do_not_depend_on_the_number_of_chunks(network):
    rules = WordRules(
        spaced=["alles klar"],
        expansions={"durchs": ["durch", "das"]},
        affixes={"-ung": ["\0", "ung"], "über-": ["über", "\0"]},
    )
    data = TokenizerData(
        {"kinder": 9},
        word_rules=rules,
        language=LanguageData(abbreviations=["bspw", "allgem"]),
        non_final_words=["einer"],
        network=network,
    )
    tokenizer = Tokenizer(data, ["Anlage."])
    stems = "Berlin gestern alles durchs kinder allgem anlage einer größe über ßa µ ÿ ščí 日 7"
    stems = stems.split()
    generator = random.Random(0)
    chunks = [
        change_case(stem + ending) + mark
        for stem in stems
        for ending in ["", "ung", generator.choice(stems)]
        for change_case in [str, str.lower, str.capitalize, str.upper]
        for mark in ["", ",", ".", "?", ".,"]
    ]
    together = tokenizer.analyze_texts(chunks, "text")
    assert len(together.types) > 500
    expected = [tokenizer.analyze_texts([chunk], "text").flags.item() for chunk in chunks]
    assert together.flags.tolist() == expected
