"""The input features of the image parser's network, for each pair of an image and a node.

Axes: B images, E described examples, C their captions, N nodes, D backbone width, F kinds of evidence.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.graphs.neighbourhood import Chains, Neighbourhood, Position
from fewcap.languages.graph import Kind

SHARPNESS = (2.0, 4.0)  # of the softmax over standardised similarities to captions and to images
RIDGE = 0.7
MAX_SCORE = 15.0  # standard deviations; bounds an image that is unlike the whole collection
FLOOR = 0.003  # added to a frequency before its logarithm
PLACE = 64  # dimensions


class Gathered(NamedTuple):
    evidence: Tensor  # [B, N, F]
    similarity: Tensor  # [B, E], the weights with which kernel regression mixes the examples
    place: Tensor  # [B, PLACE], the image in a few coordinates, each of about unit size


class Sparse:
    """A matrix that is nearly all zeros, for the right-hand side of a product."""

    def __init__(self, matrix: Tensor) -> None:
        columns, self._rows = matrix.T.nonzero(as_tuple=True)
        self._starts = torch.searchsorted(columns.contiguous(), torch.arange(matrix.shape[1]))
        self._values = matrix[self._rows, columns].float()

    def __rmatmul__(self, left: Tensor) -> Tensor:
        table = left.T.contiguous()
        return F.embedding_bag(
            self._rows, table, self._starts, mode="sum", per_sample_weights=self._values
        ).T.contiguous()


@dataclass(frozen=True)
class Evidence:
    node_embeddings: Tensor  # [N, D]
    kinds: Tensor  # [N]
    examples: Tensor  # [E, D], of unit length
    mentions: Tensor  # [C, N], True where the caption holds the node
    owners: Tensor  # [C], each caption's example
    centre: Tensor  # [D], the collection's mean image
    probes: Tensor  # [probes, N, D]: each gives a zero-shot score of unit spread across the collection
    # The basic parser lacks the rest.
    traits: Tensor | None = None  # [N, traits]: how common a node is in general, and how skewed its scores are
    positions: Tensor | None = None  # [2, E, ...]: the examples' own and diffused positions
    neighbourhood: Neighbourhood | None = None
    chains: Chains | None = None

    def centred(self, summaries: Tensor) -> Tensor:
        return F.normalize(summaries[:, 0], dim=1) - self.centre

    def gather(self, summaries: Tensor, own: Tensor | None = None) -> Gathered:
        """Compute the features. `own` gives each image's index among the examples, to exclude it, or -1."""
        own = torch.full((len(summaries),), -1) if own is None else own
        is_own = torch.arange(len(self.examples)) == own[:, None]
        images = F.normalize(summaries[:, 0], dim=1)
        centred = images - self.centre
        cosines = F.normalize(centred, dim=1) @ self._directions.T
        prior = F.normalize((~is_own).float(), p=1, dim=1) @ self._shares
        frequencies = [
            prior,
            *_nearest(cosines, is_own, self._shares),
            *_nearest(centred @ self._caption_vectors.T, is_own[:, self.owners], self._mentions),
        ]
        similarity = _regress(cosines + 1, self._inverse, own)
        scores = (centred @ self.probes.mT).clamp(-MAX_SCORE, MAX_SCORE)
        columns = [
            20 * images @ self.node_embeddings.T,
            *scores,
            (scores[1] - scores[1].amax(1, keepdim=True)) / 2,
            5 * (similarity @ self._shares),
            *map(_logarithm, frequencies),
            *F.one_hot(self.kinds, len(Kind)).T,
        ]
        place = F.pad(centred[:, :PLACE], (0, max(0, PLACE - centred.shape[1])))
        if self.neighbourhood and self.traits is not None and self.positions is not None:
            position = self.neighbourhood.locate(summaries)
            similarity = _regress(self._kernel(position), self._position_inverse, own)
            regressed, lengths = similarity @ self._shares, self.probes[2].norm(dim=1).clamp_min(1e-6)
            columns += [
                *self.traits.T,
                prior > 0,
                (scores[2] - scores[2].amax(1, keepdim=True)) / 2,
                scores[2] * lengths.median() / lengths,
                (position.nearby @ self.probes[2].T).clamp(-MAX_SCORE, MAX_SCORE),
                5 * regressed,
                _logarithm(regressed.clamp_min(2 * FLOOR)),
                _logarithm(_nearest(position.diffused @ self.positions[1].T, is_own, self._shares)[1]),
            ]
            place = (position.own + position.diffused)[:, :PLACE]
        evidence = torch.stack([column.float().expand_as(prior) for column in columns], dim=2)
        return Gathered(evidence, similarity, PLACE**0.5 * F.normalize(place, dim=1))

    @cached_property
    def shares(self) -> Tensor:
        """[E, N]: the share of each example's captions that hold each node."""
        counts = torch.zeros(len(self.examples), len(self.kinds)).index_add(0, self.owners, self.mentions.float())
        return counts / self.owners.bincount()[:, None]

    @cached_property
    def _shares(self) -> Sparse:
        return Sparse(self.shares)

    @cached_property
    def _mentions(self) -> Sparse:
        return Sparse(self.mentions)

    @cached_property
    def _directions(self) -> Tensor:
        return F.normalize(self.examples - self.centre, dim=1)

    @cached_property
    def _caption_vectors(self) -> Tensor:
        """[C, D]: the sum of a caption's nodes stands in for its embedding, which would cost a text pass."""
        return F.normalize(self.mentions.float() @ (self.node_embeddings - self.node_embeddings.mean(0)), dim=1)

    @cached_property
    def _inverse(self) -> Tensor:
        return self._invert(None)

    @cached_property
    def _position_inverse(self) -> Tensor:
        return self._invert(self.positions)

    def _invert(self, positions: Tensor | None) -> Tensor:
        """Invert the ridge kernel of the examples' positions or, if those are None, of their embeddings."""
        if positions is None:
            kernel = self._directions @ self._directions.T + 1
        else:
            kernel = self._kernel(Position(positions[0], positions[1], self.examples))
        return torch.linalg.inv(kernel + RIDGE * torch.eye(len(kernel)))

    def _kernel(self, position: Position) -> Tensor:
        assert self.positions is not None and self.chains
        own, diffused = position.own @ self.positions[0].T, position.diffused @ self.positions[1].T
        return (self.chains.sharpness * (diffused - 1)).exp() + self.chains.own * own + 1


