"""The encoders between a word's input and the output layers.

Every activation that feeds a matrix product is bounded, so the int8 export needs no calibration
and a sentence's scores do not depend on its batch. Submodule names are keys of stored weights.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from treestill.config import NetworkConfig
from treestill.corpus.sentence import MAX_WORDS
from treestill.neural.batches import Batch
from treestill.neural.cpu_lstm import run_lstm
from treestill.neural.dropout import DropoutConfig, apply_shared_dropout

ACTIVATION_BOUND = 6.0
_DILATIONS = (1, 2, 4, 8)


class BoundedNorm(nn.LayerNorm):
    """Layer normalization, clipped to ±`ACTIVATION_BOUND`."""

    def forward(self, input: Tensor) -> Tensor:
        """Normalize and clip the last axis."""
        return functional.hardtanh(super().forward(input), -ACTIVATION_BOUND, ACTIVATION_BOUND)


class Convolution(nn.Module):
    """A residual, dilated convolution of width 3. Inputs and outputs lie in [-1, 1]."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.dilation = _DILATIONS[depth % len(_DILATIONS)]
        self.inner, self.outer = nn.Linear(3 * width, width), nn.Linear(width, width)

    def forward(self, words: Tensor, batch: Batch, dropout: DropoutConfig) -> Tensor:
        """Transform [sentence, position, width] vectors."""
        step, length = self.dilation, words.shape[1]
        masked = apply_shared_dropout(words, dropout.hidden, batch) * batch.mask[..., None]
        padded = functional.pad(masked, (0, 0, step, step))
        window = torch.cat([padded[:, start : start + length] for start in (0, step, 2 * step)], 2)
        return functional.hardtanh(words + self.outer(functional.relu6(self.inner(window))))


class BiLstm(nn.Module):
    """A stacked bidirectional LSTM, with optional residual connections."""

    def __init__(self, input_width: int, config: NetworkConfig) -> None:
        super().__init__()
        hidden, self.residual = config.hidden, config.residual
        sizes = [input_width] + [2 * hidden] * config.layers
        self.width = sizes.pop()
        self.forwards = nn.ModuleList(nn.LSTM(size, hidden, batch_first=True) for size in sizes)
        self.backwards = nn.ModuleList(nn.LSTM(size, hidden, batch_first=True) for size in sizes)
        self.norm = BoundedNorm(self.width) if config.layer_norm else None

    def forward(self, words: Tensor, batch: Batch, dropout: DropoutConfig) -> Tensor:
        """Encode [sentence, position, width] vectors."""
        # The fused cells are for float32 on a CPU.
        uses_fused_cells = words.is_cpu and not torch.is_autocast_enabled("cpu")
        run_layer = _run_fused_layer if uses_fused_cells else _run_torch_layer
        states = words
        layers = zip(self.forwards, self.backwards, strict=True)
        for depth, (forward_lstm, backward_lstm) in enumerate(layers):
            inputs = apply_shared_dropout(states, dropout.hidden if depth else dropout.input, batch)
            output = run_layer(forward_lstm, backward_lstm, inputs, batch.mask)
            states = states + output if depth and self.residual else output
        return self.norm(states) if self.norm else states


def _run_fused_layer(
    forward_lstm: nn.Module, backward_lstm: nn.Module, inputs: Tensor, mask: Tensor
) -> Tensor:
    inputs, mask = inputs.transpose(0, 1).contiguous(), mask.T.contiguous()
    forward_states = run_lstm(forward_lstm, inputs, mask, reverse=False)
    backward_states = run_lstm(backward_lstm, inputs, mask, reverse=True)
    return torch.cat([forward_states, backward_states], dim=2).transpose(0, 1)


def _run_torch_layer(
    forward_lstm: nn.Module, backward_lstm: nn.Module, inputs: Tensor, mask: Tensor
) -> Tensor:
    """Packed sequences are slow on a CPU, so the backward LSTM reads each sentence reversed."""
    sentence_count, length = mask.shape
    positions = torch.arange(length, device=mask.device)
    mirrored = torch.where(mask, mask.sum(dim=1, keepdim=True) - 1 - positions, positions)
    rows = (mirrored + torch.arange(sentence_count, device=mask.device)[:, None] * length).flatten()

    def reverse_sentences(states: Tensor) -> Tensor:
        return states.flatten(0, 1).index_select(0, rows).view_as(states)

    forward_states, _ = forward_lstm(inputs)
    backward_states, _ = backward_lstm(reverse_sentences(inputs))
    return torch.cat([forward_states, reverse_sentences(backward_states)], dim=2)


class TransformerLayer(nn.Module):
    """Self-attention and a feed-forward network, each with normalization before it."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        width, self.heads = config.hidden, config.attention_heads
        self.attention_norm, self.inner_norm = BoundedNorm(width), BoundedNorm(width)
        self.attention, self.mixing = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.inner = nn.Linear(width, config.feed_forward)
        self.outer = nn.Linear(config.feed_forward, width)

    def forward(self, states: Tensor, batch: Batch, dropout: DropoutConfig) -> Tensor:
        """Transform [sentence, position, width] states."""
        projected = self.attention(self.attention_norm(states)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4).float()
        with torch.autocast(states.device.type, enabled=False):  # too small to gain from bfloat16
            scores = queries @ keys.transpose(2, 3) / math.sqrt(keys.shape[3])
            weights = scores.masked_fill(~batch.mask[:, None, None], -torch.inf).softmax(dim=3)
            weights = functional.dropout(weights, dropout.attention)
            context = (weights @ values).transpose(1, 2).flatten(2)
        attended = self.mixing(functional.hardtanh(context, -ACTIVATION_BOUND, ACTIVATION_BOUND))
        states = states + apply_shared_dropout(attended, dropout.hidden, batch)
        inner = functional.relu6(self.inner(self.inner_norm(states)))
        output = self.outer(apply_shared_dropout(inner, dropout.feed_forward, batch))
        return states + apply_shared_dropout(output, dropout.hidden, batch)


class Transformer(nn.Module):
    """A transformer encoder with sinusoidal positions."""

    rates: Tensor
    phases: Tensor
    positions: Tensor

    def __init__(self, input_width: int, config: NetworkConfig) -> None:
        super().__init__()
        self.width = config.hidden
        self.entry = nn.Linear(input_width, self.width)
        # The projected words start with the same magnitude as the position encodings.
        nn.init.normal_(self.entry.weight, std=2 / math.sqrt(input_width))
        self.layers = nn.ModuleList(TransformerLayer(config) for _ in range(config.layers))
        self.norm = BoundedNorm(self.width)
        columns = torch.arange(self.width)
        rates, phases = 1e4 ** (-(columns // 2 * 2) / self.width), columns % 2 * math.pi / 2
        positions = (torch.arange(MAX_WORDS)[:, None] * rates + phases).sin()
        for name, buffer in {"rates": rates, "phases": phases, "positions": positions}.items():
            self.register_buffer(name, buffer, persistent=False)

    def forward(self, words: Tensor, batch: Batch, dropout: DropoutConfig) -> Tensor:
        """Encode [sentence, position, width] vectors."""
        states = self.entry(apply_shared_dropout(words, dropout.input, batch))
        states = states + self.positions[: words.shape[1]]
        for layer in self.layers:
            states = layer(states, batch, dropout)
        result: Tensor = self.norm(states)
        return result
