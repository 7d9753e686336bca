"""The optimizers of a network: AdamW, a sparse Adam for its tables, and optionally Muon."""

from collections import defaultdict

import torch
from torch import Tensor
from torch.optim import AdamW, Optimizer, SparseAdam

from treestill.config import TrainingConfig
from treestill.neural.network import Network

_PRETRAINED_PREFIX = "encoder.model."
_MUON_PREFIXES = ("encoder.", "projection.")
_MUON_MOMENTUM = 0.9
_NEWTON_SCHULZ_STEPS = 5
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_ADAM_UPDATE_RMS = 0.2


class RowAdam(SparseAdam):
    """SparseAdam's update on a dense copy of the used rows, which avoids sparse arithmetic."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Update the rows that have a gradient."""
        (group,) = self.param_groups
        (table,), (beta1, beta2) = group["params"], group["betas"]
        if table.grad is None:
            return
        state, names = self.state[table], ("exp_avg", "exp_avg_sq")
        if not state:
            state.update({name: torch.zeros_like(table) for name in names}, step=0)
        state["step"] += 1
        # The embedding looks each row up once, so there is nothing to coalesce.
        rows, gradient = table.grad._indices()[0], table.grad._values()
        mean, square = (state[name].index_select(0, rows) for name in names)
        mean.lerp_(gradient, 1 - beta1)
        square.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
        for name, moment in zip(names, (mean, square), strict=True):
            state[name].index_copy_(0, rows, moment)
        rate = group["lr"] * (1 - beta2 ** state["step"]) ** 0.5 / (1 - beta1 ** state["step"])
        table.index_add_(0, rows, mean.div_(square.sqrt_().add_(group["eps"])), alpha=-rate)


class BatchedMuon(Optimizer):
    """Muon with Nesterov momentum, and updates scaled to the size of Adam's.

    `torch.optim.Muon` orthogonalizes one matrix at a time in bfloat16, which most CPUs emulate.
    This one stacks the matrices of each shape, in float32.
    """

    def __init__(self, matrices: list[Tensor], learning_rate: float, weight_decay: float) -> None:
        by_shape: defaultdict[torch.Size, list[Tensor]] = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        groups = [{"params": group} for group in by_shape.values()]
        super().__init__(groups, {"lr": learning_rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Update all matrices."""
        for group in self.param_groups:
            matrices = group["params"]
            gradients = torch.stack([matrix.grad for matrix in matrices])
            state = self.state[matrices[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            state["momentum"].lerp_(gradients, 1 - _MUON_MOMENTUM)
            updates = orthogonalize_matrices(gradients.lerp_(state["momentum"], _MUON_MOMENTUM))
            rate = group["lr"] * _ADAM_UPDATE_RMS * max(updates.shape[1:]) ** 0.5
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(matrices, updates.contiguous().unbind(), alpha=-rate)


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Bring the singular values of [matrix, row, column] near 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    result: Tensor = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-12)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = result @ result.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        result = torch.baddbmm(result, polynomial, result, beta=linear)
    return result


def build_optimizers(network: Network, config: TrainingConfig) -> list[Optimizer]:
    """Return the optimizers of all trainable weights. Checkpoints rely on their order."""
    scratch: list[Tensor] = []
    pretrained: list[Tensor] = []
    matrices: list[Tensor] = []
    for name, weight in network.named_parameters():
        if not weight.requires_grad or name.startswith("embedding."):
            continue
        if name.startswith(_PRETRAINED_PREFIX):
            pretrained.append(weight)
        elif config.muon_rate and weight.ndim == 2 and name.startswith(_MUON_PREFIXES):
            matrices.append(weight)
        else:
            scratch.append(weight)
    groups: list[dict[str, object]] = [
        {"params": scratch},
        {"params": pretrained, "lr": config.pretrained_rate},
    ]
    adam = AdamW(
        groups,
        lr=config.learning_rate,
        betas=(0.9, config.beta2),
        weight_decay=config.weight_decay,
        fused=True,
    )
    tables = network.embedding.table, network.embedding.vector_updates
    row_adams = [RowAdam([table], lr=config.embedding_rate, betas=(0.9, 0.99)) for table in tables]
    optimizers: list[Optimizer] = [adam, *row_adams]
    if matrices:
        optimizers.append(BatchedMuon(matrices, config.muon_rate, config.weight_decay))
    return optimizers
