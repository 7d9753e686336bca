"""Labelling of a run's raw shards by a teacher, in parallel."""

import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

from treestill.corpus.conllu import format_block, read_conllu, write_conllu
from treestill.corpus.sentence import Sentence
from treestill.corpus.treebank import count_words
from treestill.encoding.tag_correction import TagCorrector
from treestill.errors import TreestillError, require_extra
from treestill.execution.ray_executor import connect_cluster, map_on_cluster
from treestill.io.atomic_writes import write_text
from treestill.io.streams import is_conllu, read_text
from treestill.model_format.manifest import Manifest
from treestill.runtime.model import Model
from treestill.runtime.parser import ParseOptions, Parser, load
from treestill.tokenizer.tokenizer import Tokenizer
from treestill.training.agreement import filter_by_agreement
from treestill.training.data import TrainingData, TrainingOptions
from treestill.training.progress import format_duration, log, track_progress
from treestill.training.raw_text import read_raw_sentences
from treestill.training.run import Run
from treestill.training.sampling import Shard, count_shard_words
from treestill.workers import map_ordered

_TRIAL_SENTENCES = 200


def label_shards(run: Run, name: str, teacher: Path, shards: Sequence[Shard]) -> list[Shard]:
    """Label the raw `shards` into `RUN/labels/name`, except those that are there already."""
    directory = run.directory / "labels" / name
    directory.mkdir(parents=True, exist_ok=True)
    pending = [shard for shard in shards if not _get_output_path(directory, shard).exists()]
    if pending:
        log.info("labelling %s words with %s", f"{count_shard_words(pending):,}", name)
        labeller = _ShardLabeller(
            teacher,
            directory,
            device=_choose_labelling_device(teacher, run.data.options),
            corrector=_build_tag_corrector(teacher, run.data),
        )
        steps = _start_labelling(labeller, pending, run)
        with track_progress(f"labelling with {name}") as report, closing(steps):
            finished_count = len(shards) - len(pending)
            report(finished_count / len(shards), None)
            for count, _ in enumerate(steps, finished_count + 1):
                report(count / len(shards), None)
    return [Shard(_get_output_path(directory, shard), shard.word_count) for shard in shards]


def label_text(
    parser: Parser, shard: tuple[str, bool], corrector: TagCorrector | None = None
) -> str:
    """Return CoNLL-U with soft targets, given a shard's text and whether that is CoNLL-U."""
    text, is_annotated = shard
    options = ParseOptions("conllu" if is_annotated else "lines", soft_targets=True)
    block, _ = parser.parse_block([text], options)
    if corrector:
        corrector.correct_block(block)
    return format_block(block)


def filter_shards(run: Run, name: str, second: Path, shards: Sequence[Shard]) -> list[Shard]:
    """Write to `RUN/labels/name` the sentences of `shards` with which the model `second` agrees."""
    directory = run.directory / "labels" / name
    directory.mkdir(parents=True, exist_ok=True)
    parser = load(second)
    process_count = parser.get_process_count(run.data.options.workers)
    results = map_ordered(partial(_filter_shard, parser, directory), shards, process_count)
    filtered = [shard for shard in results if shard.word_count]
    if not filtered:
        raise TreestillError(
            "the two parsers agree on no raw sentence; set distillation.agreement to false"
        )
    return filtered


def _filter_shard(second: Parser, directory: Path, shard: Shard) -> Shard:
    if not (path := directory / shard.path.name).exists():
        write_conllu(filter_by_agreement(read_conllu(shard.path), second.model), path)
    return Shard(path, sum(map(len, read_conllu(path))))


@dataclass(frozen=True)
class _ShardLabeller:
    """Reads, labels and writes a shard. Each process loads the teacher on first use."""

    teacher: Path
    directory: Path
    device: str
    corrector: TagCorrector | None

    @cached_property
    def parser(self) -> Parser:
        return load(self.teacher, device=self.device)

    def __call__(self, shard: Shard) -> None:
        self.write_labels(shard, label_text(self.parser, _read_shard(shard), self.corrector))

    def write_labels(self, shard: Shard, text: str) -> None:
        write_text(_get_output_path(self.directory, shard), text)


def _start_labelling(
    labeller: _ShardLabeller, shards: Sequence[Shard], run: Run
) -> Generator[None]:
    """Return a generator that yields once for each shard that it has labelled."""
    options, trial = run.data.options, read_trial_sentences(run)
    if options.ray:
        parser = load(labeller.teacher)
        worker_count = connect_cluster(options.ray, labeller.device, options.workers)
        (speed,) = map_on_cluster(_measure_speed, parser, [trial], 1, labeller.device)
        steps = _label_on_cluster(labeller, parser, shards, worker_count)
    elif labeller.device != "cpu" and options.gpu_workers > 1:
        # A forked process cannot use CUDA.
        return map_ordered(labeller, shards, options.gpu_workers, start_method="spawn")
    else:
        labeller.parser.configure_runtime(options.workers)
        worker_count = labeller.parser.get_process_count(options.workers)
        speed = _measure_speed(labeller.parser, trial)
        steps = map_ordered(labeller, shards, worker_count)
    seconds = count_shard_words(shards) / speed / min(worker_count, len(shards))
    log.info("labelling will take about %s", format_duration(seconds))
    return steps


def _label_on_cluster(
    labeller: _ShardLabeller, parser: Parser, shards: Sequence[Shard], worker_count: int
) -> Generator[None]:
    function = partial(label_text, corrector=labeller.corrector)
    texts = map(_read_shard, shards)
    with closing(map_on_cluster(function, parser, texts, worker_count, labeller.device)) as results:
        yield from map(labeller.write_labels, shards, results, strict=True)


def _get_output_path(directory: Path, shard: Shard) -> Path:
    return directory / f"{shard.path.name.partition('.')[0]}.conllu.gz"


def _read_shard(shard: Shard) -> tuple[str, bool]:
    return "".join(read_text(shard.path)), is_conllu(shard.path)


def _measure_speed(parser: Parser, sentences: list[Sentence]) -> float:
    return measure_speed(parser.model, sentences)


def measure_speed(model: Model, sentences: Sequence[Sentence]) -> float:
    """Return the words per second of one process, after a warm-up."""
    model.annotate(sentences[1::2])
    start_time = time.perf_counter()
    model.annotate(sentences[::2])
    return count_words(sentences[::2]) / (time.perf_counter() - start_time)


def read_trial_sentences(run: Run) -> list[Sentence]:
    """Return the first raw sentences of `run`, without annotation."""
    sentences = read_raw_sentences(run.shards[0].path, Tokenizer(run.tokenizer), "utf-8", "lines")
    return [sentence.copy(()) for sentence in islice(sentences, _TRIAL_SENTENCES)]


def _build_tag_corrector(teacher: Path, data: TrainingData) -> TagCorrector | None:
    if data.lexicon and {"upos", "feats"} <= set(Manifest.read(teacher).columns):
        return TagCorrector(data.train, data.lexicon)
    return None


def _choose_labelling_device(teacher: Path, options: TrainingOptions) -> str:
    """Return "cpu" unless the teacher is pretrained: small networks are faster on all cores."""
    if "pretrained" not in Manifest.read(teacher).annotators:
        return "cpu"
    if options.ray:  # The cluster's GPUs are not visible on this machine.
        return options.device
    with require_extra("train"):
        from treestill.neural.devices import choose_device

    return str(choose_device(options.device))
