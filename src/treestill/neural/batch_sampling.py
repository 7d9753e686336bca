"""Shuffled and augmented training batches from a segment."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from treestill.decoding.batching import batch_by_length
from treestill.neural.batches import Batch, build_batch, get_word_indices
from treestill.neural.datasets import CASINGS, Segment

# An augmented sentence draws a number in [0, 1), and gets each change whose range has it.
_DROP_PUNCTUATION_BELOW = 0.8
_CASING_THRESHOLDS = (0.65, 0.9)
"""From the first the sentence is in lower case, and from the second in upper case."""


def sample_batches(
    segment: Segment,
    target_columns: dict[str, slice],
    batch_words: int,
    augment_probability: float,
    rng: np.random.Generator,
    skip_count: int = 0,
) -> Iterator[Batch]:
    """Yield one epoch of batches, each with sentences of similar length.

    Args:
        segment: The encoded sentences.
        target_columns: The columns of `segment.targets` for each output.
        batch_words: The approximate number of words in a batch.
        augment_probability: The probability that a sentence loses its final punctuation or changes
            case, as in headlines and informal text.
        rng: The source of all randomness.
        skip_count: The number of leading batches to leave out, for a resumed training.
    """
    text, sentence_count = segment.text, len(segment.text.lengths)
    is_augmented = rng.random(sentence_count) < augment_probability
    draws = rng.random(sentence_count)
    is_shortened = is_augmented & (draws < _DROP_PUNCTUATION_BELOW) & segment.has_final_punctuation
    casings = is_augmented * np.digitize(draws, _CASING_THRESHOLDS)
    form_offsets = casings[:, None] * (len(text.forms.features) // len(CASINGS))
    starts, lengths = text.get_sentence_starts(), text.lengths - is_shortened

    sizes = text.count_positions() - is_shortened
    budget = batch_words * int(sizes.sum()) // int(lengths.sum())
    order = rng.permutation(sentence_count)
    groups = list(batch_by_length(sizes[order].tolist(), budget))
    for group_index in rng.permutation(len(groups))[skip_count:]:
        members = order[groups[group_index]]
        batch = build_batch(text, starts[members], lengths[members], form_offsets[members])
        word_indices = get_word_indices(starts[members], lengths[members])
        targets = segment.targets.take(word_indices, axis=0).astype(np.intp)
        weights = torch.from_numpy(segment.target_weights.take(word_indices, axis=0)).float()
        weights *= batch.mask[..., None]
        if columns := target_columns.get("head"):
            # An alternative head can be the punctuation that was removed.
            heads = targets[..., columns]
            in_sentence = (heads >= 0) & (heads < lengths[members, None, None])
            weights[..., columns] *= torch.from_numpy(in_sentence)
        yield replace(
            batch,
            targets=torch.from_numpy(targets) * (weights > 0),
            target_weights=weights,
            target_columns=target_columns,
        )
