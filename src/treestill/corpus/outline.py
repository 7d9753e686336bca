"""The document, paragraph and sentence structure that CoNLL-U comments record."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

METADATA_PREFIX = "meta::"

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class DocumentHeader(NamedTuple):
    """A document's id, if it has one, and its metadata."""

    id: str | None
    metadata: Mapping[str, str]

    @classmethod
    def from_values(cls, id: object, metadata: Mapping[str, object]) -> DocumentHeader:
        """Convert values of any type to text. None is a missing value."""
        fields = {
            _format_value(name): _format_value(value)
            for name, value in metadata.items()
            if value is not None
        }
        return cls(None if id is None else _format_value(id), fields)

    @classmethod
    def from_comments(cls, comments: Iterable[str], default_id: str | None) -> DocumentHeader:
        """Read `# newdoc id` and `# meta::NAME` from the comments of one sentence."""
        fields = dict(map(split_comment, comments))
        metadata = {
            key.removeprefix(METADATA_PREFIX): value
            for key, value in fields.items()
            if key.startswith(METADATA_PREFIX)
        }
        return cls(fields.get("newdoc id") or default_id, metadata)

    def to_comments(self) -> list[str]:
        """Return the `# newdoc` and `# meta::NAME` comments. Line breaks become spaces."""
        comments = [f"# newdoc id = {self.id}" if self.id else "# newdoc"]
        for name, value in self.metadata.items():
            comments.append(f"# {METADATA_PREFIX}{name.replace('=', '_')} = {value}")
        return [
            (comment if comment.isprintable() else _CONTROL_CHARACTERS.sub(" ", comment)).rstrip()
            for comment in comments
        ]


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot encode, with U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _format_value(value: object) -> str:
    if not isinstance(value, str):
        is_json = isinstance(value, (bool, list, tuple, dict))
        value = json.dumps(value, ensure_ascii=False, default=str) if is_json else str(value)
    return value.strip() if value.isascii() else replace_surrogates(value).strip()


def split_comment(comment: str) -> tuple[str, str]:
    """Return the key and value of `# key = value`. The value of `# key` is empty."""
    key, _, value = comment[1:].partition("=")
    return key.strip(), value.strip()


def is_document_key(key: str) -> bool:
    """Return whether a comment with `key` starts a document."""
    return key in ("newdoc", "newdoc id")


class Outline(NamedTuple):
    """The structure of consecutive sentences. Each list has one entry per sentence.

    Attributes:
        documents: The header of the sentence's document.
        starts_document: Whether the sentence is the first of its document.
        paragraph_ids: None inside a paragraph; at its start, the id, or "" if it has none.
        sentence_ids: The value of `# sent_id`, or None.
        texts: The value of `# text`, or None.
    """

    documents: list[DocumentHeader]
    starts_document: list[bool]
    paragraph_ids: list[str | None]
    sentence_ids: list[str | None]
    texts: list[str | None]


def build_outline(
    comments: Sequence[Sequence[str]],
    document_starts: Mapping[int, DocumentHeader],
    inherited: DocumentHeader,
) -> Outline:
    """Return the outline of sentences with `comments`.

    Metadata on a sentence that does not start a document applies to that sentence only.

    Args:
        comments: Per sentence, its comment lines.
        document_starts: Known headers, by the index of the document's first sentence. The
            sentence's comments take precedence.
        inherited: The header of the document that the first sentence continues.
    """
    outline = Outline([], [], [], [], [])
    document = inherited
    for index, lines in enumerate(comments):
        paragraph_id = sentence_id = text = None
        starts_document, has_header = index in document_starts, False
        for line in lines:
            key, value = split_comment(line)
            if key == "text":
                text = value
            elif key == "sent_id":
                sentence_id = value
            elif key in ("newpar", "newpar id"):
                paragraph_id = value
            elif is_document_key(key):
                starts_document = has_header = True
            elif key.startswith(METADATA_PREFIX):
                has_header = True
        if starts_document:
            document = document_starts.get(index) or DocumentHeader(None, {})
        header = document
        if has_header:
            stated = DocumentHeader.from_comments(lines, document.id)
            header = DocumentHeader(stated.id, {**document.metadata, **stated.metadata})
            if starts_document:
                document = header
        outline.documents.append(header)
        outline.starts_document.append(starts_document)
        outline.paragraph_ids.append(paragraph_id)
        outline.sentence_ids.append(sentence_id)
        outline.texts.append(text)
    return outline


class SentenceIds(NamedTuple):
    """Per sentence, the ids of its document, its paragraph and itself."""

    document_ids: list[str]
    paragraph_ids: list[str]
    sentence_ids: list[str]


@dataclass
class SentenceNumbering:
    """The counters that supply missing ids across the consecutive outlines of one output.

    Documents and sentences are numbered from 1 in the output, and paragraphs in their document.
    """

    document_count: int = 0
    paragraph_count: int = 0
    sentence_count: int = 0
    paragraph_id: str = ""

    def advance(self, outline: Outline) -> SentenceIds:
        """Count the sentences of `outline`, and return their ids."""
        ids = SentenceIds([], [], [])
        for document, starts_document, paragraph_id, sentence_id in zip(*outline[:4], strict=True):
            if starts_document or not self.document_count:
                self.document_count += 1
                self.paragraph_count = 0
            if paragraph_id is not None or not self.paragraph_count:
                self.paragraph_count += 1
                self.paragraph_id = paragraph_id or str(self.paragraph_count)
            self.sentence_count += 1
            ids.document_ids.append(document.id or str(self.document_count))
            ids.paragraph_ids.append(self.paragraph_id)
            ids.sentence_ids.append(sentence_id or str(self.sentence_count))
        return ids
