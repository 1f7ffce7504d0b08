"""Attending to and pooling regions, of which some may be padding.

Axes: B batch, R regions, W width.
"""

import torch
from torch import Tensor


def blocking(real: Tensor) -> Tensor:
    """An additive attention mask that hides the places that are not `real`."""
    return torch.zeros(real.shape, device=real.device).masked_fill(~real, -torch.inf)


def masked_mean(values: Tensor, real: Tensor) -> Tensor:
    """[B, W], of the real rows of [B, R, W]; zero where there are none."""
    return (values * real[..., None]).sum(1) / real.sum(1, keepdim=True).clamp_min(1)


def whole_image(regions: Tensor, real: Tensor) -> Tensor:
    """The global vector: half the first region, which says more than any other, and half the mean of all."""
    return (regions[:, 0] + masked_mean(regions, real)) / 2
