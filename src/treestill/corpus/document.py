"""The result of parsing one text."""

from collections.abc import Iterator, Mapping, Sequence

from treestill.corpus.block import SentenceBlock
from treestill.corpus.chunk import CorpusChunk
from treestill.corpus.conllu import format_sentences
from treestill.corpus.document_output import iter_output_sentences
from treestill.corpus.outline import SentenceNumbering
from treestill.corpus.sentence import Sentence, Word
from treestill.corpus.word_table import WordTable
from treestill.io.formats import Cell
from treestill.io.streams import Destination
from treestill.io.tables import TABLE_FORMATS, TableFormat, check_format

_MAX_DRAWN_SENTENCES = 20


class Document:
    """The sentences of one text. Iterate over it for the sentences.

    Attributes:
        sentences: The sentences, in order.
        id: The document's id, or None.
        text: The string that was parsed, which offsets index, or None for other input.
        metadata: The document's other fields, by name.
    """

    __slots__ = ("id", "metadata", "sentences", "text")

    def __init__(
        self,
        sentences: list[Sentence],
        id: str | None = None,
        text: str | None = None,
        metadata: Mapping[str, object] | None = None,
    ) -> None:
        self.sentences = sentences
        self.id = id
        self.text = text
        self.metadata = dict(metadata) if metadata else {}

    def __len__(self) -> int:
        return len(self.sentences)

    def __iter__(self) -> Iterator[Sentence]:
        return iter(self.sentences)

    def __repr__(self) -> str:
        preview = f", {self.sentences[0].text[:40]!r}" if self.sentences else ""
        return f"Document(sentences={len(self)}, words={sum(map(len, self))}{preview})"

    def _repr_html_(self) -> str:
        sentences = self.sentences[:_MAX_DRAWN_SENTENCES]
        return "".join(f"<div>{sentence._repr_html_()}</div>" for sentence in sentences)

    @property
    def words(self) -> list[Word]:
        """The words of all sentences."""
        return [word for sentence in self.sentences for word in sentence.words]

    def to_conllu(self) -> str:
        """Return the document as CoNLL-U, with its id and metadata as comments."""
        if self.id is None and not self.metadata:
            return format_sentences(self.sentences)
        return format_sentences(list(iter_output_sentences([self])))

    def to_records(
        self, *, offsets: bool | None = None, confidence: bool | None = None
    ) -> list[dict[str, Cell]]:
        """Return a dictionary for each word, with the columns of `treestill convert`.

        The result can be passed to `pandas.DataFrame`.

        Args:
            offsets: Whether to add `start` and `end`. By default, if MISC has `TokenRange`.
            confidence: Whether to add `confidence`. By default, if MISC has `Confidence`.
        """
        chunk = _build_chunk([self])
        misc = "|".join(chunk.block.misc.cells)
        table = WordTable(
            "jsonl",
            _list_metadata_fields(chunk),
            offsets="TokenRange=" in misc if offsets is None else offsets,
            confidence="Confidence=" in misc if confidence is None else confidence,
        )
        return [dict(zip(table.columns, row, strict=True)) for row in table.iter_rows(chunk)]


def write_document_table(
    documents: Sequence[Document],
    output: Destination,
    format: TableFormat = "csv",
    *,
    offsets: bool = False,
    confidence: bool = False,
) -> None:
    """Write `documents` as a table with a row for each word, as `treestill.convert` does."""
    check_format(format, TABLE_FORMATS)
    chunk = _build_chunk(documents)
    table = WordTable(format, _list_metadata_fields(chunk), offsets, confidence)
    table.write([table.encode(chunk)], output, SentenceNumbering())


def _build_chunk(documents: Sequence[Document]) -> CorpusChunk:
    return CorpusChunk(SentenceBlock.from_sentences(list(iter_output_sentences(documents))))


def _list_metadata_fields(chunk: CorpusChunk) -> list[str]:
    headers = chunk.outline.documents
    return list(dict.fromkeys(name for header in headers for name in header.metadata))
