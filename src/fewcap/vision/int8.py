"""Linear layers that multiply in 8-bit integers, for x86 processors.

Each token is quantised between its own extremes. One range for a whole batch would let a transformer's few huge
tokens flatten the rest, and would make an image's features depend on its batch. Zero is always one of a token's
levels: after a GELU most of its values are nearly zero, and their errors would all have one sign.
"""

import math
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

GELU_SLOPE = 2 * math.sqrt(2 / math.pi)
MAX_EXPONENT = 20.0  # beyond which a sigmoid is 0 or 1 in float32

compiled = numba.njit(nogil=True, fastmath=True, error_model="numpy")


def quantise_layers(module: Any) -> None:
    """Replace every linear layer within `module`. A SigLIP perceptron's first layer takes its activation in too."""
    for parent in list(module.modules()):
        if hasattr(parent, "fc1") and getattr(parent.config, "hidden_act", "") == "gelu_pytorch_tanh":
            parent.fc1, parent.activation_fn = Int8Linear(parent.fc1.weight, parent.fc1.bias, gelu=True), nn.Identity()
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.Linear):
                setattr(parent, name, Int8Linear(child.weight, child.bias))


class Int8Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, gelu: bool = False) -> None:
        super().__init__()
        self._gelu = gelu
        # Without VNNI, oneDNN adds pairs of products in 16 bits, which full 8-bit weights would overflow.
        top = 127 if torch.cpu._is_vnni_supported() else 63
        self._scales = weight.abs().amax(1).clamp_min(1e-12) / top
        whole = (weight / self._scales[:, None]).round()
        self._packed = torch.ops.onednn.qlinear_prepack(whole.to(torch.int8), None)
        self._zeros = torch.zeros(len(whole), dtype=torch.long)
        self._sums = (whole.sum(1) * self._scales).numpy()
        self._bias = np.zeros_like(self._sums) if bias is None else bias.detach().numpy().copy()

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2).contiguous()
        lows, highs = rows.amin(1).numpy().clip(max=0), rows.amax(1).numpy().clip(min=0)
        steps = (highs - lows) / 254 + 1e-12  # one level is spare, for moving the lowest
        lows = np.floor(lows / steps) * steps
        levels = _quantise(rows.numpy(), lows, steps)
        weights = self._packed, self._scales, self._zeros
        outputs = torch.ops.onednn.qlinear_pointwise(
            torch.from_numpy(levels), 1.0, 0, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        _restore(outputs.numpy(), lows, steps, self._sums, self._bias, self._gelu)
        return outputs.view(*inputs.shape[:-1], -1)


@compiled
def _quantise(rows: np.ndarray, lows: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The levels that give each row as low + step * level."""
    levels = np.empty(rows.shape, np.uint8)
    for i in range(len(rows)):
        low, scale, half = lows[i], np.float32(1) / steps[i], np.float32(0.5)
        for j in range(rows.shape[1]):
            levels[i, j] = np.int32((rows[i, j] - low) * scale + half)
    return levels


@compiled
def _restore(
    products: np.ndarray, lows: np.ndarray, steps: np.ndarray, sums: np.ndarray, bias: np.ndarray, gelu: bool
) -> None:
    for i in range(len(products)):
        low, step = lows[i], steps[i]
        for j in range(products.shape[1]):
            products[i, j] = step * products[i, j] + low * sums[j] + bias[j]
        if gelu:
            for j in range(products.shape[1]):
                products[i, j] = _gelu(products[i, j])


@compiled
def _gelu(x: np.float32) -> np.float32:
    """In its tanh form, good to 1e-5. PyTorch's takes a seventh of the backbone's time."""
    one, limit = np.float32(1), np.float32(MAX_EXPONENT)
    exponent = -np.float32(GELU_SLOPE) * x * (one + np.float32(0.044715) * x * x)
    small, power = min(max(exponent, -limit), limit) * np.float32(1 / 32), one
    for term in range(6, 0, -1):  # Taylor's series; the C library's exp takes one number at a time
        power = one + power * small * np.float32(1 / term)
    for _ in range(5):
        power *= power
    return x / (one + power)
