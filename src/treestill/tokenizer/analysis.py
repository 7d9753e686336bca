"""The chunks of texts with their flags and layout: the input to every decision."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from treestill.arrays import BoolArray, IndexArray, Int8Array, Int64Array
from treestill.tokenizer.atoms import PARAGRAPH_BREAK
from treestill.tokenizer.chunk_flags import ChunkAnalyzer
from treestill.tokenizer.chunks import ChunkedTexts, Interner, chunk_texts
from treestill.tokenizer.hyphenation import HyphenJoiner
from treestill.tokenizer.layout import classify_gaps

TextKind = Literal["text", "paragraphs", "lines", "tokens"]
RUNNING_TEXT_KINDS = ("text", "paragraphs")
"""The kinds of text in which the tokenizer finds the sentence ends."""


class AnalyzedChunks(NamedTuple):
    """Chunks and what is known about them. Arrays have one item a chunk unless noted."""

    chunked: ChunkedTexts
    types: Interner
    """The distinct chunks."""
    type_ids: IndexArray
    type_flags: Int64Array
    """The `ChunkFlags` of each of `types`."""
    flags: Int64Array
    is_forced: BoolArray
    """Whether the kind of text ends a sentence after the chunk. The last one is."""
    gap_classes: Int8Array | None
    """From `layout.classify_gaps`, or None if no paragraph has a line break."""


def ends_paragraph(gap: str, kind: TextKind) -> bool:
    """Return whether the white space `gap` separates paragraphs in this `kind` of text."""
    if kind == "paragraphs" and _has_line_break(gap):
        return True
    return bool(PARAGRAPH_BREAK.search(gap))


def _has_line_break(gap: str) -> bool:
    return "\n" in gap or "\r" in gap


def analyze_texts(
    texts: Sequence[str], kind: TextKind, analyzer: ChunkAnalyzer, hyphen_joiner: HyphenJoiner
) -> AnalyzedChunks:
    """Split `texts` into chunks and analyze them. With the kind `tokens`, all flags are 0."""
    chunked = chunk_texts(texts, at_wide_stops=kind != "tokens")
    is_line_gap = is_forcing_gap = list(map(_has_line_break, chunked.gaps))
    if kind in RUNNING_TEXT_KINDS:
        is_forcing_gap = [ends_paragraph(gap, kind) for gap in chunked.gaps]
    is_forced = np.array(is_forcing_gap)[chunked.gap_ids]
    is_forced[chunked.last_chunks] = True
    gap_classes = None
    if is_line_gap != is_forcing_gap:
        is_break = np.array(is_line_gap)[chunked.gap_ids] & ~is_forced
        if len(line_ends := is_break.nonzero()[0]):
            gap_classes = classify_gaps(chunked, is_break, is_forced)
            chunked, is_kept = hyphen_joiner.join_chunks(chunked, line_ends)
            if is_kept is not None:
                is_forced, gap_classes = is_forced[is_kept], gap_classes[is_kept]
    types = Interner()
    type_ids = types.encode(chunked.chunks, len(chunked.chunks))
    type_flags = (
        np.zeros(len(types), np.int64) if kind == "tokens" else analyzer.get_flags(list(types))
    )
    return AnalyzedChunks(
        chunked, types, type_ids, type_flags, type_flags[type_ids], is_forced, gap_classes
    )
