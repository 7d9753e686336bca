"""The schema of `model.json`, which lists a model's annotators, card and files."""

import json
import os
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self, TypedDict, cast

from treestill.errors import TreestillError
from treestill.io.atomic_writes import write_atomically

FORMAT = 4
MANIFEST_FILE = "model.json"

type MetricScores = dict[str, float]
"""F1 in percent, by metric name."""


class ModelCard(TypedDict, total=False):
    """A model's provenance, and its scores on gold tokens by data split."""

    language: str | None
    licence: str | None
    credits: str | None
    training: dict[str, object]
    scores: dict[str, MetricScores]


@dataclass(frozen=True)
class Manifest:
    """The content of `model.json`.

    Attributes:
        format: The version of the model format.
        columns: The CoNLL-U columns that the model predicts.
        annotators: The kind of each annotator. Annotator `i` is in the subdirectory `i`.
        card: The model card.
        checksums: The CRC-32 of every other file, by relative POSIX path.
    """

    format: int
    columns: list[str]
    annotators: list[str]
    card: ModelCard
    checksums: dict[str, int]

    @classmethod
    def from_json(cls, data: object, path: Path) -> Self:
        """Validate the parsed content of the manifest file at `path`."""
        match data:
            case {"format": int(version)} if version > FORMAT:
                raise TreestillError(
                    f"{path}: the model has format {version}, and this release reads up to "
                    f"{FORMAT}; install a newer treestill"
                )
            case {
                "format": int(version),
                "columns": list(columns),
                "annotators": list(annotators),
                "card": card,
                "checksums": dict(checksums),
            } if version >= 1 and type(card) is dict:
                if any(".." in file or os.path.isabs(file) for file in checksums):
                    raise build_corruption_error(path, "it lists a file outside its directory")
                return cls(version, columns, annotators, cast(ModelCard, card), checksums)
        raise build_corruption_error(path, "this is not a treestill manifest")

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the manifest of the model in `directory`."""
        path = directory / MANIFEST_FILE
        try:
            data = json.loads(path.read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise build_corruption_error(path, str(error)) from None
        return cls.from_json(data, path)

    def write(self, directory: Path) -> None:
        """Write the manifest of the model in `directory` atomically."""
        text = json.dumps(asdict(self), indent=2, ensure_ascii=False) + "\n"
        with write_atomically(directory / MANIFEST_FILE) as stream:
            stream.write(text.encode(errors="backslashreplace"))

    @property
    def files(self) -> list[str]:
        """The relative paths of all files of the model, including the manifest."""
        return [*self.checksums, MANIFEST_FILE]

    def verify_checksums(self, directory: Path) -> None:
        """Raise `TreestillError` if a file of the model in `directory` is missing or modified."""
        for file, checksum in self.checksums.items():
            if not (directory / file).is_file():
                raise build_corruption_error(directory / file, "this file is missing")
            if _compute_checksum(directory / file) != checksum:
                raise build_corruption_error(directory / file, "this file has changed")


def build_corruption_error(path: Path, cause: str) -> TreestillError:
    """Return the error for a model whose file or directory `path` cannot be read."""
    return TreestillError(f"{path}: the model is damaged: {cause}")


def compute_checksums(directory: Path) -> dict[str, int]:
    """Return the CRC-32 of each file under `directory`, by relative POSIX path."""
    paths = (path for path in directory.rglob("*") if path.is_file())
    files = sorted(path.relative_to(directory).as_posix() for path in paths)
    return {file: _compute_checksum(directory / file) for file in files}


def _compute_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as stream:
        while data := stream.read(1 << 20):
            checksum = zlib.crc32(data, checksum)
    return checksum
