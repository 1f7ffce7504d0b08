"""The one way in which a caption is chosen: candidates are ranked by a weighted sum of signals."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fewcap.selection.candidates import Candidates, Signal
from fewcap.sources.images import ImageBatch

EDITS = "edits"  # the cost that the checker gives a candidate for what it had to take out. Its weight is always 1


@dataclass(frozen=True)
class Selector:
    signals: Mapping[str, Signal]
    weights: Mapping[str, float]

    def with_signal(self, name: str, signal: Signal, weight: float) -> "Selector":
        return replace(self, signals={**self.signals, name: signal}).weighted(**{name: weight})

    def without(self, name: str) -> "Selector":
        return replace(self, signals={key: signal for key, signal in self.signals.items() if key != name})

    def weighted(self, **weights: float) -> "Selector":
        return replace(self, weights={**self.weights, **weights})

    def score(self, images: ImageBatch, candidates: Candidates) -> Candidates:
        """With the cost of every signal that has not seen them yet. Each is shown the earlier ones' costs."""
        for name, signal in self.signals.items():
            if name not in candidates.costs:
                candidates = replace(candidates, costs={**candidates.costs, name: signal(images, candidates)})
        return candidates

    def total(self, scored: Candidates) -> Tensor:
        """[B, n]. A caption that the length limit cut is chosen only if all were."""
        costs = torch.stack([self.weights[name] * scored.costs[name] for name in self.signals]).sum(0)
        return (costs + scored.costs.get(EDITS, 0)).masked_fill(~scored.finished, torch.inf)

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
