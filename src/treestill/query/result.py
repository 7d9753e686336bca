"""`treestill.search` and its result."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Unpack, get_args

from treestill.corpus.conllu import write_conllu
from treestill.corpus.outline import SentenceNumbering
from treestill.errors import TreestillError
from treestill.execution.options import CorpusOptions
from treestill.execution.streaming import resolve_output_format
from treestill.io.atomic_writes import write_atomically
from treestill.io.formats import Cell, TableSchema, get_format_suffix, infer_file_kind
from treestill.io.streams import STANDARD_STREAM, Destination, StrPath, read_text
from treestill.io.tables import check_format, write_table
from treestill.io.validation import check_paths
from treestill.query import rendering
from treestill.query.chunk_search import (
    MatchedSentences,
    Selection,
    Statistics,
    count_matches,
    select_sentences,
)
from treestill.query.counts import CountRow, Group, build_count_columns, build_count_rows
from treestill.query.formats import SearchFormat
from treestill.query.grammar import parse_keys, parse_request
from treestill.query.match import Match
from treestill.query.matcher import Matcher
from treestill.query.output import build_match_columns, iter_match_rows, iter_matched_sentences
from treestill.query.sources import SearchCorpus, Sources

if TYPE_CHECKING:
    from treestill.runtime.parser import Parser

logger = logging.getLogger(__name__)

_MAX_REQUEST_CHARACTERS = 10_000_000


def search(
    request: StrPath,
    sources: Sources = STANDARD_STREAM,
    model: Parser | StrPath | None = None,
    *,
    workers: int | None = None,
    **options: Unpack[CorpusOptions],
) -> SearchResult:
    """Search a corpus for the matches of a request in Grew's syntax.

    The request is parsed now. The corpus is read when the result is used.

    Args:
        request: A request such as `pattern { V -[obj]-> O }`. A path, or a string without `{`,
            names a UTF-8 file that holds one.
        sources: Files, directories, file objects or `-` for standard input; or parsed sentences
            and documents.
        model: A `Parser`, or the name of a model, that parses the files. Without one, they must
            be CoNLL-U.
        workers: The number of cores to use on files. None means all.
        **options: How the files are read and parsed; see `parse_files`.

    Raises:
        TreestillError: The request is invalid or unsupported. The message has its line and column.
    """
    if isinstance(request, str) and "{" in request:
        request_path, matcher = None, Matcher(parse_request(request))
    else:
        request_path = request
        matcher = Matcher(parse_request(_read_request(request), os.fspath(request)))
    if isinstance(model, str | os.PathLike):
        from treestill.runtime.parser import load

        model = load(model)
    return SearchResult(matcher, SearchCorpus(sources, model, workers, options), request_path)


def _read_request(path: StrPath) -> str:
    if not os.path.exists(path):
        raise TreestillError(
            f"`request` is {os.fspath(path)!r:.80}, which is no file; "
            "expected a file or a request such as 'pattern { V -[obj]-> O }'",
            "request",
        )
    text = ""
    for chunk in read_text(path):
        text += chunk
        if len(text) > _MAX_REQUEST_CHARACTERS:
            raise TreestillError(
                f"{path}: expected a request of at most {_MAX_REQUEST_CHARACTERS:,} characters"
            )
    return text.removeprefix("\ufeff")


class SearchResult:
    """The matches of a request in a corpus. Iterate over it for `Match` objects, in corpus order.

    Each use reads the corpus again, in bounded memory.
    """

    def __init__(
        self, matcher: Matcher, corpus: SearchCorpus, request_path: StrPath | None = None
    ) -> None:
        self._matcher = matcher
        self._corpus = corpus
        self._request_path = request_path

    def __repr__(self) -> str:
        return f"SearchResult({self._matcher.request.text!r})"

    def __iter__(self) -> Iterator[Match]:
        with self._corpus.map_chunks(partial(select_sentences, self._matcher)) as (results, _):
            yield from self._iter_matches(results)

    def count(self, keys: str | Iterable[str]) -> list[dict[str, Cell]]:
        """Count the matches by group, the most frequent group first.

        Args:
            keys: Keys such as `V.lemma`, `e.label`, `S#V#O` or `meta.genre`, as a list or
                separated by commas.

        Returns:
            For each group, its value of each key (None if undefined) and its `count`. Two keys
            add `log_likelihood` and `pmi`. The result can be passed to `pandas.DataFrame`.
        """
        columns, rows, _ = self._count_groups(keys)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def write(
        self,
        output: Destination = STANDARD_STREAM,
        *,
        format: SearchFormat | None = None,
        count: str | Iterable[str] | None = None,
        limit: int | None = None,
        escape_formulas: bool = True,
    ) -> None:
        """Write the matches or their counts. A file appears only when it is complete.

        Args:
            output: A file, a file object, or `-` for standard output.
            format: `text` (a concordance), `conllu` (the matched sentences), `html` (trees), or a
                table: `csv`, `tsv`, `jsonl` or `parquet`. By default the suffix of `output`
                decides, and any other suffix gives `text`.
            count: The keys of `count`, to write a row for each group and not for each match.
            limit: The largest number of matches, groups or CoNLL-U sentences to write.
            escape_formulas: See `parse_files`.

        Raises:
            TreestillError: An option or an input is invalid, or `output` cannot be written.
        """
        format = _resolve_format(output, format)
        if limit is not None and limit < 1:
            raise TreestillError(f"`limit` is {limit}; expected at least 1", "limit")
        check_paths([self._request_path], [output])
        if count is None:
            self._write_matches(output, format, limit, escape_formulas)
        else:
            self._write_counts(output, format, count, limit, escape_formulas)

    def _write_matches(
        self, output: Destination, format: SearchFormat, limit: int | None, escape_formulas: bool
    ) -> None:
        request = self._matcher.request
        is_table = format not in ("text", "conllu", "html")
        function = partial(select_sentences, self._matcher)
        with self._corpus.map_chunks(function, output, is_table) as (results, metadata_fields):
            matches = islice(self._iter_matches(results), limit)
            match format:
                case "conllu":
                    write_conllu(
                        islice(iter_matched_sentences(_assign_ids(results)), limit), output
                    )
                case "text":
                    _write_pieces(output, rendering.render_concordance(matches, _use_color(output)))
                case "html":
                    _write_pieces(output, rendering.render_match_page(request, matches))
                case _:
                    columns = build_match_columns(request.pattern.nodes, metadata_fields)
                    rows = iter_match_rows(matches, metadata_fields)
                    write_table(output, columns, rows, format, escape_formulas)

    def _write_counts(
        self,
        output: Destination,
        format: SearchFormat,
        keys: str | Iterable[str],
        limit: int | None,
        escape_formulas: bool,
    ) -> None:
        if format == "conllu":
            raise TreestillError(
                "`count` cannot be written as CoNLL-U; expected a table, text or html as `format`",
                ("count", "format"),
            )
        columns, rows, key_count = self._count_groups(keys, output)
        rows = rows[:limit]
        if format == "text":
            _write_pieces(output, rendering.render_count_text(list(columns), rows, key_count))
        elif format == "html":
            request = self._matcher.request
            _write_pieces(
                output, rendering.render_count_page(request, list(columns), rows, key_count)
            )
        else:
            write_table(output, columns, rows, format, escape_formulas)

    def _count_groups(
        self, keys: str | Iterable[str], output: Destination | None = None
    ) -> tuple[TableSchema, list[CountRow], int]:
        """Return the columns and rows of the table of counts, and the number of keys."""
        text = keys if isinstance(keys, str) else ",".join(keys)
        expressions = parse_keys(text, self._matcher.request)
        function = partial(count_matches, self._matcher, list(expressions.values()))
        counts: Counter[Group] = Counter()
        with self._corpus.map_chunks(function, output) as (results, _):
            for chunk_counts in _log_statistics(results):
                counts.update(chunk_counts)
        return build_count_columns(expressions), build_count_rows(counts), len(expressions)

    def _iter_matches(self, results: Iterable[tuple[Selection, Statistics]]) -> Iterator[Match]:
        for sentences in _assign_ids(results):
            yield from sentences.iter_matches(self._matcher)


def _assign_ids(results: Iterable[tuple[Selection, Statistics]]) -> Iterator[MatchedSentences]:
    numbering = SentenceNumbering()
    for selection in _log_statistics(results):
        if (sentences := selection.assign_ids(numbering)).block:
            yield sentences


def _log_statistics[Result](results: Iterable[tuple[Result, Statistics]]) -> Iterator[Result]:
    """Yield each chunk's result, and log the totals after the last."""
    total = Statistics()
    for result, statistics in results:
        total.add(statistics)
        yield result
    for name in sorted(total.tested_features - total.defined_features):
        logger.warning("warning: %s is undefined wherever it was tested or counted", name)
    logger.info(f"matches: {total.match_count:,}; sentences searched: {total.sentence_count:,}")


def _resolve_format(output: Destination, format: SearchFormat | None) -> SearchFormat:
    if format is not None:
        check_format(format, get_args(SearchFormat))
        return format
    if get_format_suffix(output) in (".html", ".htm"):
        return "html"
    data_format = resolve_output_format(output, None, default="csv")
    return data_format if data_format == infer_file_kind(output) else "text"


def _use_color(output: Destination) -> bool:
    is_terminal = output == STANDARD_STREAM and sys.stdout is not None and sys.stdout.isatty()
    return is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _write_pieces(output: Destination, pieces: Iterable[str]) -> None:
    with write_atomically(output) as stream:
        for piece in pieces:
            stream.write(piece.encode(errors="replace"))
