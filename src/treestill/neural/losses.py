"""The training loss of the joint network."""

import torch
from torch import Tensor

from treestill.neural.batches import Batch
from treestill.neural.dropout import NO_DROPOUT, DropoutConfig, apply_shared_dropout
from treestill.neural.network import Network

_TAG_LOSS_WEIGHT = 0.5


def compute_loss(network: Network, batch: Batch, dropout: DropoutConfig = NO_DROPOUT) -> Tensor:
    """Return the cross-entropy of all annotated cells of `batch`, summed over words and outputs."""
    hidden = network(batch, dropout)
    tag_states = hidden.tag.contiguous()
    losses = [
        _TAG_LOSS_WEIGHT * _sum_cross_entropy(classifier(tag_states), *batch.get_targets(column))
        for column, classifier in network.classifiers.items()
    ]
    if network.labels.positions:
        scores = network.positions(hidden.states)
        losses.append(_sum_cross_entropy(scores, *batch.get_targets("position")))
    elif network.labels.relations:
        heads, head_weights = batch.get_targets("head")
        arcs = network.score_arcs(hidden).masked_fill(~batch.mask[:, None], -torch.inf)
        losses.append(_sum_cross_entropy(arcs, heads, head_weights))

        # Relations are learned at the annotated head, so only where there is one.
        sentence_count, length = batch.mask.shape
        row_offsets = torch.arange(sentence_count, device=heads.device)[:, None] * length
        arc_states = network.encode_arcs(hidden, (heads[..., 0] + row_offsets).flatten())
        scores = network.relation(apply_shared_dropout(arc_states, dropout.hidden, batch))
        relations, weights = batch.get_targets("deprel")
        losses.append(_sum_cross_entropy(scores, relations, weights * (head_weights[..., :1] > 0)))
    return torch.stack(losses).sum()


def _sum_cross_entropy(scores: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted negative log probabilities of `targets` along the last axis, summed."""
    log_probabilities = scores.float().log_softmax(dim=2)
    return -(log_probabilities.gather(2, targets) * weights).sum()
