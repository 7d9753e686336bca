"""Parsing and conversion from files to a file, on all cores and in bounded memory."""

from collections.abc import Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Protocol, Unpack, cast

from treestill.corpus.chunk import CorpusChunk
from treestill.corpus.conllu_output import ConlluOutput
from treestill.corpus.outline import SentenceNumbering
from treestill.corpus.sentence import COLUMNS
from treestill.corpus.word_table import WordTable
from treestill.errors import TreestillError
from treestill.execution.corpus_mapping import map_corpus
from treestill.execution.input_files import Corpus, open_corpus
from treestill.execution.options import OUTPUT_FORMATS, CorpusOptions, OutputFormat
from treestill.io.formats import get_format_suffix, infer_file_kind
from treestill.io.streams import STANDARD_STREAM, Destination, Source, is_path, to_source_list
from treestill.io.tables import check_format
from treestill.io.validation import check_paths, get_destination_name, is_standard_output
from treestill.runtime.options import ParseOptions

if TYPE_CHECKING:
    from treestill.runtime.parser import Parser

_SPREADSHEET_SUFFIXES = (".ods", ".xls", ".xlsx")


class ChunkWriter[Encoded](Protocol):
    """An output format, split into the work of the workers and that of the parent."""

    def encode(self, chunk: CorpusChunk) -> Encoded:
        """Encode `chunk` as far as is possible without the chunks before it."""

    def write(
        self, chunks: Iterable[Encoded], output: Destination, numbering: SentenceNumbering
    ) -> None:
        """Write consecutive encoded chunks to `output`."""


def parse_files(
    parser: Parser,
    paths: Source | Iterable[Source],
    output: Destination = STANDARD_STREAM,
    *,
    format: OutputFormat | None = None,
    workers: int | None = None,
    escape_formulas: bool = True,
    **options: Unpack[CorpusOptions],
) -> None:
    """Parse files into one CoNLL-U file or table, which appears only when it is complete.

    Args:
        parser: The result of `treestill.load`.
        paths: Files, directories, file objects, or `-` for standard input.
        output: A file, a file object, or `-` for standard output. It cannot be an input, except
            that `keep="all"` can fill the blanks of a single CoNLL-U file in place.
        format: `conllu`, or a table with a row for each word: `csv`, `tsv`, `jsonl` or `parquet`.
            By default the suffix of `output` decides, and any other suffix gives `conllu`.
        workers: The number of cores to use. None means all.
        escape_formulas: Whether CSV and TSV put an apostrophe before a cell that a spreadsheet
            would evaluate.
        **options: Any of the following, and the options of `Parser.__call__`.

    Keyword Args:
        input: `text`, `paragraphs`, `lines`, `tokens`, `markdown`, `conllu`, `jsonl`, `csv` or
            `tsv`. By default each file's suffix or content decides.
        encoding: The encoding of the input files. The default is UTF-8.
        text_field: The field of a JSON Lines, CSV or TSV record that holds its text.
        id_field: The field that holds its id. All other fields are metadata.
        text_input: How the text of a record is read: `text`, `paragraphs`, `lines`, `tokens` or
            `markdown`.

    Raises:
        TreestillError: An option or an input is invalid, or `output` cannot be written.
    """
    format = resolve_output_format(output, format, default="conllu")
    sources = to_source_list(paths)
    kept_columns = ParseOptions(input="conllu", keep=options.get("keep", ())).keep
    can_replace_input = (
        len(kept_columns) == len(COLUMNS)
        and format == "conllu"
        and is_path(output)
        and not is_standard_output(output)
    )
    check_paths(outputs=[output])
    with open_corpus(
        sources,
        outputs=[] if can_replace_input else [output],
        scan_metadata=format != "conllu",
        **options,
    ) as corpus:
        if can_replace_input and len(corpus.files) > 1:
            check_paths([file.source for file in corpus.files], [output])
        writer = build_writer(
            format,
            corpus,
            offsets=options.get("offsets", False),
            confidence=options.get("confidence", False),
            escape_formulas=escape_formulas,
        )
        with closing(map_corpus(writer.encode, corpus, parser, workers=workers)) as chunks:
            writer.write(chunks, output, SentenceNumbering())


def convert(
    paths: Source | Iterable[Source],
    output: Destination = STANDARD_STREAM,
    *,
    format: OutputFormat | None = None,
    offsets: bool = False,
    confidence: bool = False,
    escape_formulas: bool = True,
    encoding: str = "utf-8",
    workers: int | None = None,
) -> None:
    """Convert CoNLL-U files into one table with a row for each word.

    Args:
        paths: Files, directories, file objects, or `-` for standard input.
        output: A file, a file object, or `-` for standard output.
        format: `csv`, `tsv`, `jsonl`, `parquet`, or `conllu` to join the files. By default the
            suffix of `output` decides, and any other suffix gives `csv`.
        offsets: Add the columns `start` and `end`, from `TokenRange` in MISC.
        confidence: Add the column `confidence`, from `Confidence` in MISC.
        escape_formulas: See `parse_files`.
        encoding: The encoding of the input files.
        workers: The number of cores to use. None means all.

    Raises:
        TreestillError: An input is not valid CoNLL-U, or `output` cannot be written.
    """
    format = resolve_output_format(output, format, default="csv")
    with open_corpus(
        paths,
        outputs=[output],
        conllu_only=True,
        scan_metadata=format != "conllu",
        encoding=encoding,
    ) as corpus:
        writer = build_writer(
            format, corpus, offsets=offsets, confidence=confidence, escape_formulas=escape_formulas
        )
        with closing(map_corpus(writer.encode, corpus, workers=workers)) as chunks:
            writer.write(chunks, output, SentenceNumbering())


def resolve_output_format(
    output: Destination, format: OutputFormat | None, default: OutputFormat
) -> OutputFormat:
    """Return `format` if it is given, else the format that `output` names, else `default`."""
    if format is not None:
        check_format(format, OUTPUT_FORMATS)
        return format
    if get_format_suffix(output) in _SPREADSHEET_SUFFIXES:
        raise TreestillError(
            f"{get_destination_name(output)}: workbooks are not supported; spreadsheets open .csv"
        )
    kind = infer_file_kind(output)
    return kind if kind in OUTPUT_FORMATS else default


def build_writer(
    format: OutputFormat, corpus: Corpus, *, offsets: bool, confidence: bool, escape_formulas: bool
) -> ChunkWriter[object]:
    """Return the writer of `format`. A table requires that `corpus` was scanned for metadata."""
    writer = (
        ConlluOutput()
        if format == "conllu"
        else WordTable(format, corpus.metadata_fields, offsets, confidence, escape_formulas)
    )
    return cast("ChunkWriter[object]", writer)
