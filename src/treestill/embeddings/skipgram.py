"""Skipgram training on a stream of sentences, spooled to disk as ids between the epochs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, count
from tempfile import TemporaryFile
from threading import Lock
from typing import IO, NamedTuple

import numpy as np

from treestill.arrays import Int32Array, Int64Array
from treestill.config import VectorsConfig
from treestill.corpus.column import Column
from treestill.embeddings.kernel import (
    SENTENCE_END,
    SamplingSettings,
    SkipgramModel,
    compile_train_kernel,
    compute_word_vectors,
)
from treestill.errors import TreestillError
from treestill.features.hashing import fold_forms, normalize_form
from treestill.features.vectors import MAX_WORD_LENGTH, Vectors, hash_ngrams

_CHUNK_LENGTH = 1 << 16
_MAX_NOISE_TABLE_SIZE = 1 << 22
_DEFAULT_MIN_COUNT = 5
_WORDS_PER_MIN_COUNT = 25_000_000
"""The default minimum count grows with the corpus: to 28 for 700 million words."""
_BUCKETS_PER_NGRAM = 2
_OUT_OF_VOCABULARY = SENTENCE_END - 1


class _Spool:
    """A corpus as chunks of form ids in a file. Threads may read it concurrently."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lock = Lock()
        self._chunk_offsets = [0]

    @property
    def chunk_count(self) -> int:
        return len(self._chunk_offsets) - 1

    def write_sentences(self, sentences: Iterable[Sequence[str]]) -> tuple[list[str], Int64Array]:
        """Write the corpus. Return the distinct forms, indexed by id, and their frequencies."""
        form_to_id: defaultdict[str, int] = defaultdict(count().__next__)
        counts = np.zeros(0, np.int64)
        for form_ids in _iter_chunks(sentences, form_to_id):
            if len(counts) < len(form_to_id):
                counts = np.pad(counts, (0, 2 * len(form_to_id) - len(counts)))
            np.add.at(counts, form_ids[form_ids != SENTENCE_END], 1)
            self._file.write(form_ids.tobytes())
            self._chunk_offsets.append(self._file.tell())
        return list(form_to_id), counts[: len(form_to_id)]

    def read_chunk(self, index: int) -> Int32Array:
        start, end = self._chunk_offsets[index : index + 2]
        with self._lock:
            self._file.seek(start)
            return np.frombuffer(self._file.read(end - start), np.int32)


class _Vocabulary(NamedTuple):
    """The words by descending frequency, and the word id (or `_OUT_OF_VOCABULARY`) of each form."""

    words: list[str]
    counts: Int64Array
    form_id_to_word_id: Int32Array


def learn_vectors(
    sentences: Iterable[Sequence[str]],
    config: VectorsConfig,
    seed: int = 1,
    threads: int = 1,
    report: Callable[[float], None] = lambda _: None,
) -> Vectors:
    """Train vectors on `sentences`, which are iterated once.

    Args:
        sentences: Each a sequence of forms or tags.
        config: The hyperparameters.
        seed: The random seed. The result is deterministic only with one thread.
        threads: The number of training threads.
        report: Called with the completed fraction of the training.

    Raises:
        TreestillError: No word reaches the minimum count, or training diverges.
    """
    with TemporaryFile() as file:
        spool = _Spool(file)
        vocabulary = _build_vocabulary(*spool.write_sentences(sentences), config)
        ngram_sizes = range(config.shortest_ngram, config.longest_ngram + 1)
        if not config.buckets:
            ngram_sizes = range(0)
        rng = np.random.default_rng(seed)
        model = _initialize_model(vocabulary.words, ngram_sizes, config, rng)
        sampling = _build_sampling_settings(vocabulary.counts, config)
        step_count = config.epochs * spool.chunk_count
        seeds = rng.integers(1 << 32, size=step_count).tolist()
        train_chunk = compile_train_kernel(config.dimensions)

        def run_step(step: int) -> None:
            word_ids = vocabulary.form_id_to_word_id[spool.read_chunk(step % spool.chunk_count)]
            word_ids = word_ids[word_ids != _OUT_OF_VOCABULARY]
            start_rate = config.learning_rate * (1 - step / step_count)
            end_rate = config.learning_rate * (1 - (step + 1) / step_count)
            train_chunk(word_ids, model, sampling, start_rate, end_rate, seeds[step])

        pool = ThreadPoolExecutor(threads)
        try:
            for completed_count, _ in enumerate(pool.map(run_step, range(step_count)), 1):
                report(completed_count / step_count)
        finally:
            pool.shutdown(cancel_futures=True)
    matrix = compute_word_vectors(model)
    if not np.isfinite(matrix).all():
        raise TreestillError(
            f"the vectors diverged with vectors.learning_rate = {config.learning_rate}; lower it"
        )
    ngrams = model.inputs[: -len(vocabulary.words)]
    return Vectors(vocabulary.words, matrix, ngrams, tuple(ngram_sizes), config.fold)


