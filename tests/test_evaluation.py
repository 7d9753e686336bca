import json
import random
from itertools import product

import numpy as np
import pytest
from helpers import format_row, invoke_cli, run_cli, run_failing_cli
from udtools import udeval

import treestill
from treestill import Sentence, TreestillError
from treestill.corpus.block import SentenceBlock
from treestill.corpus.conllu import format_sentence, parse_conllu
from treestill.corpus.sentence import Multiword
from treestill.evaluation.significance import compute_bootstrap_interval, compute_p_value
from treestill.recipes.model_evaluation import build_raw_text


def build_random_sentence(tokens, rng, multiword_rate):
    forms, multiwords = [], []
    for token in tokens:
        if rng.random() < multiword_rate:
            words = rng.choices("abAB", k=rng.randint(2, 3))
            multiwords.append(Multiword(len(forms) + 1, len(forms) + len(words), token))
            forms += words
        else:
            forms.append(" ".join(token) if rng.random() < 0.2 else token)
    sentence = Sentence(forms)
    sentence.multiwords = multiwords
    annotate_randomly(sentence, rng)
    return sentence


def annotate_randomly(sentence, rng):
    length = len(sentence)
    sentence.head = [rng.randint(max(word - 1, 1), word) if word else 0 for word in range(length)]
    for column in ("lemma", "upos", "xpos"):
        setattr(sentence, column, rng.choices(["x", "x", "x", "_"], k=length))
    sentence.feats = rng.choices(["Case=Nom|Custom=1", "Case=Nom", "Case=Nom", "_"], k=length)
    sentence.deprel = rng.choices(["obl", "obl:agent", "obl", "case", "punct"], k=length)
    sentence.deps = [
        rng.choice(["_", f"{head}:obl", f"0:root|{head}:obl:in|{head}:obl", "1.1:obl", "1:a:b>c"])
        for head in sentence.head
    ]


def build_random_analysis(text, rng, multiword_rate=0.2):
    """Split `text` into random sentences and tokens, with random annotation."""
    sentences = []
    while text:
        tokens = []
        for _ in range(rng.randint(1, 6)):
            length = rng.choice([1, 1, 1, 2, 2, 4])
            tokens.append(text[:length])
            text = text[length:]
        sentences.append(build_random_sentence(filter(None, tokens), rng, multiword_rate))
    return sentences


def write_corpora(directory, *corpora):
    paths = [directory / f"{index}.conllu" for index in range(len(corpora))]
    for path, sentences in zip(paths, corpora, strict=True):
        treestill.write_conllu(sentences, path)
    return paths


def compute_official_counts(gold_path, system_path):
    scores = udeval.evaluate(*map(udeval.load_conllu_file, (str(gold_path), str(system_path))))
    return {name: (s.correct, s.gold_total, s.system_total) for name, s in scores.items()}


def parse_rows(*rows):
    return list(parse_conllu("".join(rows)))


@pytest.mark.parametrize("multiword_rate", [0.05, 0.2, 0.6])
@pytest.mark.parametrize("seed", range(6))
def test_metrics_equal_official_scorer_with_different_tokens(tmp_path, seed, multiword_rate):
    rng = random.Random(seed)
    text = "".join(rng.choices("ab", k=3000))
    gold, system = (build_random_analysis(text, rng, multiword_rate) for _ in range(2))
    paths = write_corpora(tmp_path, gold, system)
    expected = compute_official_counts(*paths)
    assert treestill.evaluate(*paths) == expected
    assert treestill.evaluate(iter(gold), SentenceBlock.from_sentences(system)) == expected
    assert expected["LAS"][0]
    assert expected["EULAS"][0] > expected["ELAS"][0] > 0


@pytest.mark.parametrize("seed", range(3))
def test_metrics_equal_official_scorer_with_mostly_equal_tokens(tmp_path, seed):
    rng = random.Random(seed)
    gold = build_random_analysis("".join(rng.choices("ab", k=5000)), rng)
    system = [sentence.copy() for sentence in gold]
    for sentence in system:
        annotate_randomly(sentence, rng)
        if sentence.multiwords and rng.random() < 0.3:
            sentence.form[sentence.multiwords[0].first - 1] = rng.choice("abAB")
    paths = write_corpora(tmp_path, gold, system)
    expected = compute_official_counts(*paths)
    assert treestill.evaluate(*paths) == treestill.evaluate(gold, system) == expected
    assert 0 < expected["MLAS"][0] < expected["Words"][0] < expected["Words"][1]


def test_enhanced_metrics_are_omitted_unless_both_corpora_have_deps():
    enhanced = parse_rows(format_row(1, "a", 0, "root", deps="0:root"))
    basic = parse_rows(format_row(1, "a", 0, "root"))
    assert treestill.evaluate(enhanced, enhanced)["ELAS"] == (1, 1, 1)
    for gold, system in ((enhanced, basic), (basic, enhanced), (basic, basic)):
        assert not {"ELAS", "EULAS"} & treestill.evaluate(gold, system).keys()


