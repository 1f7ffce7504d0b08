"""Choosing the device, and moving tensors to it."""

import os

import torch
from torch import Tensor

from fewcap.runtime.errors import FewcapError

VARIABLE = "FEWCAP_DEVICE"


def best_device() -> torch.device:
    """The user's choice, or else CUDA, Apple's MPS or the CPU."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    names = [name for name, is_there in present.items() if is_there]
    if (name := os.environ.get(VARIABLE) or names[0]) not in names:
        raise FewcapError(f"{VARIABLE} must be {' or '.join(names)} on this machine, not {name!r}")
    return torch.device(name)


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Move a tensor without waiting for CUDA's queue. MPS must wait, or it may read a tensor that has been freed."""
    return tensor.to(device, non_blocking=device.type not in ("cpu", "mps"))
