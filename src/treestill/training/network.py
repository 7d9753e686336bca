"""Training of one network. Torch is imported only when a function here needs it."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from treestill.config import NetworkConfig, TrainingConfig
from treestill.corpus.sentence import TAG_COLUMNS
from treestill.corpus.treebank import ShardedDataset, sample_evenly
from treestill.encoding.labels import Labels
from treestill.errors import TreestillError, require_extra
from treestill.features.inputs import StaticVectors
from treestill.io.streams import StrPath
from treestill.model_format.manifest import Manifest
from treestill.runtime.model import Model
from treestill.training.data import TrainingData, TrainingOptions, TrainingResult
from treestill.training.progress import log, track_progress
from treestill.training.scoring import CURVE_WORDS, get_main_score, score_on_gold_tokens
from treestill.training.vocabulary import extend_vectors

if TYPE_CHECKING:
    from treestill.neural.annotator import TorchAnnotator
    from treestill.neural.distributed import ProcessGroup

_CONTINUED_RATE_FACTOR = 0.3


@contextmanager
def join_process_group(options: TrainingOptions) -> Iterator[ProcessGroup | None]:
    """Yield the process group under torchrun, else None. Only rank zero runs the block."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield None
        return
    from treestill.neural.distributed import distributed_context

    with distributed_context(options.device, options.core_count) as process_group:
        yield process_group


def check_pretrained_encoder(network: NetworkConfig) -> None:
    """Raise `TreestillError` if `network` has a pretrained encoder that cannot be trained."""
    if network.pretrained is None:
        return
    with require_extra("train"):
        from treestill.neural.pretrained import check_encoder

    check_encoder(network.pretrained, network.pretrained_layers)


def train_network(
    data: TrainingData,
    title: str,
    dataset: ShardedDataset,
    network: NetworkConfig,
    schedule: TrainingConfig,
    checkpoint: Path | None = None,
) -> TrainingResult:
    """Train a randomly initialized network on `dataset`.

    Args:
        data: Supplies the labels, vectors, dev set and options.
        title: The name of the training in progress messages.
        dataset: The sentences to train on.
        network: The architecture.
        schedule: The training settings.
        checkpoint: A file to save the training state in, and to resume from if it exists.
    """
    inputs = _build_static_vectors(data, network)
    annotator = build_annotator(data, network, data.learn_labels(network), inputs)
    return _fit_annotator(data, title, annotator, dataset, schedule, checkpoint)


def train_pruned_network(
    data: TrainingData,
    title: str,
    dataset: ShardedDataset,
    teacher: Path,
    network: NetworkConfig,
    schedule: TrainingConfig,
    checkpoint: Path | None = None,
) -> TrainingResult:
    """Train a network that starts from the pruned weights of the model `teacher`.

    It takes the teacher's table of hashed features, and its word vectors with further words of
    `data.vectors`. If the teacher cannot be pruned to `network`, this is `train_network`.
    """
    with require_extra("train"):
        from treestill.neural.pruning import can_prune, copy_pruned_weights

    source = None
    if Manifest.read(teacher).annotators == ["network"]:
        source = load_trainable_annotator(teacher, tagger_count=0).network
    if source is None or not can_prune(source.config, network):
        log.info("%s starts from random weights: its teacher cannot be pruned to its size", title)
        return train_network(data, title, dataset, network, schedule, checkpoint)
    inputs = source.inputs
    if inputs.words and data.vectors:
        words = extend_vectors(inputs.words, data.vectors, network.word_vectors)
        inputs = inputs._replace(words=words)
    network = network.model_copy(update={"buckets": source.config.buckets})
    annotator = build_annotator(data, network, data.learn_labels(network), inputs)
    copy_pruned_weights(source, annotator.network)
    return _fit_annotator(data, title, annotator, dataset, schedule, checkpoint)


def resume_network(
    data: TrainingData,
    title: str,
    dataset: ShardedDataset,
    base: StrPath,
    schedule: TrainingConfig,
    checkpoint: Path | None = None,
    *,
    extend_labels: bool = True,
) -> TrainingResult:
    """Continue to train the network of the model `base`. See `train_network`.

    With `extend_labels`, the network gains the labels of `data` that it lacks.
    """
    base_annotator = load_trainable_annotator(base, tagger_count=len(data.taggers))
    network, inputs = base_annotator.network.config, base_annotator.network.inputs
    labels = base_annotator.network.labels
    if extend_labels:
        labels = data.learn_labels(network, labels)
    annotator = build_annotator(data, network, labels, inputs)
    copy_weights(base_annotator, annotator)
    return _fit_annotator(data, title, annotator, dataset, schedule, checkpoint)