def test_enhanced_head_outside_sentence_never_matches():
    rows = format_row(1, "a", 0, "root", deps="2:dep") + "\n" + format_row(1, "b", 0, "root")
    assert treestill.evaluate(parse_rows(rows), parse_rows(rows))["ELAS"] == (0, 1, 1)


def test_blank_head_is_incorrect_and_empty_corpora_score_zero():
    sentences = parse_rows(format_row(1, "a"), format_row(2, "b", 0, "root"))
    assert treestill.evaluate(sentences, sentences)["UAS"] == (1, 2, 2)
    assert set(treestill.evaluate([], []).values()) == {(0, 0, 0)}


@pytest.mark.parametrize(
    ("heads", "message"),
    [
        ([0, 1, 0, 1], "input:5: word 3 is a second root"),
        ([0, 3, 4, 2], "input:4: the heads form a cycle"),
        ([0, 1, 1, 4], "input:6: the heads form a cycle"),
        ([0, 5, 1, 1], "input:4: `head` is 5"),
    ],
)
def test_invalid_tree_error_names_line(heads, message):
    sentences = parse_rows(format_row(1, "a"), "\n", *(format_row(i, "a") for i in range(1, 5)))
    sentences[1].head = heads
    with pytest.raises(TreestillError, match=message):
        treestill.evaluate(sentences, sentences)


def test_long_chain_is_not_reported_as_cycle():
    sentence = Sentence(["a"] * 1024)
    sentence.head = list(range(1024))
    assert treestill.evaluate([sentence], [sentence])["UAS"].f1 == 100


def test_oversized_multiword_region_is_rejected():
    gold, system = Sentence(["a"] * 2000), Sentence(["b"] * 2000)
    gold.multiwords = system.multiwords = [Multiword(1, 2000, "ab")]
    with pytest.raises(TreestillError, match="multiword tokens span 2,000 gold"):
        treestill.evaluate([gold], [system])


def test_evaluate_command_prints_percentages(files):
    scores = json.loads(run_cli("evaluate", files.dev, "-", "--json", stdin=files.dev.read_bytes()))
    assert scores["LAS"] == {"precision": 100, "recall": 100, "f1": 100}
    table = run_cli("evaluate", files.dev, files.dev)
    assert table.splitlines()[-1].split() == ["BLEX", "100.00", "100.00", "100.00"]


def test_different_texts_error_names_both_locations(files):
    message = run_failing_cli("evaluate", files.dev, files.test)
    assert "dev.conllu:1 " in message
    assert "test.conllu:1 " in message


def test_raw_text_follows_comments_and_falls_back_to_tokens():
    sentences = parse_rows(
        "# newdoc\n# text = a  b\n" + format_row(1, "a") + format_row(2, "b") + "\n",
        format_row(1, "c", misc="SpaceAfter=No") + format_row(2, ".") + "\n",
        "# newpar id = 2\n# text = outdated\n" + format_row(1, "d") + "\n",
    )
    assert build_raw_text(sentences) == "a  b c.\n\nd\n"


def test_evaluate_model_equals_parsing_and_official_scorer(de, tmp_path):
    # The first sentence lacks its period, so that raw text and gold tokens give different scores.
    lines = "Wir sind im Garten\nund essen Kuchen.\nDer Hund schläft, z.B. am Tor.\n"
    gold = de(lines, input="lines").sentences
    for sentence in gold:
        sentence.lemma[0], sentence.deprel[0] = "custom", "dep"
        sentence.deps = [f"{head}:dep" for head in sentence.head]
    raw_parse = de(lines.replace("\n", " ")).sentences
    token_parse = de("".join(map(format_sentence, gold)), input="conllu")
    gold_path, *system_paths = write_corpora(tmp_path, gold, raw_parse, token_parse.sentences)
    results = treestill.evaluate_model(gold, de)
    for scores, path in zip(results.values(), system_paths, strict=True):
        expected = compute_official_counts(gold_path, path)
        del expected["ELAS"], expected["EULAS"]
        assert scores == expected
    assert results["raw_text"]["Sentences"].f1 < results["gold_tokens"]["Sentences"].f1 == 100
    assert results["gold_tokens"]["Lemmas"].f1 < 100
    assert gold[0].lemma[0] == "custom"

    printed = json.loads(run_cli("evaluate", gold_path, "-m", "de", "--json"))
    assert {key: printed[key]["LAS"]["f1"] for key in printed} == {
        key: results[key]["LAS"].f1 for key in ("raw_text", "gold_tokens")
    }
    assert "On gold tokens" in run_cli("evaluate", "-m", "de", "-", stdin=gold_path.read_bytes())


