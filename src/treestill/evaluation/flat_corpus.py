"""A whole annotated corpus as flat arrays, with the character spans that alignment needs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import batched, count
from typing import NamedTuple, cast

import numpy as np

from treestill.arrays import BoolArray, IndexArray
from treestill.corpus.block import STRING_COLUMNS, SentenceBlock, compute_boundaries
from treestill.corpus.column import Column
from treestill.corpus.conllu import read_conllu_blocks
from treestill.corpus.sentence import NO_HEAD, Sentence
from treestill.io.streams import Source, is_path

type Corpus = Source | SentenceBlock | Iterable[Sentence]
"""A CoNLL-U file, or its sentences."""

ROOT, UNATTACHED = -1, -2
"""The values of `FlatCorpus.heads` for a root and for a blank head."""

_SPACE_SEPARATORS = re.compile("[ \u00a0\u1680\u2000-\u200a\u202f\u205f\u3000]")
"""Unicode's category Zs, which the official scorer removes from forms."""
_BATCH_SENTENCES = 500


def remove_spaces(text: str) -> str:
    """Return `text` without the characters that alignment ignores."""
    return _SPACE_SEPARATORS.sub("", text)


def get_source(corpus: Corpus | None) -> Source | None:
    """Return `corpus` if it is a path or a file object, else None."""
    return cast("Source", corpus) if is_path(corpus) or hasattr(corpus, "read") else None


def iter_blocks(corpus: Corpus, encoding: str) -> Iterator[SentenceBlock]:
    """Yield the sentences of `corpus` in blocks."""
    if isinstance(corpus, SentenceBlock):
        yield corpus
    elif (source := get_source(corpus)) is not None:
        yield from read_conllu_blocks(source, encoding)
    else:
        for batch in batched(cast("Iterable[Sentence]", corpus), _BATCH_SENTENCES, strict=False):
            yield SentenceBlock.from_sentences(batch)


class Spans(NamedTuple):
    """Half-open ranges of `FlatCorpus.characters`, in ascending order."""

    starts: IndexArray
    ends: IndexArray

    def find(self, queries: Spans) -> IndexArray:
        """Return the index of the first span that equals each of `queries`, or -1."""
        if not len(self.starts):
            return np.full(len(queries.starts), -1, np.intp)
        indices = self.starts.searchsorted(queries.starts).clip(max=len(self.starts) - 1)
        is_equal = (self.starts[indices] == queries.starts) & (self.ends[indices] == queries.ends)
        return np.where(is_equal, indices, -1)


class FlatCorpus:
    """All words of a corpus. Word indices count from the start of the corpus.

    Attributes:
        block: The sentences. The `values` of each column are distinct.
        characters: The concatenated surface tokens, without spaces.
        token_spans: The span of each surface token.
        word_spans: For each word, the span of its surface token.
        sentence_spans: The span of each sentence.
        in_multiword: For each word, whether it is part of a multiword token.
        heads: For each word, the index of its head, `ROOT` or `UNATTACHED`.
        relations: DEPREL without the subtypes, which the metrics ignore.

    Raises:
        TreestillError: The corpus is not valid CoNLL-U, or has heads that no tree contains.
    """

    def __init__(self, corpus: Corpus, encoding: str = "utf-8") -> None:
        self.block = block = _merge_blocks(iter_blocks(corpus, encoding))
        _check_trees(block)
        self.heads = np.where(block.head == NO_HEAD, UNATTACHED, block.get_head_indices())
        self.relations = block.deprel.map_strings(lambda deprel: deprel.partition(":")[0]).compact()

        tokens, starts_token, self.in_multiword = _find_tokens(block)
        if _SPACE_SEPARATORS.search("".join(tokens.values.tolist())):
            tokens = tokens.map_strings(remove_spaces)
        self.characters = "".join(tokens.cells)
        offsets = compute_boundaries(tokens.map_to_array(len, np.intp))
        self.token_spans = Spans(offsets[:-1], offsets[1:])
        token_indices = starts_token.cumsum() - 1
        self.word_spans = Spans(offsets[token_indices], offsets[token_indices + 1])
        for word in np.flatnonzero(self.word_spans.starts == self.word_spans.ends)[:1]:
            sentence = block.get_sentence(block.sentence_indices[word])
            raise sentence.build_error("FORM is only white space", block.positions[word] + 1)
        sentence_offsets = np.append(self.word_spans.starts, offsets[-1])[block.boundaries]
        self.sentence_spans = Spans(sentence_offsets[:-1], sentence_offsets[1:])

    def __len__(self) -> int:
        return self.block.word_count

    def rebase(self, characters: str) -> None:
        """Make all spans index `characters`, if it contains this corpus's as a subsequence."""
        if characters == self.characters:
            return
        offsets, offset = np.empty(len(self.characters), np.intp), -1
        for index, character in enumerate(self.characters):
            offsets[index] = offset = characters.find(character, offset + 1)
            if offset < 0:
                return
        self.characters = characters
        self.token_spans, self.word_spans, self.sentence_spans = (
            Spans(offsets[spans.starts], offsets[spans.ends - 1] + 1)
            for spans in (self.token_spans, self.word_spans, self.sentence_spans)
        )

    def describe_offset(self, offset: int) -> str:
        """Return the file and line of the sentence at `offset`, and the text that follows it."""
        index = int(self.sentence_spans.ends.searchsorted(offset, "right"))
        if index == len(self.block):
            return f"{self.block.sources[-1]} ends" if index else "the other file is empty"
        source, line = self.block.sources[index], self.block.lines[index]
        location = f"{source}:{line}" if line else f"sentence {index + 1} of {source}"
        return f"{location} continues with {self.characters[offset : offset + 20]!r}"


