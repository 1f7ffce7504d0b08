"""Fitting a pool's weights to a collection, from candidates for described images that no source had learned from.

No fixed weights serve: the pretrained captioner writes free captions best, and retrieval gives the best formulas.

Axes: N judged images, n candidates of each, F signals.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from fewcap.selection.candidates import Candidates
from fewcap.selection.reranking import FIELDS

FIXED = {"flaws": 1.0, "garbled": 1.0, "fields": FIELDS}  # a reader minds these more than CIDEr-D does
PRIOR = {"likelihood": 0.1, "graph": 0.5}
PULL = 10.0  # towards the prior, in images
PARTS = 5


@dataclass(frozen=True)
class WeightFitter:
    candidates: Candidates  # with every signal's costs
    scores: Tensor  # [N, n], the CIDEr-D of each
    partner: int  # the column of the partner's best; the pretrained captioner's is the first

    def weights(self, images: Tensor | None = None) -> dict[str, float]:
        """A ridge regression of how the scores of an image's candidates differ on how their costs do."""
        chosen = slice(None) if images is None else images
        costs, names = self.candidates.costs, [name for name in self.candidates.costs if name not in FIXED]
        x = torch.stack([costs[name] for name in names], dim=2)[chosen].double()
        y = -(self.scores[chosen] / self.scores[chosen].mean().clamp_min(1e-6)).double()
        x, y = (x - x.mean(1, keepdim=True)).flatten(0, 1), (y - y.mean(1, keepdim=True)).flatten()
        prior = torch.tensor([PRIOR.get(name, 0.0) for name in names], dtype=torch.double)
        pull = torch.diag(PULL * self.scores.shape[1] * x.square().mean(0) + 1e-6)
        fitted = prior + torch.linalg.solve(x.T @ x + pull, x.T @ (y - x @ prior))
        weights = dict(zip(names, fitted.tolist(), strict=True)) | FIXED
        means = self.scores[chosen].mean(0)  # only the better writer can say what is garbled
        return weights if means[0] > means[self.partner] else weights | {"garbled": 0.0}

    def order(self) -> Tensor:
        """[N, n]: each image's candidates, best first, by weights that were fitted without it."""
        parts, totals = torch.arange(len(self.scores)) % PARTS, torch.empty_like(self.scores)
        for part in parts.unique():
            totals[parts == part] = self._totals(self.weights(parts != part))[parts == part]
        return totals.argsort(dim=1, stable=True)

    def _totals(self, weights: Mapping[str, float]) -> Tensor:
        total = torch.stack([weights[name] * cost for name, cost in self.candidates.costs.items()]).sum(0)
        return total.masked_fill(~self.candidates.finished, torch.inf)
