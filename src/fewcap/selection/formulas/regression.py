"""Learning from the undescribed images which examples to retrieve for an image.

The image parser's similarity comes from a few examples, so it is unsure where one kind of image ends.
Once every image has a pseudo-label, a linear regression over the collection can place those borders. It knows
nothing of what sets two examples of one kind apart, so it moves weight only among examples whose captions differ.

Axes: B images, E examples, P coordinates of an image's position.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.batching import chunks
from fewcap.selection.examples import SHARING, Examples

RIDGE = 1.0
BLOCK = 512  # captions whose words are counted at once
FLOOR = 0.25  # added to an example's share, as a part of the mean share
ROUNDS = 6  # of `settle`
BALANCING = 0.7  # the power of each round's correction to a kind's share
CAPTION_SCORE = 0.7  # its weight in `settle`, as a multiple of its weight in the similarity


@dataclass(frozen=True)
class SimilarityRegression:
    examples: Examples
    positions: Tensor  # [E, P], theirs

    def unlearned(self) -> Tensor:
        return torch.zeros(self.positions.shape[1] + 1, len(self.examples))

    def learn(self, positions: Tensor, pseudo_labels: Sequence[str]) -> Tensor:
        """[P + 1, E]: from a position to the examples whose captions are like the one there."""
        shares = map(self.examples.sharing_of, chunks(pseudo_labels, BLOCK))
        return self._solver(positions) @ torch.cat([self.examples.sharing, *shares])

    def correct(self, similarity: Tensor, positions: Tensor, learned: Tensor, strength: float) -> Tensor:
        """Each weight, times how much more of such captions `learned` expects than `similarity` does, to this power."""
        alike, shares = _shares(self.examples.cosines).T, _shares(similarity)
        expected = (_with_bias(positions) @ learned @ alike).clamp_min(0)
        return shares * ((expected + self._floor) / (shares @ alike + self._floor)) ** strength

    def settle(self, similarity: Tensor, positions: Tensor, scores: Tensor) -> Tensor:
        """[B, E]: the similarity of a collection's images, made to agree with what they say of each other.

        Each round regresses the shares on the positions, and weighs that against each image's own `similarity` and its
        `scores` for the examples' captions. Both favour kinds that have many examples. So each kind is drawn
        toward a share of the collection: its count of examples plus the median count, as counts so small are noisy.
        """
        same_kind = self.examples.cosines**SHARING
        alike, counts = _shares(same_kind), same_kind.sum(1)
        wanted = alike @ _shares(1 + counts.median() / counts)
        solver, shares = self._solver(positions), _shares(similarity)
        own = (shares + self._floor).sqrt() * (CAPTION_SCORE * scores).softmax(1)
        for _ in range(ROUNDS):
            shares = _shares(shares * (wanted / (alike @ shares.mean(0) + 1e-5)) ** BALANCING)
            weights = solver @ torch.cat([self.examples.sharing, shares]) @ alike.T
            shares = _shares(own * ((_with_bias(positions) @ weights).clamp_min(0) + self._floor))
        return shares

    @property
    def _floor(self) -> float:
        return FLOOR / len(self.examples)

    def _solver(self, positions: Tensor) -> Tensor:
        """[P + 1, E + B], whose product with a value for each example and image is a ridge regression's weights."""
        inputs = _with_bias(torch.cat([self.positions, positions]))
        return torch.linalg.solve(inputs.T @ inputs + RIDGE * torch.eye(inputs.shape[1]), inputs.T)


def _with_bias(positions: Tensor) -> Tensor:
    return F.pad(positions, (0, 1), value=1.0)


def _shares(weights: Tensor) -> Tensor:
    return F.normalize(weights, p=1, dim=-1)
