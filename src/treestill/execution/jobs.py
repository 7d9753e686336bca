"""Cutting a corpus into jobs of similar size, and turning a job into a chunk of sentences."""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import TYPE_CHECKING, NamedTuple, cast

from treestill.corpus.chunk import CorpusChunk
from treestill.corpus.conllu import parse_conllu_block, split_conllu
from treestill.corpus.outline import DocumentHeader, is_document_key, split_comment
from treestill.corpus.records import RECORD_KINDS
from treestill.execution.input_files import Corpus, InputFile
from treestill.execution.options import LayoutKind
from treestill.runtime.markdown import iter_markdown_blocks
from treestill.runtime.options import ParseOptionArguments, ParseOptions
from treestill.tokenizer import blocks
from treestill.tokenizer.blocks import TextBlock, iter_text_blocks
from treestill.tokenizer.tokenizer import Tokenizer

if TYPE_CHECKING:
    from treestill.runtime.parser import Parser

logger = logging.getLogger(__name__)

_DOCUMENT_OVERHEAD = 16
"""The size in characters that a document adds to a job, so that empty ones fill it too."""

_COMMENT_LINES = re.compile(rb"(?:(?:\xef\xbb\xbf)?(?:#[^\n]*|[ \t]*)\n)*+")


class TextJob(NamedTuple):
    """Short documents or parts of long ones, each with the header of its document."""

    text_blocks: list[TextBlock]
    headers: list[DocumentHeader]
    options: ParseOptions


class ConlluJob(NamedTuple):
    """Whole sentences of one CoNLL-U file, in UTF-8.

    Attributes:
        header: The header of the document that the first sentence continues or, at the start of
            the file, the default for the first document.
    """

    data: bytes
    source: str
    line_number: int
    header: DocumentHeader
    options: ParseOptions


type Job = TextJob | ConlluJob


def iter_jobs(corpus: Corpus, tokenizer: Tokenizer | None) -> Iterator[Job]:
    """Check the options for every file, and return the jobs of `corpus` lazily, in order.

    `tokenizer` can be None only if all files are CoNLL-U.
    """
    kinds = {file.kind: file for file in corpus.files}
    options = {kind: _build_parse_options(corpus, file) for kind, file in kinds.items()}

    def iter_unmerged_jobs() -> Iterator[Job]:
        for file in corpus.files:
            if file.kind == "conllu":
                yield from _iter_conllu_jobs(corpus, file, options[file.kind])
            else:
                assert tokenizer is not None
                yield from _iter_text_jobs(corpus, file, options[file.kind], tokenizer)

    return _merge_text_jobs(iter_unmerged_jobs())


def process_job(parser: Parser | None, job: Job) -> CorpusChunk:
    """Read the sentences of `job` and, with a `parser`, annotate them."""
    if isinstance(job, ConlluJob):
        block = parse_conllu_block(job.data, job.source, job.line_number)
        chunk = CorpusChunk(block, job.header, {0: job.header} if job.line_number == 1 else {})
        if parser is not None:
            block.check_lengths()
    else:
        assert parser is not None
        block, boundaries = parser.read_blocks(job.text_blocks, job.options.input)
        starts = boundaries.tolist()
        document_starts = {
            start: header
            for part, header, start, end in zip(
                job.text_blocks, job.headers, starts, starts[1:], strict=False
            )
            if not part.offset and start < end
        }
        chunk = CorpusChunk(block, job.headers[0], document_starts, is_tokenized=True)
    if parser is not None:
        parser.annotate_block(block, job.options)
    return chunk


def _build_parse_options(corpus: Corpus, file: InputFile) -> ParseOptions:
    names = {field.name for field in fields(ParseOptions)}
    arguments = {name: value for name, value in corpus.options.items() if name in names}
    is_table = file.kind in RECORD_KINDS
    arguments["input"] = corpus.options.get("text_input", "text") if is_table else file.kind
    return ParseOptions(**cast("ParseOptionArguments", arguments))


