"""Time training on one core, beside another checkout of treestill in the same run.

DATA holds raw/sv.txt.xz and treebanks/{sv_talbanken,wo_wtb}. The part `student` takes about a
minute, `train` about ten minutes, and `distill` about an hour. Each part replaces its own entry in
results/training_speed.json. Both checkouts run through their command line, with their defaults.
"""

import argparse
import json
import sys
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from accuracy import compute_official_scores
from common import Row, get_splits
from reports import format_environments, run_parts, write_docs
from texts import iter_sentences, take_words, write_lines
from timing import Cost, configure_child_environment, get_version, measure_command, pin_to_cores

import treestill
from treestill.recipes.model_evaluation import build_raw_text

BENCHMARK = "training_speed"
LIBRARIES = ("numpy", "torch", "numba")
SWEDISH, WOLOF = "sv_talbanken", "wo_wtb"
STUDENT_DEV_SENTENCES = 50
"""The student's time includes scoring the dev set, which is negligible in a full-sized run."""
STUDENT_CONFIG = """
[student_network]
layers = 3
hidden = 62
tag_width = 64
arc_width = 64
relation_width = 64

[student_training]
passes = 3

[distillation]
generations = 1

[training]  # The baseline and fine-tuning are not measured.
passes = 0.02

[fine_tuning]
passes = 0.02
"""


def describe_cost(cost: Cost) -> Row:
    """Return the columns for the CPU time and memory of a command."""
    return {"CPU seconds": round(cost.cpu_seconds), "Peak MB": cost.peak_megabytes}


@dataclass
class TrainingBenchmark:
    """The inputs of one run.

    Attributes:
        data: The directory with `raw/` and `treebanks/`.
        directory: A temporary directory for inputs and outputs.
        baseline: The other checkout.
        student_word_count: The number of raw words that the student learns from.
    """

    data: Path
    directory: Path
    baseline: Path
    student_word_count: int

    @property
    def checkouts(self) -> tuple[Path, None]:
        """The baseline, and None for the installed treestill."""
        return self.baseline, None

    def _run_recipe(self, checkout: Path | None, *arguments: object) -> tuple[Cost, Path]:
        """Run a training command, and return its cost and its output directory."""
        output = Path(mkdtemp(dir=self.directory), "output")
        options = "-o", output, "--workers", 1, "--device", "cpu"
        with pin_to_cores(1):
            return measure_command(*arguments, *options, checkout=checkout), output

    def _score_model(self, checkout: Path | None, model: Path, gold: Path) -> float:
        """Return the LAS of `model` from the raw text of `gold`."""
        text = write_lines(
            self.directory / "test.txt", [build_raw_text(treestill.read_conllu(gold))]
        )
        system = self.directory / "system.conllu"
        measure_command("parse", text, "-m", model, "-o", system, checkout=checkout)
        return compute_official_scores(gold, system)["LAS"]

    def measure_student(self) -> list[Row]:
        """Time a student on shards with soft targets, which the baseline's `sv` labels."""
        splits = get_splits(self.data / "treebanks" / SWEDISH)
        teacher = self.baseline / "src" / "treestill" / "models" / "sv"
        sentences = take_words(iter_sentences(self.data, "sv"), self.student_word_count)
        raw = write_lines(self.directory / "raw.txt", sentences)
        config = write_lines(self.directory / "student.toml", [STUDENT_CONFIG])
        dev = self.directory / "dev.conllu"
        treestill.write_conllu(
            islice(treestill.read_conllu(splits.dev), STUDENT_DEV_SENTENCES), dev
        )
        arguments = ["distill", splits.train, "--dev", dev, "--raw", raw, "--config", config]
        arguments += ["--teacher", teacher, "--vectors", teacher / "0" / "word-vectors.npz"]
        rows: list[Row] = []
        rates = []
        for checkout in self.checkouts:
            cost, run = self._run_recipe(checkout, *arguments)
            stages = json.loads((run / "report.json").read_text())["stages"]
            (stage,) = (stage for stage in stages if stage["name"] == "distilled-1")
            trained_word_count, _ = stage["curve"][-1]
            rates.append(trained_word_count / stage["seconds"])
            rows.append(
                {
                    "Release": get_version(checkout),
                    "Words per second": round(rates[-1]),
                    "Speed-up": round(rates[-1] / rates[0], 2),
                    **describe_cost(cost),
                }
            )
        return rows

    def _compare_recipe(self, treebank: str, recipe: str, *options: object) -> list[Row]:
        splits = get_splits(self.data / "treebanks" / treebank)
        rows: list[Row] = []
        costs = []
        for checkout in self.checkouts:
            cost, output = self._run_recipe(
                checkout, recipe, splits.train, "--dev", splits.dev, *options
            )
            costs.append(cost)
            model = output / "model" if recipe == "distill" else output
            rows.append(
                {
                    "Treebank": treebank,
                    "Release": get_version(checkout),
                    "Test LAS": self._score_model(checkout, model, splits.test),
                    "Relative time": round(cost.cpu_seconds / costs[0].cpu_seconds, 2),
                    **describe_cost(cost),
                }
            )
        return rows

    def measure_train(self) -> list[Row]:
        """Time and score `train` on Swedish and Wolof."""
        return [*self._compare_recipe(SWEDISH, "train"), *self._compare_recipe(WOLOF, "train")]

    def measure_distill(self) -> list[Row]:
        """Time and score `distill` on Swedish."""
        return self._compare_recipe(SWEDISH, "distill", "--raw", self.data / "raw" / "sv.txt.xz")


PARTS = {
    "student": TrainingBenchmark.measure_student,
    "train": TrainingBenchmark.measure_train,
    "distill": TrainingBenchmark.measure_distill,
}


def main() -> None:
    """Run the selected parts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--baseline", type=Path, metavar="DIRECTORY", required=True)
    parser.add_argument("--only", nargs="*", choices=PARTS, default=["student"])
    parser.add_argument("--words", type=int, default=100_000, help="raw words for `student`")
    parser.add_argument("--write-docs", action="store_true", help="update docs/benchmarks.md")
    arguments = parser.parse_args()
    configure_child_environment()
    with TemporaryDirectory() as directory:
        benchmark = TrainingBenchmark(
            arguments.data, Path(directory), arguments.baseline, arguments.words
        )
        parts = {name: partial(PARTS[name], benchmark) for name in arguments.only}
        failed_names = run_parts(BENCHMARK, parts, LIBRARIES)
    print(format_environments(BENCHMARK))
    if arguments.write_docs:
        write_docs(BENCHMARK)
    if failed_names:
        sys.exit(f"these parts failed: {', '.join(failed_names)}")


if __name__ == "__main__":
    main()
