"""Static vectors of words or tags: lookup, quantization, and the two file formats."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO
from zlib import crc32

import numpy as np

from treestill.arrays import Array, FloatArray, IndexArray, Int8Array
from treestill.errors import TreestillError
from treestill.features.hashing import Spellings, fold_forms, normalize_form
from treestill.io.atomic_writes import write_atomically
from treestill.io.npz import read_npz
from treestill.io.streams import StrPath, read_lines
from treestill.io.validation import check_paths

FORMAT = 1
"""The version of the `.npz` format."""
MAX_WORD_LENGTH = 100
"""A longer string gets no vector, and only its last characters are used for n-grams."""
NO_ROW = -1

INPUT_RMS = 0.35
"""The root mean square of an input vector, low enough that few values are clipped to ±1."""
_MIN_SUFFIX_LENGTH = 4
_ESCAPED_SPACE = "\u00a0"
"""A space inside a word, in word2vec text. `normalize_form` converts it back."""
_MAX_LINE_LENGTH = 1_000_000
"""In word2vec text. It allows some 50,000 dimensions."""
_MAX_SURPLUS_BLANK_LINES = 10_000
"""In word2vec text, beyond one blank line for each word."""
_MAX_COMPRESSION_RATIO = 20
_COMPRESSION_ALLOWANCE = 1 << 20
"""A `.npz` file may expand to this many bytes, plus `_MAX_COMPRESSION_RATIO` times its size."""


def hash_ngrams(word: str, sizes: Sequence[int], bucket_count: int) -> list[int]:
    """Return the bucket of each character n-gram of `<word>`. The hash is part of the format."""
    padded = f"<{word[-MAX_WORD_LENGTH:]}>"
    return [
        crc32(padded[start : start + size].encode("utf-8", "surrogatepass")) % bucket_count
        for size in sizes
        for start in range(len(padded) - size + 1)
    ]


@dataclass(eq=False)
class Vectors:
    """A table of word or tag vectors.

    Attributes:
        words: The vocabulary, most frequent first.
        matrix: [word, dimension] vectors, in float32 or int8.
        ngrams: [bucket, dimension] vectors of hashed character n-grams. May have no rows.
        ngram_sizes: The lengths of those n-grams.
        folded: Whether `words` are in lower case, with 0 for every digit.
    """

    words: list[str]
    matrix: Array
    ngrams: Array
    ngram_sizes: Sequence[int] = ()
    folded: bool = False

    @property
    def dimensions(self) -> int:
        """The length of one vector."""
        return int(self.matrix.shape[1])

    @cached_property
    def word_to_row(self) -> dict[str, int]:
        """The row of `matrix` for each of `words`."""
        # Reversed, so that the first occurrence of a duplicate word is the one that remains.
        return dict(zip(self.words[::-1], range(len(self.words))[::-1], strict=True))

    def find_rows(self, forms: Sequence[str]) -> IndexArray:
        """Return the row of `matrix` for each form, or -1 if it has none.

        An out-of-vocabulary form falls back to its lower case. In a table without n-grams, it
        then falls back to its longest known suffix of four characters or more.
        """
        return self._find_key_rows(self._get_keys(Spellings.from_forms(forms)))

    def of(self, forms: Sequence[str]) -> FloatArray:
        """Return the [form, dimension] vectors of `forms`.

        A form without a row (see `find_rows`) gets the mean of its n-gram vectors, or zeros if
        the table has no n-grams.
        """
        return self.look_up(Spellings.from_forms(forms))

    def look_up(self, spellings: Spellings) -> FloatArray:
        """Do what `of` does, for forms whose `spellings` are already computed."""
        keys = self._get_keys(spellings)
        rows = self._find_key_rows(keys)
        vectors = self.matrix.take(rows, axis=0).astype(np.float32)
        if len(missing := (rows == NO_ROW).nonzero()[0]):
            vectors[missing] = 0
            if len(self.ngrams):
                for index in missing.tolist():
                    if buckets := hash_ngrams(keys[index], self.ngram_sizes, len(self.ngrams)):
                        vectors[index] = self.ngrams[buckets].mean(axis=0)
        return vectors

    def _get_keys(self, spellings: Spellings) -> list[str]:
        return spellings.folded if self.folded else spellings.normalized

    def _find_key_rows(self, keys: list[str]) -> IndexArray:
        # All exact lookups come first: in a tight loop, their cache misses overlap.
        pairs = zip(keys, list(map(self.word_to_row.get, keys)), strict=True)
        rows = [self._find_fallback_row(key) if row is None else row for key, row in pairs]
        return np.array(rows, np.intp)

    def _find_fallback_row(self, key: str) -> int:
        key = key[-MAX_WORD_LENGTH:].lower()
        word_to_row = self.word_to_row
        suffix_count = 1 if len(self.ngrams) else max(len(key) - _MIN_SUFFIX_LENGTH + 1, 1)
        for start in range(suffix_count):
            if (suffix := key[start:]) in word_to_row:
                return word_to_row[suffix]
        return NO_ROW

    def to_network_input(self, word_count: int, subwords: bool) -> Vectors:
        """Return the first `word_count` vectors, centered and quantized to int8.

        The n-gram vectors are included only if `subwords` is true.
        """
        matrix = self.matrix[:word_count].astype(np.float32)
        center = matrix.mean(axis=0) if len(matrix) > 1 else 0
        ngrams = (self.ngrams if subwords else self.ngrams[:0]) - center
        ngrams = ngrams * (127 / max(np.abs(ngrams).max(initial=0), 1e-12))
        return Vectors(
            words=self.words[:word_count],
            matrix=quantize_rows(matrix - center),
            ngrams=np.rint(ngrams).astype(np.int8),
            ngram_sizes=self.ngram_sizes,
            folded=self.folded,
        )

    def save(self, path: StrPath) -> None:
        """Write the table atomically: as `.npz` if `path` has that suffix, else as word2vec text.

        Only `.npz` keeps the n-gram vectors.
        """
        check_paths(outputs=[path])
        with write_atomically(path) as stream:
            if _is_npz(path):
                self._write_npz(stream)
            else:
                self._write_word2vec_text(stream)

    def _write_npz(self, stream: IO[bytes]) -> None:
        np.savez(
            stream,
            format=FORMAT,
            words=np.frombuffer("\n".join(self.words).encode(), np.uint8),
            matrix=self.matrix,
            ngrams=self.ngrams,
            ngram_sizes=np.array(self.ngram_sizes, np.int64),
            folded=self.folded,
        )

    def _write_word2vec_text(self, stream: IO[bytes]) -> None:
        stream.write(f"{len(self.words)} {self.dimensions}\n".encode())
        row_format = " %.6g" * self.dimensions + "\n"
        for word, row in zip(self.words, self.matrix, strict=True):
            line = word.replace(" ", _ESCAPED_SPACE) + row_format % tuple(row.tolist())
            stream.write(line.encode())


def quantize_rows(matrix: FloatArray) -> Int8Array:
    """Scale each row so that its largest absolute value is 127, and round it to int8."""
    scales = 127 / np.abs(matrix).max(axis=1, keepdims=True).clip(min=1e-12)
    quantized: Int8Array = np.rint(matrix * scales).astype(np.int8)
    return quantized


def normalize_vectors(vectors: FloatArray) -> FloatArray:
    """Scale each row to the same norm and clip it to ±1, as a network expects its inputs."""
    # Plain ufuncs, since `mean` and `clip` cost more than the work for one sentence's new words.
    mean_squares = np.add.reduce(np.square(vectors), axis=1, keepdims=True) / vectors.shape[1]
    scaled = vectors * (np.float32(INPUT_RMS) / np.maximum(np.sqrt(mean_squares), 1e-12))
    normalized: FloatArray = np.minimum(np.maximum(scaled, -1), 1)
    return normalized


def load_vectors(path: StrPath, encoding: str = "utf-8", max_words: int | None = None) -> Vectors:
    """Read a `.npz` file that `embed` wrote, or word2vec text, compressed or not.

    Args:
        path: The file. Its suffix selects the format.
        encoding: The encoding of word2vec text.
        max_words: The number of words after which reading word2vec text stops.

    Raises:
        TreestillError: The file is missing, corrupt, or of a newer format.
    """
    return _load_npz(path) if _is_npz(path) else _load_word2vec_text(path, encoding, max_words)


def _is_npz(path: StrPath) -> bool:
    return Path(path).suffix.lower() == ".npz"


def _load_npz(path: StrPath) -> Vectors:
    file_size = os.path.getsize(path) if os.path.isfile(path) else 0
    arrays = read_npz(path, _COMPRESSION_ALLOWANCE + _MAX_COMPRESSION_RATIO * file_size)
    try:
        version = int(arrays["format"])
        if version <= FORMAT:
            return _build_vectors(arrays)
    except KeyError as error:
        raise TreestillError(f"{path}: not a treestill vectors file: no array {error}") from None
    except (OverflowError, TypeError, ValueError) as error:
        raise TreestillError(f"{path}: corrupt vectors file: {error}") from None
    raise TreestillError(
        f"{path}: the vectors have format {version}, expected at most {FORMAT}; "
        "install a newer treestill"
    )


def _build_vectors(arrays: Mapping[str, Array]) -> Vectors:
    """Validate the arrays of a `.npz` file, raising ValueError, and convert them."""
    matrix, ngrams, ngram_sizes = arrays["matrix"], arrays["ngrams"], arrays["ngram_sizes"]
    for name, table in (("matrix", matrix), ("ngrams", ngrams)):
        is_finite = table.dtype.kind == "i" or (
            table.dtype.kind == "f" and np.isfinite(table).all()
        )
        if table.ndim != 2 or not table.shape[1] or not is_finite:
            raise ValueError(f"expected {name!r} to be a table of finite numbers")
    words = arrays["words"].tobytes().decode()
    expected_shape = words.count("\n") + 1, ngrams.shape[1]
    if matrix.shape != expected_shape:
        raise ValueError(f"'matrix' has the shape {matrix.shape}, expected {expected_shape}")
    if ngram_sizes.ndim != 1 or len(ngram_sizes) > MAX_WORD_LENGTH or (ngram_sizes < 1).any():
        raise ValueError(f"expected 'ngram_sizes' to be up to {MAX_WORD_LENGTH} positive integers")
    sizes = list(map(int, ngram_sizes))
    return Vectors(words.split("\n"), matrix, ngrams, sizes, bool(arrays["folded"]))


def _load_word2vec_text(path: StrPath, encoding: str, max_words: int | None) -> Vectors:
    """Read word2vec text. The header with the two sizes is optional, since GloVe has none."""
    words: list[str] = []
    values = bytearray()
    declared_count = dimensions = blank_line_count = 0
    lines = read_lines(path, encoding, max_length=_MAX_LINE_LENGTH)
    for line_number, line in enumerate(lines, 1):
        if len(words) == max_words:
            break
        fields = list(filter(None, line.replace("\t", " ").split(" ")))
        if not fields:
            blank_line_count += 1
            if blank_line_count > len(words) + _MAX_SURPLUS_BLANK_LINES:
                raise TreestillError(f"{path}:{line_number}: expected vectors, found blank lines")
            continue
        if not dimensions and len(fields) == 2 and all(map(_is_size, fields)):
            declared_count, dimensions = map(int, fields)
            continue
        dimensions = dimensions or len(fields) - 1
        row = _parse_numbers(fields[1:])
        if row is None or not len(row) == dimensions > 0:
            raise TreestillError(
                f"{path}:{line_number}: expected a word and {dimensions or 'some'} numbers "
                "such as -0.25, separated by spaces"
            )
        words.append(normalize_form(fields[0]))
        values += row.tobytes()
    if not words:
        raise TreestillError(f"{path}: the file contains no vectors")
    if declared_count and len(words) not in (declared_count, max_words):
        raise TreestillError(
            f"{path}: the header declares {declared_count} words, but the file has {len(words)}"
        )
    matrix = np.frombuffer(values, np.float32).reshape(-1, dimensions)
    # The format has no flag for folding, but a folded vocabulary is unchanged by folding again.
    return Vectors(words, matrix, ngrams=matrix[:0], folded=fold_forms(words) == words)


def _is_size(field: str) -> bool:
    return field.isdecimal() and len(field) < 19


def _parse_numbers(fields: Sequence[str]) -> FloatArray | None:
    """Return `fields` as float32, or None unless all are finite numbers."""
    try:
        with np.errstate(over="ignore"):
            numbers = np.array(fields, np.float32)
    except ValueError:
        return None
    return numbers if np.isfinite(numbers).all() else None
