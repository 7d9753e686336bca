"""Subword pieces of words, and their layout in the windows of a pretrained encoder."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from transformers import PreTrainedTokenizerBase

from treestill.arrays import BoolArray, IndexArray, Int32Array
from treestill.features.hashing import normalize_form

MAX_PIECES_PER_WORD = 8
"""A longer word keeps half of this many pieces from each end."""
_MAX_FORM_LENGTH = 200
_MAX_CACHE_SIZE = 1 << 18


class PieceWindows(NamedTuple):
    """The input rows of an encoder, and where each word is in them."""

    piece_ids: IndexArray
    """[row, column], with the special tokens."""
    attention_mask: BoolArray
    word_pieces: IndexArray
    """[sentence, position, 2]: a word's first and last piece, in the flattened `piece_ids`."""


class PieceTokenizer:
    """Splits forms with a Hugging Face tokenizer, for an encoder of `max_length` positions."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, max_length: int) -> None:
        self.tokenizer = tokenizer
        framed = tokenizer("a")["input_ids"]
        bare = tokenizer("a", add_special_tokens=False)["input_ids"]
        start = framed.index(bare[0])
        self._prefix = np.array(framed[:start], np.intp)
        self._suffix = np.array(framed[start + len(bare) :], np.intp)
        self.window_size = max_length - len(self._prefix) - len(self._suffix)
        self._cache: dict[str, bytes] = {}

    def encode_forms(self, forms: Sequence[str]) -> Int32Array:
        """Return [form, `MAX_PIECES_PER_WORD`] piece ids, padded with -1."""
        if len(self._cache) > _MAX_CACHE_SIZE:
            self._cache = {}
        cache, forms = self._cache, [form[-_MAX_FORM_LENGTH:] for form in forms]
        if new_forms := [form for form in forms if form not in cache]:
            # The space makes byte-level tokenizers treat the form as the start of a word.
            encoded = self.tokenizer(
                [" " + normalize_form(form) for form in new_forms],
                add_special_tokens=False,
                split_special_tokens=True,
                return_attention_mask=False,
            )
            cache.update(zip(new_forms, map(self._pack_pieces, encoded["input_ids"]), strict=True))
        data = b"".join(map(cache.__getitem__, forms))
        return np.frombuffer(data, np.int32).reshape(-1, MAX_PIECES_PER_WORD)

    def _pack_pieces(self, pieces: list[int]) -> bytes:
        half = MAX_PIECES_PER_WORD // 2
        pieces = pieces[:half] + pieces[half:][-half:] or [self.tokenizer.unk_token_id or 0]
        return np.array(pieces + [-1] * (MAX_PIECES_PER_WORD - len(pieces)), np.int32).tobytes()

    def build_windows(self, pieces: Int32Array) -> PieceWindows:
        """Lay out [sentence, position, piece] ids, which are padded with -1, in rows.

        A sentence that exceeds the window gets overlapping rows, and each piece is read from a row
        in which it has context on both sides.
        """
        window_size, stride = self.window_size, max(1, self.window_size // 2)
        piece_counts = (pieces >= 0).sum(axis=2)
        word_ends = piece_counts.cumsum(axis=1)
        sentence_sizes = word_ends[:, -1]
        row_counts = 1 + -(-(sentence_sizes - window_size).clip(min=0) // stride)
        first_rows = row_counts.cumsum() - row_counts

        sentence_of_row = np.repeat(np.arange(len(pieces)), row_counts)
        row_starts = (np.arange(len(sentence_of_row)) - first_rows[sentence_of_row]) * stride
        row_sizes = np.minimum(sentence_sizes[sentence_of_row] - row_starts, window_size)
        row_starts += (sentence_sizes.cumsum() - sentence_sizes)[sentence_of_row]
        prefix_size, suffix_size = len(self._prefix), len(self._suffix)
        columns = np.arange(prefix_size + row_sizes.max() + suffix_size) - prefix_size
        piece_ids = pieces[pieces >= 0].take(row_starts[:, None] + columns, mode="clip")
        piece_ids = piece_ids.astype(np.intp)
        piece_ids[:, :prefix_size] = self._prefix
        suffix_columns = prefix_size + row_sizes[:, None] + np.arange(suffix_size)
        np.put_along_axis(piece_ids, suffix_columns, self._suffix, axis=1)
        attention_mask = columns < row_sizes[:, None] + suffix_size
        piece_ids[~attention_mask] = self.tokenizer.pad_token_id or 0

        # Padding words point at the sentence's last piece.
        offsets = np.stack([word_ends - piece_counts.clip(min=1), word_ends - 1], axis=2)
        windows = ((offsets - stride // 2) // stride).clip(0, row_counts[:, None, None] - 1)
        rows = first_rows[:, None, None] + windows
        word_pieces = rows * len(columns) + prefix_size + offsets - windows * stride
        return PieceWindows(piece_ids, attention_mask, word_pieces)
