"""The sentence ends that rules decide: list items, salutations and trailing emoji."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treestill.arrays import BoolArray
from treestill.features.hashing import normalize_form
from treestill.tokenizer import layout
from treestill.tokenizer.analysis import AnalyzedChunks
from treestill.tokenizer.chunk_flags import ChunkFlags
from treestill.tokenizer.special_tokens import BULLETS

_BULLET = re.compile(f"[{BULLETS}]")
_LABEL = re.compile(r"\w+")
_MAX_ITEM_LINES = 3
_MAX_SALUTATION_CHUNKS = 10


class Decisions(NamedTuple):
    """The state of the gap after each chunk. Rules and classifiers update it in place."""

    is_end: BoolArray
    is_final: BoolArray
    """Whether the chunk is tokenized as the end of a sentence, even where none may end."""
    is_open: BoolArray
    """Whether the gap is still undecided."""

    def settle(self, index: int, is_end: bool) -> None:
        """Decide the gap after the chunk at `index`, unless it is decided."""
        if self.is_open[index]:
            self.is_open[index] = False
            self.is_end[index] = self.is_final[index] = is_end


def settle_list_items(analyzed: AnalyzedChunks, decisions: Decisions) -> None:
    """Start a sentence at each bullet or number that opens a line, and keep it with its item."""
    chunks, flags, gap_classes = analyzed.chunked.chunks, analyzed.flags, analyzed.gap_classes
    ends_line = analyzed.is_forced
    if gap_classes is not None:
        ends_line = ends_line | (gap_classes != layout.NO_BREAK)
    line_starts = np.concatenate([[0], ends_line[:-1].nonzero()[0] + 1])
    lines = (flags[line_starts] & ChunkFlags.LIST_MARKER).nonzero()[0].tolist()
    indices = line_starts[lines].tolist()
    paragraphs = analyzed.is_forced.nonzero()[0].searchsorted(indices).tolist()
    styles = [_LABEL.sub("0", chunks[index]) for index in indices]
    for position, index in enumerate(indices):
        is_bullet = bool(_BULLET.match(chunks[index]))
        if ends_line[index] and not is_bullet and chunks[index][0] not in "-*":
            continue
        if gap_classes is not None and not analyzed.is_forced[index - 1]:
            has_sibling = any(
                0 <= other < len(indices)
                and (styles[other], paragraphs[other]) == (styles[position], paragraphs[position])
                and abs(lines[other] - lines[position]) <= _MAX_ITEM_LINES
                for other in (position - 1, position + 1)
            )
            previous = flags.item(index - 1)
            if not (
                is_bullet
                or has_sibling
                or previous & ChunkFlags.PLAIN_STOP
                or chunks[index - 1][-1] in ":!?"
                or (gap_classes[index - 1] >= layout.SHORT and not previous & ChunkFlags.NON_FINAL)
            ):
                continue  # a dash or a number that wrapping put at the start of a line
            decisions.settle(index - 1, True)
        if not (is_bullet and _LABEL.search(chunks[index])):  # else it has its item's first word
            decisions.settle(index, False)


def settle_salutations(
    analyzed: AnalyzedChunks, decisions: Decisions, salutations: Sequence[str]
) -> None:
    """End a sentence at each short line that starts with a salutation and ends in a comma."""
    if analyzed.gap_classes is None or not salutations:
        return
    prefixes = tuple(salutation + end for salutation in salutations for end in " ,")
    line_ends = ((analyzed.gap_classes != layout.NO_BREAK) | analyzed.is_forced).nonzero()[0]
    starts = np.concatenate([[0], line_ends[:-1] + 1])
    is_candidate = (
        (analyzed.flags[line_ends] & ChunkFlags.COMMA != 0)
        & (analyzed.gap_classes[line_ends] != layout.WRAPPED)
        & (line_ends - starts < _MAX_SALUTATION_CHUNKS)
    )
    for start, end in zip(starts[is_candidate], line_ends[is_candidate], strict=True):
        line = normalize_form(" ".join(analyzed.chunked.chunks[start : end + 1]))
        follows_end = analyzed.is_forced[start - 1] or line[0].isupper()
        if follows_end and line.lower().startswith(prefixes):
            decisions.settle(end, True)


def settle_trailing_tokens(analyzed: AnalyzedChunks, decisions: Decisions) -> None:
    """Keep emoji, emoticons and final hashtags with the sentence before them."""
    flags, gap_classes = analyzed.flags, analyzed.gap_classes

    def ends_line(index: int) -> bool:
        has_break = gap_classes is not None and gap_classes[index] > layout.WRAPPED
        return bool(has_break or analyzed.is_forced[index])

    end = -1
    for start in (flags & (ChunkFlags.TRAILING | ChunkFlags.REACTION)).nonzero()[0].tolist():
        if start <= end:
            continue
        end = start
        while not ends_line(end) and flags[end + 1] & ChunkFlags.TRAILING:
            end += 1
        if not ends_line(end):  # hashtags in mid-line can start the next sentence
            last = next(
                (i for i in range(end, start - 1, -1) if flags[i] & ChunkFlags.REACTION), None
            )
            if last is None:
                continue
            end = last
        # The chunk with the sentence's last word or punctuation; -1 if the run opens a line.
        host = start
        if flags[start] & ChunkFlags.TRAILING:
            host = -1 if ends_line(start - 1) else start - 1
        for index in range(max(host, start - 1) if host >= 0 else start, end):
            decisions.settle(index, False)
        is_terminated = host >= 0 and (
            flags[host] & (ChunkFlags.TERMINAL | ChunkFlags.ABBREVIATION) == ChunkFlags.TERMINAL
        )
        if is_terminated:
            decisions.is_final[host] = True
        if not ends_line(end):
            following = flags[end + 1]
            starts_sentence = following & ChunkFlags.MAY_START or (
                is_terminated and not following & ChunkFlags.LOWER
            )
            decisions.settle(end, host >= 0 and bool(starts_sentence))
