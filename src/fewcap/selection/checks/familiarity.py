"""Whether an image is like the collection's: by its Mahalanobis distance from their mean, in the examples' spread.

The distance to the nearest examples tells other collections apart less well, and most of all where few are described.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fewcap.captioners.images import ImageBatch
from fewcap.data.images import open_image
from fewcap.graphs.evidence import Evidence
from fewcap.vision.cache import Original

FLAGGED = 0.025  # of the collection's own images
ENOUGH = 100  # other images, to set the limit by; with fewer, each example stands in for one
FLAT = 2.0  # of 255: the most that a blank image's pixels spread


@dataclass(frozen=True)
class Familiarity:
    evidence: Evidence
    limit: float

    @classmethod
    def fit(cls, evidence: Evidence, others: Tensor) -> "Familiarity":
        """`others` are the summaries of images of the collection that are no examples."""
        untuned = cls(evidence, 0.0)
        found = untuned._distances(evidence.centred(others))
        if len(found) < ENOUGH:
            own = untuned._distances(evidence.examples - evidence.centre)
            found = torch.cat([found, own / (1 - own / len(own)).clamp_min(1e-6)])  # exactly as if it were left out
        return replace(untuned, limit=found.quantile(1 - FLAGGED, interpolation="higher").item())

    @classmethod
    def restore(cls, evidence: Evidence, limit: float | None) -> "Familiarity":
        """A model of version 9 has no limit, so its examples set one."""
        return cls(evidence, limit) if limit else cls.fit(evidence, torch.empty(0, 2, len(evidence.centre)))

    def unfamiliar(self, images: ImageBatch) -> list[bool]:
        far = (self._distances(self.evidence.centred(images.summaries())) > self.limit).tolist()
        return [one or _is_blank(original) for one, original in zip(far, images.originals, strict=True)]

    def _distances(self, centred: Tensor) -> Tensor:
        return ((centred.double() @ self._precision) * centred).sum(1)

    @cached_property
    def _precision(self) -> Tensor:
        spread = (self.evidence.examples - self.evidence.centre).double()
        covariance = spread.T @ spread / len(spread)
        ridge = covariance.trace() / len(covariance) + 1e-9
        return torch.linalg.inv(covariance + ridge * torch.eye(len(covariance)))


def _is_blank(original: Original) -> bool:
    """Among textures, the backbone finds nothing odd in one."""
    pixels = np.asarray(open_image(original.source, 64, original.bands).resize((64, 64)))
    return bool(pixels.std(axis=(0, 1)).max() <= FLAT)
