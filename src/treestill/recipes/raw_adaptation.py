"""Distillation without a treebank: a trained model learns a domain from a teacher's labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from treestill.config import Config
from treestill.corpus.block import SentenceBlock
from treestill.corpus.conllu import read_conllu, read_conllu_blocks
from treestill.corpus.sentence import Sentence
from treestill.corpus.treebank import ShardedDataset, count_words, read_treebank
from treestill.errors import TreestillError
from treestill.io.directories import JsonObject
from treestill.io.streams import StrPath
from treestill.io.validation import check_paths
from treestill.model_format.manifest import Manifest
from treestill.model_format.registry import LARGE_SUFFIX, find_model, locate_model
from treestill.runtime.model import Model
from treestill.training.adaptation import Adapter
from treestill.training.advice import (
    estimate_labelling_seconds,
    estimate_training_seconds,
    log_duration,
    warn_about_little_text,
)
from treestill.training.data import TrainingData, TrainingOptions, TrainingResult
from treestill.training.labelling import label_shards
from treestill.training.network import join_process_group, load_trainable_annotator
from treestill.training.run_directory import open_run
from treestill.training.sampling import Shard, count_shard_words
from treestill.training.scoring import get_main_score, score_on_gold_tokens
from treestill.training.stages import add_word_vectors
from treestill.training.vocabulary import extend_vectors

_MAX_HELD_OUT_WORDS = 10_000
_HELD_OUT_FRACTION = 0.1
_MIN_VECTOR_WORDS = 50_000
_MAX_NEW_WORDS = 20_000
_MIN_NEW_WORD_COUNT = 10
"""A rarer word's vector is worse than that of its known suffix."""


def adapt_to_raw_text(
    base: StrPath,
    raw: Sequence[StrPath],
    output: StrPath,
    *,
    dev: StrPath | None,
    test: StrPath | None,
    teacher: StrPath | None,
    config: Config,
    reuse: StrPath | None,
    options: TrainingOptions,
) -> JsonObject:
    """Run or resume the adaptation of the model `base`. See `distill` for the arguments."""
    _check_options(config, options)
    check_paths([dev, test])
    base_directory = find_model(base)
    teacher_directory = _find_teacher(base, teacher)
    base_model, trainable = Model.load(base_directory), load_trainable_annotator(base_directory)
    if config.vectors.min_count is None:
        section = config.vectors.model_copy(update={"min_count": _MIN_NEW_WORD_COUNT})
        config = config.model_copy(update={"vectors": section})
    card = base_model.card
    options = replace(options, language=options.language or card.get("language"))
    settings = {
        "base": str(Manifest.read(base_directory).checksums),
        "teacher": str(Manifest.read(teacher_directory).checksums),
    }
    with join_process_group(options) as group:
        data = TrainingData(
            config=config,
            options=options,
            files=[],
            treebank=[],
            train=[],
            dev=read_treebank([dev], options.encoding) if dev else [],
            test=read_treebank([test], options.encoding) if test else [],
            columns=base_model.columns,
            process_group=group,
            base_tokenizer=base_model.tokenizer,
        )
        if data.dev:
            _check_teacher_is_stronger(base_model, teacher_directory, data.dev)
        with open_run(output, "distill", data, raw, settings, reuse) as run:
            network, inputs = trainable.network, trainable.network.inputs
            word_count = count_shard_words(run.teacher_shards)
            warn_about_little_text(word_count)
            if not run.has_stages:
                schedule = config.raw_adaptation
                log_duration(
                    estimate_labelling_seconds(run, teacher_directory, word_count)
                    + estimate_training_seconds(network.config, schedule, word_count)
                )
            can_extend = word_count >= _MIN_VECTOR_WORDS
            if inputs.words and can_extend and (vectors := add_word_vectors(run, raw).vectors):
                max_words = len(inputs.words.words) + _MAX_NEW_WORDS
                inputs = inputs._replace(words=extend_vectors(inputs.words, vectors, max_words))
            shards = label_shards(run, "teacher", teacher_directory, run.teacher_shards)
            held_out = [] if data.dev else _read_held_out(shards)
            if held_out:
                run.data = replace(data, dev=held_out, has_silver_dev=True)
            loader = _ShardLoader([shard.path for shard in shards], len(held_out))
            dataset = ShardedDataset(len(shards), word_count - count_words(held_out), loader)

            teacher_card = Manifest.read(teacher_directory).card
            run.report.teacher = teacher_card.get("scores")
            base_result = TrainingResult(base_model.annotators, word_count=0, seconds=0)
            run.run_stage("base", lambda _: base_result, {"base": card})
            adapter = Adapter(run.data, trainable, network.labels, inputs, config.raw_adaptation)
            run.run_stage(
                "adapted",
                partial(adapter.adapt, "adapted", dataset),
                {"base": card, "raw_words": word_count, "teacher": teacher_card.get("training")},
            )
            return run.finish()


