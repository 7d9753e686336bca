"""Parsing a batch of `Doc`s, and deciding which words make up each spaCy token."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from spacy.tokens import Doc

from treestill.arrays import BoolArray, IndexArray
from treestill.corpus.block import SentenceBlock, compute_boundaries
from treestill.corpus.column import Column
from treestill.corpus.sentence import Sentence
from treestill.runtime.options import ParseOptions
from treestill.runtime.parser import Parser
from treestill.runtime.reading import read_texts

_HYPHENS = frozenset("-\u2010\u2011")


class DocBatch:
    """`Doc`s whose texts are concatenated. All offsets in this package index that one string.

    Attributes:
        text_boundaries: `Doc` `i` has the characters `text_boundaries[i]:text_boundaries[i + 1]`.
        is_token_start: Per character and for the end, whether a token of the `Doc`s starts there.
    """

    def __init__(self, docs: Sequence[Doc]) -> None:
        self.docs = docs
        self.texts = [doc.text for doc in docs]
        self.text = "".join(self.texts)
        self.text_boundaries = compute_boundaries(list(map(len, self.texts)))
        self.token_starts = self.collect_attribute("IDX")
        self.token_starts += self.text_boundaries[:-1].repeat(list(map(len, docs)))
        self.is_token_start: BoolArray = np.zeros(len(self.text) + 1, bool)
        self.is_token_start[self.token_starts] = self.is_token_start[-1] = True

    def collect_attribute(self, attribute: str) -> IndexArray:
        """Return the integer `attribute` of every token."""
        return np.concatenate([doc.to_array([attribute]) for doc in self.docs]).astype(np.intp)


@dataclass
class AlignedParse:
    """Annotated words, and the spaCy tokens that they belong to.

    Attributes:
        token_starts: Per spaCy token, including those of white space, its offset.
        has_trailing_space: Per spaCy token, whether it holds the space that follows it.
        word_tokens: Per word, the index of its token.
        segment_starts: The offsets that no white space token attaches across.
    """

    block: SentenceBlock
    token_starts: IndexArray
    has_trailing_space: BoolArray
    word_tokens: IndexArray
    segment_starts: IndexArray


def align_parse(parser: Parser, batch: DocBatch, options: ParseOptions) -> AlignedParse:
    """Parse the texts in the treebank's tokens, adjusted to what later components expect.

    A hyphenated word that the `Doc` has as one token stays whole. A multiword token is one token,
    unless the `Doc` already has its words as separate tokens.
    """
    block, sentence_boundaries = parser.parse_block(batch.texts, options)
    shifts = batch.text_boundaries[:-1].repeat(np.diff(block.boundaries[sentence_boundaries]))
    starts, ends = shifts.copy(), shifts.copy()
    if block.token_starts is not None and block.token_ends is not None:
        starts += block.token_starts
        ends += block.token_ends
    _split_multiword_tokens(block, batch, starts, ends)

    is_first_word = np.ones(block.word_count + 1, bool)
    is_first_word[1:-1] = starts[1:] != starts[:-1]
    is_adjacent = (starts[1:] == ends[:-1]) & (block.positions[1:] > 0)
    for word in (np.flatnonzero(is_adjacent & ~batch.is_token_start[starts[1:]]) + 1).tolist():
        if _HYPHENS.intersection(batch.text[starts[word] - 1 : starts[word] + 1]):
            is_first_word[word] = False
    starts, ends = starts[is_first_word[:-1]], ends[is_first_word[1:]]

    # spaCy stores one space on the preceding token, and any other white space as a token.
    is_start = np.zeros(len(batch.text) + 1, bool)
    is_start[batch.text_boundaries] = True
    has_space = _find_spaces(batch.text)[ends] & ~is_start[ends]
    is_start[starts] = is_start[ends + has_space] = True
    token_starts = np.flatnonzero(is_start[:-1])
    tokens = token_starts.searchsorted(starts)
    has_trailing_space = np.zeros(len(token_starts), bool)
    has_trailing_space[tokens] = has_space
    word_tokens = tokens[is_first_word[:-1].cumsum() - 1]
    return AlignedParse(block, token_starts, has_trailing_space, word_tokens, batch.text_boundaries)


def _find_spaces(text: str) -> BoolArray:
    """Return, per character and for the end of `text`, whether it is U+0020."""
    code_points = np.frombuffer((text + "\0").encode("utf-32-le"), np.uint32)
    is_space: BoolArray = code_points == ord(" ")
    return is_space


def _split_multiword_tokens(
    block: SentenceBlock, batch: DocBatch, starts: IndexArray, ends: IndexArray
) -> None:
    """Give each word of a token such as `don't` its own span, if the `Doc` splits it likewise."""
    forms, sentence_starts = block.form.cells, block.boundaries.tolist()
    for sentence, multiwords in block.multiwords.items():
        for first, last, form, _, _ in multiwords:
            words = slice(sentence_starts[sentence] + first - 1, sentence_starts[sentence] + last)
            if "".join(forms[words]) != form:
                continue
            cuts = starts[words.start] + compute_boundaries(list(map(len, forms[words])))
            if cuts[-1] == ends[words.start] and batch.is_token_start[cuts[1:-1]].all():
                starts[words], ends[words] = cuts[:-1], cuts[1:]


def align_to_given_tokens(parser: Parser, batch: DocBatch, options: ParseOptions) -> AlignedParse:
    """Parse the `Doc`s' own tokens, and keep each `is_sent_start` that is True or False."""
    is_space = batch.collect_attribute("IS_SPACE").astype(bool)
    sentence_flags = batch.collect_attribute("SENT_START")  # 1: a start, -1: not one, 0: unknown
    token_boundaries = compute_boundaries(list(map(len, batch.docs)))
    sentence_flags[token_boundaries[:-1][np.diff(token_boundaries) > 0]] = 1
    flags = sentence_flags.tolist()

    forms: list[str] = []
    word_tokens: list[int] = []
    boundaries: list[int] = []
    tokenized, sentence_boundaries = read_texts(parser.tokenizer, batch.texts, options.input)
    sentences, index = tokenized.to_sentences(), -1
    for doc, (start, end) in zip(batch.docs, pairwise(sentence_boundaries.tolist()), strict=True):
        tokenization = _Tokenization(sentences[start:end])
        starts_sentence = False
        for token in doc:
            index += 1
            starts_sentence |= flags[index] == 1
            if is_space[index]:
                continue
            if starts_sentence or (not flags[index] and token.idx in tokenization.sentence_starts):
                boundaries.append(len(forms))
            starts_sentence = False
            words = tokenization.get_words(token.idx, token.idx + len(token))
            words = words or [" ".join(token.text.split())]
            forms += words
            word_tokens += [index] * len(words)

    block = SentenceBlock(Column.from_cells(forms), np.array([*boundaries, len(forms)], np.intp))
    block.check_lengths()
    parser.annotate_block(block, options)
    return AlignedParse(
        block,
        batch.token_starts,
        batch.collect_attribute("SPACY").astype(bool),
        np.array(word_tokens, np.intp),
        segment_starts=batch.token_starts[sentence_flags == 1],
    )


class _Tokenization:
    """The model's own tokenization of one text, by character offset."""

    def __init__(self, sentences: Sequence[Sentence]) -> None:
        self.sentence_starts = {sentence.offsets[0][0] for sentence in sentences}
        self._tokens = {token.start: token for sentence in sentences for token in sentence.tokens}

    def get_words(self, start: int, end: int) -> list[str]:
        """Return the words of the tokens that cover exactly `start:end`, or none.

        These are what the network was trained on: `in dem` for `im`, for example.
        """
        words: list[str] = []
        position: int | None = start
        while position != end:
            if (token := self._tokens.get(position)) is None or (token.end or 0) > end:
                return []
            words += token.sentence.form[token.first - 1 : token.last]
            position = token.end
        return words
