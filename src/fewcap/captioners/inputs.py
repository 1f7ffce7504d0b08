"""What a captioner is shown of some images.

Axes: B images, R regions, D their width, L labels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fewcap.devices import send
from fewcap.text.vocabulary import END


@dataclass(frozen=True)
class Inputs:
    """The first region is the whole image. The rest are the cells of a grid, or a detector's regions."""

    features: Tensor  # [B, R, D]; or [B, any], for a captioner that does not read regions
    boxes: Tensor  # [B, R, 4]: left, top, right and bottom, from 0 to 1
    real: Tensor  # [B, R], False for padding
    labels: Tensor  # [B, L], the tokens of the objects seen, surest first, padded with END
    confidence: Tensor  # [B, L]
    places: Tensor  # [B, L], each label's region

    @classmethod
    def of(cls, features: Tensor) -> "Inputs":
        """The whole image and a square grid in reading order, or else one vector, with no labels."""
        count, side = len(features), math.isqrt(features.shape[1] - 1) if features.ndim == 3 else 0
        corners = torch.cartesian_prod(torch.arange(side), torch.arange(side)).flip(1)
        boxes = torch.cat([torch.tensor([[0.0, 0, 1, 1]]), torch.cat([corners, corners + 1], dim=1) / side])
        real, none = torch.ones(count, len(boxes), dtype=torch.bool), torch.full((count, 0), END)
        return cls(features, boxes.expand(count, -1, -1), real, none, none.float(), none).to(features.device)

    @classmethod
    def join(cls, parts: Sequence["Inputs"]) -> "Inputs":
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: Tensor | slice | list[int]) -> "Inputs":
        return Inputs(*(tensor[rows] for tensor in vars(self).values()))

    def to(self, device: torch.device) -> "Inputs":
        return Inputs(*(send(tensor, device) for tensor in vars(self).values()))