def _iter_text_jobs(
    corpus: Corpus, file: InputFile, options: ParseOptions, tokenizer: Tokenizer
) -> Iterator[TextJob]:
    """Yield a job for each short document, and for each block of a long one."""
    kind = cast("LayoutKind", options.input)

    def split_document(chunks: Iterable[str]) -> Iterator[TextBlock]:
        if kind == "markdown":
            return iter_markdown_blocks(chunks, file.name)
        return iter_text_blocks(chunks, tokenizer, kind, file.name)

    if file.kind not in RECORD_KINDS:
        header = DocumentHeader.from_values(
            file.document_name if corpus.names_documents else None, {}
        )
        chunks = file.read_text()
        for block in split_document(chunks if file is corpus.files[-1] else _end_in_space(chunks)):
            yield TextJob([block], [header], options)
        return
    empty_count = 0
    for text, header, line_number in file.read_records(corpus.record_fields):
        if not text or text.isspace():
            empty_count += 1
            continue
        text = "".join(_end_in_space([text]))
        is_short = len(text) <= blocks.BLOCK_CHARACTERS
        for block in [TextBlock(text, file.name)] if is_short else split_document([text]):
            located = TextBlock(block.text, file.name, line_number, *block[3:])
            yield TextJob([located], [header], options)
    if empty_count:
        logger.warning("%s: skipped records without text: %d", file.name, empty_count)


def _end_in_space(chunks: Iterable[str]) -> Iterator[str]:
    """UD forbids `SpaceAfter=No` before a new document, so a document's end counts as a space."""
    last_chunk = ""
    for chunk in chunks:
        last_chunk = chunk or last_chunk
        yield chunk
    if not last_chunk[-1:].isspace():
        yield " "


def _merge_text_jobs(jobs: Iterable[Job]) -> Iterator[Job]:
    """Merge consecutive text jobs with the same options, up to the size of one block."""
    merged: TextJob | None = None
    merged_size = 0
    for job in jobs:
        if isinstance(job, ConlluJob):
            if merged is not None:
                yield merged
            merged = None
            yield job
            continue
        metadata_size = sum(map(len, job.headers[0].metadata.values()))
        # Metadata takes memory but almost no time.
        size = len(job.text_blocks[0].text) + metadata_size // 16 + _DOCUMENT_OVERHEAD
        fits = merged_size + size <= blocks.BLOCK_CHARACTERS
        if merged is not None and merged.options is job.options and fits:
            merged.text_blocks.extend(job.text_blocks)
            merged.headers.extend(job.headers)
            merged_size += size
        else:
            if merged is not None:
                yield merged
            merged, merged_size = job, size
    if merged is not None:
        yield merged


def _iter_conllu_jobs(corpus: Corpus, file: InputFile, options: ParseOptions) -> Iterator[Job]:
    header = DocumentHeader.from_values(file.document_name if corpus.names_documents else None, {})
    for data, line_number in split_conllu(file.read_utf8(), file.name):
        yield ConlluJob(data, file.name, line_number, header, options)
        start = _find_last_document(data)
        if start is not None or line_number == 1:
            match = _COMMENT_LINES.match(data, start or 0)
            text = match[0].decode(errors="replace").replace("\ufeff", "") if match else ""
            default_id = header.id if line_number == 1 and not start else None
            header = DocumentHeader.from_comments(text.split("\n"), default_id)


def _find_last_document(data: bytes) -> int | None:
    """Return the offset of the comments of the last sentence that has `# newdoc`, if any."""
    end = len(data)
    while (index := data.rfind(b"newdoc", 0, end)) >= 0:
        end = start = data.rfind(b"\n", 0, index) + 1
        line = data[start : index + 100].partition(b"\n")[0].decode("utf-8-sig", "replace")
        if line.startswith("#") and is_document_key(split_comment(line)[0]):
            while start:
                previous_start = data.rfind(b"\n", 0, start - 1) + 1
                if data[previous_start : previous_start + 1].isdigit():  # A row of a word.
                    break
                start = previous_start
            return start
    return None
