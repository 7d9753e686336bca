"""Saving of a trained model with its card."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from treestill import __version__
from treestill.corpus.treebank import count_words
from treestill.decoding.annotator import Annotator
from treestill.errors import TreestillError
from treestill.io.directories import lock_output_directory
from treestill.io.streams import StrPath
from treestill.io.validation import check_paths
from treestill.model_format.manifest import MetricScores, ModelCard
from treestill.runtime.model import Model, check_replaceable
from treestill.training.data import TrainingData
from treestill.training.scoring import score_on_gold_tokens

_DEFAULT_LICENCE = "not stated; that of the training data applies"


class ModelNotSavedError(TreestillError):
    """A trained model was saved in a fallback directory, which the message names."""


@contextmanager
def reserve_model_directory(path: StrPath) -> Iterator[None]:
    """Check that a model can be saved in `path`, and lock it against other trainings."""
    check_paths(output_directories=[path])
    check_replaceable(path)
    with lock_output_directory(path):
        yield


def build_card(data: TrainingData, recipe: str, metadata: Mapping[str, object]) -> ModelCard:
    """Return a card without scores. `metadata` is added to its `training` section."""
    options = data.options
    return {
        "language": options.language,
        "licence": options.licence or _DEFAULT_LICENCE,
        "credits": options.credits,
        "training": {
            "recipe": recipe,
            "treestill": __version__,
            "files": [Path(file).name for file in data.files],
            "sentences": len(data.train),
            "words": count_words(data.train),
            "seed": options.seed,
            **({"lexicon": Path(options.lexicon).name} if options.lexicon else {}),
            **metadata,
        },
    }


def save_model(
    data: TrainingData,
    model: Model,
    path: StrPath,
    check_scores: Callable[[dict[str, MetricScores]], None] | None = None,
    dev_scores: MetricScores | None = None,
) -> None:
    """Save `model` in `path`, with the scores of its saved form on the dev and test sets.

    Args:
        data: Supplies the dev and test sets.
        model: The model, whose card receives the scores.
        path: The output directory.
        check_scores: Raises `TreestillError` to keep a model with these scores out of `path`.
        dev_scores: Scores from cross-validation, for `data` without a dev set.

    Raises:
        ModelNotSavedError: The model is not in `path`. The message says where it was saved instead.
    """

    def score_splits(annotators: Sequence[Annotator]) -> dict[str, MetricScores]:
        splits = {data.dev_name: data.dev, "test": data.test}
        scores = {name: score_on_gold_tokens(annotators, s) for name, s in splits.items() if s}
        return {"dev": dev_scores, **scores} if dev_scores else scores

    def score_and_check(annotators: Sequence[Annotator]) -> dict[str, MetricScores]:
        scores = score_splits(annotators)
        if check_scores:
            check_scores(scores)
        return scores

    try:
        if _is_pretrained_on_gpu(model):  # Reloading and scoring it on the CPU takes minutes.
            model.card["scores"] = score_and_check(model.annotators)
            model.save(path)
        else:
            model.save(path, score_and_check)
    except (OSError, TreestillError) as error:
        for directory in _create_fallback_directories(Path(path).resolve()):
            try:
                model.save(directory, score_splits)
            except OSError, TreestillError:
                with suppress(OSError):
                    directory.rmdir()
            else:
                raise ModelNotSavedError(
                    f"{error}; the trained model was saved in {directory} instead",
                    getattr(error, "parameters", ()),
                ) from None
        raise


def _is_pretrained_on_gpu(model: Model) -> bool:
    annotator = model.annotators[-1]
    return annotator.kind == "pretrained" and str(getattr(annotator, "device", "cpu")) != "cpu"


def _create_fallback_directories(target: Path) -> Iterator[Path]:
    """Yield new directories for a model that cannot be saved in `target`, the best first."""
    parents = [target.parent, Path(tempfile.gettempdir())]
    if os.path.ismount(target):  # In a container, only the volume outlives the process.
        parents.insert(0, target)
    for parent in parents:
        directory = parent / f"{target.name}-recovered-{os.urandom(3).hex()}"
        try:
            directory.mkdir()
        except OSError:
            continue
        yield directory
