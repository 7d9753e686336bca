"""Distillation: a teacher labels raw text, and a student is trained on the labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Unpack

from treestill.config import Config, NetworkConfig, TrainingConfig, load_config
from treestill.corpus.conllu import read_conllu
from treestill.corpus.sentence import NO_HEAD
from treestill.corpus.treebank import count_words
from treestill.errors import TreestillError
from treestill.io.directories import JsonObject
from treestill.io.streams import StrPath, is_conllu, to_path_list
from treestill.model_format.manifest import MANIFEST_FILE, Manifest
from treestill.model_format.registry import find_model, is_model_reference
from treestill.recipes.raw_adaptation import adapt_to_raw_text
from treestill.runtime.ensemble import Ensemble
from treestill.training.advice import (
    estimate_labelling_seconds,
    estimate_training_seconds,
    log_duration,
    warn_about_little_text,
)
from treestill.training.baseline import get_contrasting_preset, train_model
from treestill.training.data import (
    TrainingArguments,
    TrainingData,
    TrainingOptions,
    TrainingResult,
    read_training_data,
)
from treestill.training.labelling import filter_shards, label_shards
from treestill.training.mixing import mix_datasets
from treestill.training.network import (
    check_pretrained_encoder,
    join_process_group,
    load_trainable_annotator,
    resume_network,
    scale_rates,
    train_network,
    train_pruned_network,
)
from treestill.training.progress import log
from treestill.training.run import Run, read_dev_score
from treestill.training.run_directory import migrate_run_config, open_run
from treestill.training.sampling import Shard, count_shard_words
from treestill.training.stages import (
    add_tagger,
    add_word_vectors,
    get_tagger_directory,
    train_second_parser,
)


def distill(
    treebank: StrPath | Sequence[StrPath] | None = None,
    raw: StrPath | Sequence[StrPath] = (),
    output: StrPath | None = None,
    *,
    base: StrPath | None = None,
    dev: StrPath | None = None,
    test: StrPath | None = None,
    teacher: StrPath | None = None,
    config: Config | None = None,
    reuse: StrPath | None = None,
    ray: str | None = None,
    gpu_workers: int = 1,
    **setup: Unpack[TrainingArguments],
) -> JsonObject:
    """Run or resume a distillation. The best final-size model is saved in `output/model`.

    Args:
        treebank: CoNLL-U files to train on. They may be omitted with `base`.
        raw: Text files, or CoNLL-U files. Trees in those serve as the first teacher's labels.
        output: The run directory. The same call resumes an interrupted run.
        base: A model with one network, from which students start. Without `treebank`, it is
            adapted to `raw`: `teacher` must then be a stronger treestill model, by default the
            installed LANGUAGE-large, and without `dev` the scores are agreement with it.
        dev: A CoNLL-U file by which models are selected; by default, a slice of `treebank`.
        test: A CoNLL-U file that is only scored.
        teacher: A treestill model, or a Hugging Face encoder to fine-tune. By default, the first
            teacher is an ensemble of networks that are trained on `treebank`.
        config: The settings, from `load_config`.
        reuse: Another run with the same raw text, dev set and test set. Its raw sample is used,
            and so are its word vectors, teacher and teacher's labels if their settings are equal.
            `raw` may then be an empty list.
        ray: The address of a Ray cluster on which the raw text is labelled.
        gpu_workers: The number of processes that label with a pretrained teacher on the GPU, each
            with a copy of it. A script that sets it needs an `if __name__ == "__main__"` guard.
        **setup: `seed`, `device`, `workers`, `encoding`, `vectors`, `lexicon`, and the card's
            `language`, `licence` and `credits`.

    Returns:
        The content of `output/report.json`.
    """
    if output is None:
        raise TypeError("distill() missing required argument: 'output'")
    if gpu_workers < 1:
        raise TreestillError(f"`gpu_workers` must be at least 1, not {gpu_workers}", "gpu_workers")
    options = TrainingOptions(**setup, ray=ray, gpu_workers=gpu_workers)
    raw_files = to_path_list(raw)
    if base and not treebank:
        return adapt_to_raw_text(
            base,
            raw_files,
            output,
            dev=dev,
            test=test,
            teacher=teacher,
            config=config or load_config(),
            reuse=reuse,
            options=options,
        )
    if not treebank:
        raise TreestillError(
            "`treebank` is empty; expected a CoNLL-U file, or `base`", ("treebank", "base")
        )
    base_directory = find_model(base) if base else None
    if base_directory:
        load_trainable_annotator(base_directory)  # Reject another kind before any training.
    with join_process_group(options) as group:
        config = migrate_run_config(output, config or load_config())
        data = read_training_data(treebank, dev, test, config, options, process_group=group)
        is_labelled = any(map(is_conllu, raw_files)) or not raw_files
        if not (config.distillation.baseline or teacher or is_labelled):
            raise _build_missing_teacher_error()
        teacher_source, teacher_id = _resolve_teacher(teacher, config)
        if isinstance(teacher_source, NetworkConfig) and not _has_trained_teacher(output, reuse):
            check_pretrained_encoder(teacher_source)
        for network in (config.network, *config.student_networks):
            check_pretrained_encoder(network)
        if base and config.folds:
            raise TreestillError(f"`base` requires folds=0, not {config.folds}", "base")
        base_id = str(Manifest.read(base_directory).checksums) if base_directory else None
        settings = {"teacher": teacher_id, "base": base_id}
        with open_run(output, "distill", data, raw_files, settings, reuse) as run:
            warn_about_little_text(count_shard_words(run.shards), count_words(data.train))
            if not run.has_stages and config.kind == "network":
                log_duration(_estimate_seconds(run, teacher_source))
            data = add_word_vectors(run, raw_files)
            distillation = _Distillation(run, data, add_tagger(run, data), {}, base_directory)
            distillation.run_stages(teacher_source)
            return run.finish()


def _estimate_seconds(run: Run, teacher: Path | NetworkConfig | None) -> float:
    """Return a rough estimate of the time of all parsers' training and labelling."""
    config, gold_words = run.data.config, count_words(run.data.train)
    settings, teacher_words = config.distillation, count_shard_words(run.teacher_shards)
    baseline_count = settings.baseline * (1 if teacher else settings.ensemble)
    seconds = baseline_count * estimate_training_seconds(
        config.network, config.training, gold_words
    )
    if isinstance(teacher, NetworkConfig):
        seconds += estimate_training_seconds(teacher, config.teacher_training, gold_words)
    seconds += estimate_labelling_seconds(run, teacher or config.network, teacher_words)

    def estimate_student(network: NetworkConfig, schedule: TrainingConfig, raw_words: int) -> float:
        epoch_words = round(raw_words * (1 + settings.gold_data_ratio))
        fine_tuning = estimate_training_seconds(network, config.fine_tuning, gold_words)
        return estimate_training_seconds(network, schedule, epoch_words) + fine_tuning

    raw_words = count_shard_words(run.shards)
    if settings.intermediate_words:
        network = config.intermediate_network
        seconds += estimate_student(network, config.intermediate_training, teacher_words)
        seconds += estimate_labelling_seconds(run, network, raw_words - teacher_words)
    count = settings.generations or (1 if teacher or settings.intermediate_words else 2)
    seconds += count * estimate_student(config.student_network, config.student_training, raw_words)
    return seconds + (count - 1) * estimate_labelling_seconds(
        run, config.student_network, raw_words
    )


