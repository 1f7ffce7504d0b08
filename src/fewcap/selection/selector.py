"""The one way in which a caption is chosen: propose candidates, and rerank them by a weighted sum of signals."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fewcap.selection.candidates import Candidates, Signal
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Captioner
from fewcap.sources.retrieval import Retrieval

BEAMS_PER_RETRIEVED = 4


@dataclass(frozen=True)
class Selector:
    signals: Mapping[str, Signal]
    weights: Mapping[str, float]
    retrieval: Retrieval | None = None  # a second source of candidates, and the signal of that name

    def with_signal(self, name: str, signal: Signal, weight: float) -> "Selector":
        return replace(self, signals={**self.signals, name: signal}).weighted(**{name: weight})

    def without(self, name: str) -> "Selector":
        return replace(self, signals={key: signal for key, signal in self.signals.items() if key != name})

    def weighted(self, **weights: float) -> "Selector":
        return replace(self, weights={**self.weights, **weights})

    def with_retrieval(self, retrieval: Retrieval) -> "Selector":
        return replace(self, signals={**self.signals, "retrieval": retrieval}, retrieval=retrieval)

    def propose(self, captioner: Captioner, images: ImageBatch, count: int) -> Candidates:
        """The captioner's best captions. The last few give way to retrieved ones that it could have written."""
        if self.retrieval and (wanted := count // BEAMS_PER_RETRIEVED):
            offers = self.retrieval.propose(images, wanted, captioner.can_write)
            return Candidates.of(captioner.propose_with(images, count, offers))
        return Candidates.of(captioner.propose(images, count))

    def score(self, images: ImageBatch, candidates: Candidates) -> Candidates:
        """With the cost of every signal that has not seen them yet."""
        new = {
            name: signal(images, candidates) for name, signal in self.signals.items() if name not in candidates.costs
        }
        return replace(candidates, costs={**candidates.costs, **new})

    def total(self, scored: Candidates) -> Tensor:
        """[B, n]. A caption that the length limit cut is chosen only if all were."""
        costs = torch.stack([self.weights[name] * scored.costs[name] for name in self.signals])
        return costs.sum(0).masked_fill(~scored.finished, torch.inf)

    def rerank(self, images: ImageBatch, candidates: Candidates) -> Candidates:
        """Each image's candidates, best first."""
        scored = self.score(images, candidates)
        return scored.take(self.total(scored).argsort(dim=1, stable=True))

    def best(self, scored: Candidates) -> list[str]:
        return scored.take(self.total(scored).argmin(1, keepdim=True)).texts

    def shortlist(self, images: ImageBatch, candidates: Candidates, count: int, views: int = 1) -> Candidates:
        """The `count` best from each of an image's views, in the order that they had."""
        scored = self.score(images, candidates)
        totals = self.total(scored).unflatten(1, (views, -1))
        best = totals.argsort(dim=2, stable=True)[:, :, :count].sort().values
        return scored.take((best + totals.shape[2] * torch.arange(views)[:, None]).flatten(1))
