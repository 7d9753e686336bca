"""A model: a tokenizer and a list of annotators, stored as a directory of data files."""

import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Literal

from treestill.corpus.sentence import COLUMNS, Sentence
from treestill.decoding.annotator import Annotator
from treestill.errors import TreestillError, require_extra
from treestill.io.directories import JsonObject, is_content, replace_directory
from treestill.io.streams import StrPath
from treestill.model_format.manifest import (
    FORMAT,
    Manifest,
    MetricScores,
    ModelCard,
    build_corruption_error,
    compute_checksums,
)
from treestill.model_format.registry import find_model
from treestill.tokenizer.tokenizer import TokenizerData

TOKENIZER_FILE = "tokenizer.json"

type Backend = Literal["onnx", "torch"]
"""How networks run: quantized for inference on a CPU, or in float for training and GPUs."""

type ScoreFunction = Callable[[Sequence[Annotator]], dict[str, MetricScores]]


@dataclass
class Model:
    """A tokenizer and the annotators that run after it, in order.

    Attributes:
        tokenizer: The learned tokenizer data.
        annotators: The annotators, each of which fills in some CoNLL-U columns.
        card: The language, licence, credits, training data and scores.
        directory: The directory that the model was loaded from, if any.
    """

    tokenizer: TokenizerData
    annotators: list[Annotator]
    card: ModelCard = field(default_factory=ModelCard)
    directory: Path | None = None

    @property
    def columns(self) -> list[str]:
        """The CoNLL-U columns that the model predicts."""
        predicted = {column for annotator in self.annotators for column in annotator.columns}
        return [column for column in COLUMNS if column in predicted]

    def annotate(
        self, sentences: Sequence[Sentence], keep: Collection[str] = (), confidence: bool = False
    ) -> None:
        """Annotate `sentences` in place, preserving the non-blank cells of the columns `keep`."""
        for annotator in self.annotators:
            annotator.annotate(sentences, keep, confidence)

    def save(self, path: StrPath, score: ScoreFunction | None = None) -> None:
        """Write the model to the directory `path`, replacing a model that is there.

        Args:
            path: A new or empty directory, or one that contains only a model.
            score: Computes the card's scores from the saved (quantized) annotators. If it
                raises an exception, `path` is unchanged.
        """
        check_replaceable(path)
        kinds = [annotator.kind for annotator in self.annotators]
        with replace_directory(path) as directory:
            tokenizer_json = json.dumps(asdict(self.tokenizer), separators=(",", ":"))
            (directory / TOKENIZER_FILE).write_text(tokenizer_json)
            for index, annotator in enumerate(self.annotators):
                (directory / str(index)).mkdir()
                annotator.save(directory / str(index))
            for file in directory.rglob("*.safetensors"):  # safetensors writes with mode 0600.
                shutil.copymode(directory / TOKENIZER_FILE, file)
            if score:
                self.card["scores"] = score(_load_annotators(kinds, directory, "onnx"))
            checksums = compute_checksums(directory)
            Manifest(FORMAT, self.columns, kinds, self.card, checksums).write(directory)
            check_replaceable(path)  # A file may have been added during scoring.

    @classmethod
    def load(cls, name: StrPath, backend: Backend = "onnx") -> Model:
        """Load an installed model or a model directory, and verify its checksums."""
        directory = find_model(name)
        manifest = Manifest.read(directory)
        manifest.verify_checksums(directory)
        try:
            tokenizer_json = json.loads((directory / TOKENIZER_FILE).read_bytes())
            tokenizer = TokenizerData.from_json(tokenizer_json)
            annotators = _load_annotators(manifest.annotators, directory, backend)
        except TreestillError:
            raise
        except Exception as error:  # Each library raises its own exception types.
            raise build_corruption_error(directory, f"{error!r:.200}") from error
        return cls(tokenizer, annotators, manifest.card, directory)


