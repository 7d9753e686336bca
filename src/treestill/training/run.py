"""The stages of a run. Each is computed once and stored, so that a repeated command resumes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from treestill.corpus.sentence import Sentence
from treestill.errors import TreestillError
from treestill.evaluation.comparison import compare
from treestill.io.atomic_writes import write_text
from treestill.io.directories import JsonObject, read_json, write_json
from treestill.model_format.manifest import MANIFEST_FILE, Manifest, ModelCard
from treestill.model_format.run_report import REPORT_FILE, RunReport, StageReport
from treestill.reporting.pages import render_run_page
from treestill.runtime.model import Model, copy_model
from treestill.tokenizer.data import TokenizerData
from treestill.training.data import TrainingData, TrainingResult
from treestill.training.progress import format_duration, log
from treestill.training.sampling import (
    Shard,
    count_shard_words,
    list_shards,
    read_sample_counts,
    take_shards,
)
from treestill.training.saving import build_card, save_model
from treestill.training.scoring import get_main_score

RAW_DIRECTORY = "raw"
RAW_TOKENIZER_FILE = "tokenizer.json"
WORD_VECTORS_FILE = "word-vectors.npz"

type TrainFunction = Callable[[Path], TrainingResult]
"""Trains a model, given the path of its checkpoint."""

_CARD_OPTIONS: tuple[Literal["language", "licence", "credits"], ...] = (
    "language",
    "licence",
    "credits",
)


@dataclass
class Run:
    """An open run directory.

    Attributes:
        directory: The run's directory.
        data: The treebank and settings.
        tokenizer: The tokenizer of the run's models.
        teacher_shards: The raw shards that the first teacher labels.
        intermediate_shards: The further raw shards that the intermediate student labels.
        report: The results so far.
    """

    directory: Path
    data: TrainingData
    tokenizer: TokenizerData
    teacher_shards: list[Shard]
    intermediate_shards: list[Shard]
    report: RunReport
    _candidates: list[Path] = field(default_factory=list)
    _card_fields: ModelCard = field(default_factory=ModelCard)

    @classmethod
    def open(cls, directory: Path, recipe: str, data: TrainingData) -> Self:
        """Read the raw sample of a locked run directory."""
        raw_directory, config = directory / RAW_DIRECTORY, data.config.distillation
        tokenizer = TokenizerData.from_json(read_json(raw_directory / RAW_TOKENIZER_FILE))
        shards = list_shards(raw_directory)
        teacher_shards = take_shards(shards, config.raw_words)
        intermediate_shards = take_shards(shards[len(teacher_shards) :], config.intermediate_words)
        word_count = count_shard_words([*teacher_shards, *intermediate_shards])
        report = RunReport(recipe, raw=read_sample_counts(raw_directory) | {"words": word_count})
        return cls(directory, data, tokenizer, teacher_shards, intermediate_shards, report)

    @property
    def shards(self) -> list[Shard]:
        """All raw shards that the run uses."""
        return [*self.teacher_shards, *self.intermediate_shards]

    @property
    def has_stages(self) -> bool:
        """Whether an earlier command has started a stage of this run."""
        return (self.directory / "stages").exists()

    def run_stage(
        self,
        name: str,
        train: TrainFunction,
        metadata: Mapping[str, object] | None = None,
        *,
        is_candidate: bool = True,
    ) -> Path:
        """Return the directory of the stage `name`, after calling `train` if it is not finished.

        Args:
            name: The stage's name.
            train: Trains the stage's model.
            metadata: Additions to the `training` section of the model's card.
            is_candidate: Whether the model may become `RUN/model`.
        """
        directory = self.directory / "stages" / name
        self.report.stages.append(self._ensure_model(directory, train, metadata or {}))
        if is_candidate:
            self._candidates.append(directory)
            self.report.best = max(self._candidates, key=read_dev_score).name
        self._publish_results()
        return directory

    def train_auxiliary_model(self, name: str, train: TrainFunction) -> Path:
        """Like `run_stage`, for a model that only helps to label text."""
        directory = self.directory / "helpers" / name
        self.report.helpers.append(self._ensure_model(directory, train, {}))
        return directory

    def publish_intermediate_model(self, stage: Path) -> None:
        """Copy the stage in the directory `stage` to `RUN/intermediate-model`."""
        self.report.best_intermediate = stage.name
        _publish_model(stage, self.directory / "intermediate-model")

    def finish(self, added: Sequence[Sentence] | None = None) -> JsonObject:
        """Write the reports, and return the content of `report.json`.

        `added` are the sentences that self-training added, for the error analysis.
        """
        self._publish_results()
        first, best = self._candidates[0], max(self._candidates, key=read_dev_score)
        other = self._candidates[-1] if best == first else best
        comparison = compare(
            self.data.dev,
            self._parse_dev_set(first),
            self._parse_dev_set(other),
            train=self.data.train or None,
            added=added,
        )
        # The page names its first stage as the reference of the comparison.
        stages = sorted(self.report.stages, key=lambda stage: stage.name != first.name)
        page = render_run_page(replace(self.report, stages=stages), comparison, other.name)
        write_text(self.directory / "report.html", page)
        log.info("the best stage is %s, in %s", best.name, self.directory / "model")
        return self.report.to_json()

    def _parse_dev_set(self, model_directory: Path) -> list[Sentence]:
        sentences = [sentence.copy(()) for sentence in self.data.dev]
        Model.load(model_directory).annotate(sentences)
        return sentences

    def _ensure_model(
        self, directory: Path, train: TrainFunction, metadata: Mapping[str, object]
    ) -> StageReport:
        checkpoint, cost_file = directory.with_suffix(".checkpoint"), directory.with_suffix(".json")
        if not (directory / MANIFEST_FILE).exists():
            directory.parent.mkdir(exist_ok=True)
            result = train(checkpoint)
            seconds = round(result.seconds, 1)
            write_json(
                cost_file, {"words": result.word_count, "seconds": seconds, "curve": result.curve}
            )
            card = build_card(self.data, self.report.recipe, {"stage": directory.name, **metadata})
            model = Model(self.tokenizer, result.annotators, card | self._card_fields)
            save_model(self.data, model, directory)
        checkpoint.unlink(missing_ok=True)
        scores = self._update_card(directory)["scores"]
        report = StageReport(
            directory.name,
            scores.get("dev", {}),
            scores.get("test", {}),
            agreement=scores.get("agreement", {}),
            **read_json(cost_file),
        )
        duration = format_duration(report.seconds)
        score = read_dev_score(directory)
        log.info("%s: %s %.2f after %s", report.name, self.data.dev_name, score, duration)
        return report

    def _update_card(self, directory: Path) -> ModelCard:
        """Apply the card options to a stored model. Later models inherit the omitted ones."""
        manifest = Manifest.read(directory)
        for key in _CARD_OPTIONS:
            self._card_fields[key] = getattr(self.data.options, key) or manifest.card.get(key)
        card = manifest.card | self._card_fields
        if card != manifest.card:
            replace(manifest, card=card).write(directory)
        return card

    def _publish_results(self) -> None:
        """Update `RUN/model` and `report.json`, unless they are from a later stage already."""
        path = self.directory / REPORT_FILE
        stored_stages = RunReport.from_json(read_json(path)).stages if path.exists() else []
        if self.report.best and len(stored_stages) <= len(self.report.stages):
            _publish_model(self.directory / "stages" / self.report.best, self.directory / "model")
            write_json(path, self.report.to_json())


def read_dev_score(directory: Path) -> float:
    """Return the main dev score, or else agreement, on the card of the model in `directory`."""
    manifest = Manifest.read(directory)
    scores = manifest.card["scores"]
    return get_main_score(scores.get("dev") or scores["agreement"], manifest.columns)


def _publish_model(stage: Path, target: Path) -> None:
    if (target / MANIFEST_FILE).exists() and Manifest.read(target) == Manifest.read(stage):
        return
    try:
        copy_model(stage, target)
    except TreestillError as error:
        raise TreestillError(f"{error}; the trained model is in {stage}") from None
