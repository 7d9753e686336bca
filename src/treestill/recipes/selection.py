"""Active learning: selection of the sentences whose correction should improve a model the most.

A sentence's score is its expected number of errors per word, from the model's confidences. An
error counts less each time its word or arc is already in the selection, which keeps that varied.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Unpack

import numpy as np

from treestill.corpus.chunk import CorpusChunk
from treestill.corpus.conllu import write_conllu
from treestill.corpus.outline import METADATA_PREFIX, split_comment
from treestill.corpus.sentence import Sentence
from treestill.errors import TreestillError
from treestill.execution.corpus_mapping import map_corpus
from treestill.execution.input_files import open_corpus
from treestill.execution.options import CorpusOptions
from treestill.features.hashing import fold_forms
from treestill.io.streams import Destination, Source, StrPath
from treestill.runtime.parser import Parser, load

MAX_SENTENCE_WORDS = 60
"""A longer sentence is slow to correct, and is often a list or a segmentation error."""

_LENGTH_PRIOR = 5
"""The cost of reading a sentence, in words. It keeps fragments from having the best scores."""
_MIN_ALPHABETIC_FRACTION = 0.5
_MAX_WORD_UNCERTAINTY = 0.6
"""Caps a word's expected error, so that unparsable text does not outrank hard sentences."""
_REPEATED_ARC_FACTOR = 0.3
_POOL_FACTOR = 3
"""The size of the pool of candidates after it is pruned, in multiples of the budget."""
_STRUCTURE_KEYS = ("newdoc", "newdoc id", "newpar", "newpar id", "sent_id")


@dataclass
class _Candidate:
    """A parsed sentence, with its folded forms and the expected error of each word."""

    index: int
    sentence: Sentence
    forms: tuple[str, ...]
    uncertainties: list[float]
    sentence_id: str | None
    document_id: str | None

    @property
    def arcs(self) -> list[tuple[str, str]]:
        heads = (self.forms[head - 1] if head else "" for head in self.sentence.head)
        return list(zip(self.forms, heads, strict=True))


class _ChunkCandidates(NamedTuple):
    candidates: list[_Candidate]
    sentence_count: int


def select(
    paths: Source | Iterable[Source],
    model: StrPath | Parser,
    words: int,
    output: Destination | None = None,
    *,
    workers: int | None = None,
    **options: Unpack[CorpusOptions],
) -> list[Sentence]:
    """Return the parsed sentences of a corpus that are most worth correcting, in corpus order.

    Memory grows with `words`, not with the corpus.

    Args:
        paths: Files, directories, file objects, or `-`, as for `parse_files`.
        model: The name or directory of a model, or the result of `treestill.load`.
        words: The maximum total number of words.
        output: A file, a file object or `-`, to which the sentences are written as CoNLL-U.
        workers: The number of cores to use. None means all.
        **options: As for `parse_files`. `confidence` is always set.

    Raises:
        TreestillError: An input is invalid, the model has no confidences, or no sentence fits.
    """
    if words < 1:
        raise TreestillError(f"`words` is {words}; expected at least 1", "words")
    parser = model if isinstance(model, Parser) else load(model)
    options["confidence"] = True
    find_candidates = partial(_find_candidates, min(words, MAX_SENTENCE_WORDS))
    with (
        open_corpus(paths, outputs=[output], **options) as corpus,
        closing(map_corpus(find_candidates, corpus, parser, workers=workers)) as chunks,
    ):
        pool = _collect_pool(chunks, _POOL_FACTOR * max(words, MAX_SENTENCE_WORDS))
    if not pool:
        raise TreestillError(
            f"the input has no sentence of 2 to {min(words, MAX_SENTENCE_WORDS)} words that "
            f"mostly contain letters (`words` is {words})",
            "words",
        )
    selected, _ = _select_greedily(pool, words)
    sentences = [_add_identifiers(c) for c in sorted(selected, key=lambda c: c.index)]
    if output is not None:
        write_conllu(sentences, output)
    return sentences