def scale_rates(schedule: TrainingConfig) -> TrainingConfig:
    """Convert the settings for a new network into those for a trained one."""
    names = ("learning_rate", "embedding_rate", "muon_rate", "word_dropout")
    rates = {name: getattr(schedule, name) * _CONTINUED_RATE_FACTOR for name in names}
    return schedule.model_copy(update=rates)


def copy_weights(source: TorchAnnotator, target: TorchAnnotator, fraction: float = 1.0) -> None:
    """Move the weights of `target` by `fraction` of the way to those of `source`.

    Only rows that both networks have change: `target` may add labels, or skip a column.
    """
    target_weights = target.network.state_dict()
    for name, weight in source.network.state_dict().items():
        if name in target_weights and (row_count := min(len(weight), len(target_weights[name]))):
            rows = target_weights[name][:row_count]
            if fraction == 1:
                rows.copy_(weight[:row_count])
            elif rows.is_floating_point():
                rows.lerp_(weight[:row_count].to(rows), fraction)


def load_trainable_annotator(base: StrPath, tagger_count: int = 0) -> TorchAnnotator:
    """Load the network of the model `base`, which must follow `tagger_count` taggers."""
    with require_extra("train"):
        from treestill.neural.annotator import TorchAnnotator

    annotators = Model.load(base, backend="torch").annotators
    if len(annotators) != tagger_count + 1 or not isinstance(annotators[-1], TorchAnnotator):
        kinds = ", ".join(annotator.kind for annotator in annotators)
        raise TreestillError(
            f"`base` {base} has the annotators {kinds}; continued training requires one network",
            "base",
        )
    return annotators[-1]


def _build_static_vectors(data: TrainingData, network: NetworkConfig) -> StaticVectors:
    word_vectors = tag_vectors = None
    if data.vectors and network.word_vectors:
        word_vectors = data.vectors.to_network_input(network.word_vectors, network.subword_vectors)
    if data.get_tag_vectors and network.tag_vectors:
        vectors = data.get_tag_vectors(network.tags)
        tag_vectors = vectors.to_network_input(len(vectors.words), subwords=False)
    return StaticVectors(word_vectors, tag_vectors)


def build_annotator(
    data: TrainingData, network: NetworkConfig, labels: Labels, inputs: StaticVectors
) -> TorchAnnotator:
    """Build a network with the random weights of the seed in `data`."""
    with require_extra("train"):
        import torch  # noqa: I001  (first, so that the error for a missing extra names torch)
        import onnx  # noqa: F401  (only saving needs it, and that must not fail after training)

        from treestill.neural.annotator import TorchAnnotator
        from treestill.neural.network import Network

    torch.manual_seed(data.options.seed)
    return TorchAnnotator(Network(network, labels, inputs))


def _fit_annotator(
    data: TrainingData,
    title: str,
    annotator: TorchAnnotator,
    dataset: ShardedDataset,
    schedule: TrainingConfig,
    checkpoint: Path | None,
) -> TrainingResult:
    from treestill.neural.trainer import Trainer

    start_time = time.monotonic()
    options = data.options
    annotator.configure_runtime(options.core_count, options.device)
    dev_sample = [sentence.copy() for sentence in sample_evenly(data.dev, CURVE_WORDS)]
    for tagger in data.taggers:
        tagger.annotate(dev_sample)
    input_columns: Sequence[str] = TAG_COLUMNS if data.taggers else ()
    setup_seconds = time.monotonic() - start_time

    def score_dev_sample() -> float:
        scores = score_on_gold_tokens([annotator], dev_sample, input_columns)
        return get_main_score(scores, annotator.columns)

    with track_progress(title) as report:
        trainer = Trainer(
            annotator.network,
            schedule,
            options.seed,
            score_dev_sample,
            report,
            checkpoint,
            workers=options.core_count,
            process_group=data.process_group,
        )
        state = trainer.run(dataset)
    annotator.calibrate(dev_sample)
    seconds = setup_seconds + state.seconds
    return TrainingResult([*data.taggers, annotator], dataset.words, seconds, state.curve)
