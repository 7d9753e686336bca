"""The weights, optimizer states and counters of an unfinished training, in one safetensors file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch.optim import Optimizer

from treestill.errors import TreestillError
from treestill.io.atomic_writes import write_atomically


@dataclass
class TrainingState:
    """The progress of a training. The field names are keys of stored checkpoints."""

    part: int = 0
    """The number of finished segments, over all epochs."""
    batch: int = 0
    """The number of finished batches in the current segment."""
    words: int = 0
    seconds: float = 0.0
    curve: list[tuple[int, float]] = field(default_factory=list)
    """Pairs of words seen and dev score."""
    best: dict[str, torch.Tensor] = field(default_factory=dict)
    """The weights with the best dev score."""

    @property
    def scores(self) -> list[float]:
        """The dev scores so far."""
        return [score for _, score in self.curve]


def save_checkpoint(
    path: Path,
    state: TrainingState,
    weights: Mapping[str, torch.Tensor],
    optimizers: Sequence[Optimizer],
) -> None:
    """Write a checkpoint atomically."""
    tensors = {f"weights/{name}": weight.detach().clone() for name, weight in weights.items()}
    tensors |= {f"best/{name}": weight for name, weight in state.best.items()}
    for optimizer_index, optimizer in enumerate(optimizers):
        for weight_index, moments in optimizer.state_dict()["state"].items():
            for name, moment in moments.items():
                key = f"optimizer/{optimizer_index}/{weight_index}/{name}"
                tensors[key] = torch.as_tensor(moment)
    counters = {name: value for name, value in vars(state).items() if name != "best"}
    with write_atomically(path) as stream:
        stream.write(save(tensors, {"state": json.dumps(counters)}))


def load_checkpoint(
    path: Path, weights: Mapping[str, torch.Tensor], optimizers: Sequence[Optimizer]
) -> TrainingState:
    """Restore `weights` and `optimizers` in place, and return the progress."""
    try:
        with safe_open(path, "pt") as file:
            state = TrainingState(**json.loads(file.metadata()["state"]))
            tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise TreestillError(
            f"{path}: corrupt checkpoint ({error}); delete it to restart the stage"
        ) from None
    optimizer_states = [optimizer.state_dict() for optimizer in optimizers]
    for key, tensor in tensors.items():
        section, name = key.split("/", 1)
        if section == "weights":
            weights[name].detach().copy_(tensor)
        elif section == "best":
            state.best[name] = tensor
        else:
            optimizer_index, weight_index, moment_name = name.split("/")
            by_weight = optimizer_states[int(optimizer_index)]["state"]
            moments = by_weight.setdefault(int(weight_index), {})
            moments[moment_name] = tensor.item() if moment_name == "step" else tensor
    for optimizer, optimizer_state in zip(optimizers, optimizer_states, strict=True):
        optimizer.load_state_dict(optimizer_state)
    return state
