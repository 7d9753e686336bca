"""A block of sentences together with the documents that they belong to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from treestill.corpus.block import SentenceBlock
from treestill.corpus.outline import DocumentHeader, Outline, build_outline


@dataclass
class CorpusChunk:
    """Consecutive sentences of a corpus: the unit of work of one worker.

    Attributes:
        block: The sentences.
        inherited: The header of the document that the first sentence continues.
        document_starts: The headers that comments may not state, by the index of the document's
            first sentence.
        is_tokenized: Whether the sentences come from text, and so have no `# newdoc` and
            `# sent_id` comments yet.
    """

    block: SentenceBlock
    inherited: DocumentHeader = field(default_factory=lambda: DocumentHeader(None, {}))
    document_starts: Mapping[int, DocumentHeader] = field(default_factory=dict)
    is_tokenized: bool = False

    @cached_property
    def outline(self) -> Outline:
        """The document, paragraph, id and text of each sentence."""
        return build_outline(self.block.comments, self.document_starts, self.inherited)

    def get_sentence_texts(self) -> list[str]:
        """Return each sentence's `# text` or, without one, its joined tokens."""
        texts = self.outline.texts
        missing = [index for index, text in enumerate(texts) if text is None]
        sentences = iter(self.block.select(missing).to_sentences() if missing else [])
        return [next(sentences).join_tokens() if text is None else text for text in texts]
