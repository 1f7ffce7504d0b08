"""The selector for a model with several sources, and fitting its weights to a collection.

No fixed weights serve: a pretrained captioner writes free captions best, and retrieval gives the best formulas. So they
are fitted on candidates for described images that no source had learned from.

Axes: N held-out images, n candidates of each.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fewcap.selection.candidates import Candidates, Signal
from fewcap.selection.proposals import NamedSource, scorer_of
from fewcap.selection.reranking import FIELDS, Reranking
from fewcap.selection.selector import EDITS, Selector
from fewcap.selection.signals.sources import Disagreement, Garbled, NotBestOf
from fewcap.sources.retrieval import RETRIEVAL

SHARED = "likelihood", "graph", "retrieval", "flaws", "fields"  # the signals that a single captioner has too
FIXED = {"flaws": 1.0, "garbled": 1.0, "fields": FIELDS, EDITS: 1.0}  # a reader minds these more than CIDEr-D does
# Between the weights that were fitted for everyday photos and for a shop's titles, each on over 100 validation images.
PRIOR = {"likelihood": 0.2, "graph": 0.35, "unlike pretrained": 0.6, "unlike guided": 0.2}
PULL = 40.0  # towards the prior, in images
PARTS = 5


def selector_for(sources: Sequence[NamedSource], reranking: Reranking, weights: Mapping[str, float]) -> Selector:
    scorer, examples = (scorer_of(sources) or sources[0]).name, reranking.examples
    writers = [one.name for one in sources if one.name != RETRIEVAL]
    signals: dict[str, Signal] = {
        name: signal for name, signal in reranking.selector().signals.items() if name in SHARED
    }
    signals |= {f"not the best of {name}": NotBestOf(name) for name in writers if name != scorer}
    signals |= {f"unlike {name}": Disagreement(name, examples) for name in writers}
    signals["garbled"] = Garbled(scorer, tuple(one.name for one in sources if one.name != scorer), examples)
    return Selector(signals, weights)


@dataclass(frozen=True)
class WeightFitter:
    candidates: Candidates  # with every signal's costs
    scores: Tensor  # [N, n], the CIDEr-D of each
    scorer: str  # the source that gave the likelihoods

    def first_scores(self, source: str) -> list[float]:
        """Of a source's first choice for each image."""
        return self.scores[self.candidates.is_first_of(source)].tolist()

    def score_of(self, source: str, images: Tensor | slice = slice(None)) -> float:
        """The mean score of a source's first choices."""
        return self.scores[images][self.candidates.is_first_of(source)[images]].mean().item()

    def weights(self, images: Tensor | slice = slice(None)) -> dict[str, float]:
        """A ridge regression of the differences among an image's candidates in score on those in their costs."""
        costs, names = self.candidates.costs, [name for name in self.candidates.costs if name not in FIXED]
        x = torch.stack([costs[name] for name in names], dim=2)[images].double()
        y = -(self.scores[images] / self.scores[images].mean().clamp_min(1e-6)).double()
        x, y = (x - x.mean(1, keepdim=True)).flatten(0, 1), (y - y.mean(1, keepdim=True)).flatten()
        prior = torch.tensor([PRIOR.get(name, 0.0) for name in names], dtype=torch.double)
        pull = torch.diag(PULL * self.scores.shape[1] * x.square().mean(0) + 1e-6)
        fitted = prior + torch.linalg.solve(x.T @ x + pull, x.T @ (y - x @ prior))
        weights = dict(zip(names, fitted.tolist(), strict=True)) | FIXED
        rivals = set(self.candidates.sources) - {self.scorer, RETRIEVAL}
        # Only the better writer can say what is garbled.
        is_better = all(self.score_of(self.scorer, images) > self.score_of(rival, images) for rival in rivals)
        return weights if is_better else weights | {"garbled": 0.0}

    def order(self) -> Tensor:
        """[N, n]: each image's candidates, best first, by weights that were fitted without it."""
        parts, totals = torch.arange(len(self.scores)) % PARTS, torch.empty_like(self.scores)
        for part in parts.unique():
            totals[parts == part] = self._totals(self.weights(parts != part))[parts == part]
        return totals.argsort(dim=1, stable=True)

    def _totals(self, weights: Mapping[str, float]) -> Tensor:
        total = torch.stack([weights[name] * cost for name, cost in self.candidates.costs.items()]).sum(0)
        return total.masked_fill(~self.candidates.finished, torch.inf)
