"""Supervised training on a treebank."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from treestill.config import Config, load_config
from treestill.corpus.sentence import Sentence
from treestill.corpus.treebank import count_words
from treestill.errors import TreestillError
from treestill.evaluation.scores import evaluate
from treestill.io.streams import StrPath
from treestill.model_format.manifest import MetricScores
from treestill.runtime.model import Model
from treestill.tokenizer.data import TokenizerData
from treestill.tokenizer.tokenizer import Tokenizer
from treestill.tokenizer.training import learn_tokenizer
from treestill.training.adaptation import (
    FOLD_COUNT,
    SMALL_TREEBANK_WORDS,
    Adapter,
    choose_factor,
    extend_labels,
)
from treestill.training.baseline import train_model
from treestill.training.data import (
    TrainingArguments,
    TrainingData,
    TrainingOptions,
    TrainingResult,
    read_training_data,
)
from treestill.training.network import (
    check_pretrained_encoder,
    join_process_group,
    load_trainable_annotator,
    resume_network,
    scale_rates,
)
from treestill.training.progress import format_duration, log
from treestill.training.saving import (
    ModelNotSavedError,
    build_card,
    reserve_model_directory,
    save_model,
)
from treestill.training.scoring import get_main_score, score_on_gold_tokens


def train(
    treebank: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    dev: StrPath | None = None,
    test: StrPath | None = None,
    config: Config | None = None,
    base: StrPath | None = None,
    **setup: Unpack[TrainingArguments],
) -> Model:
    """Train a model on a treebank, and save it.

    Args:
        treebank: CoNLL-U files to train on.
        output: The model directory. A model that is there is replaced.
        dev: A CoNLL-U file by which weights are selected; by default, a slice of `treebank`.
        test: A CoNLL-U file that is only scored.
        config: The settings, from `load_config`.
        base: A model with one network, which is adapted to `treebank` with the settings
            `adaptation`. Without `dev`, a small treebank is cross-validated. If the settings
            `training` are not the defaults, it is trained with those instead, at lower rates.
        **setup: `seed`, `device`, `workers`, `encoding`, `vectors`, `lexicon`, and the card's
            `language`, `licence` and `credits`.

    Returns:
        The trained model, before quantization. If training lowers the dev score of `base`, the
        model in `output` keeps the weights of `base`, and a warning says where the other one is.

    Raises:
        TreestillError: An input is invalid, or the model cannot be saved in `output`. The
            message then says where it was saved.
    """
    options, config = TrainingOptions.from_arguments(setup), config or load_config()
    if base and options.vectors:
        raise TreestillError(
            "`base` keeps the model's vectors, so it cannot be combined with `vectors`",
            ("base", "vectors"),
        )
    with join_process_group(options) as group, reserve_model_directory(output):
        data = read_training_data(treebank, dev, test, config, options, process_group=group)
        if base is None:
            model, seconds = _train_from_scratch(data, output)
        else:
            if not dev and _should_cross_validate(data):
                data = replace(data, train=data.treebank, dev=[])
            model, seconds = _continue_training(data, base, output)
    score = get_main_score(model.card["scores"]["dev"], model.columns)
    log.info("saved %s: dev %.2f after %s", output, score, format_duration(seconds))
    return model


def _train_from_scratch(data: TrainingData, output: StrPath) -> tuple[Model, float]:
    check_pretrained_encoder(data.config.network)
    tokenizer = learn_tokenizer(data.treebank)
    result = train_model(data, "training", data.train)
    model = Model(tokenizer, result.annotators, build_card(data, "train", {}))
    save_model(data, model, output)
    return model, result.seconds


def _continue_training(data: TrainingData, base: StrPath, output: StrPath) -> tuple[Model, float]:
    start_time = time.monotonic()
    base_model = Model.load(base)
    base_scores = score_on_gold_tokens(base_model.annotators, data.dev or data.train)
    columns = [column for column in base_model.columns if column in data.columns]
    base_score = get_main_score(base_scores, columns)
    log.info("%s: dev %.2f before training", base, base_score)

    def check_not_worse(scores: dict[str, MetricScores]) -> None:
        if (score := get_main_score(scores["dev"], columns)) < base_score:
            raise TreestillError(
                f"training lowered the dev score of {base} from {base_score:.2f} to {score:.2f}"
            )

    card = build_card(data, "train", {"base": base_model.card, "base_dev": base_scores})
    card["language"] = card["language"] or base_model.card.get("language")
    tokenizer, dev_scores = _choose_tokenizer(data, base_model.tokenizer), None
    if _has_custom_schedule(data.config):
        schedule = scale_rates(data.config.training)
        result = resume_network(data, "training", data.dataset, base, schedule)
    else:
        result, dev_scores = _adapt_network(data, base, base_scores)
    if dev_scores:
        card["training"]["dev_folds"] = FOLD_COUNT
    model = Model(tokenizer, result.annotators, card)
    try:
        save_model(data, model, output, check_not_worse, dev_scores)
    except ModelNotSavedError as error:
        is_worse = get_main_score(model.card["scores"]["dev"], columns) < base_score
        if not is_worse or model.columns != base_model.columns:
            raise
        # The base's weights are the best on dev, as an earlier checkpoint can be.
        log.warning("warning: %s; %s keeps the weights of %s", error, output, base)
        card["training"]["kept_base_weights"] = True
        model = Model(tokenizer, base_model.annotators, card)
        save_model(data, model, output, dev_scores=base_scores if dev_scores else None)
    return model, time.monotonic() - start_time


def _has_custom_schedule(config: Config) -> bool:
    return config.training != load_config().training


def _should_cross_validate(data: TrainingData) -> bool:
    """Return whether the treebank is too small for a dev slice, and can be split into folds."""
    texts = {"".join(sentence.form) for sentence in data.treebank}
    return (
        not _has_custom_schedule(data.config)
        and count_words(data.treebank) < SMALL_TREEBANK_WORDS
        and len(texts) >= FOLD_COUNT
    )


def _adapt_network(
    data: TrainingData, base: StrPath, base_scores: MetricScores
) -> tuple[TrainingResult, MetricScores | None]:
    """Adapt `base` to `data.train`. Without a dev set, also return its cross-validated scores."""
    annotator = load_trainable_annotator(base)
    labels = extend_labels(data, annotator)
    adapter = Adapter(data, annotator, labels, annotator.network.inputs, data.config.adaptation)
    if data.dev:
        return adapter.adapt("training", data.dataset), None
    scores = adapter.cross_validate(data.train)
    factor = choose_factor(
        get_main_score(base_scores, labels.columns),
        {factor: get_main_score(values, labels.columns) for factor, values in scores.items()},
    )
    return adapter.adapt("training", data.dataset, factor=factor), scores[factor]


def _choose_tokenizer(data: TrainingData, base: TokenizerData) -> TokenizerData:
    """Return `base`, unless a large treebank gives a tokenizer that finds words better."""
    if count_words(data.train) < SMALL_TREEBANK_WORDS or not data.dev:
        return base
    learned = learn_tokenizer(data.train, language=base.language)
    return max(base, learned, key=lambda candidate: _score_tokenizer(candidate, data.dev))


def _score_tokenizer(tokenizer: TokenizerData, dev: Sequence[Sentence]) -> float:
    """Return the F1 of words. A small treebank rarely improves sentence boundaries."""
    text = "\n".join(sentence.text for sentence in dev)
    try:
        return evaluate(dev, Tokenizer(tokenizer).tokenize_text(text, "lines"))["Words"].f1
    except TreestillError:  # The `# text` comments do not match the tokens.
        return 0.0
