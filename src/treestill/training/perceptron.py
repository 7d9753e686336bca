"""Training of the perceptron pipeline: a tagger, a supertagger and a parser."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from treestill.config import PerceptronConfig
from treestill.corpus.sentence import NO_HEAD, Sentence
from treestill.corpus.treebank import count_words, sample_evenly
from treestill.decoding.annotator import Annotator
from treestill.encoding.labels import Labels
from treestill.errors import TreestillError
from treestill.perceptron.parser import MAX_CHART_WORDS, ParserSettings, PerceptronParser
from treestill.perceptron.taggers import TAGGER_COLUMNS, PerceptronTagger, Supertagger
from treestill.training.cross_validation import jackknife
from treestill.training.data import TrainingData, TrainingResult
from treestill.training.progress import track_progress
from treestill.training.scoring import CURVE_WORDS, score_on_gold_tokens


def train_perceptron(
    data: TrainingData, title: str, sentences: Sequence[Sentence]
) -> TrainingResult:
    """Train each annotator on `sentences` with the jackknifed output of those before it."""
    start_time = time.monotonic()
    config, word_count = data.config.perceptron, count_words(sentences)
    dev_sample = sample_evenly(data.dev, CURVE_WORDS // 2)
    curve: list[tuple[int, float]] = []
    with track_progress(title) as report:

        def record_score(pipeline: list[Annotator], epoch: int) -> None:
            score = score_on_gold_tokens(pipeline, dev_sample)["LAS"]
            curve.append((epoch * word_count, score))
            report(epoch / config.epochs, score)

        annotators = _train_pipeline(
            sentences, data.labels, config, data.options.seed, data.options.core_count, record_score
        )
    return TrainingResult(annotators, word_count, time.monotonic() - start_time, curve)


def _train_pipeline(
    sentences: Sequence[Sentence],
    labels: Labels,
    config: PerceptronConfig,
    seed: int,
    threads: int,
    on_epoch_end: Callable[[list[Annotator], int], None],
) -> list[Annotator]:
    pipeline: list[Annotator] = []
    input_columns = [column for column in labels.columns if column in TAGGER_COLUMNS]
    train_tagger = partial(
        PerceptronTagger.train, columns=input_columns, epochs=config.tagger_epochs, seed=seed
    )
    if not labels.relations:
        return [train_tagger(sentences)]
    if input_columns:
        tagger, sentences = jackknife(sentences, train_tagger, config.folds, threads)
        pipeline.append(tagger)
    if config.supertags != "none":
        rich, epochs = config.supertags == "rich", config.tagger_epochs // 2 + 1
        train_supertagger = partial(
            Supertagger.train, input_columns=input_columns, rich=rich, epochs=epochs, seed=seed
        )
        supertagger, sentences = jackknife(sentences, train_supertagger, config.folds, threads)
        pipeline.append(supertagger)
        input_columns = [*input_columns, "supertag"]
    trees = [s for s in sentences if NO_HEAD not in s.head and len(s) <= MAX_CHART_WORDS]
    if not trees:
        raise TreestillError(
            "the perceptron parser needs at least one sentence with a complete tree"
        )
    relations = [labels.root_relation, *labels.relations]
    settings = ParserSettings(
        relations, input_columns, config.heads, config.labels, config.threshold
    )
    parser = PerceptronParser.train(
        trees,
        settings,
        config.epochs,
        seed,
        lambda partial_parser, epoch: on_epoch_end([*pipeline, partial_parser], epoch),
    )
    return [*pipeline, parser]
