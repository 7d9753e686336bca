"""Measure what adaptation gains on a new domain, and what it loses on the model's former one.

The base model must not have been trained on the trees of the new domain. Its test set and that of
the new domain are scored on gold tokens.
"""

import argparse
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from common import Splits, get_splits, record

import treestill
from treestill.training.scoring import score_on_gold_tokens

MEASUREMENTS = ("raw", "former", "domain", "select")


@dataclass
class Experiment:
    """A base model, its former treebank, the treebank of a new domain, and a work directory."""

    base: Path
    former: Splits
    domain: Splits
    directory: Path

    @cached_property
    def base_scores(self) -> dict[str, float]:
        """The test LAS of the base model."""
        return self.score_model(self.base)

    def score_model(self, model: Path) -> dict[str, float]:
        """Return the test LAS of `model` on both treebanks."""
        annotators = treestill.Model.load(model).annotators
        return {
            name: score_on_gold_tokens(annotators, list(treestill.read_conllu(splits.test)))["LAS"]
            for name, splits in (("former", self.former), ("domain", self.domain))
        }

    def train_and_score(self, sentences: Sequence[treestill.Sentence]) -> dict[str, float]:
        """Run `train --from` on `sentences` without a dev set, and score the result."""
        path, model = self.directory / "sample.conllu", self.directory / "model"
        treestill.write_conllu(sentences, path)
        treestill.train(path, model, base=self.base)
        return self.score_model(model)

    def measure_sample(self, treebank: Splits, sentence_count: int) -> dict[str, object]:
        """Adapt to a random sample of `treebank`."""
        sample = random.Random(1).sample(
            list(treestill.read_conllu(treebank.train)), sentence_count
        )
        adapted = self.train_and_score(sample)
        return {"sentences": sentence_count, "base": self.base_scores, "adapted": adapted}

    def measure_selection(self, word_count: int, seed_count: int) -> dict[str, object]:
        """Compare `select` with random choice. Gold trees stand in for the corrections."""
        pool = list(treestill.read_conllu(self.domain.train))
        gold_by_forms = {tuple(sentence.form): sentence for sentence in pool}
        selected = treestill.select(self.domain.train, self.base, word_count)
        scores = self.train_and_score([gold_by_forms[tuple(s.form)] for s in selected])
        random_scores = []
        for seed in range(1, seed_count + 1):
            shuffled = random.Random(seed).sample(pool, len(pool))
            count = sum(total <= word_count for total in accumulate(map(len, shuffled)))
            random_scores.append(self.train_and_score(shuffled[:count])["domain"])
        return {
            "words": word_count,
            "base": self.base_scores,
            "selected": scores,
            "random": random_scores,
            "gain": round(scores["domain"] - fmean(random_scores), 2),
        }

    def measure_raw_text(self, teacher: Path, word_count: int) -> dict[str, object]:
        """Run `distill --from` on the text of the new domain's training set."""
        raw, run = self.directory / "raw.txt", self.directory / "run"
        sentences = treestill.read_conllu(self.domain.train)
        raw.write_text("".join(sentence.text + "\n" for sentence in sentences), "utf-8")
        config = treestill.load_config(distillation={"raw_words": word_count})
        start_time = time.monotonic()
        report = treestill.distill(
            raw=raw, output=run, base=self.base, teacher=teacher, config=config
        )
        return {
            "words": report["raw"]["words"],
            "seconds": round(time.monotonic() - start_time),
            "base": self.base_scores,
            "teacher": self.score_model(teacher),
            "adapted": self.score_model(run / "model"),
        }


def main(command_line: Sequence[str] | None = None) -> None:
    """Run and record the measurements that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", type=Path, help="the model to adapt")
    parser.add_argument("former", type=Path, help="the directory of its treebank")
    parser.add_argument("domain", type=Path, help="the directory of the new domain's treebank")
    parser.add_argument("--teacher", type=Path, help="a stronger model, for the measurement raw")
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=MEASUREMENTS)
    parser.add_argument("--raw-words", type=int, default=500_000)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args(command_line)
    if "raw" in arguments.only and not arguments.teacher:
        parser.error("the measurement raw requires --teacher")
    with TemporaryDirectory() as directory:
        former, domain = get_splits(arguments.former), get_splits(arguments.domain)
        experiment = Experiment(arguments.base, former, domain, Path(directory))
        measurements = {
            "raw": lambda: experiment.measure_raw_text(arguments.teacher, arguments.raw_words),
            "former": lambda: experiment.measure_sample(former, 50),
            "domain": lambda: experiment.measure_sample(domain, 300),
            "select": lambda: experiment.measure_selection(5000, arguments.seeds),
        }
        for name in arguments.only:
            record("adaptation", name, measurements[name]())


if __name__ == "__main__":
    main()
