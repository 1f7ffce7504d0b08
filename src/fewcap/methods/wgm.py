"""SSIC-WGM: captions sampled for an undescribed image are judged by their scene graphs.

L_inter is W between a caption's graph and the image's. L_intra is W between the graphs of captions of different
views. No gradient passes through a parser, so an estimator turns the distances into a loss.

Axes: B images, V views, S samples of each view.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fewcap.batching import chunks
from fewcap.captioners.base import Captioner
from fewcap.captioners.decoding import sample
from fewcap.graphs.distance import Clouds, wasserstein
from fewcap.methods.base import CHUNK, Context, Method
from fewcap.methods.guidance import Guide
from fewcap.methods.losses import Term, log_likelihoods, policy_gradient
from fewcap.text.vocabulary import END, Caption


class Candidates(NamedTuple):
    regions: Tensor  # [B * V, R, D]
    captions: list[Caption]  # B * V * S
    surprise: Tensor  # [B, V, S], mean negative log-probability of a token
    distances: dict[str, Tensor]  # "inter" and "intra", where their weights are not zero; each [B, V, S]


class Wgm(Method):
    uses_undescribed = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.config = context.wgm
        self.weights = {"inter": self.config.inter, "intra": self.config.intra}
        self.graph_source = torch.arange(len(context.undescribed))
        if self.config.shuffle_graphs:
            order = torch.randperm(len(self.graph_source), generator=torch.Generator().manual_seed(context.seed))
            self.graph_source[order] = order.roll(1)
        self.guide = Guide(context.matcher, context.vocabulary)
        self.targets: dict[int, Caption] = {}
        self.figures: dict[str, list[float]] = defaultdict(list)

    def begin_round(self, teacher: Captioner, images: Sequence[int]) -> None:
        self.targets.clear()
        self.figures.clear()
        if self.config.estimator == "best-of-n":
            for chunk in chunks(images, CHUNK):
                self.targets.update(zip(chunk, self._best_of_n(teacher, chunk), strict=True))

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        if self.config.estimator == "best-of-n":
            return {"best of n": self.imitate(captioner, images, self.targets)}
        drawn = self.draw(captioner, images)
        likelihoods = log_likelihoods(captioner, drawn.regions, drawn.captions)
        losses: dict[str, Term] = {}
        for name, distance in drawn.distances.items():
            others = (distance.sum(2, keepdim=True) - distance) / (distance.shape[2] - 1)
            losses[name] = self.weights[name] * policy_gradient(likelihoods, others - distance, drawn.captions)
        return losses

    def diagnostics(self) -> dict[str, float]:
        return {name: fmean(values) for name, values in self.figures.items()}

    def draw(self, captioner: Captioner, images: Sequence[int], propose: bool = False) -> Candidates:
        """Sample captions of every view of each image, and measure them.

        With `propose` they are likely, guided candidates for best-of-N; without, the captioner's own draws.
        """
        context, config = self.context, self.config
        views = context.undescribed.views
        shape = (len(images), views, max(2, math.ceil(self.config.samples / views)))
        each = [image for image in images for _ in range(views)]
        regions = context.undescribed.regions(each, captioner.config.grid, list(range(views)) * len(images))
        pooled = context.undescribed.pooled(self.graph_source[list(images)].tolist())
        options: dict[str, Any] = {}
        if propose:
            options = {
                "top_k": config.top_k,
                "temperature": config.temperature,
                "repeat_cost": context.decoding.repeat_cost,
            }
            if config.guidance and config.inter:
                device = captioner.region_mean.device
                options["steer"] = self.guide.steer(pooled.repeat_interleave(views, dim=0), config.guidance, device)
        captions, totals = sample(captioner, regions, shape[2], context.decoding.max_length, **options)
        clouds = context.matcher.sentences([context.vocabulary.decode(caption) for caption in captions])

        distances = {}
        if self.config.inter:
            graphs = context.matcher.images(pooled)
            owners = torch.arange(len(images)).repeat_interleave(views * shape[2])
            distances["inter"] = self._measure(graphs.select(owners), clouds).view(shape)
        if self.config.intra and views > 1:
            distances["intra"] = self._across_views(clouds, shape)
        for name, distance in distances.items():
            self.figures[f"W {name}"].append(distance.mean().item())
        surprise = -totals / torch.tensor([len(caption) for caption in captions])
        return Candidates(regions, captions, surprise.view(shape), distances)

    def _best_of_n(self, teacher: Captioner, images: Sequence[int]) -> list[Caption]:
        drawn = self.draw(teacher, images, propose=True)
        cost = self.config.likelihood * drawn.surprise
        for name, distance in drawn.distances.items():
            cost = cost + self.weights[name] * distance
        cut_off = torch.tensor([caption[-1] != END for caption in drawn.captions]).view_as(cost)
        best = cost.masked_fill(cut_off, torch.inf).flatten(1).argmin(1)
        return [drawn.captions[row * cost[0].numel() + column] for row, column in enumerate(best.tolist())]

    def _across_views(self, clouds: Clouds, shape: tuple[int, int, int]) -> Tensor:
        """Each caption's mean W to the captions of its image's other views."""
        images, views, samples = shape
        view = torch.arange(views * samples) // samples
        first, second = (view[:, None] < view).nonzero(as_tuple=True)
        starts = torch.arange(images)[:, None] * len(view)
        first, second = (starts + first).flatten(), (starts + second).flatten()
        values = self._measure(clouds.select(first), clouds.select(second))
        totals = torch.zeros(images * len(view)).index_add(0, first, values).index_add(0, second, values)
        return totals.view(shape) / ((views - 1) * samples)

    def _measure(self, first: Clouds, second: Clouds) -> Tensor:
        distances = wasserstein(first, second, self.context.matcher.config.epsilon)
        self.figures["share not converged"].append(1 - distances.converged.float().mean().item())
        return distances.values
