"""Dropout rates, which a forward pass receives as an argument."""

from dataclasses import dataclass

import torch
from torch import Tensor

from treestill.config import TrainingConfig
from treestill.neural.batches import Batch


@dataclass(frozen=True)
class DropoutConfig:
    """The dropout of one training. The defaults are those of inference."""

    hidden: float = 0.0
    input: float = 0.0
    attention: float = 0.0
    feed_forward: float = 0.0
    pretrained: bool = False
    """Whether a pretrained encoder applies the dropout of its own configuration."""
    feature_rates: Tensor | None = None
    """The probability of hiding each hashed feature."""

    @classmethod
    def from_config(cls, config: TrainingConfig, feature_counts: Tensor) -> DropoutConfig:
        """Return the rates of `config`, given how often each hashed feature occurs in training."""

        def get_rate(override: float | None) -> float:
            return config.dropout if override is None else override

        feature_rates = None
        if config.word_dropout:
            feature_rates = config.word_dropout / (config.word_dropout + feature_counts)
        return cls(
            hidden=config.dropout,
            input=get_rate(config.input_dropout),
            attention=get_rate(config.attention_dropout),
            feed_forward=get_rate(config.feed_forward_dropout),
            pretrained=config.pretrained_dropout,
            feature_rates=feature_rates,
        )


NO_DROPOUT = DropoutConfig()


def apply_shared_dropout(states: Tensor, rate: float, batch: Batch) -> Tensor:
    """Apply one dropout mask to all words of a sentence, in [sentence, position, width] `states`.

    Masks are sampled for the global batch, so that they do not depend on the world size.
    """
    if not rate:
        return states
    sentence_count = len(states if batch.shard_mask is None else batch.shard_mask)
    draws = torch.rand(sentence_count, 1, states.shape[2], device=states.device)
    if batch.shard_mask is not None:
        draws = draws[batch.shard_mask]
    return states * ((draws >= rate) / (1 - rate)).to(states.dtype)
