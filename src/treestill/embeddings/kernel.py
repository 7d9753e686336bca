"""The inner loop of skipgram with negative sampling. Threads share the matrices without locks."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from treestill.arrays import Float64Array, FloatArray, IndexArray, Int32Array, UInt32Array
from treestill.jit import jit_fastmath

SENTENCE_END = -1
"""The separator in a stream of word ids."""

_MAX_LOGIT = 12.0
"""A pair with a larger absolute score is not updated, which prevents divergence."""


class SkipgramModel(NamedTuple):
    """The parameters of a skipgram model with subwords.

    Attributes:
        inputs: [row, dimension] input vectors: first the n-gram buckets, then the words.
        outputs: [word, offset, dimension] context vectors. Plain skipgram has a single offset.
        input_rows: The rows of `inputs` whose mean is a word's vector, for all words in order.
        row_starts: [word + 1] offsets into `input_rows`.
    """

    inputs: FloatArray
    outputs: FloatArray
    input_rows: UInt32Array
    row_starts: IndexArray


class SamplingSettings(NamedTuple):
    """How training pairs are drawn.

    Attributes:
        keep_probabilities: [word] probabilities that subsampling keeps an occurrence.
        noise_table: Word ids, each repeated in proportion to its probability as a negative.
        window: The maximum distance of a context word.
        negative_count: The number of negative samples for each context word.
    """

    keep_probabilities: Float64Array
    noise_table: Int32Array
    window: int
    negative_count: int


type TrainKernel = Callable[[Int32Array, SkipgramModel, SamplingSettings, float, float, int], None]


@cache
def compile_train_kernel(dimensions: int) -> TrainKernel:
    """Return the training kernel with `dimensions` as a constant, so that its loops unroll."""

    def train_chunk(
        word_ids: Int32Array,
        model: SkipgramModel,
        sampling: SamplingSettings,
        start_rate: float,
        end_rate: float,
        seed: int,
    ) -> None:
        """Train on `word_ids`, decaying the learning rate from `start_rate` to `end_rate`."""
        inputs, outputs, input_rows, row_starts = model
        keep_probabilities, noise_table, window, negative_count = sampling
        np.random.seed(seed)
        is_kept = np.random.random(len(word_ids)) < keep_probabilities[word_ids]
        words = word_ids[(word_ids == SENTENCE_END) | is_kept]
        window_sizes = np.random.randint(1, window + 1, len(words))
        sample_count = (len(words) + 2 * window) * negative_count
        negatives = noise_table[np.random.randint(0, len(noise_table), sample_count)]
        offset_count, flat_outputs = outputs.shape[1], outputs.reshape(-1, dimensions)
        is_structured = offset_count > 1
        hidden, hidden_update = np.empty(dimensions, np.float32), np.empty(dimensions, np.float32)
        output_rows = np.empty(2 * window * (negative_count + 1), np.uintp)
        logits = np.empty(len(output_rows), np.float32)
        step_sizes = np.empty(len(output_rows), np.float32)
        sentence_start = 0
        for center, word in enumerate(words):
            if word == SENTENCE_END:
                sentence_start = center + 1
                continue
            first, last = max(sentence_start, center - window_sizes[center]), center
            window_end = min(center + window_sizes[center], len(words) - 1)
            while last < window_end and words[last + 1] != SENTENCE_END:
                last += 1

            # Collect the output rows: the positive pairs (sample -1), then the negative ones.
            # In the structured model all contexts share their negatives, whose rows are then
            # adjacent in memory. In plain skipgram that would repeat one row's update.
            positive_count, pair_count = last - first, 0
            for sample in range(-1, negative_count):
                for context in range(first, last + 1):
                    group = center if is_structured else center + context - first
                    target = words[context]
                    if sample >= 0:
                        target = negatives[group * negative_count + sample]
                    if context != center and (sample < 0 or target != words[context]):
                        offset = context - center + window - (context > center)
                        output_rows[pair_count] = target * offset_count + offset * is_structured
                        pair_count += 1

            word_rows = input_rows[row_starts[word] : row_starts[word + 1]]
            row_weight = np.float32(1 / len(word_rows))
            hidden[:], hidden_update[:] = 0, 0
            for row in word_rows:
                for d in range(dimensions):
                    hidden[d] += row_weight * inputs[row, d]
            for pair in range(pair_count):
                row, logit = output_rows[pair], np.float32(0)
                for d in range(dimensions):
                    logit += hidden[d] * flat_outputs[row, d]
                logits[pair] = logit

            rate = np.float32(start_rate + (end_rate - start_rate) * center / len(words))
            for pair in range(pair_count):
                step_sizes[pair] = 0
                if abs(logits[pair]) < _MAX_LOGIT:
                    probability = 1 / (np.float32(1) + math.exp(-logits[pair]))
                    step_sizes[pair] = rate * (np.float32(pair < positive_count) - probability)
            for pair in range(pair_count):
                row, step_size = output_rows[pair], step_sizes[pair]
                for d in range(dimensions):
                    hidden_update[d] += step_size * flat_outputs[row, d]
                for d in range(dimensions):
                    flat_outputs[row, d] += step_size * hidden[d]
            for row in word_rows:
                for d in range(dimensions):
                    inputs[row, d] += hidden_update[d]

    return jit_fastmath(train_chunk)


@jit_fastmath
def compute_word_vectors(model: SkipgramModel) -> FloatArray:
    """Return the [word, dimension] mean of each word's input rows."""
    inputs, _, input_rows, row_starts = model
    vectors = np.zeros((len(row_starts) - 1, inputs.shape[1]), np.float32)
    for word in range(len(vectors)):
        for row in input_rows[row_starts[word] : row_starts[word + 1]]:
            vectors[word] += inputs[row]
        vectors[word] /= row_starts[word + 1] - row_starts[word]
    return vectors
