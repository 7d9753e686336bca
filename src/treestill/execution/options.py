"""The options for reading and parsing files."""

from collections.abc import Collection
from typing import Literal, TypedDict, get_args

LayoutKind = Literal["text", "paragraphs", "lines", "tokens", "markdown"]
"""How one document's text is laid out."""

FileInputKind = Literal[LayoutKind, "conllu", "jsonl", "csv", "tsv"]
OutputFormat = Literal["conllu", "csv", "tsv", "jsonl", "parquet"]

LAYOUT_KINDS: tuple[LayoutKind, ...] = get_args(LayoutKind)
FILE_INPUT_KINDS: tuple[FileInputKind, ...] = get_args(FileInputKind)
OUTPUT_FORMATS: tuple[OutputFormat, ...] = get_args(OutputFormat)


class CorpusOptions(TypedDict, total=False):
    """The keyword arguments that say how files are read and parsed. See `parse_files`."""

    input: FileInputKind | None
    encoding: str
    text_field: str
    id_field: str | None
    text_input: LayoutKind
    keep: str | Collection[str]
    confidence: bool
    offsets: bool
    plain_lemmas: bool
    join_particles: bool
    soft_targets: bool
