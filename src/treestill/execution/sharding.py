"""Resumable parsing of files into a directory of shards, on a Ray cluster."""

import json
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Unpack

from treestill import __version__
from treestill.corpus.outline import SentenceNumbering
from treestill.errors import TreestillError
from treestill.execution.corpus_mapping import apply_to_job
from treestill.execution.input_files import Corpus, open_corpus
from treestill.execution.jobs import iter_jobs
from treestill.execution.options import OUTPUT_FORMATS, CorpusOptions, OutputFormat
from treestill.execution.ray_executor import connect_cluster, map_on_cluster
from treestill.execution.streaming import build_writer
from treestill.io.directories import check_settings_unchanged, lock_directory, read_json, write_json
from treestill.io.streams import (
    STANDARD_STREAM,
    StrPath,
    compute_file_digest,
    is_path,
    to_path_list,
)
from treestill.io.tables import check_format
from treestill.io.validation import check_paths
from treestill.model_format.manifest import Manifest
from treestill.runtime.parser import Parser

JOBS_PER_SHARD = 16
_STATE_FILE = "shards.json"
_DEFAULT_OPTIONS: dict[str, object] = {
    "encoding": "utf-8",
    "text_field": "text",
    "text_input": "text",
}


@dataclass(frozen=True)
class _ShardRecord:
    """A complete shard's size in bytes, and the state of the numbering after it."""

    byte_count: int
    numbering: SentenceNumbering


def parse_on_cluster(
    parser: Parser,
    paths: StrPath | Iterable[StrPath],
    output: StrPath,
    address: str,
    *,
    format: OutputFormat | None = None,
    workers: int | None = None,
    device: str = "cpu",
    escape_formulas: bool = True,
    **options: Unpack[CorpusOptions],
) -> list[Path]:
    """Parse files on a Ray cluster into numbered shards. The same call resumes.

    Joined, CoNLL-U and JSON Lines shards are what `parse_files` writes. Each shard of another
    format is a table with its own header.

    Args:
        parser: A parser whose model was loaded from a directory.
        paths: Regular files or directories.
        output: The directory for the shards.
        address: `auto`, `HOST:PORT`, or `local` to start a cluster.
        format: See `parse_files`. The default is `conllu`.
        workers: The number of CPUs of a `local` cluster.
        device: Where the cluster runs the network: `cpu` or `cuda`.
        escape_formulas: See `parse_files`.
        **options: See `parse_files`.

    Returns:
        The paths of the shards, in order.

    Raises:
        TreestillError: An input is invalid, `output` was started with other inputs or settings,
            or the cluster fails.
    """
    format = format or "conllu"
    check_format(format, OUTPUT_FORMATS)
    sources = to_path_list(paths)
    if output == STANDARD_STREAM:
        raise TreestillError("Ray writes shards; set `output` to a directory", "output")
    if STANDARD_STREAM in sources:
        raise TreestillError("<stdin>: Ray requires regular files, which it can read again")
    check_paths(output_directories=[output])
    directory = Path(output)

    def get_shard_path(index: int) -> Path:
        return directory / f"{index:06}.{format}"

    with open_corpus(sources, scan_metadata=format != "conllu", **options) as corpus:
        jobs = iter_jobs(corpus, parser.tokenizer)
        writer = build_writer(
            format,
            corpus,
            offsets=options.get("offsets", False),
            confidence=options.get("confidence", False),
            escape_formulas=escape_formulas,
        )
        settings = _describe_settings(parser, corpus) | {"output": [format, escape_formulas]}
        initial_state = {"settings": settings, "shards": []}
        with lock_directory(output, _STATE_FILE, initial_state, "a directory of shards"):
            state = read_json(directory / _STATE_FILE)
            check_settings_unchanged(output, settings, state.get("settings", {}))
            records = []
            for index, stored in enumerate(state["shards"]):
                path = get_shard_path(index)
                if not path.is_file() or path.stat().st_size != stored["byte_count"]:
                    break
                numbering = SentenceNumbering(**stored["numbering"])
                records.append(_ShardRecord(stored["byte_count"], numbering))

            chunks = map_on_cluster(
                partial(apply_to_job, writer.encode),
                parser,
                islice(jobs, len(records) * JOBS_PER_SHARD, None),
                connect_cluster(address, device, workers),
                device,
            )
            with closing(chunks):
                for first_chunk in chunks:
                    path = get_shard_path(len(records))
                    numbering = replace(records[-1].numbering) if records else SentenceNumbering()
                    shard = chain([first_chunk], islice(chunks, JOBS_PER_SHARD - 1))
                    writer.write(shard, path, numbering)
                    records.append(_ShardRecord(path.stat().st_size, numbering))
                    state["shards"] = list(map(asdict, records))
                    write_json(directory / _STATE_FILE, state)
    return list(map(get_shard_path, range(len(records))))


def _describe_settings(parser: Parser, corpus: Corpus) -> dict[str, object]:
    """Return everything that determines the content of the shards, as JSON values."""
    if parser.model.directory is None:
        raise TreestillError("the model is not saved; Ray requires a model directory")
    settings = {
        "version": __version__,
        "files": [
            [file.document_name, file.kind, compute_file_digest(file.source)]
            for file in corpus.files
            if is_path(file.source)
        ],
        "options": sorted(
            (name, value)
            for name, value in (_DEFAULT_OPTIONS | dict(corpus.options)).items()
            if value and name != "input"
        ),
        "model": sorted(Manifest.read(parser.model.directory).checksums.items()),
        "abbreviations": sorted(parser.tokenizer.abbreviations),
    }
    return dict(json.loads(json.dumps(settings, default=sorted)))
