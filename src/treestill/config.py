"""Typed settings. `presets/default.toml` holds every default; other files state what differs."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from treestill.encoding.tagsets import TAGSET_PATTERN
from treestill.errors import TreestillError
from treestill.io.directories import JsonObject
from treestill.io.streams import StrPath, normalize_newlines, read_text

PRESET_DIRECTORY = Path(__file__).parent / "presets"

Fraction = Annotated[float, Field(ge=0, lt=1)]
NonNegative = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=0)]


class Section(BaseModel):
    """An immutable table of settings. A field's alias is its key in files."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True
    )


class NetworkConfig(Section):
    """A network's architecture. Field defaults apply to stored models that lack the key."""

    buckets: Count
    embedding: PositiveInt
    word_vectors: Count = 0
    trainable_vectors: bool = False
    subword_vectors: bool = False
    tag_vectors: bool = False
    tags: Annotated[str, Field(pattern=TAGSET_PATTERN)] = "upos"
    convolutions: Count = 0
    encoder: Literal["bilstm", "transformer"] = "bilstm"
    layers: Count
    hidden: PositiveInt
    residual: bool = True
    layer_norm: bool = False
    attention_heads: PositiveInt = 8
    feed_forward: PositiveInt = 512
    head: Literal["biaffine", "relative-pos"] = "biaffine"
    particles: bool = False
    tag_width: PositiveInt
    arc_width: PositiveInt
    relation_width: PositiveInt
    pretrained: str | None = None
    pretrained_layers: PositiveInt

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.encoder == "transformer" and self.hidden % self.attention_heads:
            raise ValueError(
                f"hidden={self.hidden} must be a multiple of attention_heads={self.attention_heads}"
            )
        return self


class TrainingConfig(Section):
    """The optimizer, learning-rate schedule and regularization of one training."""

    epochs: PositiveFloat | None = Field(default=None, alias="passes")
    epoch_scale: PositiveFloat = Field(alias="effort")
    batch_words: PositiveInt
    learning_rate: PositiveFloat
    embedding_rate: PositiveFloat
    pretrained_rate: PositiveFloat
    muon_rate: NonNegative
    weight_decay: NonNegative
    beta2: Fraction
    warmup: Fraction
    warmup_steps: PositiveInt | None = None
    decay: Literal["linear", "plateau"]
    patience: PositiveInt
    plateau_factor: Annotated[float, Field(gt=0, le=1)] = Field(alias="rate_scale")
    stop_after: PositiveInt
    dropout: Fraction
    input_dropout: Fraction | None = None
    attention_dropout: Fraction | None = None
    feed_forward_dropout: Fraction | None = None
    word_dropout: NonNegative
    augment: Fraction
    temperature: NonNegative
    pretrained_dropout: bool
    deterministic: bool


class VectorsConfig(Section):
    """The skipgram model for word or tag vectors."""

    structured: bool
    dimensions: Annotated[int, Field(ge=1, le=4096)]
    window: Annotated[int, Field(ge=1, le=100)]
    negatives: PositiveInt
    min_count: PositiveInt | None = None
    fold: bool
    buckets: Count
    shortest_ngram: PositiveInt
    longest_ngram: Annotated[int, Field(ge=1, le=20)]
    epochs: PositiveInt = Field(alias="passes")
    learning_rate: PositiveFloat
    subsampling: NonNegative
    deterministic: bool = Field(alias="repeatable")


class DistillationConfig(Section):
    """The stages of a distillation, and the raw text that they use."""

    generations: PositiveInt | None = None
    raw_words: PositiveInt
    intermediate_words: Count
    baseline: bool
    in_domain_fraction: Annotated[float, Field(ge=0, le=1)] = Field(alias="like_treebank")
    gold_data_ratio: NonNegative = Field(alias="treebank_share")
    ensemble: PositiveInt
    agreement: bool
    prune_teacher: bool
    teacher: Literal["better", "fine-tuned"]


class SelfTrainingConfig(Section):
    """The filters that select raw sentences for self-training."""

    shortest: PositiveInt
    longest: PositiveInt
    unknown_words: Count
    sentences: PositiveInt | None = None


class PerceptronConfig(Section):
    """The perceptron tagger, supertagger and parser."""

    epochs: PositiveInt = Field(alias="passes")
    tagger_epochs: PositiveInt = Field(alias="tagger_passes")
    folds: Annotated[int, Field(ge=2)]
    supertags: Literal["none", "simple", "rich"]
    heads: PositiveInt
    labels: Annotated[int, Field(ge=1, le=100)]
    threshold: NonNegative


