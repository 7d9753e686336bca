"""CoNLL-U output of chunks, whose sentence numbers only the parent process knows."""

from collections.abc import Iterable
from itertools import chain, count
from typing import NamedTuple

from treestill.corpus.chunk import CorpusChunk
from treestill.corpus.conllu import build_comments, encode_block
from treestill.corpus.outline import SentenceNumbering
from treestill.io.atomic_writes import write_atomically
from treestill.io.streams import Destination

_ID_PLACEHOLDER = "\0"
"""Tokenized text cannot contain this: the tokenizer treats it as white space and escapes it."""


class ConlluParts(NamedTuple):
    """A chunk as CoNLL-U, split where sentence numbers are to be inserted."""

    parts: list[bytes]
    sentence_count: int


class ConlluOutput:
    """Workers call `encode` on chunks, and the parent passes the results to `write`."""

    def encode(self, chunk: CorpusChunk) -> ConlluParts:
        """Return `chunk` in the form that `write` takes. Modifies the comments of its block."""
        block = chunk.block
        if not chunk.is_tokenized:
            return ConlluParts([encode_block(block)], len(block))
        for lines in block.comments:
            end = 2 if lines[0] == "# newpar" else 1  # Annotation adds comments after `# text`.
            lines[:end] = build_comments(lines[:end], _ID_PLACEHOLDER)
        for index, header in chunk.document_starts.items():
            block.comments[index][:0] = header.to_comments()
        return ConlluParts(encode_block(block).split(_ID_PLACEHOLDER.encode()), len(block))

    def write(
        self, chunks: Iterable[ConlluParts], output: Destination, numbering: SentenceNumbering
    ) -> None:
        """Write the results of `encode` to `output` atomically, advancing `numbering`."""
        with write_atomically(output) as stream:
            for parts, sentence_count in chunks:
                numbers = map(b"%d".__mod__, count(numbering.sentence_count + 1))
                numbered = zip(parts[:-1], numbers, strict=False)
                stream.write(b"".join([*chain.from_iterable(numbered), parts[-1]]))
                numbering.sentence_count += sentence_count
