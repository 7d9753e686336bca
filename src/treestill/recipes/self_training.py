"""Self-training with sentences on which two parsers agree (Björkelund et al. 2014)."""

import random
from collections import Counter
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Unpack

from treestill.config import Config, list_presets, load_config
from treestill.corpus.conllu import read_conllu, write_conllu
from treestill.corpus.sentence import Sentence
from treestill.errors import TreestillError
from treestill.io.directories import JsonObject, read_json, write_json
from treestill.io.streams import StrPath, to_path_list
from treestill.model_format.manifest import Manifest
from treestill.model_format.registry import find_model
from treestill.runtime.model import Model
from treestill.tokenizer.tokenizer import Tokenizer
from treestill.training.agreement import filter_by_agreement
from treestill.training.baseline import get_contrasting_preset, train_model
from treestill.training.data import TrainingArguments, TrainingOptions, read_training_data
from treestill.training.network import check_pretrained_encoder, join_process_group
from treestill.training.progress import log, track_progress
from treestill.training.raw_text import read_raw_sentences
from treestill.training.run import Run
from treestill.training.run_directory import migrate_run_config, open_run
from treestill.training.stages import train_second_parser


def selftrain(
    treebank: StrPath | Sequence[StrPath],
    raw: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    dev: StrPath | None = None,
    test: StrPath | None = None,
    second: StrPath | None = None,
    config: Config | None = None,
    **setup: Unpack[TrainingArguments],
) -> JsonObject:
    """Run or resume self-training. The better model is saved in `output/model`.

    Args:
        treebank: CoNLL-U files to train on.
        raw: Text or CoNLL-U files from which sentences are selected.
        output: The run directory. The same call resumes an interrupted run.
        dev: A CoNLL-U file by which models are selected; by default, a slice of `treebank`.
        test: A CoNLL-U file that is only scored.
        second: The parser that must agree, as a preset or a trained model; by default, a parser
            of the other kind.
        config: The settings of the parser to improve; by default, the preset `paper-perceptron`.
        **setup: See `train`.

    Returns:
        The content of `output/report.json`.
    """
    options = TrainingOptions.from_arguments(setup)
    with join_process_group(options) as group:
        config = migrate_run_config(output, config or load_config("paper-perceptron"))
        data = read_training_data(treebank, dev, test, config, options, process_group=group)
        if not data.labels.relations:
            raise TreestillError("self-training compares trees, and this treebank has none")
        check_pretrained_encoder(config.network)
        second = second or get_contrasting_preset(config)
        second_model = None if second in list_presets() else find_model(second)
        second_id = str(Manifest.read(second_model).checksums if second_model else second)
        with open_run(output, "selftrain", data, to_path_list(raw), {"second": second_id}) as run:
            baseline = run.run_stage("baseline", partial(train_model, data, "baseline", data.train))
            second_model = second_model or train_second_parser(run, data, str(second))
            added = _ensure_added_sentences(run, baseline, second_model)
            sentences = _insert_randomly(data.train, added, options.seed)
            train = partial(train_model, data, "self-trained", sentences)
            run.run_stage("self-trained", train, {"added": len(added)})
            return run.finish(added)


def _ensure_added_sentences(run: Run, baseline: Path, second: Path) -> list[Sentence]:
    added_path, counts_path = run.directory / "added.conllu", run.directory / "selection.json"
    if not added_path.exists():
        selected, counts = _select_sentences(run, Model.load(baseline), Model.load(second))
        write_json(counts_path, counts)
        write_conllu(selected, added_path)
    run.report.selection = counts = read_json(counts_path)
    log.info("sentences: %s", ", ".join(f"{count:,} {step}" for step, count in counts.items()))
    return list(read_conllu(added_path))


def _insert_randomly(
    gold: Sequence[Sentence], added: Sequence[Sentence], seed: int
) -> list[Sentence]:
    """Insert `added` at random indices. `gold` keeps its order, on which the folds depend."""
    rng = random.Random(seed)
    keyed = [*enumerate(gold), *((rng.uniform(0, len(gold)), sentence) for sentence in added)]
    return [sentence for _, sentence in sorted(keyed, key=itemgetter(0))]


def _select_sentences(
    run: Run, baseline: Model, second: Model
) -> tuple[list[Sentence], dict[str, int]]:
    """Return the first sentences that pass all filters, and the number that passed each.

    The shards are shuffled, so these sentences are a random sample.
    """
    config = run.data.config.self_training
    target_count = config.sentences or len(run.data.train)
    vocabulary = {form for sentence in run.data.train for form in sentence.form}
    tokenizer = Tokenizer(run.tokenizer)
    counts: Counter[str] = Counter()
    selected: list[Sentence] = []
    with track_progress("selecting") as report:
        for shard in run.shards:
            raw_sentences = read_raw_sentences(shard.path, tokenizer, "utf-8", "lines")
            examined = [sentence.copy(()) for sentence in raw_sentences]
            within_length = [s for s in examined if config.shortest <= len(s) <= config.longest]
            within_vocabulary = [
                sentence
                for sentence in within_length
                if sum(form not in vocabulary for form in sentence.form) <= config.unknown_words
            ]
            baseline.annotate(within_vocabulary)
            agreed = list(filter_by_agreement(within_vocabulary, second))
            counts["examined"] += len(examined)
            counts["of fit length"] += len(within_length)
            counts["with few new words"] += len(within_vocabulary)
            counts["agreed on"] += len(agreed)
            selected += agreed[: target_count - len(selected)]
            report(len(selected) / target_count, None)
            if len(selected) == target_count:
                break
    if len(selected) < target_count:
        log.warning(
            "warning: the raw text gave only %d of %d sentences", len(selected), target_count
        )
    return selected, {**counts, "added": len(selected)}
