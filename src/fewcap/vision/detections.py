"""A detector's regions, in place of the backbone's grid.

An image's regions are stored as one array [count, FACTS + D]. A row is a box, a class, the confidence in that class,
and the features. Where confidences are known the most confident regions come first. Padding has the class -1.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.data.images.decoding import ImageSource

FACTS = 6
LEFT_OUT = 5  # a view lacks one region in this many, as a shifted image would


class Found(NamedTuple):
    """Axes: B images, R regions. Region 0 is the whole image, with the mean of the other regions' features."""

    features: Tensor  # [B, R, D]
    boxes: Tensor  # [B, R, 4]
    real: Tensor  # [B, R]
    classes: Tensor  # [B, R]
    confidence: Tensor  # [B, R]


@dataclass(frozen=True)
class Detections:
    array: np.ndarray  # [stored rows, count, FACTS + D]
    rows: np.ndarray  # [images], into `array`

    def read(self, images: Sequence[int], views: int | Sequence[int] = 0) -> Found:
        """Read the regions of one view of each image. Odd views are mirrored."""
        stored = torch.from_numpy(self.array[self.rows[images]]).float()
        view, order = torch.tensor(views).expand(len(images))[:, None], torch.arange(stored.shape[1])
        real = (stored[..., 4] >= 0) & ((view == 0) | (order == 0) | ((order + view) % LEFT_OUT > 0))
        boxes, features = stored[..., :4], stored[..., FACTS:] * real[..., None]
        mirrored = torch.stack([1 - boxes[..., 2], boxes[..., 1], 1 - boxes[..., 0], boxes[..., 3]], dim=2)
        boxes = torch.where(view[..., None] % 2 == 1, mirrored, boxes)
        whole = features.sum(1, keepdim=True) / real.sum(1).clamp_min(1)[:, None, None]
        return Found(
            torch.cat([whole, features], dim=1),
            torch.cat([torch.tensor([0.0, 0, 1, 1]).expand(len(images), 1, 4), boxes], dim=1),
            F.pad(real, (1, 0), value=True),
            F.pad(stored[..., 4].clamp_min(0).long(), (1, 0)),
            F.pad(stored[..., 5], (1, 0)),
        )


@dataclass(frozen=True)
class RegionsId:
    """What a saved model records in order to find the same regions again."""

    name: str
    revision: str | None  # the Hub commit
    fingerprint: str  # a digest of everything that affects the regions and is not in their cache keys


class RegionSource(ABC):
    id: RegionsId
    width: int
    classes: Sequence[str] = ()  # none where regions have no labels
    by_name = False  # whether regions are looked up by a file's name, so that a new image has none

    def __init__(self, count: int) -> None:
        self.count = count

    @abstractmethod
    def keys(self, images: Sequence[ImageSource], bands: str = "") -> list[str]:
        """Each image's key in the cache."""

    @abstractmethod
    def find(self, images: Sequence[ImageSource], bands: str = "") -> Generator[Tensor, None, None]:
        """Yield each image's regions, as [count, FACTS + D]."""

    def pack(self, boxes: Tensor, classes: Tensor, confidence: Tensor, features: Tensor) -> Tensor:
        found = torch.cat([boxes.clamp(0, 1), classes[:, None], confidence[:, None], features], dim=1)[: self.count]
        rows = F.pad(found, (0, 0, 0, self.count - len(found)))
        rows[len(found) :, 4] = -1
        return rows.half().cpu()
