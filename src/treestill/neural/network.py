"""The joint network: an embedding, an encoder, and an output layer for each column."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from treestill.config import NetworkConfig
from treestill.encoding.labels import Labels
from treestill.features.inputs import StaticVectors
from treestill.neural.batches import Batch
from treestill.neural.dropout import NO_DROPOUT, DropoutConfig, apply_shared_dropout
from treestill.neural.embedding import Embedding
from treestill.neural.input_encoding import InputEncoder
from treestill.neural.layers import BiLstm, Convolution, Transformer

if TYPE_CHECKING:
    from treestill.neural.pretrained import PretrainedEncoder

MAX_DISTANCE = 32
"""Longer arcs share one length bias."""


class HiddenStates(NamedTuple):
    """The inputs of the output layers, each [sentence, position, width]."""

    states: Tensor
    tag: Tensor
    arc_dependent: Tensor
    arc_head: Tensor
    relation_dependent: Tensor
    relation_head: Tensor


class Network(nn.Module):
    """Maps a batch to scores of tags, lemma rules, arcs and relations.

    Submodule names are keys of stored weights.
    """

    encoder: BiLstm | Transformer | PretrainedEncoder

    def __init__(self, config: NetworkConfig, labels: Labels, inputs: StaticVectors) -> None:
        super().__init__()
        self.config, self.labels, self.inputs = config, labels, inputs
        self.embedding = Embedding(config, inputs)
        width = self.embedding.width
        self.convolutions = nn.ModuleList(
            Convolution(width, depth) for depth in range(config.convolutions)
        )
        self._piece_tokenizer = None
        if config.pretrained is not None:
            from treestill.neural.pretrained import PretrainedEncoder

            self.encoder = PretrainedEncoder(config.pretrained, config.pretrained_layers, width)
            self._piece_tokenizer = self.encoder.piece_tokenizer
        elif config.encoder == "transformer":
            self.encoder = Transformer(width, config)
        else:
            self.encoder = BiLstm(width, config)
        self.widths = [config.tag_width, *[config.arc_width] * 2, *[config.relation_width] * 2]
        self.projection = nn.Linear(self.encoder.width, sum(self.widths))
        sizes = {column: len(values) for column, values in labels.values.items()}
        if labels.rules:
            sizes["lemma"] = len(labels.rules)
        self.classifiers = nn.ModuleDict(
            {column: nn.Linear(config.tag_width, size) for column, size in sizes.items()}
        )
        # Its bias scores a head independently of the dependent: the affine part of biaffine.
        self.bilinear = nn.Linear(config.arc_width, config.arc_width)
        nn.init.zeros_(self.bilinear.weight)
        self.distance = nn.Parameter(torch.zeros(2 * MAX_DISTANCE + 1))
        self.relation = nn.Linear(config.relation_width, max(len(labels.relations), 1))
        if labels.positions:
            self.positions = nn.Linear(self.encoder.width, len(labels.positions))

    @property
    def device(self) -> torch.device:
        """The device of the weights."""
        return self.distance.device

    @property
    def input_encoder(self) -> InputEncoder:
        """The encoder of this network's input."""
        return InputEncoder(self.config, self.inputs, self._piece_tokenizer)

    def forward(self, batch: Batch, dropout: DropoutConfig = NO_DROPOUT) -> HiddenStates:
        """Encode a batch."""
        words = self.embedding(batch, dropout)
        for convolution in self.convolutions:
            words = convolution(words, batch, dropout)
        states = apply_shared_dropout(self.encoder(words, batch, dropout), dropout.hidden, batch)
        relation_width = 2 * self.config.relation_width
        bounded, relations = self.projection(states).split(
            [sum(self.widths) - relation_width, relation_width], dim=2
        )
        bounded = apply_shared_dropout(functional.relu6(bounded), dropout.hidden, batch)
        tag, arc_dependent, arc_head = torch.split(bounded, self.widths[:3], dim=2)
        return HiddenStates(states, tag, arc_dependent, arc_head, *relations.chunk(2, dim=2))

    def score_arcs(self, hidden: HiddenStates) -> Tensor:
        """Return [sentence, dependent, head] scores, with those of the root on the diagonal."""
        arcs: Tensor = self.bilinear(hidden.arc_dependent) @ hidden.arc_head.transpose(1, 2)
        positions = torch.arange(arcs.shape[1], device=arcs.device)
        distances = (positions - positions[:, None]).clamp(-MAX_DISTANCE, MAX_DISTANCE)
        bias = self.distance.index_select(0, distances.flatten() + MAX_DISTANCE)
        return arcs.float() + bias.view_as(distances)

    def encode_arcs(self, hidden: HiddenStates, head_rows: Tensor) -> Tensor:
        """Return the relation layer's input, given each head as a row of the flattened batch."""
        heads = hidden.relation_head.flatten(0, 1).index_select(0, head_rows)
        return functional.relu6(hidden.relation_dependent + heads.view_as(hidden.relation_head))

    def score_relations(self, hidden: HiddenStates, head_rows: Tensor) -> Tensor:
        """Return [row, relation] scores, given each head as a row of the flattened batch."""
        scores: Tensor = self.relation(self.encode_arcs(hidden, head_rows))
        return scores.flatten(0, 1)

    def merge_vector_updates(self) -> None:
        """Move what training added to the word vectors into `inputs`, where a model stores it."""
        if self.inputs.words and len(self.embedding.vector_updates):
            words = self.embedding.merge_vector_updates(self.inputs.words)
            self.inputs = self.inputs._replace(words=words)
