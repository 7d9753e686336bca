"""Construction of an ONNX graph whose matrix products are in int8, with fixed scales."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from treestill.arrays import FloatArray, Int8Array
from treestill.features.form_inputs import PINNED_UNIT_COUNT
from treestill.neural.devices import to_array

CONTRIB_DOMAIN = "com.microsoft"
"""The domain of ONNX Runtime's own operators."""

_WEIGHT_LIMIT = 63
"""Seven bits: with eight, sums of products saturate on AVX2 processors without VNNI."""


class QuantizedTensor(NamedTuple):
    """A node of bytes, which represent `(byte - zero_point) * scale`."""

    name: str
    scale: float
    zero_point: int
    pinned_groups: int = 0
    """The number of equal parts of the last axis that each end in pinned units."""


def quantize_weights(weight: FloatArray) -> tuple[Int8Array, FloatArray]:
    """Return the integers of a [..., input, output] `weight`, and a scale for each output."""
    scale = np.abs(weight).max(axis=-2).clip(min=1e-8) / _WEIGHT_LIMIT
    return np.rint(weight / scale[..., None, :]).astype(np.int8), scale.astype(np.float32)


def add_pinned_inputs(weight: FloatArray, group_count: int) -> FloatArray:
    """Add zero columns to an [output, input] `weight` for the pinned units of each input group."""
    if not group_count:
        return weight
    grouped = weight.reshape(len(weight), group_count, -1)
    return np.pad(grouped, ((0, 0), (0, 0), (0, PINNED_UNIT_COUNT))).reshape(len(weight), -1)


def remove_pinned_inputs(weight: FloatArray, input_width: int) -> FloatArray:
    """Invert `add_pinned_inputs`, for a layer that has `input_width` inputs."""
    group_count = (weight.shape[1] - input_width) // PINNED_UNIT_COUNT
    if not group_count:
        return weight
    grouped = weight.reshape(len(weight), group_count, -1)
    return grouped[..., :-PINNED_UNIT_COUNT].reshape(len(weight), -1)


class OnnxGraphBuilder:
    """Collects nodes. Weights are named after their module, so that `restore` can find them."""

    def __init__(self, network: nn.Module, inputs: Mapping[str, tuple[int, int]]) -> None:
        """Start a graph for modules of `network`. Each input has an element type and a rank."""
        self._module_names = {module: name for name, module in network.named_modules()}
        self._inputs = [
            helper.make_tensor_value_info(name, element_type, [None] * rank)
            for name, (element_type, rank) in inputs.items()
        ]
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def add_constant(self, value: ArrayLike, name: str = "") -> str:
        """Add an initializer, and return its name."""
        name = name or f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def add_weight(self, module: nn.Module, part: str, value: ArrayLike) -> str:
        """Add an initializer called `MODULE:PART`, and return that name."""
        return self.add_constant(value, f"{self._module_names[module]}:{part}")

    def add(
        self,
        operator: str,
        *inputs: str | ArrayLike,
        domain: str | None = None,
        **attributes: float | str | Sequence[int],
    ) -> str:
        """Add a node, and return its output's name. Inputs that are not names become constants."""
        names = [value if isinstance(value, str) else self.add_constant(value) for value in inputs]
        output = f"n{len(self._nodes)}"
        node = helper.make_node(operator, names, [output], domain=domain)
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self._nodes.append(node)
        return output

    def quantize(self, values: str, scale: float, zero_point: int) -> QuantizedTensor:
        """Quantize `values` to bytes, with saturation."""
        name = self.add("QuantizeLinear", values, np.float32(scale), np.uint8(zero_point))
        return QuantizedTensor(name, scale, zero_point)

    def quantize_symmetric(self, values: str, bound: float) -> QuantizedTensor:
        """Quantize `values`, which clips them to ± `bound`."""
        return self.quantize(values, bound / 127, 128)

    def quantize_relu6(self, values: str) -> QuantizedTensor:
        """Quantize `values`, which clips them as ReLU6 does."""
        return self.quantize(values, 6 / 255, 0)

    def add_linear(
        self, inputs: QuantizedTensor, layer: nn.Module, rows: range | None = None
    ) -> str:
        """Apply the linear `layer` to `inputs`, or only compute its outputs `rows`."""
        weight, bias = (to_array(layer.get_parameter(name)) for name in ("weight", "bias"))
        rows = range(len(bias)) if rows is None else rows
        integers, scales = quantize_weights(add_pinned_inputs(weight[rows], inputs.pinned_groups).T)
        return self.add(
            "MatMulIntegerToFloat",
            inputs.name,
            self.add_weight(layer, f"weight:{rows.start}", integers),
            np.float32(inputs.scale),
            self.add_weight(layer, f"scale:{rows.start}", scales),
            np.uint8(inputs.zero_point),
            "",  # the weights have no zero point
            self.add_weight(layer, f"bias:{rows.start}", bias[rows]),
            domain=CONTRIB_DOMAIN,
        )

    def save(self, path: Path, outputs: Mapping[str, str | QuantizedTensor]) -> None:
        """Write the graph to `path`, with the nodes `outputs` under their keys."""
        renames, results = [], []
        for name, node in outputs.items():
            source = node if isinstance(node, str) else node.name
            element_type = TensorProto.FLOAT if isinstance(node, str) else TensorProto.UINT8
            renames.append(helper.make_node("Identity", [source], [name]))
            results.append(helper.make_tensor_value_info(name, element_type, None))
        graph = helper.make_graph(
            self._nodes + renames, path.stem, self._inputs, results, self._constants
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(CONTRIB_DOMAIN, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        path.write_bytes(model.SerializeToString())
