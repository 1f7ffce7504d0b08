"""A quick stand-in for the image tower: a linear map from the backbone's features to a few of the tower's tokens.

It is a ridge regression on the collection's own images, and needs none of their captions.

Axes: B images, G the cells of the grid, D the backbone's width, W the language model's.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.runtime import processes
from fewcap.sources.images import ImageBatch, Images
from fewcap.sources.pretrained.tower import Tower
from fewcap.vision.backbone import pool_cells

MOST_IMAGES = 1000  # that it is fitted on, since each must go through the tower
PENALTY = 0.1  # for each row, on features of unit variance
AT_ONCE = 32  # images


class Bridge(NamedTuple):
    weights: Tensor  # [2 D, W], on a cell and the whole image's vector
    biases: Tensor  # [G, W]

    @classmethod
    def fit(cls, tower: Tower, sets: Sequence[Images], grid: int) -> "Bridge":
        step, inputs, outputs = math.ceil(sum(map(len, sets)) / MOST_IMAGES), [], []
        for images in sets:
            batch = images.batch(range(0, len(images), step))
            tower.prefetch(list(zip(batch.originals, batch.views, strict=True)))
            for some in batch.chunks(AT_ONCE):
                inputs.append(_features(some, grid))
                # `pool_cells` expects a pooled vector before the cells.
                outputs.append(pool_cells(F.pad(tower.tokens(some).float(), (0, 0, 1, 0)), grid)[:, 1:])
        x, y = torch.cat(inputs), torch.cat(outputs)
        rows = (x - x.mean(0)).flatten(0, 1)
        spread = rows.square().mean(0).clamp_min(1e-6)
        products = (rows.T @ rows).double() + torch.diag(PENALTY * len(rows) * spread)
        weights = torch.linalg.solve(products, (rows.T @ y.flatten(0, 1)).double()).float().contiguous()
        return processes.broadcast(cls(weights, y.mean(0) - x.mean(0) @ weights))

    def tokens(self, images: ImageBatch) -> Tensor:
        """[B, G, W]. Each image has its own product, so that rounding does not depend on the batch."""
        features = _features(images, round(len(self.biases) ** 0.5))
        return torch.stack([torch.addmm(self.biases, one, self.weights) for one in features])


def _features(images: ImageBatch, grid: int) -> Tensor:
    """[B, G, 2 D]"""
    whole, cells = images.cells(grid).split([1, grid**2], dim=1)
    return torch.cat([cells, whole.expand_as(cells)], dim=2)
