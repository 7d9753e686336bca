"""Training of the configured kind of model on gold sentences, from scratch."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from treestill.config import Config
from treestill.corpus.sentence import Sentence
from treestill.corpus.treebank import ShardedDataset
from treestill.decoding.annotator import Annotator
from treestill.errors import TreestillError, require_extra
from treestill.features.vectors import Vectors
from treestill.training.cross_validation import jackknife
from treestill.training.data import TREE_COLUMNS, TrainingData, TrainingResult
from treestill.training.network import train_network
from treestill.training.vectors import iter_tag_sequences, learn_input_vectors


def train_model(
    data: TrainingData, title: str, sentences: Sequence[Sentence], checkpoint: Path | None = None
) -> TrainingResult:
    """Train a perceptron, a joint network, or a tagger and a parser, as `data.config` says."""
    config = data.config
    if config.kind == "perceptron":
        with require_extra("perceptron"):
            from treestill.training.perceptron import train_perceptron

        return train_perceptron(data, title, sentences)
    if not (config.network.buckets or data.vectors):
        raise TreestillError("`vectors` is required with network.buckets=0", "vectors")
    if config.folds and not data.taggers:
        data = _train_tagger_for_parser(replace(data, train=sentences))
        sentences = data.train
    dataset = ShardedDataset.from_sentences(sentences)
    return train_network(data, title, dataset, config.network, config.training, checkpoint)


def get_contrasting_preset(config: Config) -> str:
    """Return the preset of the other kind of parser, whose errors differ the most."""
    return "paper-perceptron" if config.kind == "network" else "default"


def train_jackknifed_tagger(
    data: TrainingData, fold_count: int, cache_directory: Path | None = None
) -> tuple[TrainingResult, list[Sentence]]:
    """Return a tagger for all columns but the tree, and `data.train` with out-of-fold tags."""
    start_time = time.monotonic()
    results: list[TrainingResult] = []
    columns = [column for column in data.labels.columns if column not in TREE_COLUMNS]
    if not columns:
        raise TreestillError(f"{data.files[0]}: there are no tags for a tagger to learn")

    def train_tagger(sentences: Sequence[Sentence]) -> Annotator:
        fold_data = replace(data, train=sentences, columns=columns)
        result = train_network(
            fold_data,
            title=f"tagger {len(results) + 1}",
            dataset=fold_data.dataset,
            network=data.config.tagger_network,
            schedule=data.config.tagger_training,
        )
        results.append(result)
        return result.annotators[0]

    _, tagged = jackknife(data.train, train_tagger, fold_count, cache_directory=cache_directory)
    return replace(results[-1], seconds=time.monotonic() - start_time), tagged


def build_parser_data(
    data: TrainingData,
    taggers: Sequence[Annotator],
    tagged: Sequence[Sentence],
    get_tag_vectors: Callable[[str], Vectors],
) -> TrainingData:
    """Return the data for parsers that run after `taggers` and train on the sentences `tagged`."""
    if not data.labels.relations:
        raise TreestillError(
            f"folds={data.config.folds} trains a parser after the tagger, but there are no trees"
        )
    return replace(
        data, taggers=taggers, train=tagged, columns=TREE_COLUMNS, get_tag_vectors=get_tag_vectors
    )


def _train_tagger_for_parser(data: TrainingData) -> TrainingData:
    result, tagged = train_jackknifed_tagger(data, data.config.folds)

    def learn_tag_vectors(tagset: str) -> Vectors:
        sequences = iter_tag_sequences(tagged, tagset)
        return learn_input_vectors("tag vectors", sequences, data.config.tag_vectors, data.options)

    return build_parser_data(data, result.annotators, tagged, learn_tag_vectors)
