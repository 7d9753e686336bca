"""The int8 network on ONNX Runtime, on one thread."""

import shutil
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view

from treestill.arrays import FloatArray, IndexArray, Int32Array, UInt8Array
from treestill.corpus.block import SentenceBlock
from treestill.corpus.sentence import MAX_WORDS, TAG_COLUMNS
from treestill.decoding.annotator import NetworkAnnotator
from treestill.decoding.batching import PaddedBatch
from treestill.decoding.decoder import Decoder
from treestill.decoding.scores import BatchScores
from treestill.encoding.tagsets import get_tag_column
from treestill.features.form_inputs import PINNED_UNIT_COUNT, FormInputs, quantize_inputs
from treestill.features.inputs import StaticVectors
from treestill.features.vectors import normalize_vectors
from treestill.model_format.network_metadata import (
    NETWORK_FILE,
    RELATIONS_FILE,
    RULES_FILE,
    TABLE_FILE,
    NetworkMetadata,
)

_MAX_PADDING = 96
"""More padding than this costs more than the fixed overhead of another batch."""
_MAX_ARENA_WIDTH = 1000
"""Longer sentences run without ONNX Runtime's memory arena."""


def _create_session(graph: bytes, uses_arena: bool = True) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = uses_arena
    options.enable_mem_pattern = False  # it stores a plan for every batch shape
    # Further optimization could rewrite the graph to use batch-dependent scales.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 4
    # The fallback would only retry on the CPU, and report that on standard output.
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], enable_fallback=0)


class OnnxNetwork:
    """Computes scores, for a decoder or for an ensemble to average."""

    def __init__(self, directory: Path) -> None:
        """Load the network in `directory`."""
        self.directory = directory
        self.metadata = NetworkMetadata.read(directory)
        self.vectors = StaticVectors.load(directory)
        self.max_padding: float = _MAX_PADDING if self.metadata.allows_padding else 0
        table = np.load(directory / TABLE_FILE, allow_pickle=False)
        self._form_inputs = FormInputs(table, self.metadata.table_scale, self.vectors)
        self._graph = (directory / NETWORK_FILE).read_bytes()
        self._network = _create_session(self._graph)
        self._output_names = [output.name for output in self._network.get_outputs()]
        if "arcs" in self._output_names:
            self._relations = _create_session((directory / RELATIONS_FILE).read_bytes())
        if "tag_states" in self._output_names:
            self._rules = _create_session((directory / RULES_FILE).read_bytes())
        bias = np.array(self.metadata.distance_bias, np.float32)
        bias = np.pad(bias, MAX_WORDS - 1 - len(bias) // 2, "edge")
        self._distance_bias = sliding_window_view(bias, MAX_WORDS)[::-1]

    @cached_property
    def _long_sentence_network(self) -> onnxruntime.InferenceSession:
        """A session that frees its arc matrices; an arena would retain the largest for ever."""
        return _create_session(self._graph, uses_arena=False)

    def save(self, directory: Path) -> None:
        """Copy the network's files to `directory`."""
        shutil.copytree(
            self.directory, directory, copy_function=shutil.copyfile, dirs_exist_ok=True
        )

    def score_batches(
        self, block: SentenceBlock, batches: Sequence[PaddedBatch]
    ) -> Iterator[BatchScores]:
        """Yield the scores of each of `batches` of `block`."""
        form_ids, form_inputs = block.form.ids, self._form_inputs.encode(block.form.values.tolist())
        tag_inputs = None
        if self.vectors.tags:
            tags = get_tag_column(self.metadata.tagset, block.upos, block.xpos, block.feats)
            tag_vectors = normalize_vectors(self.vectors.tags.of(tags.values.tolist()))
            tag_inputs = quantize_inputs(tag_vectors)[tags.ids]
        for batch in batches:
            inputs = form_inputs.take(form_ids.take(batch.word_grid), axis=0)
            if tag_inputs is not None:
                tag_columns = slice(-PINNED_UNIT_COUNT - tag_inputs.shape[1], -PINNED_UNIT_COUNT)
                inputs[..., tag_columns] = tag_inputs[batch.word_grid]
            yield self._score(inputs, batch.lengths.astype(np.int32))

    def _score(self, inputs: UInt8Array, lengths: Int32Array) -> BatchScores:
        sentence_count, width, _ = inputs.shape
        session = self._network if width <= _MAX_ARENA_WIDTH else self._long_sentence_network
        results = session.run(self._output_names, {"words": inputs, "lengths": lengths})
        outputs: dict[str, FloatArray] = {
            name: result.reshape(sentence_count * width, -1)
            for name, result in zip(self._output_names, results, strict=True)
        }
        arcs = outputs.get("arcs")
        if arcs is not None:
            arcs = arcs.reshape(sentence_count, width, width)
            arcs += self._distance_bias[:width, :width]
        return BatchScores(
            joint_tags=outputs.get("tags"),  # formats 1 to 3
            column_tags=[outputs[name] for name in TAG_COLUMNS if name in outputs] or None,
            score_rules=partial(self._score_rules, outputs),
            arcs=arcs,
            score_relations=partial(self._score_relations, outputs),
            positions=outputs.get("positions"),
        )

    def _score_rules(self, outputs: dict[str, FloatArray], rows: IndexArray) -> FloatArray:
        if "rules" in outputs:  # formats 1 to 3 score them for every word
            return outputs["rules"].take(rows, axis=0)
        inputs = {"tag_states": outputs["tag_states"].take(rows, axis=0)}
        scores: FloatArray = self._rules.run(["rules"], inputs)[0]
        return scores

    def _score_relations(
        self, outputs: dict[str, FloatArray], rows: IndexArray, head_rows: IndexArray
    ) -> FloatArray:
        dependents = outputs["dependents"].take(rows, axis=0)
        inputs = {"dependents": dependents, "heads": outputs["heads"], "rows": head_rows}
        scores: FloatArray = self._relations.run(["relations"], inputs)[0]
        return scores


class OnnxAnnotator(OnnxNetwork, NetworkAnnotator):
    """One exported network with its decoder."""

    kind = "network"
    batch_words = 1024  # larger batches are no faster, and the arena retains their memory

    def __init__(self, directory: Path) -> None:
        """Load the network in `directory`."""
        super().__init__(directory)
        metadata = self.metadata
        self.decoder = Decoder(metadata.labels, metadata.calibration, self.vectors.vocabulary)
