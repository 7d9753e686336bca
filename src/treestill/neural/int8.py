"""int8 matrix products for a pretrained encoder, to label raw text on a CPU."""

import torch
from torch import Tensor, nn


class Int8Linear(nn.Module):
    """A linear layer in int8. Each input row has its own scale, so rows are independent."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach()
        self.scale = weight.abs().amax(dim=1).clamp(min=1e-8) / 127
        self.integers = (weight / self.scale[:, None]).round().to(torch.int8).T.contiguous()
        self.bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        """Apply the layer to the last axis."""
        rows = inputs.reshape(-1, inputs.shape[-1]).float()
        scale = torch.maximum(rows.amax(1, True), -rows.amin(1, True)).clamp_(min=1e-8) / 127
        products = torch._int_mm((rows / scale).round_().to(torch.int8), self.integers)
        outputs = products.float().mul_(scale)
        return torch.addcmul(self.bias, outputs, self.scale, out=outputs).view(
            *inputs.shape[:-1], -1
        )


def has_fast_int8() -> bool:
    """Return whether the CPU has VNNI. Without it, torch's int8 product is slower than float."""
    return bool(torch.cpu.get_capabilities().get("avx512_vnni"))


def quantize_linear_layers(module: nn.Module) -> None:
    """Replace every linear layer under `module` with an `Int8Linear`."""
    for name, child in module.named_children():
        if type(child) is nn.Linear:
            setattr(module, name, Int8Linear(child))
        else:
            quantize_linear_layers(child)
