"""Where and in which precision a network runs."""

import os
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch
from torch import Tensor

from sedkit.core.errors import InputError


def pick_device(name: str = "auto") -> torch.device:
    """`auto` is the first of CUDA, Apple's MPS and the CPU that is there, or SEDKIT_DEVICE."""
    name = (name == "auto" and os.environ.get("SEDKIT_DEVICE")) or name
    if name == "auto":
        # MPS has the Fourier transforms from macOS 14 on.
        apple = torch.backends.mps.is_available() and torch.backends.mps.is_macos_or_newer(14, 0)
        name = "cuda" if torch.cuda.is_available() else "mps" if apple else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device: '{name}' is not available here. Use auto or cpu.") from error


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def pick_dtype(precision: str, device: torch.device) -> torch.dtype:
    reduced = has_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    return torch.bfloat16 if reduced else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[object]:
    """A context in which stock layers compute in `dtype`."""
    return nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype)


def pinned(x: Tensor, device: torch.device) -> Tensor:
    """In memory from which the device can copy it while the host goes on."""
    return x.pin_memory() if x.is_cpu and device.type == "cuda" else x


def send(x: Tensor, device: torch.device) -> Tensor:
    """`x.to(device)`, without waiting for the work that a CUDA device has in its queue."""
    return pinned(x, device).to(device, non_blocking=device.type not in ("cpu", "mps"))


def pick(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]`, where the index may have been drawn on the host."""
    return values[send(index, values.device)]
