"""One direction of an LSTM layer on a CPU: torch's matrix products, and fused numba cells.

For layers as narrow as a student's, this takes about half the time of oneDNN's LSTM in training.
"""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from treestill.arrays import BoolArray, FloatArray
from treestill.jit import jit_fastmath

_LANES = 8
"""Hidden units are padded to a multiple of this, so that the cells' loops vectorize fully."""

# The rational approximation of tanh that is accurate to float32, up to where tanh rounds to ±1.
_TANH_LIMIT = np.float32(7.9)
_P1, _P3, _P5, _P7, _P9, _P11, _P13 = np.array(
    [4.89352456e-3, 6.37261929e-4, 1.48572236e-5, 5.12229709e-8, -8.60467152e-11, 2.0001879e-13,
     -2.76076848e-16], np.float32
)  # fmt: skip
_Q0, _Q2, _Q4, _Q6 = np.array([4.89352519e-3, 2.26843463e-3, 1.18534706e-4, 1.19825839e-6], "f4")
_HALF, _ONE = np.float32(0.5), np.float32(1)


def run_lstm(lstm: nn.Module, inputs: Tensor, mask: Tensor, reverse: bool) -> Tensor:
    """Return what the single-layer `lstm` gives for each sentence, read in one direction.

    Args:
        lstm: The weights.
        inputs: [position, sentence, width] in float32.
        mask: [position, sentence]: true for words. The states of padding are zero.
        reverse: Whether to read from the last word to the first.
    """
    size = lstm.get_parameter("weight_hh_l0").shape[1]
    padding = -size % _LANES

    def pad_gates(name: str) -> Tensor:
        by_gate = lstm.get_parameter(name).view(4, size, -1)
        return functional.pad(by_gate, (0, 0, 0, padding)).flatten(0, 1)

    bias = (pad_gates("bias_ih_l0") + pad_gates("bias_hh_l0")).flatten()
    recurrent_weight = functional.pad(pad_gates("weight_hh_l0"), (0, padding))
    states: Tensor = _LstmDirection.apply(
        inputs, pad_gates("weight_ih_l0"), recurrent_weight, bias, mask.numpy(), reverse
    )
    return states[..., :size]


class _Context(Protocol):
    saved_tensors: tuple[Tensor, ...]
    buffers: tuple[Tensor, Tensor, Tensor]
    mask: BoolArray
    reverse: bool

    def save_for_backward(self, *tensors: Tensor) -> None: ...