def _resolve_teacher(
    teacher: StrPath | None, config: Config
) -> tuple[Path | NetworkConfig | None, str | None]:
    """Return the teacher's directory or the network to train, and its id for `run.json`."""
    if not teacher:
        return None, None
    if is_model_reference(teacher):
        directory = find_model(teacher)
        return directory, str(Manifest.read(directory).checksums)
    return config.teacher_network.model_copy(update={"pretrained": str(teacher)}), str(teacher)


def _has_trained_teacher(*runs: StrPath | None) -> bool:
    return any(run and Path(run, "stages", "teacher", MANIFEST_FILE).exists() for run in runs)


def _build_missing_teacher_error() -> TreestillError:
    return TreestillError(
        "the baseline can be skipped only with `teacher`, or with trees in `raw`",
        ("teacher", "raw"),
    )


@dataclass(frozen=True)
class _Teacher:
    """A source of labels.

    Attributes:
        name: The name of its subdirectory of `RUN/labels`.
        model: Its model directory; None if the labels are the trees in the raw files.
        is_external: Whether its tags differ from those of the run's tagger.
        member: If it is an ensemble, the member that a student can start from.
    """

    name: str
    model: Path | None
    is_external: bool = False
    member: Path | None = None


@dataclass
class _Distillation:
    """The sequence of stages of one run.

    Attributes:
        run: The open run.
        joint_data: The data for models that predict every column.
        data: The data for the baseline and the students, which follow a tagger if `folds` is set.
        metadata: Additions to the cards of the students.
        base: The model from which the final-size students start.
        second_parser: The model for the agreement filter.
    """

    run: Run
    joint_data: TrainingData
    data: TrainingData
    metadata: dict[str, object]
    base: Path | None = None
    second_parser: Path | None = None

    def run_stages(self, teacher_source: Path | NetworkConfig | None) -> None:
        run, config = self.run, self.data.config
        settings = config.distillation
        teacher = self._prepare_teacher(teacher_source)
        if settings.agreement:
            preset = get_contrasting_preset(config)
            self.second_parser = train_second_parser(run, self.joint_data, preset)

        shards = self._label(teacher, run.teacher_shards)
        if settings.intermediate_words:
            shards += self._run_intermediate_stages(teacher, shards)
        is_single = teacher.is_external or settings.intermediate_words
        for generation in range(1, (settings.generations or (1 if is_single else 2)) + 1):
            if generation > 1:
                shards = self._label(teacher, run.shards)
            stages = self._train_student(
                f"distilled-{generation}",
                f"fine-tuned-{generation}",
                teacher,
                shards,
                network=config.student_network,
                schedule=config.student_training,
                is_candidate=True,
            )
            teacher = self._select_teacher(*stages)

    def _prepare_teacher(self, source: Path | NetworkConfig | None) -> _Teacher:
        """Train the baseline and the first teacher, as far as they are needed."""
        run, data = self.run, self.data
        baseline = None
        if data.config.distillation.baseline:
            baseline = run.run_stage("baseline", partial(train_model, data, "baseline", data.train))
        if isinstance(source, Path):
            card = Manifest.read(source).card
            run.report.teacher, self.metadata["teacher"] = card.get("scores"), card.get("training")
            return _Teacher("teacher", source, is_external=True)
        if source:
            self.metadata["teacher"] = Path(str(source.pretrained)).name
            joint_data, schedule = self.joint_data, data.config.teacher_training
            train = partial(
                train_network, joint_data, "teacher", joint_data.dataset, source, schedule
            )
            # A pretrained teacher is slow and needs torch, so it is never the run's result.
            model = run.run_stage("teacher", train, is_candidate=False)
            return _Teacher("teacher", model, is_external=True)
        if _has_trees(run.shards[0].path):
            return _Teacher("baseline", None, is_external=True)
        if baseline is None:
            raise _build_missing_teacher_error()
        return self._train_ensemble(baseline)

    def _train_ensemble(self, baseline: Path) -> _Teacher:
        """Return an ensemble of `baseline` and networks from other seeds, or else `baseline`."""
        data, config = self.data, self.data.config
        if (
            config.kind != "network"
            or config.network.pretrained
            or config.distillation.ensemble < 2
        ):
            return _Teacher("baseline", baseline)
        members = [baseline]
        for index in range(2, config.distillation.ensemble + 1):
            name = f"seed-{index}"
            train = partial(train_model, data.derive_seed(index), name, data.train)
            members.append(self.run.train_auxiliary_model(name, train))

        def build_ensemble(_checkpoint: Path) -> TrainingResult:
            ensemble = Ensemble([member / str(len(data.taggers)) for member in members])
            return TrainingResult([*data.taggers, ensemble], word_count=0, seconds=0)

        model = self.run.train_auxiliary_model("ensemble", build_ensemble)
        return _Teacher("ensemble", model, member=baseline)

    def _run_intermediate_stages(self, teacher: _Teacher, shards: Sequence[Shard]) -> list[Shard]:
        """Train the intermediate student on `shards`, and return the shards that it labels."""
        if not self.run.intermediate_shards:
            log.warning("warning: the teacher labels all raw text, leaving no intermediate_words")
        stages = self._train_student(
            "intermediate",
            "intermediate-fine-tuned",
            teacher,
            shards,
            network=self.data.config.intermediate_network,
            schedule=self.data.config.intermediate_training,
            is_candidate=False,
        )
        self.run.publish_intermediate_model(max(stages, key=read_dev_score))
        return self._label(self._select_teacher(*stages), self.run.intermediate_shards)

    def _label(self, teacher: _Teacher, raw_shards: Sequence[Shard]) -> list[Shard]:
        shards = list(raw_shards)
        if teacher.model:
            shards = label_shards(self.run, teacher.name, teacher.model, shards)
        if self.second_parser and shards:
            shards = filter_shards(self.run, f"{teacher.name}-agreed", self.second_parser, shards)
        return shards

    def _train_student(
        self,
        name: str,
        fine_tuned_name: str,
        teacher: _Teacher,
        shards: Sequence[Shard],
        *,
        network: NetworkConfig,
        schedule: TrainingConfig,
        is_candidate: bool,
    ) -> tuple[Path, Path]:
        """Train a student on `shards`, and fine-tune it. Return both stages, the latter first."""
        run, data = self.run, self.data
        tagger = get_tagger_directory(run) if data.taggers and teacher.is_external else None
        dataset = mix_datasets(data, shards, tagger)
        if self.base and is_candidate:
            train = partial(resume_network, data, name, dataset, self.base, scale_rates(schedule))
        elif data.config.distillation.prune_teacher and (source := teacher.member or teacher.model):
            train = partial(train_pruned_network, data, name, dataset, source, network, schedule)
        else:
            train = partial(train_network, data, name, dataset, network, schedule)
        metadata = {"raw_words": count_shard_words(shards), **self.metadata}
        student = run.run_stage(name, train, metadata, is_candidate=is_candidate)
        fine_tune = partial(
            resume_network,
            data,
            fine_tuned_name,
            data.dataset,
            student,
            data.config.fine_tuning,
            extend_labels=False,
        )
        fine_tuned = run.run_stage(fine_tuned_name, fine_tune, metadata, is_candidate=is_candidate)
        return fine_tuned, student

    def _select_teacher(self, fine_tuned: Path, student: Path) -> _Teacher:
        model = fine_tuned
        # The student has already seen the treebank, so fine-tuning does not always help.
        if self.data.config.distillation.teacher == "better":
            model = max(fine_tuned, student, key=read_dev_score)
        return _Teacher(model.name, model)


def _has_trees(shard: Path) -> bool:
    return is_conllu(shard) and any(max(s.head) != NO_HEAD for s in read_conllu(shard))