def _find_candidates(max_length: int, chunk: CorpusChunk) -> _ChunkCandidates:
    block = chunk.block
    if block.confidences is None or not block:
        return _ChunkCandidates([], len(block))
    has_letter = block.form.map_to_array(lambda form: any(map(str.isalpha, form)), np.intp)
    alphabetic_fractions = np.add.reduceat(has_letter, block.boundaries[:-1]) / block.lengths
    is_usable = (block.lengths > 1) & (block.lengths <= max_length)
    indices = np.flatnonzero(is_usable & (alphabetic_fractions >= _MIN_ALPHABETIC_FRACTION))
    # The attachment of punctuation follows from the rest of the tree.
    uncertainties = np.minimum(1 - block.confidences, _MAX_WORD_UNCERTAINTY)
    uncertainties *= ~block.upos.equals("PUNCT")
    candidates = [
        _Candidate(
            index,
            sentence,
            tuple(fold_forms(sentence.form)),
            uncertainties[block.boundaries[index] : block.boundaries[index + 1]].tolist(),
            chunk.outline.sentence_ids[index],
            chunk.outline.documents[index].id,
        )
        for index, sentence in zip(
            indices.tolist(), block.select(indices).to_sentences(), strict=True
        )
    ]
    return _ChunkCandidates(candidates, len(block))


def _collect_pool(chunks: Iterable[_ChunkCandidates], pool_words: int) -> list[_Candidate]:
    """Return distinct candidates, pruned to the best `pool_words` words when there are more."""
    pool: dict[tuple[str, ...], _Candidate] = {}
    sentence_count = word_count = 0
    min_score = 0.0
    for chunk in chunks:
        for candidate in chunk.candidates:
            if candidate.forms not in pool and _compute_max_score(candidate) >= min_score:
                candidate.index += sentence_count
                pool[candidate.forms] = candidate
                word_count += len(candidate.forms)
        sentence_count += chunk.sentence_count
        if word_count > 2 * pool_words:
            kept, min_score = _select_greedily(list(pool.values()), pool_words)
            pool = {candidate.forms: candidate for candidate in kept}
            word_count = sum(map(len, pool))
    return list(pool.values())


def _compute_max_score(candidate: _Candidate) -> float:
    return sum(candidate.uncertainties) / (len(candidate.forms) + _LENGTH_PRIOR)


def _select_greedily(pool: Sequence[_Candidate], budget: int) -> tuple[list[_Candidate], float]:
    """Return the best candidates that fit in `budget` words, and the score of the last one.

    Scores only fall as the selection grows, so only the top of the heap needs a new score.
    """
    form_errors: dict[str, float] = {}
    arc_counts: Counter[tuple[str, str]] = Counter()

    def compute_score(candidate: _Candidate) -> float:
        errors = sum(
            uncertainty
            * _REPEATED_ARC_FACTOR ** arc_counts[arc]
            / math.sqrt(1 + form_errors.get(arc[0], 0))
            for uncertainty, arc in zip(candidate.uncertainties, candidate.arcs, strict=True)
        )
        return errors / (len(candidate.forms) + _LENGTH_PRIOR)

    heap = [(-_compute_max_score(candidate), index) for index, candidate in enumerate(pool)]
    heapq.heapify(heap)
    selected, last_score = [], 0.0
    while heap:
        _, index = heapq.heappop(heap)
        candidate = pool[index]
        if len(candidate.forms) > budget:
            continue
        score = compute_score(candidate)
        if heap and score < -heap[0][0]:
            heapq.heappush(heap, (-score, index))
            continue
        selected.append(candidate)
        budget, last_score = budget - len(candidate.forms), score
        arc_counts.update(candidate.arcs)
        for form, uncertainty in zip(candidate.forms, candidate.uncertainties, strict=True):
            form_errors[form] = form_errors.get(form, 0) + uncertainty
    return selected, last_score


def _add_identifiers(candidate: _Candidate) -> Sentence:
    """Return the sentence with the id that `parse` gives it, and with its document's id."""
    sentence = candidate.sentence
    comments = [f"# sent_id = {candidate.sentence_id or candidate.index + 1}"]
    if candidate.document_id:
        comments.append(f"# document = {' '.join(candidate.document_id.split())}")
    for comment in sentence.comments:
        key, _ = split_comment(comment)
        if key not in _STRUCTURE_KEYS and not key.startswith(METADATA_PREFIX):
            comments.append(comment)
    sentence.comments = comments
    return sentence
