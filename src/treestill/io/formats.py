"""File formats by suffix, and the types that table formats share."""

import os
from collections.abc import Mapping
from pathlib import PurePath
from typing import Literal

type FileKind = Literal["text", "markdown", "conllu", "jsonl", "csv", "tsv", "parquet"]

type Cell = str | int | float | None
type TableSchema = Mapping[str, type]
"""The type of each column of a table, in order: `str`, `int` or `float`."""

COMPRESSION_SUFFIXES = (".gz", ".xz", ".bz2", ".zst")

KINDS_BY_SUFFIX: dict[str, FileKind] = {
    ".txt": "text",
    ".text": "text",
    ".md": "markdown",
    ".markdown": "markdown",
    ".conllu": "conllu",
    ".conll": "conllu",
    ".conllx": "conllu",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
}


def get_file_name(file: object) -> str | None:
    """Return a path as a string, or the name of a file object if it has one."""
    name = file if isinstance(file, str | os.PathLike) else getattr(file, "name", None)
    return os.fsdecode(name) if isinstance(name, str | os.PathLike) else None


def get_format_suffix(file: object) -> str:
    """Return the lowercase suffix before any compression suffix: `.csv` for `A.CSV.gz`."""
    path = PurePath((get_file_name(file) or "").lower())
    return PurePath(path.stem).suffix if path.suffix in COMPRESSION_SUFFIXES else path.suffix


def infer_file_kind(file: object) -> FileKind:
    """Return the kind of a path or file object by its suffix. An unknown suffix gives `text`."""
    return KINDS_BY_SUFFIX.get(get_format_suffix(file), "text")
