"""An image's similarity to the described examples, by what their captions say as well as by their looks.

It separates kinds of image that look alike and differ in a phrase, such as "mobile home park".

Axes: B images, E described examples, D backbone width.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

SHRINKAGE = 10.0  # as a multiple of the mean variance; so whitening damps only the images' few widest axes
MAX_SCORE = 15.0  # standard deviations; bounds an image that is unlike the whole collection


@dataclass(frozen=True)
class CaptionSimilarity:
    sharing: Tensor  # [E, E]: how each example shares its weight with those whose captions use the same words
    probes: Tensor  # [E, D]

    @classmethod
    def fit(cls, sharing: Tensor, captions: Tensor, collection: Tensor, weight: float) -> "CaptionSimilarity":
        """From the embeddings [E, D] of the examples' captions, and the collection's centred images."""
        axes, variances, _ = torch.linalg.svd(collection.T @ collection)
        probes = captions @ axes * (variances + SHRINKAGE * variances.mean() + 1e-6).rsqrt() @ axes.T
        spreads = (probes @ collection.T).std(1, keepdim=True, correction=0).clamp_min(1e-6)
        return cls(sharing, weight * probes / spreads)

    def scores(self, centred: Tensor) -> Tensor:
        """[B, E]: how well the backbone finds that each example's captions suit each centred image."""
        return (centred @ self.probes.T).clamp(-MAX_SCORE, MAX_SCORE)

    def weigh(self, by_looks: Tensor, centred: Tensor) -> Tensor:
        """Weights are shared before the negative ones are dropped, so that evidence against a kind counts too."""
        return by_looks @ self.sharing * self.scores(centred).exp()
