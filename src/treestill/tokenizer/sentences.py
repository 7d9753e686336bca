"""Finding the chunks that end a sentence."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from treestill.arrays import BoolArray, Float64Array, IndexArray, Int8Array, Int64Array
from treestill.tokenizer import gap_tables, layout
from treestill.tokenizer.analysis import AnalyzedChunks
from treestill.tokenizer.chunk_flags import ChunkFlags
from treestill.tokenizer.classifier import compute_log_odds
from treestill.tokenizer.data import TokenizerData
from treestill.tokenizer.features import BoundaryFeatureExtractor
from treestill.tokenizer.network import InputEncoder, NetworkInputs, SentenceNetwork
from treestill.tokenizer.sentence_rules import (
    Decisions,
    settle_list_items,
    settle_salutations,
    settle_trailing_tokens,
)
from treestill.tokenizer.special_tokens import SpecialTokenFinder
from treestill.tokenizer.tokens import ChunkSplitter

MAX_RUNNING_TOKENS = 300
"""In running text, a longer sentence is cut at its likeliest boundaries."""

# A break in mid-sentence harms users more than a heading that stays with its sentence. So without
# punctuation, a sentence ends only if the log odds exceed a margin.
_LINEAR_MARGIN = 1.0
_NETWORK_MARGINS = np.array([0.4, 0.0])
"""Without and with punctuation."""
_MISSING_BREAK_MARGIN = 3.0
_UNSCORED_LOG_ODDS = -3.0
"""For a line break at which the linear classifier has no candidate."""
_TERMINAL_FLAGS = ChunkFlags.TERMINAL | ChunkFlags.ABBREVIATION | ChunkFlags.DIGIT


class SentenceSplitter:
    """Decides sentence ends: by rules where they suffice, and otherwise by a classifier.

    The classifier is the network if the tokenizer has one, and the linear classifier if not.
    """

    def __init__(
        self,
        data: TokenizerData,
        chunk_splitter: ChunkSplitter,
        special_tokens: SpecialTokenFinder,
        encoder: InputEncoder | None,
    ) -> None:
        self._data = data
        self._chunk_splitter = chunk_splitter
        self._encoder = encoder
        self._extractor = BoundaryFeatureExtractor(
            data.words, data.abbreviations, data.ordinal_cues, special_tokens.strip_trailing_marks
        )
        self._network = None
        if encoder and data.network and data.network.embeddings:
            self._network = SentenceNetwork(data.network, encoder)

    @cached_property
    def _line_log_odds(self) -> Float64Array:
        return layout.tabulate_line_breaks(self._data.line_weights)

    def find_ends(self, analyzed: AnalyzedChunks, is_running_text: bool) -> Decisions:
        """Return the sentence ends. Unless `is_running_text`, those are the forced ends only."""
        decisions = self.apply_rules(analyzed, is_running_text)
        candidates = self.find_candidates(analyzed, decisions, is_running_text)
        if analyzed.gap_classes is not None:
            ends = self._predict_with_line_breaks(
                analyzed, analyzed.gap_classes, decisions, candidates
            )
        elif len(candidates):
            log_odds, _ = self.score_gaps(analyzed, decisions, candidates, candidates[:0])
            ends = candidates[log_odds > 0]
        else:
            return decisions
        if not len(ends):
            return decisions
        if is_running_text:
            decisions.is_end[ends] = True
            # A list number in mid-line is no sentence, and stays with its item.
            is_number = (
                _have(analyzed.flags[ends], ChunkFlags.LIST_MARKER) & decisions.is_end[ends - 1]
            )
            decisions.is_end[ends] = ~is_number
            ends = ends[~is_number]
        decisions.is_final[ends] = True
        return decisions

    def _predict_with_line_breaks(
        self,
        analyzed: AnalyzedChunks,
        gap_classes: Int8Array,
        decisions: Decisions,
        candidates: IndexArray,
    ) -> IndexArray:
        breaks, classes = layout.find_line_breaks(gap_classes, analyzed.flags, decisions.is_open)
        log_odds, break_log_odds = self.score_gaps(analyzed, decisions, candidates, breaks)
        # Where line breaks end the headings, the absence of one is evidence too.
        log_odds -= _MISSING_BREAK_MARGIN * (
            layout.are_in_typed_lines(gap_classes, analyzed.is_forced, candidates)
            & ~_have(analyzed.flags[candidates], ChunkFlags.TERMINAL)
        )
        line_log_odds = self._line_log_odds[classes] + layout.scale_text_log_odds(break_log_odds)
        is_bare = layout.precede_bare_lines(gap_classes, analyzed.is_forced, analyzed.flags, breaks)
        return np.concatenate([candidates[log_odds > 0], breaks[(line_log_odds > 0) | is_bare]])

    def apply_rules(self, analyzed: AnalyzedChunks, is_running_text: bool) -> Decisions:
        """Return the decisions that need no classifier."""
        flags, is_forced = analyzed.flags, analyzed.is_forced
        is_end, is_final, is_open = decisions = Decisions(
            is_forced.copy(), is_forced.copy(), ~is_forced
        )
        present = int(np.bitwise_or.reduce(analyzed.type_flags))
        if present & ChunkFlags.LIST_MARKER:
            settle_list_items(analyzed, decisions)
        if present & (ChunkFlags.TRAILING | ChunkFlags.REACTION):
            settle_trailing_tokens(analyzed, decisions)
        settle_salutations(analyzed, decisions, self._data.language.salutations)

        indices = (_have(flags, ChunkFlags.MAY_END) & is_open).nonzero()[0]
        if len(indices):
            gap_flags = gap_tables.combine_flags(flags)[indices]
            if present & ChunkFlags.CLOSING:  # as in `Oui. » Il`, where `»` inherits the stop
                is_closing = _have(flags[indices], ChunkFlags.CLOSING) & ~is_forced[indices - 1]
                gap_flags |= is_closing * (flags[indices - 1] & ChunkFlags.PLAIN_STOP)
            is_end[indices] = gap_tables.IS_PLAIN_END[gap_flags]
            is_final[indices] = gap_tables.IS_FINAL[gap_flags]
            is_undecided = gap_tables.IS_UNDECIDED[gap_flags]
            if self._chunk_splitter.has_user_abbreviations:
                chunks = map(analyzed.chunked.chunks.__getitem__, indices.tolist())
                is_undecided &= np.logical_not(
                    list(map(self._chunk_splitter.ends_in_user_abbreviation, chunks))
                )
            is_open[indices] = is_undecided
        return decisions if is_running_text else decisions._replace(is_end=is_forced)

    def find_candidates(
        self, analyzed: AnalyzedChunks, decisions: Decisions, is_running_text: bool = True
    ) -> IndexArray:
        """Return the open gaps at which the words alone can end a sentence."""
        table = gap_tables.IS_CANDIDATE_IN_LINE
        if is_running_text:
            table = (
                gap_tables.IS_NETWORK_CANDIDATE if self._encoder else gap_tables.IS_LINEAR_CANDIDATE
            )
        return (table[gap_tables.combine_flags(analyzed.flags)] & decisions.is_open[:-1]).nonzero()[
            0
        ]

    def score_gaps(
        self,
        analyzed: AnalyzedChunks,
        decisions: Decisions,
        candidates: IndexArray,
        breaks: IndexArray,
    ) -> tuple[Float64Array, Float64Array]:
        """Return the log odds of an end, by the words alone, at `candidates` and at `breaks`."""
        if self._network:
            indices = np.concatenate([candidates, breaks]) if len(breaks) else candidates
            inputs = self.build_network_inputs(analyzed, decisions, indices)
            log_odds = self._network.compute_log_odds(inputs)
            log_odds -= _NETWORK_MARGINS.take(
                analyzed.flags[indices] & ChunkFlags.MAY_END, mode="clip"
            )
            return log_odds[: len(candidates)], log_odds[len(candidates) :]
        log_odds = np.full(len(analyzed.flags), _UNSCORED_LOG_ODDS)
        log_odds[candidates] = self._score_in_order(analyzed, decisions, candidates)
        return log_odds[candidates], log_odds[breaks]

    def _score_in_order(
        self, analyzed: AnalyzedChunks, decisions: Decisions, candidates: IndexArray
    ) -> list[float]:
        """Apply the linear classifier, whose features depend on where the sentence started."""
        starts = np.concatenate([[0], decisions.is_end.nonzero()[0] + 1])
        log_odds, start = [], 0
        for index, earliest_start, has_punctuation in zip(
            candidates.tolist(),
            starts[starts.searchsorted(candidates, "right") - 1].tolist(),
            _have(analyzed.flags[candidates], ChunkFlags.MAY_END).tolist(),
            strict=True,
        ):
            start = max(start, earliest_start)
            score = self._score_linearly(analyzed.chunked.chunks, start, index)
            log_odds.append(score if has_punctuation else score - _LINEAR_MARGIN)
            if log_odds[-1] > 0:
                start = index + 1
        return log_odds

    def build_network_inputs(
        self, analyzed: AnalyzedChunks, decisions: Decisions, candidates: IndexArray
    ) -> NetworkInputs:
        """Return the inputs of the network for `candidates`."""
        assert self._encoder
        flags = analyzed.flags
        is_terminal = flags[candidates] & _TERMINAL_FLAGS == ChunkFlags.TERMINAL
        is_probable_end = decisions.is_end.copy()
        is_probable_end[candidates] = is_terminal & _have(
            flags[1:][candidates], ChunkFlags.MAY_START
        )
        return self._encoder.build_inputs(
            analyzed.type_flags, analyzed.type_ids, candidates, decisions.is_end, is_probable_end
        )

    def cut_long_sentence(self, forms: list[str]) -> Iterator[int]:
        """Yield indices at which to cut `forms` into parts of up to `MAX_RUNNING_TOKENS`."""
        described = self._extractor.chunk_features

        def rank_boundary(index: int) -> tuple[float, bool, int]:
            current, following = described[forms[index]], described[forms[index + 1]]
            if not (current.suffix or following.may_start):
                return -float("inf"), False, index
            return self._score_linearly(forms, index, index), current.may_end, index

        start = 0
        while len(forms) - start > MAX_RUNNING_TOKENS:
            indices = range(start + MAX_RUNNING_TOKENS // 3, start + MAX_RUNNING_TOKENS)
            start = max(indices, key=rank_boundary) + 1
            yield start

    def _score_linearly(self, chunks: list[str], start: int, index: int) -> float:
        boundary = self._extractor.extract_sentence_end(chunks, start, index)
        return compute_log_odds(self._data.sentence_weights, boundary)


def _have(flags: Int64Array, flag: int) -> BoolArray:
    return (flags & flag).astype(bool)
