"""Lossless, streaming reading and writing of CoNLL-U."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain, pairwise
from operator import attrgetter
from typing import TYPE_CHECKING, cast

import numpy as np

from treestill.arrays import IndexArray
from treestill.corpus.block import SentenceBlock
from treestill.corpus.column import Column
from treestill.corpus.conllu_parsing import FIELDS, parse_conllu_block
from treestill.corpus.document_output import iter_output_sentences
from treestill.corpus.misc import BLANK
from treestill.corpus.sentence import NO_HEAD, Sentence
from treestill.errors import TreestillError
from treestill.io.atomic_writes import write_atomically
from treestill.io.streams import Destination, Source, get_source_name, read_utf8

if TYPE_CHECKING:
    from treestill.corpus.document import Document

__all__ = [
    "FIELDS",
    "MAX_SENTENCE_CHARACTERS",
    "build_comments",
    "encode_block",
    "format_block",
    "format_sentence",
    "format_sentences",
    "iter_conllu_blocks",
    "parse_conllu",
    "parse_conllu_block",
    "read_conllu",
    "read_conllu_blocks",
    "split_conllu",
    "write_conllu",
]

MAX_SENTENCE_CHARACTERS = 10_000_000

_BLOCK_BYTES = 1 << 20
"""Small enough that the cells of a block stay in the processor's cache."""
_WRITE_BATCH_SENTENCES = 500
_FORMAT_SENTENCES = 48
"""Few enough that their rows stay in the processor's cache until they are joined."""
# The last row that a blank line follows: a comment before a blank line belongs to what comes next.
_LAST_SENTENCE_END = re.compile(rb".*^\d[^\n]*\n[^\S\n]*\n", re.DOTALL | re.MULTILINE)

_COMMENT = re.compile(r"#[^\r\n]*")
_TEXT_RULE = re.compile(r"[^\t\r\n]+"), "a non-empty string without tabs or line breaks"
_LABEL_RULE = re.compile(r"\S+"), "a non-empty string without white space"
_CELL_RULES = {
    "form": (re.compile(r"(?!\s*$)[^\t\r\n]+"), "a non-blank string without tabs or line breaks"),
    "lemma": _TEXT_RULE,
    "upos": _LABEL_RULE,
    "xpos": _TEXT_RULE,
    "feats": _LABEL_RULE,
    "deprel": _LABEL_RULE,
    "deps": (re.compile(r"_|[0-9.]+:[^\t\r\n]*"), "_ or head:relation pairs"),
    "misc": _TEXT_RULE,
}
"""For each string column, the pattern of the cells that the reader accepts, and its description."""


def read_conllu(path: Source, encoding: str = "utf-8") -> Iterator[Sentence]:
    """Yield the sentences of a CoNLL-U file, reading it incrementally.

    Confidences and offsets are restored from `Confidence` and `TokenRange` in MISC.

    Args:
        path: A path, `-` for standard input, or a text or binary file object. A file is
            decompressed according to its suffix.
        encoding: The file's encoding.

    Raises:
        TreestillError: If the file is not valid CoNLL-U. The message names the file and line.
    """
    for block in read_conllu_blocks(path, encoding):
        yield from block.to_sentences()


def read_conllu_blocks(path: Source, encoding: str = "utf-8") -> Iterator[SentenceBlock]:
    """Yield the sentences of a CoNLL-U file in non-empty blocks of bounded size."""
    source = get_source_name(path)
    for data, line in split_conllu(read_utf8(path, encoding), source):
        if block := parse_conllu_block(data, source, line):
            yield block


