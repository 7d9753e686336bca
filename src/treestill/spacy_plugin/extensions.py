"""What the component adds to spaCy's objects: token extensions and the noun chunk iterator."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import cast

from spacy.tokens import Doc, Span, Token
from spacy.vocab import Vocab

from treestill.corpus.noun_chunks import find_noun_chunks

WORDS_EXTENSION = "treestill_words"
CONFIDENCE_EXTENSION = "treestill_confidence"
EXTENSION_KEY_PREFIX = "._."
"""spaCy stores an extension's value in `Doc.user_data[prefix, name, start, end]`."""

_ALIASES = {"words": WORDS_EXTENSION, "confidence": CONFIDENCE_EXTENSION}
_UNIVERSAL_RELATIONS = frozenset(
    """ROOT acl advcl advmod amod appos aux case cc ccomp clf compound conj cop csubj dep det
    discourse dislocated expl fixed flat goeswith iobj list mark nmod nsubj nummod obj obl orphan
    parataxis punct reparandum root vocative xcomp""".split()
)

ChunkIterator = Callable[[Doc | Span], Iterable[tuple[int, int, int]]]


def register_extensions() -> None:
    """Register the token extensions, and each short alias whose name is not already taken."""
    for alias, name in _ALIASES.items():
        if not Token.has_extension(name):
            Token.set_extension(name, default=None)
        if not Token.has_extension(alias):
            Token.set_extension(
                alias, getter=partial(_get_value, name), setter=partial(_set_value, name)
            )


def _get_value(name: str, token: Token) -> object:
    return token._.get(name)


def _set_value(name: str, token: Token, value: object) -> None:
    token._.set(name, value)


@dataclass(frozen=True)
class NounChunkIterator:
    """A spaCy syntax iterator for UD trees.

    Attributes:
        fallback: The language's own iterator, for a `Doc` that another parser has annotated.
    """

    fallback: ChunkIterator | None

    def __call__(self, doclike: Doc | Span) -> Iterable[tuple[int, int, int]]:
        """Return the start, end and label of each noun chunk."""
        doc = doclike.doc
        if not doc.has_annotation("DEP"):
            raise ValueError("noun_chunks requires a dependency parse, and the Doc has none")
        relations = [token.dep_ for token in doc]
        universal_parts = {relation.partition(":")[0] for relation in set(relations)}
        if self.fallback and not universal_parts <= _UNIVERSAL_RELATIONS:
            return self.fallback(doclike)
        heads = [0 if (head := token.head.i) == token.i else head + 1 for token in doc]
        chunks = find_noun_chunks([token.pos_ for token in doc], heads, relations)
        first, last = (doclike.start, doclike.end) if isinstance(doclike, Span) else (0, len(doc))
        label = doc.vocab.strings.add("NP")
        return [(start, end, label) for start, end, _ in chunks if first <= start and end <= last]


def install_noun_chunks(vocab: Vocab) -> None:
    """Make `NounChunkIterator` the iterator of every new `Doc` of `vocab`.

    A `Doc` loses its own iterator when it is copied, stored or sent between processes.
    """
    # spaCy's stub declares an iterator of spans, but `Doc.noun_chunks` unpacks tuples.
    current = cast(ChunkIterator | None, vocab.get_noun_chunks)
    if not isinstance(current, NounChunkIterator):
        vocab.get_noun_chunks = NounChunkIterator(current)  # type: ignore[assignment]
