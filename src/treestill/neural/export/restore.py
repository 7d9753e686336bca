"""Recovery of a network's weights from its int8 graphs, for a model without float weights."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import nn

from treestill.arrays import Array
from treestill.neural.export.graph_builder import remove_pinned_inputs
from treestill.neural.export.lstm import dequantize_layer
from treestill.neural.layers import BiLstm
from treestill.neural.network import Network


@torch.no_grad()
def restore_weights(network: Network, directory: Path) -> None:
    """Set the weights of `network` to the dequantized ones of the graphs in `directory`.

    The embedding table and the distance bias are not in the graphs, and are left unchanged.
    """
    constants: defaultdict[str, dict[str, Array]] = defaultdict(dict)
    for path in directory.glob("*.onnx"):
        # From a string, so that the file can't refer to external data.
        for initializer in onnx.load_model_from_string(path.read_bytes()).graph.initializer:
            module_name, _, part = initializer.name.partition(":")
            constants[module_name][part] = numpy_helper.to_array(initializer).copy()

    for name, module in network.named_modules():
        if isinstance(module, nn.Linear):
            _restore_linear(module, constants[name])
        elif isinstance(module, nn.LayerNorm):
            _load_arrays(module, constants[name])
        elif isinstance(module, BiLstm):
            for depth, directions in enumerate(zip(module.forwards, module.backwards, strict=True)):
                layer_constants = constants[f"{name}.forwards.{depth}"]
                for direction, lstm in enumerate(directions):
                    assert isinstance(lstm, nn.LSTM)
                    _load_arrays(
                        lstm, dequantize_layer(layer_constants, direction, lstm, not depth)
                    )


def _load_arrays(module: nn.Module, arrays: Mapping[str, Array]) -> None:
    module.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})


def _restore_linear(layer: nn.Linear, constants: Mapping[str, Array]) -> None:
    """Restore each exported range of outputs. Outputs that the labels don't use have none."""
    starts = [int(part.removeprefix("bias:")) for part in constants if part.startswith("bias:")]
    for start in starts:
        weight = (constants[f"weight:{start}"] * constants[f"scale:{start}"]).T
        rows = slice(start, start + len(weight))
        layer.weight[rows] = torch.from_numpy(remove_pinned_inputs(weight, layer.in_features))
        layer.bias[rows] = torch.from_numpy(constants[f"bias:{start}"])