class Config(Section):
    """All settings of the training recipes. `load_config` builds one."""

    kind: Literal["network", "perceptron"]
    skip: tuple[Literal["lemma", "upos", "xpos", "feats", "head"], ...]
    folds: Count
    network: NetworkConfig
    training: TrainingConfig
    vectors: VectorsConfig
    tag_vectors: VectorsConfig
    tagger_network: NetworkConfig
    tagger_training: TrainingConfig
    distillation: DistillationConfig
    self_training: SelfTrainingConfig
    perceptron: PerceptronConfig
    student_network: NetworkConfig
    student_training: TrainingConfig
    intermediate_network: NetworkConfig
    intermediate_training: TrainingConfig
    fine_tuning: TrainingConfig
    adaptation: TrainingConfig
    raw_adaptation: TrainingConfig
    teacher_network: NetworkConfig
    teacher_training: TrainingConfig

    @property
    def student_networks(self) -> tuple[NetworkConfig, ...]:
        """The final student's network, and the intermediate student's if there is one."""
        if self.distillation.intermediate_words:
            return self.student_network, self.intermediate_network
        return (self.student_network,)

    @property
    def max_word_vectors(self) -> int:
        """The largest number of word vectors that the baseline or a student takes."""
        return max(network.word_vectors for network in (self.network, *self.student_networks))

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        networks = self.network, *self.student_networks
        if not all(network.buckets or network.word_vectors for network in networks):
            raise ValueError("a network needs a positive value for buckets or word_vectors")
        if self.folds == 1:
            raise ValueError("folds=1: expected 0, for one joint network, or at least 2")
        if not self.folds and any(n.tag_vectors for n in (*networks, self.teacher_network)):
            raise ValueError("tag_vectors needs a tagger before the parser: set folds to 2 or more")
        if self.tagger_network.tag_vectors:
            raise ValueError("tagger_network.tag_vectors must be false: a tagger has no input tags")
        return self


# The section from which each section inherits the keys that it omits. Parents come first.
_PARENT_SECTIONS = {
    "student_training": "training",
    "intermediate_training": "student_training",
    "fine_tuning": "training",
    "adaptation": "training",
    "raw_adaptation": "adaptation",
    "teacher_training": "training",
    "tagger_training": "training",
    "student_network": "network",
    "intermediate_network": "student_network",
    "teacher_network": "network",
    "tagger_network": "network",
    "tag_vectors": "vectors",
}


def list_presets() -> list[str]:
    """Return the names of the presets."""
    return sorted(path.stem for path in PRESET_DIRECTORY.glob("*.toml"))


def load_config(
    preset: str | None = None, path: StrPath | None = None, **changes: object
) -> Config:
    """Build settings from the defaults, `preset`, the file `path` and `changes`, in that order.

    Args:
        preset: The name of a preset. A `preset` key in the file takes precedence.
        path: A TOML file.
        **changes: Top-level values, or a dictionary for a section, as in
            `distillation={"raw_words": 500_000}`. None leaves a value unchanged.

    Raises:
        TreestillError: A key is unknown or a value is invalid.
    """
    file_settings = read_settings(path) if path else {}
    preset_settings = _read_preset(file_settings.pop("preset", preset) or "default")
    settings = _merge_settings(_merge_settings(preset_settings, file_settings), changes)
    try:
        return Config(**inherit_sections(settings))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        cause = "no such setting" if first["type"] == "extra_forbidden" else first["msg"]
        parts = str(path or "settings"), key, cause.removeprefix("Value error, ")
        raise TreestillError(": ".join(filter(None, parts))) from None


def inherit_sections(settings: JsonObject) -> JsonObject:
    """Return `settings` with each section completed from its parent section."""
    settings = dict(settings)
    for section, parent in _PARENT_SECTIONS.items():
        overrides = {section: settings.get(section, {})}
        settings |= _merge_settings({section: settings[parent]}, overrides)
    return settings


def read_settings(path: StrPath) -> JsonObject:
    """Parse a TOML file, which may have a byte order mark and any line endings."""
    try:
        return tomllib.loads("".join(normalize_newlines(read_text(path))).removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError as error:
        raise TreestillError(f"{path}: {error}") from None


def _read_preset(name: str) -> JsonObject:
    if name not in list_presets():
        raise TreestillError(f"no preset is called {name!r}; expected {', '.join(list_presets())}")
    settings = read_settings(PRESET_DIRECTORY / f"{name}.toml")
    if name == "default":
        return settings
    return _merge_settings(_read_preset(settings.pop("preset", "default")), settings)


def _merge_settings(base: JsonObject, overrides: JsonObject) -> JsonObject:
    merged = dict(base)
    # Both keys set the length of a training, and `passes` wins where one table has both.
    if overrides.get("effort") is not None:
        merged.pop("passes", None)
    for key, value in overrides.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merge_settings(base[key], value)
        else:
            merged[key] = merged.get(key) if value is None else value
    return merged
