"""Base noun phrases, derived from universal POS tags and relations alone."""

from collections.abc import Sequence
from typing import NamedTuple

_NOMINAL_TAGS = frozenset({"NOUN", "PROPN", "PRON"})
_TRAILING_RELATIONS = frozenset(
    {"amod", "clf", "compound", "det", "fixed", "flat", "goeswith", "nummod"}
)
"""Relations of the dependents that extend a chunk to the right of its head."""
_LEADING_RELATIONS = _TRAILING_RELATIONS | {"acl", "nmod"}
"""Relations of the dependents that extend a chunk to the left of its head."""
_INTERNAL_RELATIONS = frozenset({"advmod", "dep", "punct"})
"""Relations of the dependents that a chunk can contain, but not start or end with."""
_FUNCTION_RELATIONS = frozenset(
    {"advmod", "aux", "case", "cc", "cop", "discourse", "expl", "fixed", "goeswith", "mark"}
)
"""Relations in which a noun or pronoun is a function word, and heads no chunk."""


class NounChunk(NamedTuple):
    """The words `start` to `end` (exclusive), with the head noun at `root`. Indices are 0-based."""

    start: int
    end: int
    root: int


def find_noun_chunks(
    upos: Sequence[str], heads: Sequence[int], relations: Sequence[str]
) -> list[NounChunk]:
    """Return the non-overlapping base noun phrases of a tree or forest, in text order.

    A chunk is a noun, proper noun or pronoun with its determiners, adjectives, numerals, preceding
    possessors and the other parts of its name or compound. Adpositions, conjuncts, appositions
    and following phrases and clauses stay outside.

    Args:
        upos: The universal POS tag of each word.
        heads: The CoNLL-U head of each word: 1-based, 0 for a root and -1 if blank. A word that
            no root dominates is in no chunk.
        relations: The UD relation of each word, with or without a subtype.
    """
    forest = _Forest(heads, relations)
    ends = [0] * len(heads)
    for word in reversed(forest.top_down_order):
        ends[word] = forest.find_chunk_end(word, ends)

    chunks = []
    is_covered = [False] * len(heads)
    for word in forest.top_down_order:
        relation = forest.relations[word]
        if is_covered[word] or upos[word] not in _NOMINAL_TAGS or relation in _FUNCTION_RELATIONS:
            continue
        if relation == "compound" and upos[heads[word] - 1] not in _NOMINAL_TAGS:
            continue  # part of an adjective or verb, as in "sugar-free"
        start, end = forest.find_chunk_start(word), ends[word]
        is_covered[start:end] = [True] * (end - start)
        chunks.append(NounChunk(start, end, word))
    return sorted(chunks)


class _Forest:
    """The children and the subtree extent of each word."""

    def __init__(self, heads: Sequence[int], relations: Sequence[str]) -> None:
        self.relations = [relation.partition(":")[0] for relation in relations]
        self.children: list[list[int]] = [[] for _ in heads]
        self.top_down_order: list[int] = []
        for word, head in enumerate(heads):
            if head == 0:
                self.top_down_order.append(word)
            elif head > 0:
                self.children[head - 1].append(word)
        for word in self.top_down_order:
            self.top_down_order += self.children[word]

        self.subtree_starts = list(range(len(heads)))
        self.subtree_ends = list(range(1, len(heads) + 1))
        self.subtree_sizes = [1] * len(heads)
        for word in reversed(self.top_down_order):
            for child in self.children[word]:
                start, end = self.subtree_starts[child], self.subtree_ends[child]
                self.subtree_starts[word] = min(self.subtree_starts[word], start)
                self.subtree_ends[word] = max(self.subtree_ends[word], end)
                self.subtree_sizes[word] += self.subtree_sizes[child]

    def find_chunk_start(self, word: int) -> int:
        """Return the index at which the adjacent modifiers to the left of `word` start."""
        chunk_start = position = word
        for child in reversed(self.children[word]):
            if child > word:
                continue
            if self.subtree_ends[child] != position or self._has_gap(child):
                break
            position = self.subtree_starts[child]
            if self.relations[child] in _LEADING_RELATIONS and not self._has_preposition(child):
                chunk_start = position
            elif self.relations[child] not in _INTERNAL_RELATIONS:
                break
        # Leading punctuation stays only if more follows, which may close it: `"big" dog`.
        if chunk_start < word and "punct" not in self.relations[chunk_start + 1 : word]:
            chunk_start += self.relations[chunk_start] == "punct"
        return chunk_start

    def find_chunk_end(self, word: int, ends: Sequence[int]) -> int:
        """Return the end of the chunk of `word`, given the `ends` of its descendants' chunks."""
        chunk_end = position = word + 1
        for child in self.children[word]:
            if child < word:
                continue
            if self.subtree_starts[child] != position or self._has_gap(child):
                break
            if self.relations[child] in _TRAILING_RELATIONS:
                chunk_end = ends[child]
            elif self.relations[child] not in _INTERNAL_RELATIONS:
                break
            position = self.subtree_ends[child]
        return chunk_end

    def _has_gap(self, word: int) -> bool:
        return self.subtree_ends[word] - self.subtree_starts[word] != self.subtree_sizes[word]

    def _has_preposition(self, word: int) -> bool:
        return self.relations[word] == "nmod" and any(
            child < word and self.relations[child] == "case" for child in self.children[word]
        )
