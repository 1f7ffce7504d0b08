"""SSIC-WGM: the captions proposed for an undescribed image are judged by their scene graphs.

L_inter is W between a caption's graph and the image's. L_intra is W between the graphs of captions of different
views. No gradient passes through a parser, so an estimator turns the distances into a loss: the best of N candidates
becomes a pseudo-label, or the distances are REINFORCE's rewards.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from statistics import fmean

from torch import Tensor

from fewcap.graphs.distance import Distances
from fewcap.methods.base import Context
from fewcap.methods.losses import Term, policy_gradient
from fewcap.methods.pseudo_labels import PseudoLabelling
from fewcap.runtime import processes
from fewcap.runtime.config import Changes
from fewcap.selection.candidates import Candidates, Signal
from fewcap.selection.selector import Selector
from fewcap.selection.signals.graph import GraphDistance
from fewcap.selection.signals.rough_graph import RoughDistance
from fewcap.selection.signals.views import ViewDisagreement
from fewcap.selection.writer import Writer
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import CHUNK, Candidate, Captioner, Guidance, Sampling

SHORTLISTED = 8 * CHUNK  # images whose shortlists are parsed together; the parser is slow on a few hundred captions


class Wgm(PseudoLabelling):
    def __init__(self, context: Context, captioner: Captioner) -> None:
        super().__init__(context, captioner)
        assert context.matcher
        config, matcher, views = context.wgm, context.matcher, context.undescribed.views
        self.config, self.matcher, self.per_view = config, matcher, max(2, math.ceil(config.samples / views))
        self.figures: dict[str, list[float]] = defaultdict(list)
        self.terms: dict[str, tuple[Signal, float]] = {}
        if config.inter:
            self.terms["inter"] = self._by_judges(self.inter_signal()), config.inter
        if config.intra and views > 1:
            self.terms["intra"] = self.intra_signal(), config.intra
        self.shortlist = math.ceil(config.shortlist / views) if config.inter else 0  # from each view

    @classmethod
    def defaults(cls) -> Changes:
        return {}

    def inter_signal(self) -> Signal:
        return GraphDistance(self.matcher, self.watch)

    def intra_signal(self) -> Signal:
        return ViewDisagreement(self.matcher.sentences, self.matcher.config.epsilon, self.watch)

    def judging(self, images: ImageBatch) -> ImageBatch:
        """The images whose graphs score these images' captions: by default, their own unaugmented views."""
        return images.source.batch(images.rows)

    def begin_round(self, teacher: Writer, student: Writer, images: Sequence[int]) -> None:
        self.figures.clear()
        if self.config.estimator != "best-of-n":
            return
        selector = teacher.selector.without("graph").weighted(likelihood=self.config.likelihood)
        choose = partial(self.best_of_n, teacher, selector, teacher.selector.weights["graph"])
        self.label(images, choose, SHORTLISTED if self.shortlist else CHUNK)

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        if self.config.estimator == "best-of-n":
            return {"best of n": self.targets(images)}
        batch = self.context.undescribed.batch(images)
        texts, log_probs = captioner.explore(batch.each_view(), self.per_view)
        samples = Candidates.of([[Candidate(text, 0.0, True)] for text in texts]).for_images(len(images))
        losses: dict[str, Term] = {}
        for name, (signal, weight) in self.terms.items():
            distances = self._noted(name, signal(batch, samples)).view(-1, self.per_view)
            others = (distances.sum(1, keepdim=True) - distances) / (self.per_view - 1)  # of the same view
            losses[name] = weight * policy_gradient(log_probs, others - distances)
        return losses

    def diagnostics(self) -> dict[str, float]:
        everyone = processes.gather(self.figures)
        names = dict.fromkeys(name for figures in everyone for name in figures)
        return {name: fmean(value for figures in everyone for value in figures[name]) for name in names}

    def best_of_n(self, teacher: Writer, selector: Selector, graph_weight: float, images: ImageBatch) -> list[str]:
        """Choose pseudo-labels as drafts are chosen, but with L_inter and L_intra in place of the graph distance."""
        rough = selector.with_signal(
            "rough", self._by_judges(RoughDistance(self.matcher)), graph_weight * self.config.inter
        )
        parts = []
        for some in images.chunks(CHUNK):
            found = self.propose(teacher, some)
            views = some.source.views
            parts.append(rough.shortlist(some, found, self.shortlist, views) if self.shortlist else found)
        for name, (signal, weight) in self.terms.items():
            selector = selector.with_signal(name, signal, graph_weight * weight)
        scored = selector.score(images, Candidates.join(parts))
        for name in self.terms:
            self._noted(name, scored.costs[name])
        return selector.best(scored)

    def propose(self, teacher: Writer, images: ImageBatch) -> Candidates:
        """Propose the same number of candidates from each view of each image."""
        config, views = self.config, images.each_view()
        if config.proposals == "beams":
            return teacher.gather(views, self.per_view).for_images(len(images))
        guidance = Guidance(self.matcher, self.judging(views).reading, config.guidance)
        how = Sampling(config.top_k, config.temperature, guidance if config.guidance and config.inter else None)
        return Candidates.of(teacher.captioner.sample(views, self.per_view, how)).for_images(len(images))

    def _by_judges(self, signal: Signal) -> Signal:
        return lambda images, candidates: signal(self.judging(images), candidates)

    def _noted(self, name: str, distances: Tensor) -> Tensor:
        self.figures[f"W {name}"].append(distances.mean().item())
        return distances

    def watch(self, distances: Distances) -> None:
        self.figures["share not converged"].append(1 - distances.converged.float().mean().item())
