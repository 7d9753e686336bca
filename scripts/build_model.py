"""Rebuild a bundled model, and copy it into the package.

DATA holds treebanks/NAME/{train,dev,test}.conllu, raw/LANGUAGE*.txt.xz and
lexicons/LANGUAGE.tsv.xz. The teachers of de, nl and sv start from the models of release 0.5.0,
which are read from this repository's history. An interrupted build resumes in RUNS.
"""

import argparse
import io
import logging
import subprocess
import tarfile
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from build_lexicon import build_lexicon
from build_tokenizer import TREEBANKS, build_tokenizer, read_training_sentences

import treestill
from treestill.decoding.annotator import Annotator
from treestill.encoding.lexicon import Lexicon
from treestill.model_format.manifest import MetricScores
from treestill.model_format.registry import BUNDLED_DIRECTORY
from treestill.neural.annotator import TorchAnnotator
from treestill.runtime.model import Model
from treestill.tokenizer.data import TokenizerData
from treestill.training.scoring import score_on_gold_tokens

MODEL_DATA = Path(__file__).parent / "model_data"
BASE_COMMIT = "36f1cb1"
"""Release 0.5.0, whose models were distilled from XLM-R."""


class Splits(NamedTuple):
    """The CoNLL-U files of a language."""

    train: list[Path]
    dev: Path
    test: Path


def write_splits(language: str, data: Path, directory: Path) -> Splits:
    """Join the treebanks of `language`, without the training sentences that are in dev or test."""
    treebanks = [data / "treebanks" / name for name in TREEBANKS[language]]
    treestill.write_conllu(read_training_sentences(language, data), directory / "train.conllu")
    for name in ("dev.conllu", "test.conllu"):
        sentences = (s for treebank in treebanks for s in treestill.read_conllu(treebank / name))
        treestill.write_conllu(sentences, directory / name)
    supplements = [path for treebank in treebanks for path in treebank.glob("supplement.conllu")]
    return Splits(
        [directory / "train.conllu", *supplements],
        directory / "dev.conllu",
        directory / "test.conllu",
    )


def train_teacher(
    language: str, splits: Splits, lexicon: Path, directory: Path, workers: int | None
) -> Path | None:
    """Continue the model of release 0.5.0 on the current treebanks, if `language` has one."""
    settings, teacher = MODEL_DATA / language / "teacher.toml", directory / "teacher"
    if not settings.exists():
        return None
    if teacher.exists():
        return teacher
    base = f"src/treestill/models/{language}"
    archive = subprocess.check_output(
        ["git", "archive", BASE_COMMIT, base], cwd=Path(__file__).parent.parent
    )
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(directory / "base")
    dev = splits.dev
    if language == "de":  # its base was trained on the other three quarters of the dev set
        dev = directory / "dev-quarter.conllu"
        treestill.write_conllu(list(treestill.read_conllu(splits.dev))[::4], dev)
    treestill.train(
        splits.train,
        teacher,
        dev=dev,
        base=directory / "base" / base,
        lexicon=lexicon,
        config=treestill.load_config(path=settings),
        workers=workers,
    )
    return teacher


def finish_model(
    language: str,
    student: Path,
    splits: Splits,
    lexicon: Path,
    tokenizer: TokenizerData,
    output: Path,
) -> None:
    """Save `student` with its final tokenizer and card, and without its float weights."""
    model = Model.load(student, backend="torch")
    (trained,) = model.annotators
    assert isinstance(trained, TorchAnnotator)
    train = [sentence for path in splits.train for sentence in treestill.read_conllu(path)]
    dev, test = (list(treestill.read_conllu(path)) for path in (splits.dev, splits.test))
    trained.network.labels = trained.network.labels.refresh(train, Lexicon.read(lexicon))
    annotator = TorchAnnotator(trained.network)
    annotator.calibrate(dev)
    annotator.saves_float_weights = False

    def score_splits(annotators: Sequence[Annotator]) -> dict[str, MetricScores]:
        splits = {"dev": dev, "test": test}
        return {name: score_on_gold_tokens(annotators, gold) for name, gold in splits.items()}

    card = tomllib.loads((MODEL_DATA / language / "card.toml").read_text("utf-8"))
    model.card["training"]["teacher"] = card["teacher"]
    model.card |= {"language": language, "licence": card["licence"], "credits": card["credits"]}
    Model(tokenizer, [annotator], model.card).save(output, score_splits)


def build_model(language: str, data: Path, runs: Path, workers: int | None) -> None:
    """Build the bundled model of `language`."""
    directory = runs / language
    directory.mkdir(parents=True, exist_ok=True)
    splits = write_splits(language, data, directory)
    if not (lexicon := directory / f"{language}.tsv.xz").exists():
        build_lexicon(language, data, lexicon)
    treestill.distill(
        splits.train,
        sorted((data / "raw").glob(f"{language}*.txt.xz")),
        directory / "run",
        dev=splits.dev,
        test=splits.test,
        teacher=train_teacher(language, splits, lexicon, directory, workers),
        lexicon=lexicon,
        config=treestill.load_config(path=MODEL_DATA / language / "student.toml"),
        workers=workers,
    )
    tokenizer = build_tokenizer(language, data)
    student = directory / "run" / "model"
    finish_model(language, student, splits, lexicon, tokenizer, BUNDLED_DIRECTORY / language)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language", choices=TREEBANKS)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--workers", type=int)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("treestill").setLevel(logging.INFO)
    build_model(**vars(parser.parse_args()))