def test_evaluate_model_counts_token_with_dropped_character_as_error(de):
    gold = [Sentence(["Der", "\u200bHund", "bellt", "\u200b", "laut"])]
    results = treestill.evaluate_model(gold, de)
    assert results["raw_text"]["Tokens"] == (3, 5, 4)
    assert results["gold_tokens"]["Tokens"] == (5, 5, 5)


@pytest.mark.parametrize("extra_arguments", [[], ["system.conllu", "-m", "de"]])
def test_evaluate_command_requires_system_or_model(files, extra_arguments):
    result = invoke_cli("evaluate", files.dev, *extra_arguments)
    assert result.returncode == 2
    assert "exactly one of SYSTEM and --model" in result.stderr


@pytest.mark.parametrize("seed", range(5))
def test_p_value_approximates_exact_permutation_test(seed):
    rng = np.random.default_rng(seed)
    counts = np.stack([np.full(9, 10), *(rng.integers(*r, 9) for r in [(4, 9), (9, 12)] * 2)], 1)

    def compute_difference(rows):
        gold, correct_a, total_a, correct_b, total_b = np.sum(rows, axis=0)
        return abs(correct_b / (gold + total_b) - correct_a / (gold + total_a))

    observed = compute_difference(counts)
    permutations = product(*([row, row[[0, 3, 4, 1, 2]]] for row in counts))
    expected = np.mean([compute_difference(rows) >= observed - 1e-12 for rows in permutations])
    assert compute_p_value(counts, 20_000, seed) == pytest.approx(expected, abs=0.012)


def test_bootstrap_interval_matches_normal_approximation():
    gains = np.random.default_rng(0).integers(-2, 4, 2000)
    counts = np.array([[10, 5, 10, 5 + gain, 10] for gain in gains])
    margin = 1.96 * 10 * gains.std() / 2000**0.5
    expected = 10 * gains.mean() - margin, 10 * gains.mean() + margin
    assert compute_bootstrap_interval(counts, 5000, 1) == pytest.approx(expected, abs=0.05)


def test_breakdowns_count_each_word_once():
    def build_tree(first_arc, third_arc):
        return parse_rows(
            format_row(1, "old", *first_arc, "NOUN"),
            format_row(2, "new", 0, "root", "VERB"),
            format_row(3, "unseen", *third_arc, "NOUN"),
        )

    comparison = treestill.compare(
        gold=build_tree((2, "nsubj"), (1, "conj")),
        a=build_tree((2, "obj"), (2, "conj")),
        b=build_tree((2, "nsubj"), (2, "conj")),
        train=parse_rows(format_row(1, "old")),
        added=parse_rows(format_row(1, "new")),
    )
    assert {name: [row[:4] for row in rows] for name, rows in comparison.breakdowns.items()} == {
        "word": [("known", 1, 0, 1), ("known from self-training", 1, 1, 1), ("unknown", 1, 0, 0)],
        "head word": [("known", 1, 0, 0), ("known from self-training", 1, 0, 1), ("root", 1, 1, 1)],
        "tag": [("NOUN", 2, 0, 1), ("VERB", 1, 1, 1)],
        "arc length": [("1", 1, 0, 1), ("2-3", 1, 0, 0), ("root", 1, 1, 1)],
        "relation": [("nsubj", 1, 0, 1), ("root", 1, 1, 1), ("conj", 1, 0, 0)],
    }
    assert [row.error_share for row in comparison.breakdowns["relation"]] == [50, 0, 50]
    assert comparison.confusions == [("nsubj", "obj", 1, 0)]
    (change,) = comparison.changes
    assert [tree.highlights for tree in change.a + change.b] == [{0: False}, {0: True}]


def test_compare_accepts_different_tokens_and_sentences():
    rng = random.Random(1)
    gold, a, b = (build_random_analysis("ab" * 300, rng) for _ in range(3))
    comparison = treestill.compare(gold, a, b, trials=1000)
    assert comparison.a == treestill.evaluate(gold, a)
    assert comparison.interval[0] < comparison.difference < comparison.interval[1]
    assert treestill.compare(gold, a, a, trials=1000).p_value == 1


def test_compare_rejects_invalid_arguments(files):
    paths = files.dev, files.dev, files.dev
    assert "--added requires --train" in run_failing_cli("compare", *paths, "--added", files.test)
    with pytest.raises(TreestillError, match="`trials` is 0"):
        treestill.compare(*paths, trials=0)


@pytest.mark.parametrize("index", range(5))
def test_compare_does_not_overwrite_any_input(tmp_path, index):
    paths = write_corpora(tmp_path, *[parse_rows(format_row(1, "a", 0))] * 5)
    (link := tmp_path / "report.html").hardlink_to(paths[index])
    options = "--train", paths[3], "--added", paths[4], "--html", link
    assert "won't overwrite" in run_failing_cli("compare", *paths[:3], *options)
    assert link.read_text().startswith("1\ta")
