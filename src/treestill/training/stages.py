"""The steps that precede a run's parsers: word vectors, a tagger and a second parser."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from treestill.config import VectorsConfig, load_config
from treestill.corpus.conllu import read_conllu, write_conllu
from treestill.features.vectors import Vectors, load_vectors
from treestill.io.streams import StrPath
from treestill.runtime.model import Model
from treestill.tokenizer.tokenizer import Tokenizer
from treestill.training.baseline import build_parser_data, train_jackknifed_tagger, train_model
from treestill.training.data import TrainingData, TrainingResult
from treestill.training.progress import log
from treestill.training.raw_text import HeldOutFilter, read_raw_sentences
from treestill.training.run import WORD_VECTORS_FILE, Run
from treestill.training.vectors import iter_tag_sequences, learn_input_vectors


def add_word_vectors(run: Run, raw: Sequence[StrPath]) -> TrainingData:
    """Return `run.data` with word vectors, if it needs them and has none.

    They are learned from all of the files `raw`, or from the run's sample if `raw` is empty.
    """
    data = run.data
    if data.vectors is not None or not data.config.max_word_vectors:
        return data

    def iter_forms() -> Iterable[Sequence[str]]:
        tokenizer = Tokenizer(run.tokenizer)
        held_out = HeldOutFilter([*data.dev, *data.test], tokenizer)
        encoding = data.options.encoding if raw else "utf-8"
        for path in raw or [shard.path for shard in run.shards]:
            for sentence in read_raw_sentences(path, tokenizer, encoding):
                if not held_out.is_held_out(sentence):
                    yield sentence.form

    vectors = _ensure_vectors(run, WORD_VECTORS_FILE, iter_forms(), data.config.vectors)
    return replace(data, vectors=vectors)


def add_tagger(run: Run, data: TrainingData) -> TrainingData:
    """Return the data for the run's parsers: with a jackknifed tagger if `folds` is set."""
    if not data.config.folds or data.config.kind != "network":
        return data
    tagged_path, fold_directory = run.directory / "jackknifed.conllu", run.directory / "folds"

    def train_tagger(_checkpoint: Path) -> TrainingResult:
        fold_directory.mkdir(exist_ok=True)
        result, tagged = train_jackknifed_tagger(data, data.config.folds, fold_directory)
        write_conllu(tagged, tagged_path)
        return result

    taggers = Model.load(run.train_auxiliary_model("tagger", train_tagger)).annotators
    shutil.rmtree(fold_directory, ignore_errors=True)

    def get_tag_vectors(tagset: str) -> Vectors:
        tokenizer = Tokenizer(run.tokenizer)
        sentences = (
            sentence
            for shard in run.shards
            for sentence in read_raw_sentences(shard.path, tokenizer, "utf-8", "lines")
        )
        sequences = iter_tag_sequences(sentences, tagset, taggers)
        return _ensure_vectors(run, f"{tagset}-vectors.npz", sequences, data.config.tag_vectors)

    return build_parser_data(data, taggers, list(read_conllu(tagged_path)), get_tag_vectors)


def get_tagger_directory(run: Run) -> Path:
    """Return the directory of the model that `add_tagger` trains."""
    return run.directory / "helpers" / "tagger"


def train_second_parser(run: Run, data: TrainingData, preset: str) -> Path:
    """Train the parser for the agreement filter, with the settings `preset`."""
    data = replace(data, config=load_config(preset))
    train = partial(train_model, data, "second parser", data.train)
    return run.train_auxiliary_model("second", train)


def _ensure_vectors(
    run: Run, file_name: str, sequences: Iterable[Sequence[str]], config: VectorsConfig
) -> Vectors:
    if not (path := run.directory / file_name).exists():
        log.info("learning %s", path.stem)
        learn_input_vectors(path.stem, sequences, config, run.data.options).save(path)
    return load_vectors(path)
