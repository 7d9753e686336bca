"""Score models with the official UD scorer, from raw text and on gold tokens.

DATA holds treebanks/NAME/{dev,test}.conllu. Results are merged into results/accuracy.json.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import Row, format_table, parse_gold_tokens, save_result
from udtools import udeval

import treestill
from treestill.recipes.model_evaluation import build_raw_text

METRICS = ("Tokens", "Sentences", "Words", "UPOS", "XPOS", "UFeats", "Lemmas", "UAS", "LAS")
GOLD_TOKEN_METRICS = ("UPOS", "UFeats", "Lemmas", "UAS", "LAS")
BUNDLED_PAIRS = ("de=de_gsd", "en=en_ewt", "nl=nl_alpino", "nl=nl_lassysmall", "sv=sv_talbanken")
CALIBRATION_BINS = 10


def compute_official_scores(gold: Path, system: Path) -> dict[str, float]:
    """Return the F1 of each of `METRICS`, as a percentage."""
    scores = udeval.evaluate(*(udeval.load_conllu_file(str(path)) for path in (gold, system)))
    return {metric: round(100.0 * scores[metric].f1, 2) for metric in METRICS}


def compute_calibration_error(
    gold: Sequence[treestill.Sentence], system: Sequence[treestill.Sentence]
) -> float:
    """Return the expected calibration error of the word confidences, in percentage points.

    A word is correct if its head and its relation, with subtype, equal the gold ones.
    """
    gold_arcs = [(word.head, word.deprel) for sentence in gold for word in sentence]
    words = [word for sentence in system for word in sentence]
    is_correct = np.array(
        [(word.head, word.deprel) == arc for word, arc in zip(words, gold_arcs, strict=True)]
    )
    confidences = np.array([word.confidence for word in words])
    bins = (confidences * CALIBRATION_BINS).astype(int).clip(max=CALIBRATION_BINS - 1)
    bin_errors = np.bincount(bins, weights=confidences - is_correct)
    return round(100 * float(np.abs(bin_errors).sum()) / len(words), 2)


def score_model(model: str, gold: Path) -> dict[str, dict[str, float]]:
    """Return the scores of `model` from the raw text of `gold`, and on its tokens."""
    gold_sentences = list(treestill.read_conllu(gold))
    with TemporaryDirectory() as directory:
        system = Path(directory, "system.conllu")
        treestill.write_conllu(treestill.load(model)(build_raw_text(gold_sentences)), system)
        raw_text_scores = compute_official_scores(gold, system)
        treestill.write_conllu(parsed := parse_gold_tokens(model, gold), system)
        scores = compute_official_scores(gold, system)
    gold_token_scores = {metric: scores[metric] for metric in GOLD_TOKEN_METRICS}
    if parsed[0].confidences is not None:  # The perceptron has no confidences.
        gold_token_scores["Calibration error, %"] = compute_calibration_error(
            gold_sentences, parsed
        )
    return {"raw text": raw_text_scores, "gold tokens": gold_token_scores}


def main() -> None:
    """Score each pair of a model and a treebank, and print two Markdown tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument(
        "pairs",
        nargs="*",
        default=BUNDLED_PAIRS,
        metavar="MODEL=TREEBANK",
        help="by default, the bundled models with their treebanks",
    )
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    arguments = parser.parse_args()
    tables: dict[str, list[Row]] = {"raw text": [], "gold tokens": []}
    for pair in arguments.pairs:
        model, _, treebank = pair.rpartition("=")
        gold = arguments.data / "treebanks" / treebank / f"{arguments.split}.conllu"
        result, model_name = score_model(model, gold), Path(model).name
        save_result("accuracy", f"{model_name} {treebank} {arguments.split}", result)
        for name, rows in tables.items():
            rows.append({"Model": f"`{model_name}`", "Treebank": treebank, **result[name]})
    for name, rows in tables.items():
        print(f"{arguments.split}, {name}:\n\n{format_table(rows)}")


if __name__ == "__main__":
    main()
