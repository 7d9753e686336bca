"""The sentences of several documents as they go into one file."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import TYPE_CHECKING

from treestill.corpus.misc import NO_SPACE, remove_attributes
from treestill.corpus.outline import METADATA_PREFIX, DocumentHeader, is_document_key, split_comment
from treestill.corpus.sentence import Sentence

if TYPE_CHECKING:
    from treestill.corpus.document import Document


def iter_output_sentences(items: Iterable[Sentence | Document]) -> Iterator[Sentence]:
    """Yield sentences unchanged, and copies of the sentences of documents.

    A document starts with `# newdoc` and its metadata. If its sentence ids are 1, 2, 3 and so on,
    they continue the count of the output instead, which makes them unique.
    """
    sentence_count = 0
    previous_last: Sentence | None = None  # Held back until it is known what follows it.
    for item in items:
        if isinstance(item, Sentence):
            if previous_last is not None:
                yield previous_last
            previous_last = None
            sentence_count += 1
            yield item
        elif item.sentences:
            if previous_last is not None:
                yield _end_in_space(previous_last)
            *sentences, previous_last = _copy_sentences(item, sentence_count)
            sentence_count += len(item)
            yield from sentences
    if previous_last is not None:
        yield previous_last


def _copy_sentences(document: Document, previous_count: int) -> list[Sentence]:
    sentences = list(map(copy, document.sentences))
    is_numbered = all(
        f"# sent_id = {number}" in sentence.comments for number, sentence in enumerate(sentences, 1)
    )
    if is_numbered and previous_count:
        for number, sentence in enumerate(sentences, 1):
            sentence.comments = sentence.comments[:]
            index = sentence.comments.index(f"# sent_id = {number}")
            sentence.comments[index] = f"# sent_id = {previous_count + number}"
    first = sentences[0]
    keys = [split_comment(comment)[0] for comment in first.comments]
    header = DocumentHeader.from_values(document.id, document.metadata)
    if header.id or header.metadata or (previous_count and not any(map(is_document_key, keys))):
        stated = DocumentHeader.from_comments(first.comments, None)
        merged = DocumentHeader(header.id or stated.id, {**stated.metadata, **header.metadata})
        first.comments = merged.to_comments() + [
            comment
            for comment, key in zip(first.comments, keys, strict=True)
            if not (is_document_key(key) or key.startswith(METADATA_PREFIX))
        ]
    return sentences


def _end_in_space(sentence: Sentence) -> Sentence:
    """UD forbids `SpaceAfter=No` before a new document."""
    if sentence.misc and NO_SPACE in sentence.misc[-1]:
        sentence.misc = [*sentence.misc[:-1], remove_attributes(sentence.misc[-1], ["SpaceAfter"])]
    if sentence.multiwords and (last := sentence.multiwords[-1]).last == len(sentence):
        misc = remove_attributes(last.misc, ["SpaceAfter"])
        sentence.multiwords = [*sentence.multiwords[:-1], last._replace(misc=misc)]
    return sentence