def zero_shot_probes(nodes: Tensor, collection: Tensor, shrinkage: float) -> Tensor:
    """The nodes' embeddings in three forms: plain, centred, and whitened, which separates similar words."""
    centred = nodes - nodes.mean(0)
    covariance = centred.T @ centred / len(nodes)
    whitened = torch.linalg.solve(covariance + shrinkage * torch.eye(len(covariance)), centred.T).T
    probes = (nodes, centred, whitened)
    return torch.stack([p / (p @ collection.T).std(1, keepdim=True, correction=0).clamp_min(1e-6) for p in probes])


def _regress(kernel: Tensor, inverse: Tensor, own: Tensor) -> Tensor:
    """[B, E]: ridge regression's weights on the examples, with each image's own example exactly left out."""
    weights = kernel @ inverse
    without = weights - weights.gather(1, own.clamp_min(0)[:, None]) * inverse[own] / inverse[own, own][:, None]
    return torch.where(own[:, None] < 0, weights, without)


def _nearest(similarity: Tensor, hidden: Tensor, held: Sparse) -> list[Tensor]:
    """Each node's frequency among the most similar rows of `held`, at each sharpness."""
    visible = similarity.masked_fill(hidden, torch.nan)
    spread = (visible - visible.nanmean(1, keepdim=True)).square().nanmean(1, keepdim=True).sqrt() + 1e-6
    logits = (similarity / spread).masked_fill(hidden, -torch.inf)
    return [(sharpness * logits).softmax(1).nan_to_num() @ held for sharpness in SHARPNESS]


def _logarithm(frequency: Tensor) -> Tensor:
    return (frequency + FLOOR).log() / 2 + 2