def _load_network(directory: Path, backend: Backend) -> Annotator:
    if backend == "torch":
        return _load_torch_network(directory, backend)
    from treestill.runtime.onnx_annotator import OnnxAnnotator

    return OnnxAnnotator(directory)


def _load_torch_network(directory: Path, backend: Backend) -> Annotator:
    with require_extra("train"):
        from treestill.neural.annotator import TorchAnnotator

        annotator = TorchAnnotator.load(directory)
    if backend != "torch":  # A pretrained encoder has no ONNX graph.
        annotator.quantize()
    return annotator


def _load_ensemble(directory: Path, backend: Backend) -> Annotator:
    from treestill.runtime.ensemble import Ensemble

    return Ensemble.load(directory)


def _build_perceptron_loader(module: str, class_name: str) -> Callable[[Path, Backend], Annotator]:
    def load_perceptron(directory: Path, backend: Backend) -> Annotator:
        with require_extra("perceptron"):
            annotator_class = getattr(import_module(f"treestill.perceptron.{module}"), class_name)
        annotator: Annotator = annotator_class.load(directory)
        return annotator

    return load_perceptron


# Each loader imports its dependencies, so that a model pays only for the kinds that it contains.
_LOADERS: dict[str, Callable[[Path, Backend], Annotator]] = {
    "network": _load_network,
    "pretrained": _load_torch_network,
    "ensemble": _load_ensemble,
    "perceptron-tagger": _build_perceptron_loader("taggers", "PerceptronTagger"),
    "perceptron-supertagger": _build_perceptron_loader("taggers", "Supertagger"),
    "perceptron-parser": _build_perceptron_loader("parser", "PerceptronParser"),
}


def _load_annotators(kinds: Sequence[str], directory: Path, backend: Backend) -> list[Annotator]:
    for kind in kinds:
        if kind not in _LOADERS:
            raise TreestillError(
                f"{directory}: unknown annotator kind {kind!r}; expected {', '.join(_LOADERS)}"
            )
    return [_LOADERS[kind](directory / str(index), backend) for index, kind in enumerate(kinds)]


def model_info(name: StrPath) -> JsonObject:
    """Return the directory, format, size, columns and card of a model, after loading it."""
    directory = find_model(name)
    model = Model.load(directory)
    manifest = Manifest.read(directory)
    byte_count = sum((directory / file).stat().st_size for file in manifest.files)
    return {
        "folder": str(directory),
        "format": manifest.format,
        "megabytes": round(byte_count / 1e6, 1),
        "columns": model.columns,
        **model.card,
    }


def copy_model(source: Path, target: Path) -> None:
    """Copy the model directory `source` to `target`, replacing a model that is there."""
    check_replaceable(target)
    with replace_directory(target) as directory:
        for file in Manifest.read(source).files:
            (directory / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / file, directory / file)


def check_replaceable(path: StrPath) -> None:
    """Raise `TreestillError` unless `path` is writable and contains at most a model."""
    directory = Path(path).resolve()
    nearest = next(parent for parent in (directory, *directory.parents) if parent.exists())
    if not nearest.is_dir():
        raise TreestillError(f"{path}: {nearest} is a file; a model needs a directory")
    if not os.access(nearest, os.W_OK):
        raise TreestillError(f"{path}: the directory {nearest} is not writable")
    if nearest != directory:
        return
    try:
        model_files = {directory / file for file in Manifest.read(directory).files}
    except TreestillError:
        model_files = set()
    model_entries = model_files | {parent for file in model_files for parent in file.parents}
    for entry in _walk_content(directory):
        if entry not in model_entries:
            raise TreestillError(
                f"{path}: won't overwrite this directory: "
                f"{entry.relative_to(directory).as_posix()} is not part of a treestill model"
            )


def _walk_content(directory: Path) -> Iterator[Path]:
    for entry in filter(is_content, sorted(directory.iterdir())):
        yield entry
        if entry.is_dir():
            yield from _walk_content(entry)
