"""Matches for programs to read: as table rows and as CoNLL-U."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from treestill.corpus.conllu import build_comments
from treestill.corpus.outline import METADATA_PREFIX, DocumentHeader, is_document_key, split_comment
from treestill.corpus.sentence import Sentence
from treestill.corpus.word_table import name_metadata_columns
from treestill.io.formats import Cell, TableSchema
from treestill.query.chunk_search import MatchedSentences
from treestill.query.match import Match

_WORD_COLUMNS: TableSchema = {
    "id": int,
    "form": str,
    "lemma": str,
    "upos": str,
    "xpos": str,
    "feats": str,
    "head": int,
    "deprel": str,
}
_ANCHOR_CELLS = (0, *[None] * (len(_WORD_COLUMNS) - 1))


def build_match_columns(nodes: Sequence[str], metadata_fields: Sequence[str]) -> TableSchema:
    """Return the columns of a table with a row for each match."""
    columns = {"sentence_id": str, "sentence": str} | {
        f"{node}.{name}": cell_type for node in nodes for name, cell_type in _WORD_COLUMNS.items()
    }
    metadata_columns = name_metadata_columns(metadata_fields, {"doc_id", *columns})
    return dict.fromkeys(["doc_id", *metadata_columns], str) | columns


def iter_match_rows(
    matches: Iterable[Match], metadata_fields: Sequence[str]
) -> Iterator[list[Cell]]:
    """Yield the cells of each match, in the order of `build_match_columns`."""
    for sentence, sentence_matches in groupby(matches, lambda match: match.sentence):
        text = sentence.text
        for match in sentence_matches:
            metadata = map(match.metadata.get, metadata_fields)
            row: list[Cell] = [match.document_id, *metadata, match.sentence_id, text]
            for node in match.ids:
                word = match[node]
                row += [getattr(word, name) for name in _WORD_COLUMNS] if word else _ANCHOR_CELLS
            yield row


def iter_matched_sentences(chunks: Iterable[MatchedSentences]) -> Iterator[Sentence]:
    """Yield the matched sentences, with comments that give each its document's id and metadata.

    The sentence that had these comments in the corpus may not be among them.
    """
    document, previous_id = DocumentHeader(None, {}), "1"
    for chunk in chunks:
        for sentence, header, document_id, sentence_id in zip(
            chunk.block.to_sentences(),
            chunk.headers,
            chunk.document_ids,
            chunk.sentence_ids,
            strict=True,
        ):
            comments = sentence.comments
            if chunk.is_tokenized:
                end = 2 if comments[0] == "# newpar" else 1
                comments[:end] = build_comments(comments[:end], sentence_id)
            keys = [split_comment(comment)[0] for comment in comments]
            stated = DocumentHeader.from_comments(comments, None)
            if any(map(is_document_key, keys)):
                document, previous_id = stated, document_id
            implied = DocumentHeader(document.id, {**document.metadata, **stated.metadata})
            if document_id != previous_id or header != implied:
                sentence.comments = header.to_comments() + [
                    comment
                    for comment, key in zip(comments, keys, strict=True)
                    if not (is_document_key(key) or key.startswith(METADATA_PREFIX))
                ]
                document, previous_id = header, document_id
            yield sentence
