"""The image features that a word-level network reads.

Axes: B images, R regions, D their width.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from fewcap.runtime.devices import send
from fewcap.sources.images import ImageBatch


@dataclass(frozen=True)
class Inputs:
    """The first region is the whole image. The rest are the cells of a grid, or a detector's regions."""

    features: Tensor  # [B, R, D]; or [B, any], for a captioner that does not read regions
    boxes: Tensor  # [B, R, 4]: left, top, right and bottom, from 0 to 1
    real: Tensor  # [B, R], False for padding

    @staticmethod
    def of(features: Tensor) -> "Inputs":
        """Inputs from features of the whole image and a square grid in reading order, or from one vector."""
        count, side = len(features), math.isqrt(features.shape[1] - 1) if features.ndim == 3 else 0
        corners = torch.cartesian_prod(torch.arange(side), torch.arange(side)).flip(1)
        boxes = torch.cat([torch.tensor([[0.0, 0, 1, 1]]), torch.cat([corners, corners + 1], dim=1) / side])
        real = torch.ones(count, len(boxes), dtype=torch.bool)
        return Inputs(features, boxes.expand(count, -1, -1), real).to(features.device)

    @staticmethod
    def regions(images: ImageBatch, grid: int) -> "Inputs":
        """A detector's regions if the run has them, and otherwise the backbone's grid."""
        found = images.regions()
        return Inputs.of(images.cells(grid)) if found is None else Inputs(found.features, found.boxes, found.real)

    @staticmethod
    def join(parts: Sequence["Inputs"]) -> "Inputs":
        return type(parts[0])(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: Tensor | slice | list[int]) -> Self:
        return type(self)(*(tensor[rows] for tensor in vars(self).values()))

    def to(self, device: torch.device) -> Self:
        return type(self)(*(send(tensor, device) for tensor in vars(self).values()))
