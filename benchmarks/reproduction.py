"""Reproduce de Kok and Pütz (2020), and write the results beside their tables into the manual.

DATA holds treebanks/{de_gsd,nl_alpino} and raw/{de,nl}.txt.xz. `--run de-bilstm` runs or resumes
that experiment in RUNS, and records it. Without `--run`, only the recorded results are written.
"""

import argparse
import json
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path

from common import (
    Row,
    format_table,
    get_splits,
    parse_gold_tokens,
    read_results,
    record,
    write_page_block,
)

import treestill
from treestill.training.data import TrainingOptions, read_training_data
from treestill.training.run_directory import open_run

BENCHMARK = "reproduction"
TREEBANKS = {"de": "de_gsd", "nl": "nl_alpino"}
LANGUAGES = {"de": "German", "nl": "Dutch"}
TAGSETS = {"de": "xpos", "nl": "upos+VerbForm+PronType+Degree+Number+Tense+Person"}
FINE_TUNING = {
    "nl-bilstm": {"passes": 7},
    "nl-transformer": {"passes": 7, "learning_rate": 4e-4, "decay": "linear"},
}
"""Seven Dutch epochs have as many words as the presets' limit on the smaller German treebank."""
STAGES = ("baseline", "distilled-1", "fine-tuned-1", "distilled-2", "fine-tuned-2")
# Tables 4 to 7: LAS and UAS of each stage.
PAPER_SCORES = {
    "de-bilstm": "92.96 94.50, 93.50 94.92, 94.03 94.92, 94.29 95.56, 94.52 95.74",
    "de-transformer": "92.91 94.41, 93.62 94.96, 94.06 95.36, 94.36 95.59, 94.50 95.73",
    "nl-bilstm": "90.34 92.85, 90.75 93.17, 91.43 93.71, 91.75 93.93, 91.91 94.06",
    "nl-transformer": "89.85 92.41, 90.53 92.93, 90.92 93.30, 91.42 93.68, 91.65 93.87",
}
# Tables 1, 8 and 9: a relation's share of the baseline's errors, its LAS there, and its gain.
PAPER_RELATIONS = {
    "nl": "obl 11.14 84.74 2.22, nmod 9.97 84.32 1.44, fixed 7.79 74.94 3.56, "
    "parataxis 6.92 56.73 4.87, nsubj 5.69 92.41 1.71, amod 5.22 93.49 0.50, obj 4.72 89.04 1.43, "
    "conj 4.56 77.99 3.54, root 4.27 95.97 0.10, advmod 4.22 88.81 1.12",
    "de": "obl 14.73 87.23 2.48, nmod 10.19 81.67 2.66, conj 8.45 81.46 4.72, "
    "parataxis 6.70 68.93 7.47, nsubj 6.40 94.56 1.62, amod 6.40 94.99 1.06, obj 6.32 93.46 1.80, "
    "appos 4.98 85.66 2.55, root 4.73 96.75 0.71, advmod 4.64 91.52 1.03",
}
# Tables 2 and 3: tags, rare tags, labels, rare labels.
PAPER_COUNTS = {
    "de": {"upos": "16 0 2255 1234", "xpos": "54 0 3103 1785", "xpos+feats": "562 122 9688 6231"},
    "nl": {
        "upos": "16 0 2096 1203",
        TAGSETS["nl"]: "43 1 2636 1569",
        "xpos": "214 40 4650 2950",
    },
}


def copy_vectors_and_tags(source_run: Path, target_run: Path) -> None:
    """Copy the vectors and the tagger, which both encoders of a language share."""
    for path in (*source_run.glob("*-vectors.npz"), source_run / "jackknifed.conllu"):
        shutil.copy(path, target_run)
    shutil.copytree(source_run / "helpers", target_run / "helpers", dirs_exist_ok=True)