def _iter_chunks(
    sentences: Iterable[Sequence[str]], form_to_id: defaultdict[str, int]
) -> Iterator[Int32Array]:
    """Yield the form ids of whole sentences, about `_CHUNK_LENGTH` at a time."""
    form_ids: list[int] = []
    for sentence in filter(None, sentences):
        form_ids += map(form_to_id.__getitem__, sentence)
        form_ids.append(SENTENCE_END)
        if len(form_ids) >= _CHUNK_LENGTH:
            yield np.array(form_ids, np.int32)
            form_ids.clear()
    if form_ids:
        yield np.array(form_ids, np.int32)


def _build_vocabulary(
    forms: list[str], form_counts: Int64Array, config: VectorsConfig
) -> _Vocabulary:
    keys = list(map(normalize_form, forms))
    candidates = Column.from_cells(fold_forms(keys) if config.fold else keys)
    counts = np.bincount(candidates.ids, form_counts).astype(np.int64)
    counts[np.fromiter(map(len, candidates.values), np.intp) > MAX_WORD_LENGTH] = 0
    scaled_min_count = max(_DEFAULT_MIN_COUNT, int(counts.sum()) // _WORDS_PER_MIN_COUNT)
    min_count = config.min_count or min(scaled_min_count, int(counts.max(initial=1)))
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= min_count)]
    if not len(order):
        raise TreestillError(
            f"too little text for vectors: no word reaches the minimum count of {min_count}"
        )
    word_ids = np.full(len(counts), _OUT_OF_VOCABULARY, np.int32)
    word_ids[order] = np.arange(len(order))
    # SENTENCE_END is -1, so it indexes the appended element and maps to itself.
    form_id_to_word_id = np.append(word_ids[candidates.ids], np.int32(SENTENCE_END))
    return _Vocabulary(candidates.values[order].tolist(), counts[order], form_id_to_word_id)


def _initialize_model(
    words: list[str], ngram_sizes: Sequence[int], config: VectorsConfig, rng: np.random.Generator
) -> SkipgramModel:
    # Each word has a placeholder for its whole-word row, followed by the hashes of its n-grams.
    hashes = [[0, *hash_ngrams(word, ngram_sizes, 1 << 32)] for word in words]
    row_starts = np.cumsum([0, *map(len, hashes)])
    input_rows = np.fromiter(chain.from_iterable(hashes), np.int64)
    del hashes
    bucket_count = min(config.buckets, _BUCKETS_PER_NGRAM * (len(np.unique(input_rows)) - 1))
    input_rows %= max(bucket_count, 1)
    input_rows[row_starts[:-1]] = bucket_count + np.arange(len(words))

    inputs = rng.random((bucket_count + len(words), config.dimensions), np.float32)
    inputs -= 0.5
    inputs *= 2 / config.dimensions
    offset_count = 2 * config.window if config.structured else 1
    outputs = np.zeros((len(words), offset_count, config.dimensions), np.float32)
    return SkipgramModel(inputs, outputs, input_rows.astype(np.uint32), row_starts)


def _build_sampling_settings(counts: Int64Array, config: VectorsConfig) -> SamplingSettings:
    """Compute word2vec's subsampling probabilities and its unigram noise distribution."""
    keep_probabilities = np.ones(len(counts))
    if config.subsampling:
        threshold_ratios = config.subsampling * counts.sum() / counts
        keep_probabilities = np.sqrt(threshold_ratios) + threshold_ratios
    cumulative_weights = np.cumsum(counts**0.75)
    table_size = min(_MAX_NOISE_TABLE_SIZE, 100 * len(counts))
    quantiles = np.linspace(0, cumulative_weights[-1], table_size, endpoint=False)
    noise_table = cumulative_weights.searchsorted(quantiles, "right").astype(np.int32)
    return SamplingSettings(keep_probabilities, noise_table, config.window, config.negatives)
