"""Tokens as flat arrays, and their conversion to a `SentenceBlock`."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np

from treestill.arrays import BoolArray, IndexArray
from treestill.corpus.block import SentenceBlock, compute_boundaries
from treestill.corpus.column import Column, to_object_array
from treestill.corpus.misc import escape_spaces, format_space_after, set_attribute
from treestill.corpus.sentence import Multiword
from treestill.tokenizer.atoms import GAP
from treestill.tokenizer.chunks import EMPTY_GAP_ID, SPACE_GAP_ID, ChunkedTexts, Interner


@dataclass(slots=True)
class TokenArrays:
    """The tokens of `ChunkedTexts`. Each array has one item a token."""

    forms: Interner
    """It can contain strings that no token has."""
    form_ids: IndexArray
    gap_ids: IndexArray
    starts: IndexArray
    """Offsets in `ChunkedTexts.text`."""
    ends: IndexArray
    is_sentence_end: BoolArray
    altered_starts: list[int] = field(default_factory=list)
    """The `starts` of the tokens whose form can differ from their characters in the text."""

    @classmethod
    def from_chunks(
        cls,
        chunked: ChunkedTexts,
        types: Interner,
        type_ids: IndexArray,
        is_sentence_end: BoolArray,
        split_indices: IndexArray,
        splits: Sequence[Sequence[str]],
    ) -> TokenArrays:
        """Make each chunk one token, but replace those at `split_indices` by their `splits`."""
        if not splits and not chunked.line_joins:
            return cls(
                types, type_ids, chunked.gap_ids, chunked.starts, chunked.ends, is_sentence_end
            )
        pieces = list(chain.from_iterable(splits))
        counts = np.empty(len(type_ids), np.intp)
        counts.fill(1)
        counts[split_indices] = piece_counts = np.fromiter(map(len, splits), np.intp, len(splits))
        token_chunks = np.arange(len(counts)).repeat(counts)
        last_tokens = np.add.accumulate(counts) - 1
        # For each piece: the index of its chunk, and of that chunk's last piece.
        piece_chunks = split_indices.repeat(piece_counts)
        last_pieces = (np.add.accumulate(piece_counts) - 1).repeat(piece_counts)
        piece_indices = last_tokens[piece_chunks] - last_pieces + np.arange(len(pieces))

        form_ids = type_ids[token_chunks]
        form_ids[piece_indices] = types.encode(pieces, len(pieces))
        gap_ids = np.zeros(len(form_ids), np.intp)  # EMPTY_GAP_ID
        gap_ids[last_tokens] = chunked.gap_ids
        is_last = np.zeros(len(form_ids), bool)
        is_last[last_tokens] = is_sentence_end

        lengths = np.fromiter(map(len, pieces), np.intp, len(pieces))
        offsets = np.add.accumulate(lengths)
        offsets += chunked.ends[piece_chunks] - offsets[last_pieces]
        starts, ends = chunked.starts[token_chunks], chunked.ends[token_chunks]
        starts[piece_indices], ends[piece_indices] = offsets - lengths, offsets
        tokens = cls(types, form_ids, gap_ids, starts, ends, is_last)
        if chunked.line_joins:
            forms = list(types)
            for index in chunked.line_joins:
                end = last_tokens.item(index) + 1
                token_indices = range(end - counts.item(index), end)
                tokens._restore_line_breaks(chunked, index, token_indices, forms)
        return tokens

    def _restore_line_breaks(
        self, chunked: ChunkedTexts, chunk_index: int, token_indices: range, forms: list[str]
    ) -> None:
        """Set the offsets and gaps of the tokens of a chunk that was joined across lines."""
        joins = deque(chunked.line_joins[chunk_index])
        offset, position = chunked.starts.item(chunk_index), 0
        for index in token_indices:
            self.starts[index] = offset
            self.altered_starts.append(offset)
            length, gap_length = len(forms[self.form_ids[index]]), 0
            position += length
            offset += length
            while joins and joins[0].position <= position:
                join = joins.popleft()
                offset += join.dropped_count + len(chunked.gaps[join.gap_id])
                if join.position == position:
                    self.gap_ids[index], gap_length = join.gap_id, len(chunked.gaps[join.gap_id])
            self.ends[index] = offset - gap_length

    def merge(self, spans: Sequence[tuple[int, int]], forms: Sequence[str]) -> None:
        """Replace the tokens `start:end` of each of `spans` by one token, with one of `forms`."""
        is_kept = np.ones(len(self.form_ids), bool)
        for (start, end), form in zip(spans, forms, strict=True):
            is_kept[start : end - 1] = False
            self.form_ids[end - 1], self.starts[end - 1] = self.forms[form], self.starts[start]
            self.altered_starts.append(int(self.starts[start]))
        self.form_ids, self.gap_ids = self.form_ids[is_kept], self.gap_ids[is_kept]
        self.starts, self.ends = self.starts[is_kept], self.ends[is_kept]
        self.is_sentence_end = self.is_sentence_end[is_kept]


def build_block(
    chunked: ChunkedTexts,
    tokens: TokenArrays,
    expansions: dict[int, list[str]],
    is_paragraph_gap: BoolArray,
) -> tuple[SentenceBlock, IndexArray]:
    """Return the sentences of `tokens`, and the boundaries of the texts among them.

    Args:
        chunked: The texts.
        tokens: Their tokens.
        expansions: The words of each multiword token, by ascending token index.
        is_paragraph_gap: For each of `chunked.gaps`, whether it ends a paragraph.
    """
    last_tokens = tokens.is_sentence_end.nonzero()[0]
    boundaries = np.zeros(len(last_tokens) + 1, np.intp)
    boundaries[1:] = last_tokens + 1
    first_tokens = boundaries[:-1]
    sentence_starts = tokens.starts[first_tokens]
    text_boundaries = sentence_starts.searchsorted(chunked.text_offsets)
    # A text without sentences has the boundary of the next text, or the sentence count.
    starts_text = np.zeros(len(boundaries), bool)
    starts_text[text_boundaries] = True
    starts_text = starts_text[:-1]
    starts_paragraph = is_paragraph_gap[tokens.gap_ids[first_tokens - 1]] | starts_text

    forms = list(tokens.forms)
    sentence_ends = tokens.ends[last_tokens]
    texts = _get_sentence_texts(chunked, tokens, boundaries, sentence_starts, sentence_ends, forms)
    comments = [
        ["# newpar", "# text = " + text] if is_first else ["# text = " + text]
        for text, is_first in zip(texts, starts_paragraph.tolist(), strict=True)
    ]
    misc = _format_spacing(chunked, tokens, forms)
    text_offsets = chunked.text_offsets[:-1].repeat(text_boundaries[1:] - text_boundaries[:-1])
    token_offsets = text_offsets.repeat(boundaries[1:] - first_tokens)
    token_starts, token_ends = tokens.starts - token_offsets, tokens.ends - token_offsets
    form_ids, multiwords = tokens.form_ids, {}
    if expansions:
        indices = np.fromiter(expansions, np.intp, len(expansions))
        token_forms = map(forms.__getitem__, form_ids[indices].tolist())
        cells = misc.values[misc.ids[indices]].tolist()
        multiwords = _build_multiwords(indices, expansions.values(), token_forms, cells, boundaries)
        counts = np.ones(len(form_ids), np.intp)
        counts[indices] = list(map(len, expansions.values()))
        word_tokens = np.arange(len(counts)).repeat(counts)
        is_part = (counts > 1)[word_tokens]
        form_ids, misc_ids = form_ids[word_tokens], misc.ids[word_tokens]
        form_ids[is_part] = tokens.forms.encode(chain.from_iterable(expansions.values()))
        forms += islice(tokens.forms, len(forms), None)
        misc_ids[is_part] = SPACE_GAP_ID
        misc = Column.from_ids(misc_ids, misc.values)
        token_starts, token_ends = token_starts[word_tokens], token_ends[word_tokens]
        boundaries = compute_boundaries(counts)[boundaries]

    block = SentenceBlock(_drop_unused_forms(form_ids, forms), boundaries, misc, comments)
    block.multiwords |= multiwords
    block.token_starts, block.token_ends = token_starts, token_ends
    block.text_starts = sentence_starts - text_offsets
    block.text_starts[starts_text] = 0
    return block, text_boundaries


def _get_sentence_texts(
    chunked: ChunkedTexts,
    tokens: TokenArrays,
    boundaries: IndexArray,
    starts: IndexArray,
    ends: IndexArray,
    forms: list[str],
) -> list[str]:
    """Return the text of each sentence, with one space for any gap."""
    text = chunked.text
    texts = [text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    if len(chunked.gaps) > 2:
        irregular = tokens.starts[(tokens.gap_ids > SPACE_GAP_ID) & ~tokens.is_sentence_end]
        for index in _find_containing(starts, irregular):
            texts[index] = GAP.sub(" ", texts[index])
        for index in _find_containing(starts, tokens.altered_starts):
            span = slice(boundaries[index], boundaries[index + 1])
            pairs = zip(tokens.form_ids[span].tolist(), tokens.gap_ids[span].tolist(), strict=True)
            spaced = (forms[form_id] + " " * (gap_id != EMPTY_GAP_ID) for form_id, gap_id in pairs)
            texts[index] = "".join(spaced).removesuffix(" ")
    return texts


def _find_containing(starts: IndexArray, offsets: IndexArray | list[int]) -> set[int]:
    """Return the indices of the spans that begin at `starts` and contain any of `offsets`."""
    return set((starts.searchsorted(offsets, "right") - 1).tolist()) if len(offsets) else set()


def _format_spacing(chunked: ChunkedTexts, tokens: TokenArrays, forms: list[str]) -> Column:
    """Return the MISC cell of each token, from which the texts can be rebuilt."""
    cells = list(map(format_space_after, chunked.gaps))
    cell_ids = tokens.gap_ids.copy()

    def add_attribute(index: int, name: str, spaces: str) -> None:
        cells.append(set_attribute(cells[cell_ids[index]], name, escape_spaces(spaces)))
        cell_ids[index] = len(cells) - 1

    for index in _find_containing(tokens.starts, tokens.altered_starts):
        original = chunked.text[tokens.starts[index] : tokens.ends[index]]
        if original != forms[tokens.form_ids[index]]:
            add_attribute(index, "SpacesInToken", original)
    for start, gap in chunked.leading_gaps.items():
        add_attribute(int(tokens.starts.searchsorted(start)), "SpacesBefore", gap)
    return Column.from_ids(cell_ids, cells)


def _build_multiwords(
    indices: IndexArray,
    expansions: Iterable[list[str]],
    forms: Iterable[str],
    misc_cells: list[str],
    boundaries: IndexArray,
) -> dict[int, list[Multiword]]:
    """Return, by sentence, the multiword tokens at the token `indices`."""
    sentences = boundaries.searchsorted(indices, "right") - 1
    multiwords: defaultdict[int, list[Multiword]] = defaultdict(list)
    added_count = 0
    for sentence, position, words, token_form, cell in zip(
        sentences.tolist(),
        (indices - boundaries[sentences]).tolist(),
        expansions,
        forms,
        misc_cells,
        strict=True,
    ):
        if sentence not in multiwords:
            added_count = 0
        before = position + added_count
        multiwords[sentence].append(Multiword(before + 1, before + len(words), token_form, cell))
        added_count += len(words) - 1
    return multiwords


def _drop_unused_forms(form_ids: IndexArray, forms: list[str]) -> Column:
    is_used = np.zeros(len(forms), bool)
    is_used[form_ids] = True
    used_ids = is_used.nonzero()[0]
    new_ids = np.empty(len(forms), np.intp)
    new_ids[used_ids] = np.arange(len(used_ids))
    return Column.from_ids(new_ids[form_ids], to_object_array(forms)[used_ids])