class _LstmDirection(torch.autograd.Function):
    """States and cells have a row of zeros at both ends: position t is their row t + 1."""

    @staticmethod
    def forward(
        context: _Context,
        inputs: Tensor,
        input_weight: Tensor,
        recurrent_weight: Tensor,
        bias: Tensor,
        mask: BoolArray,
        reverse: bool,
    ) -> Tensor:
        length, sentence_count, _ = inputs.shape
        gates = functional.linear(inputs, input_weight)
        states, cells = inputs.new_empty(2, length + 2, sentence_count, recurrent_weight.shape[1])
        for buffer in (states, cells):
            buffer[:: length + 1] = 0
        gate_rows, state_rows = gates.unbind(), states.unbind()
        weight = recurrent_weight.T.contiguous()
        arrays = gates.numpy(), bias.detach().numpy(), cells.numpy(), states.numpy()
        step = -1 if reverse else 1
        for index, position in enumerate(range(length)[::step]):
            if index:
                gate_rows[position].addmm_(state_rows[position + 1 - step], weight)
            _forward_cells(*arrays, mask, position, step)
        context.save_for_backward(inputs, input_weight, recurrent_weight)
        context.buffers, context.mask, context.reverse = (gates, cells, states), mask, reverse
        return torch.narrow(states, 0, 1, length)

    @staticmethod
    def backward(context: _Context, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs, input_weight, recurrent_weight = context.saved_tensors
        gates, cells, states = context.buffers
        del context.buffers  # `gates` is overwritten with its gradient, so a second pass must fail
        length, step = len(gates), -1 if context.reverse else 1
        state_gradients = output_gradients[0].clone(memory_format=torch.contiguous_format)
        cell_gradient = np.zeros(cells.shape[1:], np.float32)
        gate_rows, gradient_rows = gates.unbind(), state_gradients.unbind()
        arrays = gates.numpy(), cells.numpy(), state_gradients.numpy(), cell_gradient
        for index, position in enumerate(range(length)[::-step]):
            if index:
                gradient_rows[position].addmm_(gate_rows[position + step], recurrent_weight)
            _backward_cells(*arrays, context.mask, position, step)
        gate_gradients = gates.flatten(0, 1)
        previous_states = states[1 - step : length + 1 - step].flatten(0, 1)
        return (
            (gate_gradients @ input_weight).view_as(inputs),
            gate_gradients.T @ inputs.flatten(0, 1),
            gate_gradients.T @ previous_states,
            gate_gradients.sum(dim=0),
            None,
            None,
        )


@jit_fastmath
def _tanh(value: np.float32) -> np.float32:
    x = min(max(value, -_TANH_LIMIT), _TANH_LIMIT)
    x2 = x * x
    odd = _P1 + x2 * (_P3 + x2 * (_P5 + x2 * (_P7 + x2 * (_P9 + x2 * (_P11 + x2 * _P13)))))
    return np.float32(x * odd / (_Q0 + x2 * (_Q2 + x2 * (_Q4 + x2 * _Q6))))


@jit_fastmath
def _forward_cells(
    gates: FloatArray,
    bias: FloatArray,
    cells: FloatArray,
    states: FloatArray,
    mask: BoolArray,
    position: int,
    step: int,
) -> None:
    """Activate the gates of one position in place, and compute its cells and states.

    The gates are in torch's order: input, forget, candidate, output.
    """
    size = cells.shape[2]
    for sentence in range(cells.shape[1]):
        row = gates[position, sentence]
        for gate in range(4):
            values, offsets = row[gate * size :], bias[gate * size :]
            # sigmoid(x) = 0.5 + 0.5 * tanh(0.5 * x)
            scale = _ONE if gate == 2 else _HALF
            for unit in range(size):
                values[unit] = _ONE - scale + scale * _tanh(scale * (values[unit] + offsets[unit]))
        forget, candidate, output = row[size:], row[2 * size :], row[3 * size :]
        previous, cell = cells[position + 1 - step, sentence], cells[position + 1, sentence]
        state, is_word = states[position + 1, sentence], np.float32(mask[position, sentence])
        for unit in range(size):
            value = is_word * (forget[unit] * previous[unit] + row[unit] * candidate[unit])
            cell[unit] = value
            state[unit] = output[unit] * _tanh(value)


@jit_fastmath
def _backward_cells(
    gates: FloatArray,
    cells: FloatArray,
    state_gradients: FloatArray,
    cell_gradients: FloatArray,
    mask: BoolArray,
    position: int,
    step: int,
) -> None:
    """Replace the gates of one position by their gradients, and pass `cell_gradients` on."""
    size = cells.shape[2]
    for sentence in range(cells.shape[1]):
        row = gates[position, sentence]
        forget, candidate, output = row[size:], row[2 * size :], row[3 * size :]
        previous, cell = cells[position + 1 - step, sentence], cells[position + 1, sentence]
        from_state, from_cell = state_gradients[position, sentence], cell_gradients[sentence]
        is_word = np.float32(mask[position, sentence])
        for unit in range(size):
            squashed, gate = _tanh(cell[unit]), output[unit]
            gated = from_state[unit] * gate
            from_cell[unit] = is_word * (from_cell[unit] + gated * (_ONE - squashed * squashed))
            output[unit] = gated * squashed * (_ONE - gate)
        for unit in range(size):
            gate, value = row[unit], candidate[unit]
            gated = from_cell[unit] * gate
            row[unit] = gated * value * (_ONE - gate)
            candidate[unit] = gated * (_ONE - value * value)
        for unit in range(size):
            gate = forget[unit]
            gated = from_cell[unit] * gate
            forget[unit] = gated * previous[unit] * (_ONE - gate)
            from_cell[unit] = gated
