"""Writing an aligned parse into `Doc`s, as one array of attribute ids for the whole batch."""

from collections.abc import Callable, Collection
from itertools import pairwise, repeat
from typing import cast

import numpy as np
from spacy.parts_of_speech import IDS, SPACE
from spacy.tokens import Doc
from spacy.vocab import Vocab
from thinc.types import Ints2d

from treestill.arrays import IndexArray, UInt64Array
from treestill.corpus.column import Column
from treestill.corpus.misc import BLANK
from treestill.spacy_plugin.alignment import AlignedParse, DocBatch
from treestill.spacy_plugin.extensions import (
    CONFIDENCE_EXTENSION,
    EXTENSION_KEY_PREFIX,
    WORDS_EXTENSION,
    install_noun_chunks,
)
from treestill.spacy_plugin.transfer import transfer_annotation

_WORD_KEYS = ("id", "form", "lemma", "upos", "xpos", "feats", "deprel", "head")


def annotate_docs(batch: DocBatch, parse: AlignedParse, columns: Collection[str]) -> list[Doc]:
    """Return the `Doc`s of `batch` with the CoNLL-U `columns` of `parse`."""
    vocab = batch.docs[0].vocab
    table = _TokenTable(batch, parse, vocab)
    attributes = table.encode_attributes(columns)
    names: list[int | str] = list(attributes)
    rows = np.column_stack(list(attributes.values()))
    token_boundaries = parse.token_starts.searchsorted(batch.text_boundaries)
    docs = _retokenize(batch, parse, token_boundaries)
    install_noun_chunks(vocab)
    for doc, (start, end) in zip(docs, pairwise(token_boundaries.tolist()), strict=True):
        doc.noun_chunks_iterator = vocab.get_noun_chunks  # type: ignore[attr-defined]
        if doc.user_data:
            _remove_extension_values(doc)
        if end > start:
            doc.from_array(names, cast(Ints2d, rows[start:end]))

    doc_indices = np.arange(len(docs)).repeat(np.diff(token_boundaries))
    offsets = parse.token_starts - batch.text_boundaries[doc_indices]
    for name, (tokens, values) in table.build_extension_values().items():
        keys = zip(
            repeat(EXTENSION_KEY_PREFIX), repeat(name), offsets[tokens].tolist(), repeat(None)
        )
        for index, key, value in zip(doc_indices[tokens].tolist(), keys, values, strict=True):
            docs[index].user_data[key] = value
    return docs


def _retokenize(batch: DocBatch, parse: AlignedParse, token_boundaries: IndexArray) -> list[Doc]:
    """Return the `Doc`s, with a new one for each whose tokens differ from those of `parse`."""
    starts = np.append(parse.token_starts, len(batch.text))
    ends = starts[1:] - parse.has_trailing_space
    is_different = batch.is_token_start.copy()
    is_different[starts] ^= True
    changed = batch.text_boundaries.searchsorted(np.flatnonzero(is_different), "right") - 1
    docs = list(batch.docs)
    for index in set(changed.tolist()):
        tokens = slice(token_boundaries[index], token_boundaries[index + 1])
        spans = zip(starts[tokens].tolist(), ends[tokens].tolist(), strict=True)
        words = [batch.text[start:end] for start, end in spans]
        doc = Doc(docs[index].vocab, words, parse.has_trailing_space[tokens].tolist())
        transfer_annotation(docs[index], doc)
        docs[index] = doc
    return docs


def _remove_extension_values(doc: Doc) -> None:
    """Remove what an earlier run of the component stored."""
    prefixes = [(EXTENSION_KEY_PREFIX, name) for name in (WORDS_EXTENSION, CONFIDENCE_EXTENSION)]
    for key in [key for key in doc.user_data if isinstance(key, tuple) and key[:2] in prefixes]:
        del doc.user_data[key]


