"""The inputs of every training recipe: options, settings and the treebank's splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, TypedDict

from treestill.config import Config, NetworkConfig
from treestill.corpus.sentence import COLUMNS, Sentence
from treestill.corpus.treebank import ShardedDataset, check_held_out, read_treebank, split_dev_set
from treestill.decoding.annotator import Annotator
from treestill.encoding.labels import Labels
from treestill.encoding.lexicon import Lexicon
from treestill.encoding.tagsets import check_tagset
from treestill.errors import TreestillError
from treestill.features.vectors import Vectors, load_vectors
from treestill.io.streams import StrPath, to_path_list
from treestill.io.validation import check_paths
from treestill.tokenizer.data import TokenizerData
from treestill.training.progress import log
from treestill.workers import resolve_worker_count

if TYPE_CHECKING:
    from treestill.neural.distributed import ProcessGroup

TREE_COLUMNS = ("head", "deprel")
_MAX_EXPECTED_LABELS = 3000
_SEED_STRIDE = 1000


class TrainingArguments(TypedDict, total=False):
    """The keyword arguments that all training recipes accept. See `TrainingOptions`."""

    seed: int
    device: str
    workers: int | None
    encoding: str
    language: str | None
    licence: str | None
    credits: str | None
    vectors: StrPath | None
    lexicon: StrPath | None


@dataclass(frozen=True)
class TrainingOptions:
    """The options of a training recipe that are not part of its `Config`.

    Attributes:
        seed: The seed of all random number generators.
        device: "auto", "cpu", "cuda" or "cuda:N".
        workers: The number of cores to use; None for all.
        encoding: The encoding of the treebank, the raw text and the vectors.
        language: The language code for the model card.
        licence: The licence for the model card.
        credits: The credits for the model card.
        vectors: A file of word vectors for the network's input.
        lexicon: An inflection lexicon: a UniMorph table, or a list of form, lemma and tag.
        ray: The address of a Ray cluster that labels the raw text. Only for `distill`.
        gpu_workers: The number of processes that label with a teacher on one GPU.
    """

    seed: int = 1
    device: str = "auto"
    workers: int | None = None
    encoding: str = "utf-8"
    language: str | None = None
    licence: str | None = None
    credits: str | None = None
    vectors: StrPath | None = None
    lexicon: StrPath | None = None
    ray: str | None = None
    gpu_workers: int = 1

    @classmethod
    def from_arguments(cls, arguments: TrainingArguments) -> TrainingOptions:
        """Build the options, rejecting those that only `distill` accepts."""
        options = cls(**arguments)
        if options.ray or options.gpu_workers != 1:
            raise TreestillError("`ray` and `gpu_workers` apply only to distill, which labels text")
        return options

    @property
    def core_count(self) -> int:
        """The number of cores that training may use."""
        return resolve_worker_count(self.workers)


@dataclass(frozen=True)
class TrainingResult:
    """Trained annotators and their cost.

    Attributes:
        annotators: The annotators, in the order in which they run.
        word_count: The number of words in one epoch.
        seconds: The training time.
        curve: The number of words seen and the dev score, at each evaluation.
    """

    annotators: list[Annotator]
    word_count: int
    seconds: float
    curve: list[tuple[int, float]] = field(default_factory=list)


@dataclass(frozen=True)
class TrainingData:
    """A treebank with everything else that training a model on it needs.

    Attributes:
        config: The settings.
        options: The options.
        files: The paths of the treebank.
        treebank: All sentences of `files`.
        train: The training sentences: `treebank`, less the dev set if that was split from it.
        dev: The sentences by which weights and models are selected.
        test: Sentences that are only scored.
        columns: The columns to train, if they are annotated.
        vectors: The word vectors for the network's input.
        lexicon: The inflection lexicon.
        taggers: Trained annotators that run before each network that is trained on this data.
        get_tag_vectors: Returns the vectors of the taggers' tags, given a tagset.
        process_group: The group of processes that share each training step, under torchrun.
        has_silver_dev: Whether a teacher labelled `dev`, so that its scores measure agreement.
        base_tokenizer: A trained tokenizer that a run extends, instead of learning a new one.
    """

    config: Config
    options: TrainingOptions
    files: Sequence[StrPath]
    treebank: Sequence[Sentence]
    train: Sequence[Sentence]
    dev: Sequence[Sentence]
    test: Sequence[Sentence]
    columns: Sequence[str]
    vectors: Vectors | None = None
    lexicon: Lexicon | None = None
    taggers: Sequence[Annotator] = ()
    get_tag_vectors: Callable[[str], Vectors] | None = None
    process_group: ProcessGroup | None = None
    has_silver_dev: bool = False
    base_tokenizer: TokenizerData | None = None

    @property
    def dev_name(self) -> str:
        """The name under which cards and reports give the scores on `dev`."""
        return "agreement" if self.has_silver_dev else "dev"

    @cached_property
    def labels(self) -> Labels:
        """The labels of the training sentences alone."""
        return Labels.learn(self.train, self.columns)

    @property
    def dataset(self) -> ShardedDataset:
        """The training sentences as a dataset."""
        return ShardedDataset.from_sentences(self.train)

    @cached_property
    def _network_labels(self) -> dict[tuple[str, bool], Labels]:
        return {}

    def learn_labels(self, network: NetworkConfig, base: Labels | None = None) -> Labels:
        """Return the output labels for `network`. The labels of `base` keep their ids."""
        tagset = network.tags if network.head == "relative-pos" else ""
        key = tagset, network.particles
        if base is None and key in self._network_labels:
            return self._network_labels[key]
        labels = Labels.learn(
            self.train, self.columns, base, tagset, network.particles, lexicon=self.lexicon
        )
        if base is None:
            self._network_labels[key] = labels
        return labels

    def derive_seed(self, index: int) -> TrainingData:
        """Return a copy with the `index`-th of a series of other seeds."""
        seed = self.options.seed + _SEED_STRIDE * index
        return replace(self, options=replace(self.options, seed=seed))


def read_training_data(
    treebank: StrPath | Sequence[StrPath],
    dev: StrPath | None,
    test: StrPath | None,
    config: Config,
    options: TrainingOptions,
    *,
    outputs: Sequence[StrPath | None] = (),
    process_group: ProcessGroup | None = None,
) -> TrainingData:
    """Read and validate a recipe's inputs. Without `dev`, a slice of `treebank` is held out.

    Raises:
        TreestillError: An input is invalid or is one of the files `outputs`, or the dev or test
            set overlaps the training data.
    """
    files = to_path_list(treebank)
    if not files:
        raise TreestillError("`treebank` is empty; expected at least one CoNLL-U file", "treebank")
    check_paths([*files, dev, test, options.vectors, options.lexicon], outputs)
    _check_options_apply(config, options)

    sentences = read_treebank(files, options.encoding)
    if dev:
        train_sentences, dev_sentences = sentences, read_treebank([dev], options.encoding)
        check_held_out(sentences, dev_sentences, "dev")
    else:
        train_sentences, dev_sentences = split_dev_set(sentences)
    test_sentences = read_treebank([test], options.encoding) if test else []
    check_held_out(sentences, test_sentences, "test")

    vectors = None
    if options.vectors:
        vectors = load_vectors(options.vectors, options.encoding, config.max_word_vectors)
    data = TrainingData(
        config=config,
        options=options,
        files=files,
        treebank=sentences,
        train=train_sentences,
        dev=dev_sentences,
        test=test_sentences,
        columns=[column for column in COLUMNS if column not in config.skip],
        vectors=vectors,
        lexicon=Lexicon.read(options.lexicon) if options.lexicon else None,
        process_group=process_group,
    )
    _check_labels(data)
    return data


def _check_options_apply(config: Config, options: TrainingOptions) -> None:
    if options.vectors and not config.max_word_vectors:
        raise TreestillError(
            "`vectors` would be unused with network.word_vectors=0; set it to a positive number",
            "vectors",
        )
    if options.lexicon and config.kind != "network":
        raise TreestillError(f"`lexicon` needs kind='network', not {config.kind!r}", "lexicon")


def _check_labels(data: TrainingData) -> None:
    config, labels = data.config, data.labels
    if not labels.columns:
        raise TreestillError(f"{data.files[0]}: nothing to learn: every column is blank")
    for column, values in labels.values.items():
        if len(values) > _MAX_EXPECTED_LABELS:
            log.warning(
                "warning: %s has %d distinct values, which makes training and parsing slow; "
                "if they are not tags, skip the column %s",
                column.upper(),
                len(values),
                column,
            )
    for network in (config.network, *config.student_networks, config.teacher_network):
        if config.kind == "network" and (network.tag_vectors or network.head != "biaffine"):
            check_tagset(network.tags, labels.columns)
