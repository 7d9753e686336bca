"""A torch network as an annotator, and its weights on disk."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional

from treestill.arrays import FloatArray, IndexArray
from treestill.config import NetworkConfig
from treestill.corpus.block import SentenceBlock
from treestill.corpus.sentence import NO_HEAD, Sentence
from treestill.decoding.annotator import NetworkAnnotator
from treestill.decoding.batching import PaddedBatch
from treestill.decoding.confidence import fit_calibration
from treestill.decoding.decoder import Decoder
from treestill.decoding.predictions import DecodeOptions
from treestill.decoding.scores import BatchScores
from treestill.features.inputs import StaticVectors
from treestill.model_format.network_metadata import TABLE_FILE, NetworkMetadata
from treestill.neural.batches import Batch, build_batch
from treestill.neural.devices import autocast_context, choose_device, to_array
from treestill.neural.int8 import has_fast_int8, quantize_linear_layers
from treestill.neural.network import HiddenStates, Network

WEIGHTS_FILE = "weights.safetensors"
ENCODER_DIRECTORY = "encoder"
_BATCH_WORDS = {"cpu": 512, "cuda": 16384}
_MAX_THREADS = 4
"""A batch of a network without a pretrained encoder has too little work for more threads."""
_SEPARATELY_SAVED_PREFIXES = ("embedding.", "encoder.model.")


class TorchAnnotator(NetworkAnnotator):
    """A network in floating point: for training, GPUs and pretrained encoders.

    Attributes:
        network: The network.
        saves_float_weights: Whether `save` writes the float weights besides the int8 graphs.
            Without them the model is smaller, and further training starts from the graphs' weights.
    """

    saves_float_weights = True

    def __init__(self, network: Network, calibration: Sequence[float] | None = None) -> None:
        """Wrap `network`. `calibration` has the weights that `calibrate` fits."""
        self.network = network
        self.decoder = Decoder(network.labels, calibration, network.inputs.vocabulary)
        self._is_quantized = False

    @property
    def kind(self) -> str:
        """`pretrained` if the encoder is, and otherwise `network`."""
        return "network" if self.network.config.pretrained is None else "pretrained"

    @property
    def device(self) -> torch.device:
        """The device of the network."""
        return self.network.device

    @property
    def is_multithreaded(self) -> bool:
        """True, since torch has its own thread pool."""
        return True

    def configure_runtime(self, thread_count: int, device: str = "cpu") -> None:
        """Set torch's number of threads, and move the network to `device`."""
        if self.kind != "pretrained":
            thread_count = min(thread_count, _MAX_THREADS)
        torch.set_num_threads(thread_count)
        self.network.to(choose_device(device))
        self.batch_words = _BATCH_WORDS[self.device.type]

    def quantize(self) -> None:
        """Quantize a pretrained encoder if this CPU gains. It can't be trained or saved then."""
        if has_fast_int8():
            quantize_linear_layers(self.network.encoder)
            self._is_quantized = True

    def get_input_lengths(self, block: SentenceBlock) -> list[int]:
        """Return the length of each sentence: in subwords if the encoder is pretrained."""
        if self.kind != "pretrained":
            return super().get_input_lengths(block)
        return list(self.network.input_encoder.encode_block(block).count_positions().tolist())

    def score_batches(
        self, block: SentenceBlock, batches: Sequence[PaddedBatch]
    ) -> Iterator[BatchScores]:
        """Yield the scores of each of `batches` of `block`."""
        self.network.eval()
        text = self.network.input_encoder.encode_block(block)
        for batch in batches:
            starts = block.boundaries[batch.sentence_indices]
            yield self._score(build_batch(text, starts, batch.lengths))

    @torch.no_grad()
    def _score(self, batch: Batch) -> BatchScores:
        network, labels = self.network, self.network.labels
        with nullcontext() if self._is_quantized else autocast_context(self.device, network.config):
            hidden = HiddenStates(*(part.float() for part in network(batch.to(self.device))))
        tag_states = hidden.tag.flatten(0, 1)
        column_tags = [to_array(network.classifiers[name](tag_states)) for name in labels.values]
        scores = BatchScores(
            column_tags=column_tags or None,
            score_rules=partial(self._score_rules, tag_states),
            score_relations=partial(self._score_relations, hidden),
        )
        if labels.positions:
            return scores._replace(
                positions=to_array(network.positions(hidden.states.flatten(0, 1)))
            )
        if labels.relations:
            return scores._replace(arcs=to_array(network.score_arcs(hidden)))
        return scores

    def _select_rows(self, states: torch.Tensor, rows: IndexArray) -> torch.Tensor:
        return states.flatten(0, -2).index_select(0, torch.from_numpy(rows).to(self.device))

    @torch.no_grad()
    def _score_rules(self, tag_states: torch.Tensor, rows: IndexArray) -> FloatArray:
        return to_array(self.network.classifiers["lemma"](self._select_rows(tag_states, rows)))

    @torch.no_grad()
    def _score_relations(
        self, hidden: HiddenStates, rows: IndexArray, head_rows: IndexArray
    ) -> FloatArray:
        dependents = self._select_rows(hidden.relation_dependent, rows)
        heads = self._select_rows(hidden.relation_head, head_rows)
        return to_array(self.network.relation(functional.relu6(dependents + heads)))

    def calibrate(self, dev: Sequence[Sentence]) -> None:
        """Fit the confidences to the accuracy of head and relation on `dev`."""
        gold = SentenceBlock.from_sentences(dev)
        predictions = self.predict(gold, DecodeOptions(confidence=True))
        if predictions.confidence_features is None:
            return
        is_correct = (predictions.head == gold.head) & np.equal(
            predictions.columns["deprel"].cells, gold.deprel.cells
        )
        is_annotated = gold.head != NO_HEAD
        self.decoder.calibration = fit_calibration(
            predictions.confidence_features[is_annotated], is_correct[is_annotated]
        )

    def save(self, directory: Path) -> None:
        """Write the tables, metadata, weights and exported graphs to `directory`."""
        network = self.network
        table = to_array(network.embedding.table)
        table_scale = float(np.abs(table).max(initial=0)) / 127 or 1.0
        np.save(directory / TABLE_FILE, np.rint(table / table_scale).astype(np.int8))
        network.inputs.save(directory)
        NetworkMetadata(
            network=network.config.model_dump(),
            table_scale=table_scale,
            distance_bias=network.distance.tolist(),
            calibration=self.decoder.calibration,
            labels=network.labels,
        ).write(directory)
        weights = {
            name: weight.cpu().half()
            for name, weight in network.state_dict().items()
            if not name.startswith(_SEPARATELY_SAVED_PREFIXES)
        }
        if self.saves_float_weights or network.config.pretrained is not None:
            save_file(weights, directory / WEIGHTS_FILE)
        if network.config.pretrained is None:
            from treestill.neural.export.network import export_network

            export_network(network, directory)
        else:
            from treestill.neural.pretrained import PretrainedEncoder

            assert isinstance(network.encoder, PretrainedEncoder)
            network.encoder.save(directory / ENCODER_DIRECTORY)

    @classmethod
    def load(cls, directory: Path) -> TorchAnnotator:
        """Load the network that `save` wrote to `directory`."""
        metadata = NetworkMetadata.read(directory)
        config = NetworkConfig(**metadata.network)
        if config.pretrained is not None:
            config = config.model_copy(update={"pretrained": str(directory / ENCODER_DIRECTORY)})
        network = Network(config, metadata.labels, StaticVectors.load(directory))
        table = torch.from_numpy(np.load(directory / TABLE_FILE)) * metadata.table_scale
        weights = {"embedding.table": table}
        if (directory / WEIGHTS_FILE).exists():
            weights |= load_file(directory / WEIGHTS_FILE)
        else:
            from treestill.neural.export.restore import restore_weights

            restore_weights(network, directory)
            weights["distance"] = torch.tensor(metadata.distance_bias)
        network.load_state_dict(network.state_dict() | weights)
        return cls(network, metadata.calibration)
