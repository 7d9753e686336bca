"""Jackknifing: a treebank with the out-of-fold predictions of taggers."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from treestill.config import Config, load_config
from treestill.corpus.conllu import write_conllu
from treestill.corpus.sentence import Sentence
from treestill.errors import TreestillError
from treestill.evaluation.scores import evaluate
from treestill.io.streams import STANDARD_STREAM, StrPath
from treestill.runtime.model import Model
from treestill.tokenizer.training import learn_tokenizer
from treestill.training.baseline import train_jackknifed_tagger
from treestill.training.data import TrainingArguments, TrainingOptions, read_training_data
from treestill.training.network import check_pretrained_encoder, join_process_group
from treestill.training.progress import log
from treestill.training.saving import build_card, reserve_model_directory, save_model

_DEFAULT_FOLDS = 10
_LOGGED_METRICS = ("UPOS", "XPOS", "UFeats", "Lemmas")


def jackknife(
    treebank: StrPath | Sequence[StrPath],
    output: StrPath | None = None,
    *,
    tagger: StrPath | None = None,
    dev: StrPath | None = None,
    test: StrPath | None = None,
    config: Config | None = None,
    **setup: Unpack[TrainingArguments],
) -> list[Sentence]:
    """Predict the lemmas, tags and features of each fold with a tagger trained on the others.

    Args:
        treebank: CoNLL-U files to retag.
        output: A file for the retagged sentences.
        tagger: A directory for a model that is trained on all folds.
        dev: A CoNLL-U file by which weights are selected; by default, a slice of `treebank`.
        test: A CoNLL-U file on which the model in `tagger` is scored.
        config: The settings, from `load_config`. `folds` is 10 unless it is set.
        **setup: See `train`.

    Returns:
        The retagged sentences, with their original trees.
    """
    options, config = TrainingOptions.from_arguments(setup), config or load_config()
    if tagger and output and _is_inside(output, tagger):
        raise TreestillError(f"{output}: `output` must be outside `tagger`", ("output", "tagger"))
    with (
        join_process_group(options) as group,
        reserve_model_directory(tagger) if tagger else nullcontext(),
    ):
        data = read_training_data(
            treebank, dev, test, config, options, outputs=[output], process_group=group
        )
        if len(data.treebank) < 2:
            raise TreestillError(f"{data.files[0]}: jackknifing needs at least two sentences")
        check_pretrained_encoder(config.tagger_network)
        data = replace(data, train=data.treebank)
        result, sentences = train_jackknifed_tagger(data, config.folds or _DEFAULT_FOLDS)
        scores = evaluate(data.train, sentences)
        summary = ", ".join(f"{name} {scores[name].f1:.2f}" for name in _LOGGED_METRICS)
        log.info("against the treebank's annotation: %s", summary)
        try:
            if output:
                write_conllu(sentences, output)
        finally:
            if tagger:
                card = build_card(data, "jackknife", {})
                model = Model(learn_tokenizer(data.train), result.annotators, card)
                # Without `dev`, the tagger was trained on the dev slice, so that is not scored.
                save_model(data if dev else replace(data, dev=[]), model, tagger)
    return sentences


def _is_inside(file: StrPath, directory: StrPath) -> bool:
    return file != STANDARD_STREAM and Path(file).resolve().is_relative_to(
        Path(directory).resolve()
    )
