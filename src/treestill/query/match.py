"""One match of a request."""

from collections.abc import Mapping
from dataclasses import dataclass

from treestill.corpus.sentence import Sentence, Word


@dataclass(frozen=True, slots=True)
class Match:
    """The words that the nodes of a pattern match in one sentence.

    Attributes:
        sentence: The sentence. All its matches share this object.
        ids: For the name of each node, its word id, or 0 for the anchor node.
        sentence_id: The `sent_id` of the sentence, or else its number in the corpus.
        document_id: The id of the sentence's document, or else its number in the corpus.
        metadata: The metadata fields of that document.
    """

    sentence: Sentence
    ids: Mapping[str, int]
    sentence_id: str
    document_id: str
    metadata: Mapping[str, str]

    def __getitem__(self, node: str) -> Word | None:
        """Return the word that the node named `node` matches, or None for the anchor node."""
        word_id = self.ids[node]
        return Word(self.sentence, word_id - 1) if word_id else None
