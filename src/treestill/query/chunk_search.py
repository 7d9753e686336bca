"""The search of one chunk of a corpus: the work that runs in worker processes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from treestill.corpus.block import SentenceBlock
from treestill.corpus.chunk import CorpusChunk
from treestill.corpus.outline import (
    METADATA_PREFIX,
    DocumentHeader,
    Outline,
    SentenceNumbering,
    split_comment,
)
from treestill.query.counts import Group, count_groups
from treestill.query.graph import Graph
from treestill.query.match import Match
from treestill.query.matcher import Matcher
from treestill.query.request import SENTENCE, Expression


@dataclass
class Statistics:
    """Totals over the chunks that have been searched."""

    sentence_count: int = 0
    match_count: int = 0
    tested_features: set[str] = field(default_factory=set)
    defined_features: set[str] = field(default_factory=set)

    @classmethod
    def from_graph(cls, graph: Graph, match_count: int) -> Statistics:
        """Return the statistics of a graph that has been searched."""
        return cls(graph.sentence_count, match_count, graph.tested_features, graph.defined_features)

    def add(self, other: Statistics) -> None:
        """Add `other` to these totals."""
        self.sentence_count += other.sentence_count
        self.match_count += other.match_count
        self.tested_features |= other.tested_features
        self.defined_features |= other.defined_features


class MatchedSentences(NamedTuple):
    """The sentences of one chunk that have a match. Each list has one entry per sentence."""

    block: SentenceBlock
    headers: list[DocumentHeader]
    document_ids: list[str]
    sentence_ids: list[str]
    is_tokenized: bool

    def iter_matches(self, matcher: Matcher) -> Iterator[Match]:
        """Yield the matches in order.

        They are found a second time here, because a chunk can have too many to hold or send.
        """
        graph = Graph(self.block, lambda name: _read_metadata(name, self.block, self.headers))
        sentences, nodes = self.block.to_sentences(), matcher.request.pattern.nodes
        for chunk in matcher.find_matches(graph):
            sentence_indices = graph.sentence_indices[chunk[SENTENCE]].tolist()
            columns = [graph.positions[chunk[node]].tolist() for node in nodes]
            for index, *word_ids in zip(sentence_indices, *columns, strict=True):
                yield Match(
                    sentences[index],
                    dict(zip(nodes, word_ids, strict=True)),
                    self.sentence_ids[index],
                    self.document_ids[index],
                    self.headers[index].metadata,
                )


class Selection(NamedTuple):
    """The sentences at `indices` in a chunk, before running numbers are known for them."""

    block: SentenceBlock
    indices: list[int]
    outline: Outline
    """The outline of the whole chunk."""
    is_tokenized: bool

    def assign_ids(self, numbering: SentenceNumbering) -> MatchedSentences:
        """Advance `numbering` past the chunk, and return the sentences with their ids."""
        ids = numbering.advance(self.outline)
        return MatchedSentences(
            self.block,
            [self.outline.documents[index] for index in self.indices],
            [ids.document_ids[index] for index in self.indices],
            [ids.sentence_ids[index] for index in self.indices],
            self.is_tokenized,
        )


def select_sentences(matcher: Matcher, chunk: CorpusChunk) -> tuple[Selection, Statistics]:
    """Return the sentences of `chunk` that have a match."""
    graph = _build_graph(chunk)
    has_match, match_count = np.zeros(graph.sentence_count, bool), 0
    for matches in matcher.find_matches(graph):
        has_match[graph.sentence_indices[matches[SENTENCE]]] = True
        match_count += len(matches[SENTENCE])
    indices = np.flatnonzero(has_match).tolist()
    selection = Selection(chunk.block.select(indices), indices, chunk.outline, chunk.is_tokenized)
    return selection, Statistics.from_graph(graph, match_count)


def count_matches(
    matcher: Matcher, keys: Sequence[Expression], chunk: CorpusChunk
) -> tuple[Counter[Group], Statistics]:
    """Count the matches in `chunk` by the values of `keys`."""
    graph = _build_graph(chunk)
    counts = count_groups(keys, matcher.find_matches(graph), graph)
    return counts, Statistics.from_graph(graph, counts.total())


def _build_graph(chunk: CorpusChunk) -> Graph:
    # The outline is built only if the request uses metadata.
    return Graph(
        chunk.block, lambda name: _read_metadata(name, chunk.block, chunk.outline.documents)
    )


def _read_metadata(
    name: str, block: SentenceBlock, headers: Sequence[DocumentHeader]
) -> list[str | None]:
    """Return for each sentence its comment `# name`, or else that field of its document."""
    field_name = name.removeprefix(METADATA_PREFIX)
    values = []
    for comments, header in zip(block.comments, headers, strict=True):
        value = header.metadata.get(field_name, header.id if name == "doc_id" else None)
        for comment in comments:
            if name in comment and (pair := split_comment(comment))[0] == name:
                value = pair[1]
        values.append(value)
    return values