def _merge_blocks(blocks: Iterable[SentenceBlock]) -> SentenceBlock:
    """Concatenate `blocks`, interning the strings of each so that they can be freed at once."""
    value_to_id = {name: defaultdict[str, int](count().__next__) for name in STRING_COLUMNS}
    arrays = {
        name: [np.empty(0, np.intp)] for name in (*STRING_COLUMNS, "head", "lengths", "lines")
    }
    merged = SentenceBlock.from_sentences([])
    for block in blocks:
        for name in STRING_COLUMNS:
            column = block.get_column(name)
            arrays[name].append(column.map_to_array(value_to_id[name].__getitem__, np.intp))
        for name in ("head", "lengths", "lines"):
            arrays[name].append(getattr(block, name))
        offset = len(merged.sources)
        merged.multiwords |= {offset + index: rows for index, rows in block.multiwords.items()}
        merged.empty_nodes |= {offset + index: rows for index, rows in block.empty_nodes.items()}
        merged.comments += block.comments
        merged.sources += block.sources
    for name, values in value_to_id.items():
        setattr(merged, name, Column.from_ids(np.concatenate(arrays.pop(name)), list(values)))
    merged.head, merged.lines = np.concatenate(arrays["head"]), np.concatenate(arrays["lines"])
    merged.boundaries = compute_boundaries(np.concatenate(arrays["lengths"]))
    return merged


def _check_trees(block: SentenceBlock) -> None:
    """Reject a head out of range, a second root and a cycle. Blank heads are valid."""
    lengths = block.lengths.repeat(block.lengths)
    for word in np.flatnonzero((block.head < NO_HEAD) | (block.head > lengths))[:1]:
        raise block.get_sentence(block.sentence_indices[word]).build_error(
            f"`head` is {block.head[word]}; expected 0 to {lengths[word]}, or -1 for a blank",
            block.positions[word] + 1,
        )
    is_invalid = np.bincount(block.sentence_indices[block.head == 0], minlength=len(block)) > 1
    # Pointer jumping: each step doubles the distance, and -1, above every root, maps to itself.
    ancestors = np.append(block.get_head_indices(), -1)
    for _ in range(int(block.lengths.max(initial=0)).bit_length()):
        ancestors = ancestors[ancestors]
    is_invalid[block.sentence_indices[ancestors[:-1] >= 0]] = True
    if is_invalid.any():
        block.get_sentence(int(is_invalid.argmax())).check_tree()


def _find_tokens(block: SentenceBlock) -> tuple[Column, BoolArray, BoolArray]:
    """Return the surface forms, and masks of the words that start a token or share one."""
    sentence_starts = block.boundaries.tolist()
    first_words, continuation_words, forms = [], list[int](), []
    for index, multiwords in block.multiwords.items():
        for multiword in multiwords:
            start = sentence_starts[index]
            first_words.append(start + multiword.first - 1)
            continuation_words += range(start + multiword.first, start + multiword.last)
            forms.append(multiword.form)
    starts_token = np.ones(block.word_count, bool)
    starts_token[continuation_words] = False
    in_multiword = ~starts_token
    in_multiword[first_words] = True
    tokens = block.form.replace(np.array(first_words, np.intp), Column.from_cells(forms))
    return tokens.take(np.flatnonzero(starts_token)), starts_token, in_multiword
