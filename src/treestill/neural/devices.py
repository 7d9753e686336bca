"""The device on which torch computes, and its precision."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from treestill.arrays import FloatArray
from treestill.config import NetworkConfig
from treestill.errors import TreestillError


def to_array(tensor: torch.Tensor) -> FloatArray:
    """Return a tensor's values as a float32 array on the CPU."""
    return tensor.detach().float().cpu().numpy()


def choose_device(name: str = "auto") -> torch.device:
    """Return the device called `name`. `auto` is CUDA if there is a GPU, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (index or "0").isdecimal()):
        raise TreestillError(
            f"invalid `device` {name!r}: expected auto, cpu, cuda or cuda:N", parameter="device"
        )
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise TreestillError(
            f"invalid `device` {name!r}: torch finds no such GPU", parameter="device"
        )
    return torch.device(name)


def autocast_context(device: torch.device, config: NetworkConfig) -> torch.autocast:
    """Use bfloat16 where the hardware has it. Elsewhere it is emulated, and slower than float32."""
    if device.type == "cuda":
        # Autocast gives cuDNN's LSTM float16, in which unscaled gradients would underflow.
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        enabled = has_bfloat16 and config.pretrained is not None
    else:
        enabled = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


@contextmanager
def training_context(device: torch.device, deterministic: bool) -> Iterator[None]:
    """On a GPU, allow TF32 matrix products, and optionally sum gradients in a fixed order."""
    if device.type != "cuda":
        yield
        return
    precision = torch.get_float32_matmul_precision()
    enables_determinism = deterministic and not torch.are_deterministic_algorithms_enabled()
    torch.set_float32_matmul_precision("high")
    if enables_determinism:
        torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(precision)
        if enables_determinism:
            torch.use_deterministic_algorithms(False)
