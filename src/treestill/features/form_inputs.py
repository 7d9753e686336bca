"""The quantized input vectors of word forms, as an exported network reads them."""

from itertools import filterfalse

import numpy as np

from treestill.arrays import FloatArray, Int8Array, UInt8Array
from treestill.features.hashing import FEATURES_PER_WORD, Spellings, hash_spellings
from treestill.features.inputs import StaticVectors
from treestill.features.vectors import normalize_vectors

PINNED_UNIT_COUNT = 2
"""The constant columns that end the input and each LSTM state. See `neural.export.lstm`."""

_CACHE_BYTES = 18_000_000
_ENTRY_OVERHEAD_BYTES = 150
_CHUNK_FORMS = 512
_SUM_OFFSET = -np.iinfo(np.int8).min * FEATURES_PER_WORD
"""Makes every sum of features an index from 0: `take` mispredicts a branch on mixed signs."""


def quantize_inputs(values: FloatArray) -> FloatArray:
    """Map the range -1 to 1 to floats that truncate to the bytes 0 to 255."""
    return values * np.float32(127.5) + np.float32(127.999)


class FormInputs:
    """Computes and caches the input of each form. Safe to share between threads.

    An input has the sum of the form's hashed features, its word vector, room for a tag vector,
    and the pinned columns.
    """

    def __init__(self, table: Int8Array, table_scale: float, vectors: StaticVectors) -> None:
        """Use the [bucket, dimension] `table` of hashed features, and the word `vectors`."""
        self.width: int = table.shape[1] + vectors.width + PINNED_UNIT_COUNT
        self._table = table
        # The input byte for every possible sum of features.
        sums = np.arange(-_SUM_OFFSET, _SUM_OFFSET, dtype=np.int16)
        self._sum_to_input = quantize_inputs(np.tanh(sums * np.float32(table_scale))).astype(
            np.uint8
        )
        self._word_vectors = vectors.words
        self._cache: dict[str, bytes] = {}
        self._cached_bytes = 0

    def encode(self, forms: list[str]) -> UInt8Array:
        """Return the read-only [form, width] inputs of `forms`."""
        if self._cached_bytes > _CACHE_BYTES:
            # Keep the older half, as `StringCache` does, in a new dictionary: another thread may
            # be reading the old one.
            full_cache = self._cache
            kept_forms = list(full_cache)[: len(full_cache) // 2]
            while (kept_bytes := self._count_bytes(kept_forms)) > _CACHE_BYTES // 2:
                del kept_forms[len(kept_forms) * 3 // 4 :]
            self._cache = {form: full_cache[form] for form in kept_forms}
            self._cached_bytes = kept_bytes
        cache = self._cache
        new_forms = list(filterfalse(cache.__contains__, forms))
        for start in range(0, len(new_forms), _CHUNK_FORMS):
            chunk = new_forms[start : start + _CHUNK_FORMS]
            rows = self._compute_inputs(chunk).view(f"V{self.width}").ravel().tolist()
            cache.update(zip(chunk, rows, strict=True))
            self._cached_bytes += self._count_bytes(chunk)
        data = b"".join(map(cache.__getitem__, forms))
        return np.frombuffer(data, np.uint8).reshape(-1, self.width)

    def _count_bytes(self, forms: list[str]) -> int:
        return sum(map(len, forms)) + len(forms) * (self.width + _ENTRY_OVERHEAD_BYTES)

    def _compute_inputs(self, forms: list[str]) -> UInt8Array:
        spellings = Spellings.from_forms(forms)
        inputs = np.empty((len(forms), self.width), np.uint8)
        inputs.fill(255)
        bucket_count, hashed_width = self._table.shape
        if bucket_count:
            rows = self._table.take(hash_spellings(spellings, bucket_count), axis=0)
            sums = np.add.reduce(rows, axis=0, dtype=np.int16, initial=_SUM_OFFSET)
            inputs[:, :hashed_width] = self._sum_to_input.take(sums)
        if self._word_vectors:
            vectors = normalize_vectors(self._word_vectors.look_up(spellings))
            inputs[:, hashed_width : hashed_width + vectors.shape[1]] = quantize_inputs(vectors)
        return inputs