class _TokenTable:
    """The annotation of each spaCy token, taken from the word in it that is nearest the root.

    Merging words into the shallowest one keeps the heads a tree.

    Attributes:
        tokens: The indices of the tokens that have words; all others are white space.
        main_words: For each of `tokens`, the word that it takes its annotation from.
        merged: For each token of several words, its index in `tokens`, and its words.
    """

    def __init__(self, batch: DocBatch, parse: AlignedParse, vocab: Vocab) -> None:
        self.text, self.parse, self.block, self.vocab = batch.text, parse, parse.block, vocab
        self.token_count = len(parse.token_starts)
        self.head_indices = self.block.get_head_indices()
        word_boundaries = np.flatnonzero(np.diff(parse.word_tokens, prepend=-1, append=-1))
        self.main_words = word_boundaries[:-1].copy()
        self.tokens = parse.word_tokens[self.main_words]
        indices = np.flatnonzero(np.diff(word_boundaries) > 1)
        limits = word_boundaries.tolist()
        self.merged = {index: range(limits[index], limits[index + 1]) for index in indices.tolist()}
        self.compound_lemmas: dict[int, str] = {}
        if self.merged:
            self._merge_words()

    def _merge_words(self) -> None:
        depths = _compute_depths(self.head_indices).tolist()
        forms, lemmas = self.block.form.cells, self.block.lemma.cells
        for index, words in self.merged.items():
            self.main_words[index] = min(words, key=depths.__getitem__)
            start = self.parse.token_starts[self.tokens[index]]
            parts = forms[words.start : words.stop]
            has_separator = not all(any(map(str.isalnum, part)) for part in parts)
            if has_separator and self.text.startswith("".join(parts), start):
                # A hyphenated compound: only its last part is inflected.
                last_lemma = lemmas[words[-1]]
                last_part = parts[-1] if last_lemma == BLANK else last_lemma
                self.compound_lemmas[index] = "".join(parts[:-1]) + last_part

    def encode_attributes(self, columns: Collection[str]) -> dict[str, UInt64Array]:
        """Return the value of every token for each spaCy attribute that `columns` provide."""
        block, add_string = self.block, self.vocab.strings.add
        attributes = {}
        if "lemma" in columns:
            attributes["LEMMA"] = self._encode_lemmas()
        if "upos" in columns:
            attributes["POS"] = self._encode(block.upos, lambda upos: IDS.get(upos, 0), SPACE)
        if "xpos" in columns:
            attributes["TAG"] = self._encode(block.xpos, self._add_cell, add_string("_SP"))
        if "feats" in columns:
            add_morph = self.vocab.morphology.add
            attributes["MORPH"] = self._encode(block.feats, add_morph, add_morph(BLANK))
        heads = self._compute_heads()
        if "head" in columns:
            unspecified = add_string("dep")
            relations = self._encode(block.deprel, self._add_cell, unspecified)
            relations[relations == 0] = unspecified
            relations[self.tokens[self.head_indices[self.main_words] < 0]] = add_string("ROOT")
            # spaCy stores a head as a signed offset in the unsigned array.
            attributes["HEAD"] = (heads - np.arange(self.token_count)).astype(np.uint64)
            attributes["DEP"] = relations
        else:
            attributes["SENT_START"] = self._compute_sentence_flags(heads).astype(np.uint64)
        return attributes

    def _add_cell(self, cell: str) -> int:
        return 0 if cell == BLANK else self.vocab.strings.add(cell)

    def _encode(self, column: Column, encode: Callable[[str], int], space: int) -> UInt64Array:
        """Return `encode` of each token's cell in `column`, and `space` for white space."""
        values = np.full(self.token_count, space, np.uint64)
        values[self.tokens] = column.take(self.main_words).compact().map_to_array(encode, np.uint64)
        return values

    def _encode_lemmas(self) -> UInt64Array:
        add_string, starts = self.vocab.strings.add, self.parse.token_starts
        lemmas = self._encode(self.block.lemma, add_string, 0)
        for index, lemma in self.compound_lemmas.items():
            lemmas[self.tokens[index]] = add_string(lemma)
        for token in np.flatnonzero(lemmas == 0).tolist():
            end = starts[token + 1] if token + 1 < self.token_count else len(self.text)
            end -= self.parse.has_trailing_space[token]
            lemmas[token] = add_string(self.text[starts[token] : end])
        return lemmas

    def _compute_heads(self) -> IndexArray:
        """Return the index of each token's head; a root is its own head."""
        heads = np.full(self.token_count, -1)
        word_heads = self.head_indices[self.main_words]
        heads[self.tokens] = np.where(
            word_heads < 0, self.tokens, self.parse.word_tokens[word_heads]
        )
        if len(spaces := np.flatnonzero(heads < 0)):
            # White space attaches to the previous word of its segment, or else to the next one.
            limits = self.parse.token_starts.searchsorted(self.parse.segment_starts)
            limits = np.append(limits, self.token_count)
            segments = limits.searchsorted(spaces, "right")
            first, end = limits[segments - 1], limits[segments]
            neighbors = np.concatenate([[-1], self.tokens, [self.token_count]])
            position = neighbors.searchsorted(spaces)
            previous, following = neighbors[position - 1], neighbors[position]
            heads[spaces] = np.select(
                [previous >= first, following < end], [previous, following], first
            )
        return heads

    def _compute_sentence_flags(self, heads: IndexArray) -> IndexArray:
        """Return 1 for each token that starts a sentence and -1 for others, without a tree."""
        first_tokens = self.parse.word_tokens[self.block.boundaries[:-1]]
        flags = np.full(self.token_count + 1, -1)
        flags[first_tokens] = 1
        flags[heads[heads > np.arange(self.token_count)]] = -1  # leading white space starts it
        flags[self.parse.token_starts.searchsorted(self.parse.segment_starts)] = 1
        return flags[:-1]

    def build_extension_values(self) -> dict[str, tuple[IndexArray, list[object]]]:
        """Return, for each extension, the tokens that have a value and those values."""
        block = self.block
        words = np.array([word for span in self.merged.values() for word in span], np.intp)
        cells = [block.get_column(name).take(words).cells for name in _WORD_KEYS[1:-1]]
        ids, heads = (block.positions[words] + 1).tolist(), block.head[words].tolist()
        # Plain dicts, which spaCy can store and send between processes.
        rows = (
            dict(zip(_WORD_KEYS, row, strict=True)) for row in zip(ids, *cells, heads, strict=True)
        )
        word_lists: list[object] = [[next(rows) for _ in span] for span in self.merged.values()]
        values = {WORDS_EXTENSION: (self.tokens[list(self.merged)], word_lists)}
        if block.confidences is not None:
            values[CONFIDENCE_EXTENSION] = self.tokens, block.confidences[self.main_words].tolist()
        return values


def _compute_depths(head_indices: IndexArray) -> IndexArray:
    """Return each word's distance from its root, by pointer jumping. A root's head index is -1."""
    depths = np.append(head_indices >= 0, False).astype(np.intp)
    ancestors = np.append(head_indices, -1)
    while ancestors.max() >= 0:
        depths += depths[ancestors]
        ancestors = ancestors[ancestors]
    return depths[:-1]
