"""Initialization of a student from the most important units of a wider BiLSTM network."""

from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

from treestill.config import NetworkConfig
from treestill.neural.network import Network

_EQUAL_SETTINGS = ("layers", "residual", "layer_norm", "embedding")
_PRUNED_SETTINGS = ("hidden", "tag_width", "arc_width", "relation_width")


def can_prune(source: NetworkConfig, target: NetworkConfig) -> bool:
    """Return whether `target` is a biaffine BiLSTM that differs from `source` by fewer units."""
    return (
        all(
            (config.encoder, config.head) == ("bilstm", "biaffine")
            and config.layers > 0
            and not (config.pretrained or config.convolutions or config.tag_vectors)
            for config in (source, target)
        )
        and all(getattr(source, name) == getattr(target, name) for name in _EQUAL_SETTINGS)
        and all(getattr(source, name) >= getattr(target, name) for name in _PRUNED_SETTINGS)
    )


@torch.no_grad()
def copy_pruned_weights(source: Network, target: Network) -> None:
    """Copy to `target` the units of `source` that have the largest outgoing weights.

    The networks must satisfy `can_prune`, and have the same number of buckets and word vectors of
    the same space. Output rows are matched by label; other labels keep their initial weights.
    """
    weights, pruned, config = source.state_dict(), target.state_dict(), target.config
    source_hidden = source.config.hidden

    # Residual connections add the layers' states, so all layers keep the same units.
    state_norms = weights["projection.weight"].norm(dim=0).view(2, source_hidden)
    units = [_select_largest(norms, config.hidden) for norms in state_norms]
    states = torch.cat([units[0], units[1] + source_hidden])
    for depth in range(config.layers):
        for direction, kept in zip(("forwards", "backwards"), units, strict=True):
            prefix = f"encoder.{direction}.{depth}."
            gates = (torch.arange(4)[:, None] * source_hidden + kept).flatten()
            input_weight = weights[prefix + "weight_ih_l0"][gates]
            pruned[prefix + "weight_ih_l0"].copy_(
                input_weight[:, states] if depth else input_weight
            )
            pruned[prefix + "weight_hh_l0"].copy_(weights[prefix + "weight_hh_l0"][gates][:, kept])
            for name in ("bias_ih_l0", "bias_hh_l0"):
                pruned[prefix + name].copy_(weights[prefix + name][gates])
    if config.layer_norm:
        for name in ("encoder.norm.weight", "encoder.norm.bias"):
            pruned[name].copy_(weights[name][states])

    tag_norms = torch.zeros(source.config.tag_width)
    for name in source.classifiers:
        tag_norms += weights[f"classifiers.{name}.weight"].square().mean(dim=0)
    tags = _select_largest(tag_norms, config.tag_width)
    dependents = _select_largest(weights["bilinear.weight"].norm(dim=0), config.arc_width)
    heads = _select_largest(weights["bilinear.weight"].norm(dim=1), config.arc_width)
    relations = _select_largest(weights["relation.weight"].norm(dim=0), config.relation_width)
    source_rows = torch.split(torch.arange(sum(source.widths)), source.widths)
    parts = zip(source_rows, (tags, dependents, heads, relations, relations), strict=True)

    def copy_layer(name: str, rows: Tensor, columns: Tensor) -> None:
        is_copied = rows >= 0
        rows = rows[is_copied]
        pruned[f"{name}.weight"][is_copied] = weights[f"{name}.weight"][rows][:, columns]
        pruned[f"{name}.bias"][is_copied] = weights[f"{name}.bias"][rows]

    copy_layer("projection", torch.cat([rows[kept] for rows, kept in parts]), states)
    copy_layer("bilinear", heads, dependents)
    if target.labels.relations:
        rows = _match_labels(source.labels.relations, target.labels.relations)
        copy_layer("relation", rows, relations)
    for name in target.classifiers.keys() & source.classifiers.keys():
        if name == "lemma":
            rows = _match_labels(source.labels.rules, target.labels.rules)
        else:
            rows = _match_labels(source.labels.values[name], target.labels.values[name])
        copy_layer(f"classifiers.{name}", rows, tags)
    for name in ("embedding.table", "distance"):
        pruned[name].copy_(weights[name])


def _select_largest(values: Tensor, count: int) -> Tensor:
    return values.topk(count).indices.sort().values


def _match_labels(source: Sequence[Hashable], target: Sequence[Hashable]) -> Tensor:
    """Return the index in `source` of each label of `target`, or -1."""
    label_to_id = {label: index for index, label in enumerate(source)}
    return torch.tensor([label_to_id.get(label, -1) for label in target])