def split_conllu(
    chunks: Iterable[bytes], source: str, block_bytes: int = _BLOCK_BYTES
) -> Iterator[tuple[bytes, int]]:
    """Regroup `chunks` of CoNLL-U in UTF-8 into runs of whole sentences, with LF as line ending.

    Yields:
        Each run, and the number of its first line.
    """
    buffer, line, target_size = bytearray(), 1, block_bytes
    for chunk in _normalize_newlines(chunks):
        buffer += chunk
        if len(buffer) < target_size:
            continue
        if complete := _LAST_SENTENCE_END.match(buffer):
            data = complete[0]
            del buffer[: len(data)]
            yield data, line
            line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        elif len(buffer.decode("utf-8", "ignore")) > MAX_SENTENCE_CHARACTERS:
            raise TreestillError(
                f"{source}:{line}: no sentence ends within {MAX_SENTENCE_CHARACTERS:,} characters"
            )
        target_size = len(buffer) + max(block_bytes, len(buffer) // 2)
    yield bytes(buffer), line


def _normalize_newlines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    follows_cr = False
    for chunk in filter(None, chunks):
        data = chunk.removeprefix(b"\n") if follows_cr else chunk
        follows_cr = chunk.endswith(b"\r")
        yield data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def iter_conllu_blocks(
    pieces: Iterator[str], source: str, block_characters: int = _BLOCK_BYTES
) -> Iterator[tuple[str, int]]:
    """Apply `split_conllu` to text that is already decoded. Files are faster to split as bytes."""
    chunks = (piece.encode("utf-8", "surrogatepass") for piece in pieces)
    for data, line in split_conllu(chunks, source, block_characters):
        yield data.decode("utf-8", "surrogatepass"), line


def parse_conllu(text: str, source: str = "input", first_line: int = 1) -> Iterator[Sentence]:
    """Yield the sentences of CoNLL-U `text`. Errors name `source` and the line."""
    yield from parse_conllu_block(text, source, first_line).to_sentences()


def build_comments(
    comments: Sequence[str], sentence_id: int | str, document_comments: Sequence[str] = ()
) -> list[str]:
    """Return the comments of a tokenized sentence in their standard order.

    Args:
        comments: The tokenizer's comments: `# text`, optionally after `# newpar`.
        sentence_id: The value of `# sent_id`.
        document_comments: `# newdoc` and any metadata, for the first sentence of a document.
    """
    return [*document_comments, *comments[:-1], f"# sent_id = {sentence_id}", *comments[-1:]]


def _format_numbers(numbers: IndexArray, template: str = "{}") -> Column:
    """Return the column of ids or heads `numbers`, each formatted by `template`."""
    first = int(numbers.min(initial=0))
    cells = (BLANK if n == NO_HEAD else n for n in range(first, int(numbers.max(initial=0)) + 1))
    return Column.from_ids(numbers - first, list(map(template.format, cells)))


def _build_row_parts(block: SentenceBlock) -> list[Column]:
    """Return columns whose concatenated cells are the words' rows, with tabs and newlines.

    The cost of a row is that of its parts, so fields with few distinct values are joined first.
    """
    tags = block.upos.join("\t", block.xpos).join("\t", block.feats)
    last_fields = block.deprel.join("\t", block.deps).join("\t", block.misc)
    return [
        _format_numbers(block.positions + 1, "{}\t"),
        Column.from_ids(block.form.ids, block.form.values + "\t"),
        block.lemma,
        Column.from_ids(tags.ids, "\t" + tags.values + "\t"),
        _format_numbers(block.head).join(
            "\t", Column.from_ids(last_fields.ids, last_fields.values + "\n")
        ),
    ]


def _format_range(block: SentenceBlock, row_parts: Sequence[Column], first_sentence: int) -> str:
    """Return `_FORMAT_SENTENCES` sentences of `block`, from `first_sentence` on, as CoNLL-U."""
    boundaries = block.boundaries[first_sentence : first_sentence + _FORMAT_SENTENCES + 1]
    first_word, end_word, row_size = int(boundaries[0]), int(boundaries[-1]), len(row_parts)
    parts = [""] * ((end_word - first_word) * row_size)
    for index, column in enumerate(row_parts):
        parts[index::row_size] = column.slice_cells(first_word, end_word)
    spans = pairwise(((boundaries - first_word) * row_size).tolist())
    for index, (start, end) in enumerate(spans, first_sentence):
        for first, last, form, misc, annotation in block.multiwords.get(index, ()):
            part = start + (first - 1) * row_size
            parts[part] = f"{first}-{last}\t{form}\t{annotation}\t{misc}\n{parts[part]}"
        leading_lines = block.comments[index][:]
        for preceding_id, row in block.empty_nodes.get(index, ()):
            if preceding_id:
                parts[start + preceding_id * row_size - 1] += row + "\n"
            else:
                leading_lines.append(row)
        leading_lines.append(parts[start])
        parts[start] = "\n".join(leading_lines)
        parts[end - 1] += "\n"
    return "".join(parts)


def _format_ranges(block: SentenceBlock) -> Iterator[str]:
    row_parts = _build_row_parts(block)
    for start in range(0, len(block), _FORMAT_SENTENCES):
        yield _format_range(block, row_parts, start)


def format_block(block: SentenceBlock) -> str:
    """Return `block` as CoNLL-U, without validating its cells."""
    return "".join(_format_ranges(block))


def encode_block(block: SentenceBlock) -> bytes:
    """Return `format_block(block)` in UTF-8, without building that large string."""
    return b"".join(map(str.encode, _format_ranges(block)))


def format_sentences(sentences: Sequence[Sentence]) -> str:
    """Return `sentences` as CoNLL-U.

    Raises:
        TreestillError: If a sentence has been edited so that it could not be read back.
    """
    if not _are_writable(sentences):
        for sentence in sentences:
            _check_writable(sentence)
    return format_block(SentenceBlock.from_sentences(sentences))


def _are_writable(sentences: Sequence[Sentence]) -> bool:
    """Do what `_check_writable` does, much faster, without locating the error."""

    def flatten(name: str) -> Iterator[str]:
        return chain.from_iterable(map(attrgetter(name), sentences))

    try:
        for name, (pattern, _) in _CELL_RULES.items():
            if not all(map(pattern.fullmatch, set(flatten(name)))):
                return False
        return (
            all(map(_COMMENT.fullmatch, flatten("comments")))
            and set(map(type, flatten("head"))) <= {int}
            and all(s.head and min(s.head) >= NO_HEAD and max(s.head) <= len(s) for s in sentences)
        )
    except TypeError:  # a cell that is not a string
        return False


def _check_writable(sentence: Sentence) -> None:
    if not sentence.form:
        raise sentence.build_error("a sentence without words can't be written")
    for comment in sentence.comments:
        if not (isinstance(comment, str) and _COMMENT.fullmatch(comment)):
            raise sentence.build_error(
                f"invalid comment {comment!r:.60}: expected one line that starts with #"
            )
    for word_id, head in enumerate(sentence.head, 1):
        if not (isinstance(head, int | np.integer) and NO_HEAD <= head <= len(sentence)):
            raise sentence.build_error(
                f"`head` of word {word_id} is {head!r}; expected an integer from 0 to "
                f"{len(sentence)}, or -1 for a blank",
                word_id,
            )
    for name, (pattern, expected) in _CELL_RULES.items():
        for word_id, cell in enumerate(getattr(sentence, name), 1):
            if not (isinstance(cell, str) and pattern.fullmatch(cell)):
                raise sentence.build_error(
                    f"`{name}` of word {word_id} is {cell!r:.60}; expected {expected}", word_id
                )


def format_sentence(sentence: Sentence) -> str:
    """Return `sentence` as CoNLL-U, including the blank line that ends it."""
    return format_sentences([sentence])


def write_conllu(sentences: Iterable[Sentence | Document], path: Destination) -> None:
    """Write sentences or documents as CoNLL-U. A file is replaced only once it is complete.

    Args:
        sentences: Sentences, which are written as they are, or documents. A document starts with
            `# newdoc` and its metadata, and its automatic sentence ids are made unique.
        path: A path, `-` for standard output, or a text or binary file object. A file is
            compressed according to its suffix.

    Raises:
        TreestillError: If a sentence has a head, cell or comment that CoNLL-U can't represent.
    """
    is_document = hasattr(sentences, "metadata")
    items = [cast("Document", sentences)] if is_document else sentences
    with write_atomically(path) as stream:
        for batch in batched(iter_output_sentences(items), _WRITE_BATCH_SENTENCES, strict=False):
            stream.write(format_sentences(batch).encode())