def run_experiment(name: str, data: Path, runs: Path, workers: int | None) -> None:
    """Run or resume the experiment `name`, and record its results."""
    language, encoder = name.split("-")
    train, dev, test = get_splits(data / "treebanks" / TREEBANKS[language])
    raw, run = data / "raw" / f"{language}.txt.xz", runs / name
    counts = treestill.count_labels([train, dev, test], list(PAPER_COUNTS[language]))
    record(BENCHMARK, f"{language} labels", {key: [*row.values()] for key, row in counts.items()})
    config = treestill.load_config(
        f"paper-{encoder}",
        network={"tags": TAGSETS[language]},
        fine_tuning=FINE_TUNING.get(name, {}),
    )
    other_run = runs / f"{language}-{'transformer' if encoder == 'bilstm' else 'bilstm'}"
    if (other_run / "stages").exists() and not (run / "stages").exists():
        training_data = read_training_data(train, dev, test, config, TrainingOptions())
        with open_run(run, "distill", training_data, [raw], {"teacher": None}):
            copy_vectors_and_tags(other_run, run)
    treestill.distill(train, raw, run, dev=dev, test=test, config=config, workers=workers)
    record(BENCHMARK, name, summarize_run(run, test))


def summarize_run(run: Path, test: Path) -> dict[str, object]:
    """Return the test scores of each stage, and the gain on each relation."""
    stages = json.loads((run / "report.json").read_text())["stages"]
    scores = {
        stage["name"]: {metric: stage["test"][metric] for metric in ("LAS", "UAS")}
        for stage in stages
    }
    first, last = (parse_gold_tokens(run / "stages" / STAGES[index], test) for index in (0, -1))
    relations = {
        row.category: [
            round(value, 2) for value in (row.error_share, 100 * row.a / row.total, row.las_change)
        ]
        for row in treestill.compare(test, first, last).breakdowns["relation"]
    }
    return {**scores, "relations": relations}


def pair_columns(headings: list[str], values: list[float], paper_values: list[str]) -> Row:
    """Return a column for each of `values`, followed by one for the paper's value."""
    row: dict[str, float] = {}
    for heading, value, paper_value in zip(headings, values, paper_values, strict=True):
        row |= {heading: value, f"{heading}, paper": json.loads(paper_value)}
    return row


def build_tables() -> Iterator[tuple[str, list[Row]]]:
    """Yield the title and the rows of each table, from the recorded results."""
    results = read_results(BENCHMARK)
    rows: list[Row]
    for language, number in (("de", 2), ("nl", 3)):
        headings, rows = ["Tags", "Rare tags", "Labels", "Rare labels"], []
        for tagset, counts in results[f"{language} labels"].items():
            paper_values = PAPER_COUNTS[language][tagset].split()
            rows.append({"Tag set": f"`{tagset}`", **pair_columns(headings, counts, paper_values)})
        yield f"Table {number}: {LANGUAGES[language]} tag sets", rows
    for number, (name, paper_scores) in enumerate(PAPER_SCORES.items(), 4):
        headings, rows = ["LAS", "UAS"], []
        for stage, paper_row in zip(STAGES, paper_scores.split(", "), strict=True):
            scores = [results[name][stage][metric] for metric in headings]
            rows.append({"Stage": stage, **pair_columns(headings, scores, paper_row.split())})
        yield f"Table {number}: test scores of `{name}`", rows
    for language, numbers in (("nl", "1a and 8"), ("de", "1b and 9")):
        headings, rows = ["% of errors", "Baseline LAS", "Gain"], []
        for relation, *paper_values in map(str.split, PAPER_RELATIONS[language].split(", ")):
            values = results[f"{language}-bilstm"]["relations"][relation]
            rows.append({"Relation": relation, **pair_columns(headings, values, paper_values)})
        yield f"Tables {numbers}: relations in `{language}-bilstm`", rows


def main() -> None:
    """Run the selected experiments, and update docs/self-distillation.md."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("runs", type=Path, metavar="RUNS")
    parser.add_argument("--run", nargs="+", choices=PAPER_SCORES, default=[])
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("treestill").setLevel(logging.INFO)
    for name in args.run:
        run_experiment(name, args.data, args.runs, args.workers)
    tables = (f"**{title}**\n\n{format_table(rows)}" for title, rows in build_tables())
    write_page_block("self-distillation.md", "tables", "\n".join(tables))


if __name__ == "__main__":
    main()
