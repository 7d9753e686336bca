"""A BiLSTM as ONNX nodes, whose results for a sentence do not depend on its batch.

ONNX Runtime's int8 LSTM derives its quantization scale from the smallest and largest value in the
batch. So each direction of each layer gets two more units, pinned to -1 and 1, and the input two
columns pinned to 255. The extremes, and with them the scale, are then the same in every batch.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import TensorProto
from torch import nn

from treestill.arrays import Array, FloatArray
from treestill.features.form_inputs import PINNED_UNIT_COUNT
from treestill.neural.devices import to_array
from treestill.neural.export.graph_builder import (
    CONTRIB_DOMAIN,
    OnnxGraphBuilder,
    add_pinned_inputs,
    quantize_weights,
    remove_pinned_inputs,
)
from treestill.neural.layers import BiLstm

INPUT_SCALE = 1 / 127.5
"""An input byte represents `byte * INPUT_SCALE - 1`."""

_SATURATED = 30.0
_ONNX_GATE_ORDER = [0, 3, 1, 2]
"""Reorders torch's gates (input, forget, cell, output) to (input, output, forget, cell)."""
_PINNED_BIASES = np.array([[1, 1], [1, 1], [1, 1], [-1, 1]]) * _SATURATED
"""[gate, pinned unit]: all gates are open, and the cell inputs are -1 and 1."""


def add_bilstm(graph: OnnxGraphBuilder, words: str, encoder: BiLstm) -> str:
    """Return [position, sentence, width] states, with pinned units, for byte inputs `words`."""
    states = graph.add("Cast", graph.add("Transpose", words, perm=[1, 0, 2]), to=TensorProto.FLOAT)
    initial_cell = np.zeros((2, 1, encoder.width // 2 + PINNED_UNIT_COUNT), np.float32)
    initial_cell[..., -PINNED_UNIT_COUNT:] = -_SATURATED, _SATURATED
    shape = graph.add("Concat", [1], graph.add("Shape", "lengths"), [1], axis=0)
    initial_cells = graph.add("Expand", initial_cell, shape)
    for depth, directions in enumerate(zip(encoder.forwards, encoder.backwards, strict=True)):
        output = _add_layer(graph, states, initial_cells, directions, is_first=not depth)
        states = graph.add("Add", states, output) if depth and encoder.residual else output
    return states


def _to_onnx_gates(values: FloatArray, pinned_values: Array | float = 0.0) -> FloatArray:
    """Reorder torch's [gate * unit, ...] `values` for ONNX, and add the pinned units."""
    gates = values.reshape(4, -1, *values.shape[1:])[_ONNX_GATE_ORDER]
    pinned = np.broadcast_to(np.float32(pinned_values), (4, PINNED_UNIT_COUNT, *values.shape[1:]))
    return np.concatenate([gates, pinned], axis=1).reshape(-1, *values.shape[1:])


def _to_torch_gates(values: FloatArray) -> FloatArray:
    """Invert `_to_onnx_gates`."""
    gates = values.reshape(4, -1, *values.shape[1:])[np.argsort(_ONNX_GATE_ORDER)]
    return gates[:, :-PINNED_UNIT_COUNT].reshape(-1, *values.shape[1:])


def _add_layer(
    graph: OnnxGraphBuilder,
    states: str,
    initial_cells: str,
    directions: Sequence[nn.Module],
    is_first: bool,
) -> str:
    def stack_weights(name: str, pinned_groups: int) -> FloatArray:
        weights = (to_array(lstm.get_parameter(name)) for lstm in directions)
        return np.stack([_to_onnx_gates(add_pinned_inputs(w, pinned_groups)).T for w in weights])

    inputs, input_scale = quantize_weights(stack_weights("weight_ih_l0", 1 if is_first else 2))
    recurrent, recurrent_scale = quantize_weights(stack_weights("weight_hh_l0", 1))
    biases = (
        to_array(lstm.get_parameter("bias_ih_l0") + lstm.get_parameter("bias_hh_l0"))
        for lstm in directions
    )
    bias = np.stack([_to_onnx_gates(summed, _PINNED_BIASES) for summed in biases])
    if is_first:  # fold the conversion of the input bytes into the weights
        bias = bias - inputs.sum(axis=1) * input_scale
        input_scale = input_scale * np.float32(INPUT_SCALE)
    zero_point = graph.add_constant(np.zeros(input_scale.shape, np.int8))
    owner = directions[0]
    output = graph.add(
        "DynamicQuantizeLSTM",
        states,
        graph.add_weight(owner, "input", inputs),
        graph.add_weight(owner, "recurrent", recurrent),
        graph.add_weight(owner, "bias", np.hstack([bias, 0 * bias]).astype(np.float32)),
        "lengths",
        "",  # the initial hidden state is zero
        initial_cells,
        "",  # no peepholes
        graph.add_weight(owner, "input_scale", input_scale),
        zero_point,
        graph.add_weight(owner, "recurrent_scale", recurrent_scale),
        zero_point,
        domain=CONTRIB_DOMAIN,
        direction="bidirectional",
        hidden_size=recurrent.shape[1],
    )
    # From [position, direction, sentence, unit].
    return graph.add("Reshape", graph.add("Transpose", output, perm=[0, 2, 1, 3]), [0, 0, -1])


def dequantize_layer(
    constants: Mapping[str, Array], direction: int, lstm: nn.LSTM, is_first: bool
) -> dict[str, FloatArray]:
    """Return the parameters of `lstm`, one `direction` of a layer, from the layer's `constants`."""
    inputs = constants["input"][direction] * constants["input_scale"][direction]
    recurrent = constants["recurrent"][direction] * constants["recurrent_scale"][direction]
    bias = constants["bias"][direction, : inputs.shape[1]]
    if is_first:
        inputs = inputs / np.float32(INPUT_SCALE)
        bias = bias + inputs.sum(axis=0)
    return {
        "weight_ih_l0": remove_pinned_inputs(_to_torch_gates(inputs.T), lstm.input_size),
        "weight_hh_l0": remove_pinned_inputs(_to_torch_gates(recurrent.T), lstm.hidden_size),
        "bias_ih_l0": _to_torch_gates(bias),
        "bias_hh_l0": np.zeros(4 * lstm.hidden_size, np.float32),
    }
