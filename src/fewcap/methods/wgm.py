"""SSIC-WGM: captions sampled for an undescribed image are judged by their scene graphs.

L_inter is W between a caption's graph and the image's. L_intra is W between the graphs of captions of different
views. No gradient passes through a parser, so an estimator turns the distances into a loss.

Axes: B images, V views, S samples of each view.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import combinations
from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap import processes
from fewcap.batching import chunks
from fewcap.captioners.base import Captioner
from fewcap.captioners.decoding import Decoded, log_likelihoods, sample
from fewcap.captioners.inputs import Inputs
from fewcap.captioners.writer import CHUNK
from fewcap.graphs.distance import Clouds, Distances, wasserstein
from fewcap.graphs.image_parser import Reading
from fewcap.methods.base import Context, Method
from fewcap.methods.guidance import Guide
from fewcap.methods.losses import Term, policy_gradient
from fewcap.methods.rough_distance import RoughDistance
from fewcap.text.vocabulary import Caption

BACKBONE_SCALE = 10.0  # brings the spread of the backbone's similarities among candidates near W's
SHORTLISTED = 8 * CHUNK  # images whose shortlists are parsed together; the parser is slow on a few hundred captions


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
        self.guide = Guide(context.writer.matcher, context.writer.vocabulary)
        self.shortlist = self.config.shortlist if self.config.inter and self.config.inter_by == "graphs" else 0
        self.rough_distance = RoughDistance(context.writer.matcher, context.writer.vocabulary)
        self.graph_weight = 1.0
        self.settled: dict[int, Tensor] = {}  # each image's likeness, while its target is chosen
        self.figures: dict[str, list[float]] = defaultdict(list)

    def begin_round(self, teacher: Captioner, images: Sequence[int], graph_weight: float = 1.0) -> None:
        self.graph_weight = graph_weight
        self.figures.clear()
        if self.config.estimator == "best-of-n":
            self.settled = self._settle(images)
            self.choose_targets(partial(self._best_of_n, teacher), images, SHORTLISTED if self.shortlist else CHUNK)
            self.settled = {}

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        if self.config.estimator == "best-of-n":
            return {"best of n": self.imitate(captioner, images, self.targets)}
        inputs, (captions, _) = self._sample(captioner, images, propose=False)
        likelihoods = log_likelihoods(captioner, inputs, captions)  # a GPU works on these while the graphs are measured
        losses: dict[str, Term] = {}
        for name, distance in self._measure(images, captions).items():
            others = (distance.sum(2, keepdim=True) - distance) / (distance.shape[2] - 1)
            losses[name] = self.weights[name] * policy_gradient(likelihoods, others - distance, captions)
        return losses

    def diagnostics(self) -> dict[str, float]:
        everyone = processes.gather(self.figures)
        names = dict.fromkeys(name for figures in everyone for name in figures)
        return {name: fmean(value for figures in everyone for value in figures[name]) for name in names}

    def _settle(self, images: Sequence[int]) -> dict[int, Tensor]:
        seen, learner = self.context.undescribed, self.context.writer.learner
        if not (self.config.settle and learner):
            return {}
        likeness = torch.cat([seen.reading(some).likeness for some in chunks(images, CHUNK)])
        settled = learner.settle(likeness, seen.positions(images), seen.caption_scores(images))
        return dict(zip(images, settled, strict=True))

    def _settled(self, images: Sequence[int]) -> Tensor | None:
        return torch.stack([self.settled[image] for image in images]) if self.settled else None

    def _sample(self, captioner: Captioner, images: Sequence[int], propose: bool) -> tuple[Inputs, Decoded]:
        """The B * V inputs, and S captions of each.

        With `propose` they are likely, guided candidates for best-of-N; without, the captioner's own draws.
        """
        undescribed, writer, config = self.context.undescribed, self.context.writer, self.config
        views = undescribed.views
        shape = (len(images), views, max(2, math.ceil(config.samples / views)))
        each, numbers = [image for image in images for _ in range(views)], list(range(views)) * len(images)
        inputs = undescribed.inputs(captioner, each, numbers)
        if not propose:
            return inputs, sample(captioner, inputs, shape[2], writer.decoding.max_length)
        if config.proposals == "beams":
            return inputs, writer.propose(captioner, undescribed, each, numbers, shape[2], self._settled(each))
        return inputs, self._guided_samples(captioner, inputs, shape, undescribed.reading(self._judges(images)))

    def _judges(self, images: Sequence[int]) -> list[int]:
        """The images whose graphs judge these images' captions: the same ones, but in a control."""
        return self.graph_source[list(images)].tolist()

    def _measure(self, images: Sequence[int], captions: Sequence[Caption]) -> dict[str, Tensor]:
        """The distances [B, V, S] of as many captions for each view of each image, by each term that has weight."""
        undescribed, writer, config = self.context.undescribed, self.context.writer, self.config
        views, judges = undescribed.views, self._judges(images)
        shape = (len(images), views, len(captions) // (len(images) * views))
        texts = [writer.vocabulary.decode(caption) for caption in captions]

        distances = {}
        if config.inter and config.inter_by == "graphs":
            distances["inter"] = self._note(writer.matcher.judge(undescribed.reading(judges), texts)).view(shape)
        elif config.inter:
            embedded = F.normalize(self.context.embed_texts(texts), dim=1).unflatten(0, (len(images), -1))
            pooled = F.normalize(undescribed.features.summaries(judges)[:, :1], dim=2)
            distances["inter"] = BACKBONE_SCALE * (1 - embedded @ pooled.mT).view(shape)
        if config.intra and views > 1:
            if config.intra_by == "sentences":
                vectors = self.context.words().word_vectors
                means = torch.stack([vectors[caption].mean(0) for caption in captions])
                clouds = Clouds(F.normalize(means, dim=1)[:, None], torch.ones(len(means), 1))
            else:
                clouds = writer.matcher.sentences(texts)
            distances["intra"] = self._across_views(clouds, shape)
        for name, distance in distances.items():
            self.figures[f"W {name}"].append(distance.mean().item())
        return distances

    def _guided_samples(
        self, teacher: Captioner, inputs: Inputs, shape: tuple[int, int, int], reading: Reading
    ) -> Decoded:
        config, decoding = self.config, self.context.writer.decoding
        steer = None
        if config.guidance and config.inter:
            each = reading.select(torch.arange(shape[0]).repeat_interleave(shape[1]))
            steer = self.guide.steer(each, config.guidance, teacher.device)
        return sample(
            teacher,
            inputs,
            shape[2],
            decoding.max_length,
            top_k=config.top_k,
            temperature=config.temperature,
            repeat_cost=decoding.repeat_cost,
            steer=steer,
        )

    def _best_of_n(self, teacher: Captioner, images: Sequence[int]) -> list[Caption]:
        groups, costs = zip(*(self._contenders(teacher, some) for some in chunks(images, CHUNK)), strict=True)
        captions, cost = [caption for group in groups for caption in group], torch.cat(costs)
        for name, distance in self._measure(images, captions).items():
            cost = cost + self.graph_weight * self.weights[name] * distance.flatten(1)
        return [captions[row * cost.shape[1] + column] for row, column in enumerate(cost.argmin(1).tolist())]

    def _contenders(self, teacher: Captioner, images: Sequence[int]) -> tuple[list[Caption], Tensor]:
        """The candidates that are to be parsed, as many from each view, and what counts against their wording."""
        config, undescribed, writer = self.config, self.context.undescribed, self.context.writer
        _, decoded = self._sample(teacher, images, propose=True)
        if (likeness := self._settled(images)) is None:
            likeness = writer.likeness(teacher, undescribed, images)
        wording = writer.wording_cost(decoded, likeness, config.likelihood)
        if not self.shortlist:
            return decoded.captions, wording
        rough = self.rough_distance(undescribed.reading(self._judges(images)), decoded.captions)
        cost = (wording + self.graph_weight * config.inter * rough).view(len(images) * undescribed.views, -1)
        best = cost.argsort(dim=1, stable=True)[:, : math.ceil(self.shortlist / undescribed.views)].sort().values
        kept = torch.arange(cost.numel()).view_as(cost).gather(1, best).view(len(images), -1)
        return [decoded.captions[number] for number in kept.flatten().tolist()], wording.flatten()[kept]

    def _across_views(self, clouds: Clouds, shape: tuple[int, int, int]) -> Tensor:
        """Each caption's mean W to the captions of its image's other views."""
        numbers, totals = torch.arange(len(clouds.mass)).view(shape), torch.zeros(shape)
        views = [clouds.select(view.flatten()) for view in numbers.unbind(1)]
        epsilon = self.context.writer.matcher.config.epsilon
        for first, second in combinations(range(shape[1]), 2):
            values = self._note(wasserstein(views[first], views[second], epsilon, shape[2]))
            values = values.view(-1, shape[2], shape[2])
            totals[:, first] += values.sum(2)
            totals[:, second] += values.sum(1)
        return totals / ((shape[1] - 1) * shape[2])

    def _note(self, distances: Distances) -> Tensor:
        self.figures["share not converged"].append(1 - distances.converged.float().mean().item())
        return distances.values
