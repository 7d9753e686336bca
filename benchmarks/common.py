"""Shared by the benchmarks: treebank paths, a test server, result files and Markdown tables."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import treestill

RESULTS_DIRECTORY = Path(os.environ.get("RESULTS") or Path(__file__).parent / "results")
DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"

type Row = Mapping[str, str | float]
"""The cells of a table row, by column heading."""


class Splits(NamedTuple):
    """The CoNLL-U files of a treebank."""

    train: Path
    dev: Path
    test: Path


def get_splits(treebank: Path) -> Splits:
    """Return the files in the directory `treebank`."""
    return Splits(*(treebank / f"{split}.conllu" for split in Splits._fields))


def parse_gold_tokens(model: str | Path, gold: Path) -> list[treestill.Sentence]:
    """Return the sentences of `gold`, with the annotation and confidences of `model`."""
    sentences = [sentence.copy(()) for sentence in treestill.read_conllu(gold)]
    treestill.Model.load(model).annotate(sentences, confidence=True)
    return sentences


@contextmanager
def serving(model: str) -> Iterator[tuple[int, int]]:
    """Run a server for `model` on loopback, and yield its process id and port."""
    command = [sys.executable, "-m", "treestill", "serve", "-m", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        try:
            yield server.pid, int(server.stderr.readline().rpartition(":")[2])
        finally:
            server.terminate()


def read_results(benchmark: str) -> dict[str, Any]:
    """Return the recorded results of `benchmark`, by key."""
    path = RESULTS_DIRECTORY / f"{benchmark}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def save_result(benchmark: str, key: str, result: object) -> None:
    """Store `result` under `key` in the file of `benchmark`, and keep the other keys."""
    results = read_results(benchmark) | {key: result}
    RESULTS_DIRECTORY.mkdir(exist_ok=True)
    (RESULTS_DIRECTORY / f"{benchmark}.json").write_text(json.dumps(results, indent=1) + "\n")


def record(benchmark: str, key: str, result: object) -> None:
    """Call `save_result`, and print the result."""
    save_result(benchmark, key, result)
    print(key, json.dumps(result), flush=True)


def format_table(rows: Sequence[Row]) -> str:
    """Return a Markdown table, with numeric columns aligned to the right."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    alignments = [
        "---" if any(isinstance(row.get(heading), str) for row in rows) else "---:"
        for heading in headings
    ]
    body = [[_format_cell(row.get(heading, "")) for heading in headings] for row in rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (headings, alignments, *body))


def _format_cell(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"


def write_page_block(page_name: str, marker: str, content: str) -> None:
    """Replace the text between `<!-- marker -->` and `<!-- end -->` in a page of the manual."""
    page = DOCS_DIRECTORY / page_name
    start, end = f"<!-- {marker} -->", "<!-- end -->"
    block = re.compile(f"{re.escape(start)}.*?{end}", re.DOTALL)
    text, count = block.subn(lambda _: f"{start}\n\n{content}\n{end}", page.read_text("utf-8"))
    if count != 1:
        raise ValueError(f"{page} has {count} blocks with the marker {marker!r}; expected 1")
    page.write_text(text, "utf-8")
