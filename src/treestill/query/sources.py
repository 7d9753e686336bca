"""The two kinds of corpus that can be searched: files, and sentences in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import batched, chain, compress
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from treestill.corpus.block import SentenceBlock
from treestill.corpus.chunk import CorpusChunk
from treestill.corpus.document import Document
from treestill.corpus.document_output import iter_output_sentences
from treestill.corpus.outline import DocumentHeader
from treestill.corpus.sentence import Sentence
from treestill.errors import TreestillError
from treestill.execution.corpus_mapping import map_corpus
from treestill.execution.input_files import open_corpus
from treestill.execution.options import CorpusOptions
from treestill.io.streams import STANDARD_STREAM, Destination, Source, is_path
from treestill.io.validation import check_paths

if TYPE_CHECKING:
    from treestill.runtime.parser import Parser

_CHUNK_SENTENCES = 1000

type Sources = Source | Sentence | Document | Iterable[Source] | Iterable[Sentence | Document]


class ChunkResults[Result](NamedTuple):
    """The results of a function for each chunk, and the metadata fields if they were scanned."""

    results: Iterator[Result]
    metadata_fields: Sequence[str]


class SearchCorpus:
    """The sources of a search, with the options for reading them."""

    def __init__(
        self, sources: Sources, parser: Parser | None, workers: int | None, options: CorpusOptions
    ) -> None:
        self.parser, self.workers, self.options = parser, workers, options
        self.files: list[Source] = []
        self.items: Iterable[Sentence | Document] | None = None
        self.was_read = False
        for name in ("confidence", "offsets", "plain_lemmas", "join_particles"):
            if options.get(name) and parser is None:
                raise TreestillError(f"`{name}` requires `model`", (name, "model"))
        is_single = isinstance(sources, Sentence | Document) or is_path(sources)
        entries = cast(
            "Iterable[object]", [sources] if is_single or hasattr(sources, "read") else sources
        )
        iterator = iter(entries)
        first = next(iterator, None)
        if first is None or isinstance(first, Sentence | Document):
            self.is_stream = iterator is entries and first is not None
            self.items = cast(
                "Iterable[Sentence | Document]",
                chain([first], iterator) if self.is_stream else entries,
            )
            if parser is not None and first is not None:
                raise TreestillError("`model` applies to files, but `sources` are already parsed")
        else:
            self.files = cast("list[Source]", [first, *iterator])
            self.is_stream = any(not is_path(f) or f == STANDARD_STREAM for f in self.files)

    @contextmanager
    def map_chunks[Result](
        self,
        function: Callable[[CorpusChunk], Result],
        output: Destination | None = None,
        scan_metadata: bool = False,
    ) -> Iterator[ChunkResults[Result]]:
        """Check the files and `output`, then apply `function` lazily to each chunk in order."""
        if self.was_read and self.is_stream:
            raise TreestillError("`sources` can be read only once; pass paths or a list instead")
        self.was_read = True
        _raise_mmap_threshold()
        if self.items is not None:
            check_paths(outputs=[output])
            chunks: Iterable[CorpusChunk] = _iter_chunks(self.items)
            fields: dict[str, None] = {}
            if scan_metadata:
                chunks = list(chunks)
                for header in chain.from_iterable(chunk.outline.documents for chunk in chunks):
                    fields |= dict.fromkeys(header.metadata)
            yield ChunkResults(map(function, chunks), list(fields))
            return
        with (
            open_corpus(
                self.files,
                outputs=[output],
                conllu_only=self.parser is None,
                scan_metadata=scan_metadata,
                **self.options,
            ) as corpus,
            closing(map_corpus(function, corpus, self.parser, workers=self.workers)) as results,
        ):
            yield ChunkResults(results, corpus.metadata_fields)


def _raise_mmap_threshold() -> None:
    """Make glibc reuse the memory of one chunk's arrays for the next, without page faults.

    Freeing a large allocation raises its dynamic mmap and trim thresholds; see mallopt(3). The
    pages of this one are never touched.
    """
    np.empty(16 << 20, np.uint8)


def _iter_chunks(items: Iterable[Sentence | Document]) -> Iterator[CorpusChunk]:
    header = DocumentHeader(None, {})
    document_starts = {0: header}
    for sentences in batched(iter_output_sentences(items), _CHUNK_SENTENCES, strict=False):
        chunk = CorpusChunk(SentenceBlock.from_sentences(sentences), header, document_starts)
        yield chunk
        header = [header, *compress(chunk.outline.documents, chunk.outline.starts_document)][-1]
        document_starts = {}