def _check_options(config: Config, options: TrainingOptions) -> None:
    settings = config.distillation
    is_set = {
        "vectors": options.vectors,
        "lexicon": options.lexicon,
        "skip": config.skip,
        "intermediate_words": settings.intermediate_words,
        "generations": settings.generations not in (None, 1),
    }
    for name, value in is_set.items():
        if value:
            raise TreestillError(f"`{name}` requires `treebank`", (name, "treebank"))


def _find_teacher(base: StrPath, teacher: StrPath | None) -> Path:
    """Return the directory of `teacher` or, by default, of the large model of `base`'s language."""
    manifest = Manifest.read(find_model(base))
    if teacher:
        directory = find_model(teacher)
    else:
        name = f"{manifest.card.get('language') or 'LANGUAGE'}{LARGE_SUFFIX}"
        if not (large_directory := locate_model(name)):
            raise TreestillError(
                f"`base` {base} can learn from raw text only with a stronger model, and {name} is "
                "not installed; set `teacher` to a treestill model",
                ("base", "teacher"),
            )
        directory = large_directory
    if _get_network_checksums(Manifest.read(directory)) == _get_network_checksums(manifest):
        raise TreestillError(
            f"the teacher {directory} has the weights of `base`, and a model does not improve on "
            "its own output; set `teacher` to a stronger model",
            ("base", "teacher"),
        )
    return directory


def _get_network_checksums(manifest: Manifest) -> dict[str, object]:
    return {file: checksum for file, checksum in manifest.checksums.items() if "/" in file}


def _check_teacher_is_stronger(base: Model, teacher: Path, dev: Sequence[Sentence]) -> None:
    base_score, teacher_score = (
        get_main_score(score_on_gold_tokens(model.annotators, dev), base.columns)
        for model in (base, Model.load(teacher))
    )
    if teacher_score <= base_score:
        raise TreestillError(
            f"`teacher` scores {teacher_score:.2f} on `dev` and `base` {base_score:.2f}; "
            "expected a teacher that is stronger than the model it teaches",
            ("teacher", "dev", "base"),
        )


def _read_held_out(shards: Sequence[Shard]) -> list[Sentence]:
    """Return the first sentences of the first shard. The sample is shuffled and deduplicated."""
    target_count = min(_MAX_HELD_OUT_WORDS, _HELD_OUT_FRACTION * count_shard_words(shards))
    held_out: list[Sentence] = []
    for sentence in read_conllu(shards[0].path):
        if target_count <= 0:
            return held_out
        held_out.append(sentence)
        target_count -= len(sentence)
    raise TreestillError("`raw` has too few sentences to hold some out; expected thousands", "raw")


@dataclass(frozen=True)
class _ShardLoader:
    """Reads labelled shards, without the held-out sentences that start the first one."""

    paths: Sequence[Path]
    held_out_count: int

    def __call__(self, index: int) -> SentenceBlock:
        block = SentenceBlock.concatenate(list(read_conllu_blocks(self.paths[index])))
        return block if index else block.select(list(range(self.held_out_count, len(block))))
