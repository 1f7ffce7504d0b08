"""Moving tensors to a GPU without waiting for it."""

import torch
from torch import Tensor


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """A plain `to` waits for all that the GPU has queued. Only a copy back to the CPU needs that."""
    return tensor.to(device, non_blocking=device.type != "cpu")
