"""A network as int8 ONNX graphs.

The main graph runs for every word. Two small graphs run on demand: one scores lemma rules, for
the words that the lexicon lacks, and one the relations of the decoded arcs.
"""

from itertools import accumulate, pairwise, starmap
from pathlib import Path

import numpy as np
from onnx import TensorProto

from treestill.model_format.network_metadata import NETWORK_FILE, RELATIONS_FILE, RULES_FILE
from treestill.neural.export.encoders import add_encoder
from treestill.neural.export.graph_builder import CONTRIB_DOMAIN, OnnxGraphBuilder, QuantizedTensor
from treestill.neural.network import Network


def export_network(network: Network, directory: Path) -> None:
    """Write the graphs of `network` to `directory`."""
    inputs = {"words": (TensorProto.UINT8, 3), "lengths": (TensorProto.INT32, 1)}
    graph = OnnxGraphBuilder(network, inputs)
    states = add_encoder(graph, network)
    tag_rows, arc_dependent_rows, arc_head_rows, dependent_rows, head_rows = starmap(
        range, pairwise(accumulate(network.widths, initial=0))
    )

    def project(rows: range) -> str:
        return graph.add_linear(states, network.projection, rows)

    labels = network.labels
    outputs: dict[str, str | QuantizedTensor] = {}
    if labels.tags or labels.rules:
        tag_states = graph.quantize_relu6(project(tag_rows))
        for column in labels.values:
            outputs[column] = graph.add_linear(tag_states, network.classifiers[column])
        if labels.rules:
            outputs["tag_states"] = tag_states
            _export_rules(network, tag_states, directory)
    if labels.positions:
        outputs["positions"] = graph.add_linear(states, network.positions)
    elif labels.relations:
        queries = graph.add_linear(
            graph.quantize_relu6(project(arc_dependent_rows)), network.bilinear
        )
        keys = graph.add("Clip", project(arc_head_rows), np.float32(0), np.float32(6))
        outputs["arcs"] = graph.add("FusedMatMul", queries, keys, transB=1, domain=CONTRIB_DOMAIN)
        outputs["dependents"], outputs["heads"] = project(dependent_rows), project(head_rows)
        _export_relations(network, directory)
    graph.save(directory / NETWORK_FILE, outputs)


def _export_rules(network: Network, tag_states: QuantizedTensor, directory: Path) -> None:
    graph = OnnxGraphBuilder(network, {"tag_states": (TensorProto.UINT8, 2)})
    scores = graph.add_linear(tag_states._replace(name="tag_states"), network.classifiers["lemma"])
    graph.save(directory / RULES_FILE, {"rules": scores})


def _export_relations(network: Network, directory: Path) -> None:
    matrix = TensorProto.FLOAT, 2
    inputs = {"dependents": matrix, "heads": matrix, "rows": (TensorProto.INT64, 1)}
    graph = OnnxGraphBuilder(network, inputs)
    pairs = graph.add("Add", "dependents", graph.add("Gather", "heads", "rows"))
    scores = graph.add_linear(graph.quantize_relu6(pairs), network.relation)
    graph.save(directory / RELATIONS_FILE, {"relations": scores})
