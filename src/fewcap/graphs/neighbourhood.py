"""An image's position among the collection's images, described or not.

Images of one kind form a chain of near neighbours, even if the chain's ends look different. Diffusing embeddings
along the neighbour graph draws each chain together, so one described image can stand for its whole chain.
Directions that vary along a chain, such as light or angle, say little about the kind, so they are shrunk.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

DIMENSIONS = 256
NEIGHBOURS, SHARPNESS = 10, 10.0
ONE_WAY = 0.2  # the weight of an edge that only one of its ends chose; mutual neighbours seldom cross kinds
SAME = 0.9999  # an image this similar is the image itself


class Chains(NamedTuple):
    """Settings for how far chains are followed, and how much they count beside an image's own embedding."""

    diffusion: float  # the chance that a walk takes another step
    shrinkage: float  # of the covariance along chains, as a share of its mean variance
    sharpness: float  # of the kernel between diffused positions
    own: float  # the weight, beside that kernel, of the cosine between own positions


# For each form of the image parser that has a neighbourhood. Long walks cross into kinds that look alike.
CHAINS = {"full": Chains(0.98, 0.2, 3.0, 0.7), "smooth": Chains(0.9, 1.0, 1.0, 1.0)}


class Position(NamedTuple):
    own: Tensor  # [B, DIMENSIONS], of unit length
    diffused: Tensor  # [B, DIMENSIONS], of unit length
    nearby: Tensor  # [B, D], the mean of the neighbours' centred pooled vectors


@dataclass(frozen=True)
class Neighbourhood:
    """Images are given as summaries [B, 2, D]: the pooled vector, and the mean patch, which keeps texture."""

    centre: Tensor  # [2, D]
    axes: Tensor  # [2 D, DIMENSIONS]
    members: Tensor  # [images, DIMENSIONS]
    diffused: Tensor  # [images, DIMENSIONS]
    to_pooled: Tensor  # [DIMENSIONS, D]: from a member to its centred pooled vector, as nearly as is linear

    @classmethod
    def fit(cls, collection: Tensor, chains: Chains) -> "Neighbourhood":
        unit = F.normalize(collection, dim=2)
        centre = unit.mean(0)
        flat = F.normalize(unit - centre, dim=2).flatten(1)
        first = cls._along(centre, _principal_axes(flat), unit, chains.diffusion)
        middles = F.normalize(first._weights(first.members) @ first.diffused, dim=1)
        along = first.members - middles * (first.members * middles).sum(1, keepdim=True)
        directions, variances, _ = torch.linalg.svd(along.T @ along)
        axes = first.axes @ directions * (variances + chains.shrinkage * variances.mean() + 1e-4).rsqrt()
        return cls._along(centre, axes @ _principal_axes(flat @ axes), unit, chains.diffusion)

    @classmethod
    def _along(cls, centre: Tensor, axes: Tensor, unit: Tensor, diffusion: float) -> "Neighbourhood":
        flat = F.normalize(unit - centre, dim=2).flatten(1)
        members = F.normalize(flat @ axes, dim=1)
        gram = members.T @ members + 1e-3 * torch.eye(DIMENSIONS)
        unfitted = cls(centre, axes, members, members, torch.linalg.solve(gram, members.T @ (unit - centre)[:, 0]))

        chosen = unfitted._weights(members)
        edges = (chosen * chosen.T).sqrt() + ONE_WAY * (chosen + chosen.T) / 2
        scale = edges.sum(1).rsqrt()
        walk = torch.eye(len(edges)) - diffusion * scale[:, None] * edges * scale
        return replace(unfitted, diffused=F.normalize(torch.linalg.solve(walk, members), dim=1))

    def locate(self, summaries: Tensor) -> Position:
        """Each image's position. An image of the collection is left out of its own neighbours, as a new one is."""
        weights = self._weights(own := self._own_position(summaries))
        return Position(own, F.normalize(weights @ self.diffused, dim=1), weights @ self.members @ self.to_pooled)

    def _own_position(self, summaries: Tensor) -> Tensor:
        centred = F.normalize(F.normalize(summaries, dim=2) - self.centre, dim=2)
        return F.normalize(centred.flatten(1) @ self.axes, dim=1)

    def _weights(self, images: Tensor) -> Tensor:
        similarity = images @ self.members.T
        nearest = similarity.masked_fill(similarity > SAME, -1).topk(min(NEIGHBOURS, len(self.members)))
        return torch.zeros_like(similarity).scatter(1, nearest.indices, (SHARPNESS * nearest.values).softmax(1))


def _principal_axes(vectors: Tensor) -> Tensor:
    axes = torch.linalg.svd(vectors, full_matrices=False).Vh[:DIMENSIONS].T  # `eigh` fails on a few images
    return F.pad(axes, (0, DIMENSIONS - axes.shape[1]))
