"""Measure how often the official UD validator rejects a model's parses, and what repair costs.

    python benchmarks/validity.py MODEL GOLD.conllu... [--train TRAIN.conllu...]

Each test set is parsed from its raw text, with and without the model's tree rules. The table has
the share of sentences with an error at validation level 3, and the official scorer's F1.
"""

import argparse
import io
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from udtools import udeval
from udtools.incident import IncidentType
from udtools.validator import Validator

import treestill
from treestill.corpus.conllu import format_sentences
from treestill.decoding.annotator import NetworkAnnotator
from treestill.decoding.constraints import TreeConstraints
from treestill.encoding.tree_checks import learn_tree_rules
from treestill.recipes.model_evaluation import build_raw_text


def set_tree_rules(parser: treestill.Parser, rules: list[str]) -> None:
    """Make the last annotator of `parser` obey `rules`."""
    annotator = parser.model.annotators[-1]
    assert isinstance(annotator, NetworkAnnotator)
    decoder = annotator.decoder
    decoder.labels = replace(decoder.labels, tree_rules=rules)
    constraints = TreeConstraints(decoder.labels, decoder.tag_decoder.combinations)
    decoder.tree_constraints = constraints if rules else None


def validate_sentences(conllu: str) -> tuple[int, Counter[str]]:
    """Return the number of sentences with a level 3 error, and the count of each kind of error."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "parsed.conllu"
        path.write_text(conllu, "utf-8")
        validator = Validator(lang="ud", level=3, output=None, max_store=0)
        incidents = validator.validate_files([str(path)]).error_tracker
    errors = [incident for incident in incidents if incident.get_type() == IncidentType.ERROR]
    return len({error.sentid for error in errors}), Counter(error.testid for error in errors)


def score_parse(gold_path: Path, conllu: str) -> dict[str, float]:
    """Return the official F1 scores of `conllu`, in percent."""
    gold = udeval.load_conllu_file(str(gold_path))
    scores = udeval.evaluate(gold, udeval.load_conllu(io.StringIO(conllu), "parsed", {}))
    return {name: 100 * score.f1 for name, score in scores.items()}


def main() -> None:
    """Print a Markdown table."""
    argument_parser = argparse.ArgumentParser(description=__doc__)
    argument_parser.add_argument("model")
    argument_parser.add_argument("gold", type=Path, nargs="+")
    argument_parser.add_argument(
        "--train", type=Path, nargs="+", help="learn the rules here, for a model that has none"
    )
    arguments = argument_parser.parse_args()
    parser = treestill.load(arguments.model)
    rules = parser.model.annotators[-1].decoder.labels.tree_rules
    if arguments.train:
        rules = learn_tree_rules(
            [s for path in arguments.train for s in treestill.read_conllu(path)]
        )
    print("| Model | Test set | Tree rules | Rejected, % | LAS | UPOS | Most frequent errors |")
    print("|---|---|---:|---:|---:|---:|---|")
    for path in arguments.gold:
        text = build_raw_text(treestill.read_conllu(path))
        for enabled_rules in ([], rules):
            set_tree_rules(parser, enabled_rules)
            sentences = list(parser(text))
            conllu = format_sentences(sentences)
            rejected_count, errors = validate_sentences(conllu)
            scores = score_parse(path, conllu)
            frequent = ", ".join(f"{name} {count}" for name, count in errors.most_common(5))
            print(
                f"| {arguments.model} | {path.parent.name}/{path.name} | {len(enabled_rules)} "
                f"| {100 * rejected_count / len(sentences):.2f} | {scores['LAS']:.2f} "
                f"| {scores['UPOS']:.2f} | {frequent} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
