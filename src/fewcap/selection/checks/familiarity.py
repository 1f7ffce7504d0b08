"""Whether an image is like the collection's: by its Mahalanobis distance from a sample of them, described or not.

The distance to the nearest images tells other collections apart less well, and so does the described images' spread.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.data.images.decoding import open_image
from fewcap.graphs.neighbourhood import SAME
from fewcap.sources.images import ImageBatch
from fewcap.vision.cache import Original

FLAGGED = 0.03  # of the collection's own images
MOST_MEMBERS = 2000
RIDGE = 0.03  # of the mean variance
FLAT = 2.0  # of 255: the most that a blank image's pixels spread


@dataclass(frozen=True)
class Familiarity:
    members: Tensor  # [images, D], their pooled vectors

    @classmethod
    def fit(cls, summaries: Tensor) -> "Familiarity":
        step = -(-len(summaries) // MOST_MEMBERS)
        return cls(F.normalize(summaries[::step, 0], dim=1).half())

    def unfamiliar(self, images: ImageBatch) -> list[bool]:
        limit = self._left_out.quantile(1 - FLAGGED, interpolation="higher")
        far = (self.distances(images.summaries()[:, 0]) > limit).tolist()
        return [one or _is_blank(original) for one, original in zip(far, images.originals, strict=True)]

    def distances(self, pooled: Tensor) -> Tensor:
        """A member is measured as if it were not one, or a stray image would vouch for itself."""
        unit = F.normalize(pooled.double(), dim=1)
        nearest = (unit @ self._unit.T).max(1)
        return torch.where(nearest.values > SAME, self._left_out[nearest.indices], self._squared(unit))

    def _squared(self, unit: Tensor) -> Tensor:
        centred = unit - self._unit.mean(0)
        return ((centred @ self._precision) * centred).sum(1)

    @cached_property
    def _left_out(self) -> Tensor:
        """By the Sherman-Morrison formula."""
        found, others = self._squared(self._unit), max(len(self.members) - 1, 1)
        return (1 + 1 / others) ** 2 * found / (1 - found / others).clamp_min(1e-9)

    @cached_property
    def _unit(self) -> Tensor:
        return F.normalize(self.members.double(), dim=1)

    @cached_property
    def _precision(self) -> Tensor:
        spread = self._unit - self._unit.mean(0)
        covariance = spread.T @ spread / len(spread)
        ridge = RIDGE * covariance.trace() / len(covariance) + 1e-9
        return torch.linalg.inv(covariance + ridge * torch.eye(len(covariance)))


def _is_blank(original: Original) -> bool:
    """Among textures, the backbone finds nothing odd in one."""
    pixels = np.asarray(open_image(original.source, 64, original.bands).resize((64, 64)))
    return bool(pixels.std(axis=(0, 1)).max() <= FLAT)
