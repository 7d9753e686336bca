"""The encoders as ONNX nodes. Only a plain BiLSTM accepts padding; the others get none."""

import math

import numpy as np
from onnx import TensorProto
from torch import nn

from treestill.features.form_inputs import PINNED_UNIT_COUNT
from treestill.neural.devices import to_array
from treestill.neural.export.graph_builder import CONTRIB_DOMAIN, OnnxGraphBuilder, QuantizedTensor
from treestill.neural.export.lstm import INPUT_SCALE, add_bilstm
from treestill.neural.layers import (
    ACTIVATION_BOUND,
    BiLstm,
    Convolution,
    Transformer,
    TransformerLayer,
)
from treestill.neural.network import Network


def add_encoder(graph: OnnxGraphBuilder, network: Network) -> QuantizedTensor:
    """Return the [sentence, position, width] states for the graph's input `words`."""
    encoder = network.encoder
    if isinstance(encoder, BiLstm) and encoder.forwards and not network.convolutions:
        return _add_bilstm_encoder(graph, "words", encoder)
    words = graph.add("Slice", "words", [0], [-PINNED_UNIT_COUNT], [2])
    states = graph.add("DequantizeLinear", words, np.float32(INPUT_SCALE), np.uint8(0))
    states = graph.add("Sub", states, np.float32(1))
    for convolution in network.convolutions:
        assert isinstance(convolution, Convolution)
        states = _add_convolution(graph, states, convolution)
    if isinstance(encoder, Transformer):
        return _add_transformer(graph, graph.quantize_symmetric(states, 1), encoder)
    assert isinstance(encoder, BiLstm)
    if not encoder.forwards:
        if encoder.norm:
            return _add_norm(graph, states, encoder.norm)
        return graph.quantize_symmetric(states, 1)
    words = graph.quantize(graph.add("Add", states, np.float32(1)), INPUT_SCALE, 0).name
    words = graph.add("Pad", words, [0] * 5 + [PINNED_UNIT_COUNT], np.uint8(255))
    return _add_bilstm_encoder(graph, words, encoder)


def _add_bilstm_encoder(graph: OnnxGraphBuilder, words: str, encoder: BiLstm) -> QuantizedTensor:
    states = add_bilstm(graph, words, encoder)
    if encoder.norm:
        directions = graph.add("Reshape", states, [0, 0, 2, -1])
        unpinned = graph.add("Slice", directions, [0], [-PINNED_UNIT_COUNT], [3])
        result = _add_norm(graph, graph.add("Reshape", unpinned, [0, 0, -1]), encoder.norm)
    else:
        bound = len(encoder.forwards) if encoder.residual else 1
        result = graph.quantize_symmetric(states, bound)._replace(pinned_groups=2)
    return result._replace(name=graph.add("Transpose", result.name, perm=[1, 0, 2]))


def _add_norm(graph: OnnxGraphBuilder, states: str, norm: nn.LayerNorm) -> QuantizedTensor:
    weight = graph.add_weight(norm, "weight", to_array(norm.weight))
    bias = graph.add_weight(norm, "bias", to_array(norm.bias))
    normalized = graph.add("LayerNormalization", states, weight, bias, epsilon=norm.eps)
    return graph.quantize_symmetric(normalized, ACTIVATION_BOUND)


def _add_convolution(graph: OnnxGraphBuilder, states: str, layer: Convolution) -> str:
    words, step = graph.quantize_symmetric(states, 1), layer.dilation
    padded = graph.add("Pad", words.name, [0, step, 0] * 2, np.uint8(words.zero_point))
    before = graph.add("Slice", padded, [0], [-2 * step], [1])
    after = graph.add("Slice", padded, [2 * step], [np.iinfo(np.int64).max], [1])
    window = words._replace(name=graph.add("Concat", before, words.name, after, axis=2))
    inner = graph.quantize_relu6(graph.add_linear(window, layer.inner))
    output = graph.add("Add", states, graph.add_linear(inner, layer.outer))
    return graph.add("Clip", output, np.float32(-1), np.float32(1))


def _add_transformer(
    graph: OnnxGraphBuilder, words: QuantizedTensor, encoder: Transformer
) -> QuantizedTensor:
    length = graph.add("Cast", graph.add("Gather", "lengths", 0), to=TensorProto.FLOAT)
    positions = graph.add("Range", np.float32(0), length, np.float32(1))
    angles = graph.add("Mul", graph.add("Unsqueeze", positions, [1]), to_array(encoder.rates))
    encodings = graph.add("Sin", graph.add("Add", angles, to_array(encoder.phases)))
    states = graph.add("Add", graph.add_linear(words, encoder.entry), encodings)
    for layer in encoder.layers:
        assert isinstance(layer, TransformerLayer)
        states = _add_transformer_layer(graph, states, layer)
    return _add_norm(graph, states, encoder.norm)


def _add_transformer_layer(graph: OnnxGraphBuilder, states: str, layer: TransformerLayer) -> str:
    normalized, width = _add_norm(graph, states, layer.attention_norm), layer.mixing.in_features

    def project(index: int) -> str:
        """Return the queries, keys or values as [sentence, head, position, width]."""
        rows = range(index * width, (index + 1) * width)
        projected = graph.add_linear(normalized, layer.attention, rows)
        by_head = graph.add("Reshape", projected, [0, 0, layer.heads, -1])
        return graph.add("Transpose", by_head, perm=[0, 2, 1, 3])

    queries, keys, values = map(project, range(3))
    scale = math.sqrt(layer.heads / width)
    scores = graph.add("FusedMatMul", queries, keys, transB=1, alpha=scale, domain=CONTRIB_DOMAIN)
    context = graph.add("MatMul", graph.add("Softmax", scores), values)
    context = graph.add("Reshape", graph.add("Transpose", context, perm=[0, 2, 1, 3]), [0, 0, -1])
    attended = graph.add_linear(graph.quantize_symmetric(context, ACTIVATION_BOUND), layer.mixing)
    states = graph.add("Add", states, attended)
    inner = graph.add_linear(_add_norm(graph, states, layer.inner_norm), layer.inner)
    return graph.add("Add", states, graph.add_linear(graph.quantize_relu6(inner), layer.outer))
