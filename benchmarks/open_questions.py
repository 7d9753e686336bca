"""Experiments on the open questions of de Kok and Pütz, on Swedish with the default settings.

They vary the number of generations, and the amount and genre of raw text. `amounts` and `genres`
use the teacher and vectors of `generations`. The same command resumes.
"""

import argparse
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from common import Splits, get_splits, record

import treestill
from treestill.training.data import TrainingOptions, read_training_data
from treestill.training.labelling import label_shards
from treestill.training.mixing import mix_datasets
from treestill.training.network import train_network
from treestill.training.run import WORD_VECTORS_FILE, Run, read_dev_score
from treestill.training.run_directory import open_run
from treestill.training.sampling import SHARD_WORDS, Shard, take_shards

AMOUNTS = (250_000, 1_000_000, 4_000_000, 8_000_000)
MAIN_RUN_WORDS = 2_000_000
TRAINING_WORDS = 3 * MAIN_RUN_WORDS
"""The words that each student trains on: three epochs of the main run."""
GENRE_WORDS, GENRE_EPOCHS = 500_000, 3
PARLIAMENTARY = re.compile(
    r"\b(regering|riksdag|statsråd|minister|interpellation|talman|proposition|utskott|avser)",
    re.IGNORECASE,
)


def train_student(run: Run, name: str, shards: Sequence[Shard], epochs: float) -> None:
    """Train a student on `shards` without fine-tuning, and record its dev LAS."""
    data, config = run.data, run.data.config
    schedule = config.student_training.model_copy(update={"epochs": epochs})
    dataset = mix_datasets(data, shards)
    train = partial(train_network, data, name, dataset, config.student_network, schedule)
    score = read_dev_score(run.train_auxiliary_model(name, train))
    record("open_questions", name, {"dev LAS": score, "passes": epochs})


def write_genre_shards(
    shards: Sequence[Shard], is_parliamentary: bool, directory: Path
) -> list[Shard]:
    """Write `GENRE_WORDS` words of one genre from `shards` into `directory`."""
    sentences = (sentence for shard in shards for sentence in treestill.read_conllu(shard.path))
    selected = (s for s in sentences if bool(PARLIAMENTARY.search(s.text)) == is_parliamentary)
    genre_shards = []
    for index in range(GENRE_WORDS // SHARD_WORDS):
        shard_sentences, word_count = [], 0
        while word_count < SHARD_WORDS:
            shard_sentences.append(next(selected))
            word_count += len(shard_sentences[-1])
        treestill.write_conllu(shard_sentences, path := directory / f"genre-{index}.conllu")
        genre_shards.append(Shard(path, word_count))
    return genre_shards


@dataclass
class Experiments:
    """The treebank, the raw text, the directory for the runs, and the number of cores."""

    splits: Splits
    raw: Path
    runs: Path
    workers: int

    @contextmanager
    def _open_labelled_run(self) -> Iterator[tuple[Run, list[Shard]]]:
        """Yield a run with more raw text, and its shards labelled by the main run's ensemble."""
        main_run = self.runs / "generations"
        config = treestill.load_config(distillation={"raw_words": max(AMOUNTS)})
        options = TrainingOptions(workers=self.workers, vectors=main_run / WORD_VECTORS_FILE)
        data = read_training_data(*self.splits, config, options)
        with open_run(self.runs / "pool", "distill", data, [self.raw]) as run:
            yield run, label_shards(run, "ensemble", main_run / "helpers/ensemble", run.shards)

    def vary_generations(self) -> None:
        """Distil four generations."""
        config = treestill.load_config(distillation={"generations": 4, "raw_words": MAIN_RUN_WORDS})
        train, dev, test = self.splits
        report = treestill.distill(
            train,
            self.raw,
            self.runs / "generations",
            dev=dev,
            test=test,
            config=config,
            workers=self.workers,
        )
        scores = {stage["name"]: stage["dev"]["LAS"] for stage in report["stages"]}
        record("open_questions", "generations", scores)

    def vary_amount(self) -> None:
        """Train a student on each of `AMOUNTS`."""
        with self._open_labelled_run() as (run, shards):
            for word_count in AMOUNTS:
                epochs = max(TRAINING_WORDS / word_count, 1)
                train_student(run, f"{word_count} words", take_shards(shards, word_count), epochs)

    def vary_genre(self) -> None:
        """Train a student on parliamentary text, and one on other text."""
        with self._open_labelled_run() as (run, shards):
            for genre in ("parliamentary", "other"):
                genre_shards = write_genre_shards(shards, genre == "parliamentary", run.directory)
                train_student(run, genre, genre_shards, GENRE_EPOCHS)


EXPERIMENTS = {
    "generations": Experiments.vary_generations,
    "amounts": Experiments.vary_amount,
    "genres": Experiments.vary_genre,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("treebank", "raw", "runs"):
        parser.add_argument(argument, type=Path)
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--workers", type=int, default=1)
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("treestill").setLevel(logging.INFO)
    experiments = Experiments(get_splits(args.treebank), args.raw, args.runs, args.workers)
    for name in args.only:
        EXPERIMENTS[name](experiments)
