"""Score the bundled models on cases of lemmas and tags that parsers often get wrong.

    python benchmarks/lemma_cases.py [CASES.json...] [--models DIRECTORY] [--failures]

The cases in `data/` always run. They are made-up sentences with model-labelled expectations. A file
is a list of kinds, each with `kind` and `cases`. A case has `language`, `text` and `expect.words`:
for some words, the `form` and the columns that must match. `feats` lists required features only.
Cases without `expect.words` are skipped.
"""

import argparse
import json
from functools import cache
from pathlib import Path

import treestill
from treestill.corpus.misc import parse_attributes

DATA_DIRECTORY = Path(__file__).parent / "data"
DEFAULT_FILES = [DATA_DIRECTORY / "lemma-cases.json", DATA_DIRECTORY / "du-sentences.json"]

load_parser = cache(treestill.load)


def is_match(row: dict[str, str], expected: dict[str, str]) -> bool:
    """Return whether the predicted `row` has the `expected` cells and features."""
    features = parse_attributes(expected.get("feats", "_")).items()
    has_cells = all(row[name] == cell for name, cell in expected.items() if name != "feats")
    return has_cells and features <= parse_attributes(row["feats"]).items()


def find_failures(parser: treestill.Parser, text: str, words: list[dict[str, str]]) -> list[str]:
    """Describe each of the expected `words` that the parse of `text` lacks."""
    names = "form", "lemma", "upos", "xpos", "feats", "deprel"
    rows = [
        {name: getattr(sentence, name)[index] for name in names}
        for sentence in parser(text)
        for index in range(len(sentence))
    ]
    failures = []
    for expected in words:
        if not any(is_match(row, expected) for row in rows):
            predicted = [
                [row[n] for n in expected] for row in rows if row["form"] == expected["form"]
            ]
            failures.append(f"{text} expected {list(expected.values())}, got {predicted}")
    return failures


def main() -> None:
    """Print a Markdown table with a row for each kind."""
    argument_parser = argparse.ArgumentParser(description=__doc__)
    argument_parser.add_argument("files", type=Path, nargs="*")
    argument_parser.add_argument("--models", type=Path, help="has a model directory per language")
    argument_parser.add_argument("--languages", nargs="+", help="skip the other languages")
    argument_parser.add_argument("--failures", action="store_true", help="list the failed cases")
    arguments = argument_parser.parse_args()
    print("| File | Kind | Passed | Cases |\n|---|---|---:|---:|")
    all_failures = []
    for path in [*DEFAULT_FILES, *arguments.files]:
        for kind in json.loads(path.read_text("utf-8")):
            results = []
            for case in kind["cases"]:
                language = case["language"]
                if "words" in case["expect"] and language in (arguments.languages or [language]):
                    parser = load_parser(
                        arguments.models / language if arguments.models else language
                    )
                    results.append(find_failures(parser, case["text"], case["expect"]["words"]))
            if results:
                print(f"| {path.name} | {kind['kind']} | {results.count([])} | {len(results)} |")
            all_failures += [failure for failures in results for failure in failures]
    if arguments.failures:
        print("", *all_failures, sep="\n")


if __name__ == "__main__":
    main()
