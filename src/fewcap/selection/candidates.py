"""Candidate captions, and what a signal does with them.

Axes: B images, n candidates of each.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Candidate


@dataclass(frozen=True)
class Candidates:
    texts: list[str]  # the first image's, then the second's, and so on
    mean_nll: Tensor  # [B, n]
    finished: Tensor  # [B, n]
    costs: Mapping[str, Tensor] = field(default_factory=dict)  # [B, n], unweighted, of the signals that have seen them

    @classmethod
    def of(cls, groups: Sequence[Sequence[Candidate]]) -> "Candidates":
        texts, mean_nll, finished = zip(*(candidate for group in groups for candidate in group), strict=True)
        return cls(
            list(texts), torch.tensor(mean_nll).view(len(groups), -1), torch.tensor(finished).view(len(groups), -1)
        )

    @classmethod
    def join(cls, parts: Sequence["Candidates"]) -> "Candidates":
        return cls(
            [text for part in parts for text in part.texts],
            torch.cat([part.mean_nll for part in parts]),
            torch.cat([part.finished for part in parts]),
            {name: torch.cat([part.costs[name] for part in parts]) for name in parts[0].costs},
        )

    def record(self) -> dict[str, Any]:
        costs = {name: cost.tolist() for name, cost in self.costs.items()}
        return {
            "texts": self.texts,
            "mean_nll": self.mean_nll.tolist(),
            "finished": self.finished.tolist(),
            "costs": costs,
        }

    @classmethod
    def restore(cls, saved: Mapping[str, Any]) -> "Candidates":
        costs = {name: torch.tensor(cost) for name, cost in saved["costs"].items()}
        return cls(saved["texts"], torch.tensor(saved["mean_nll"]), torch.tensor(saved["finished"]), costs)

    def take(self, columns: Tensor) -> "Candidates":
        """The candidates that `columns` [B, any] numbers for each image."""
        places = torch.arange(len(self.texts)).view_as(self.finished).gather(1, columns)
        return Candidates(
            [self.texts[place] for place in places.flatten().tolist()],
            self.mean_nll.gather(1, columns),
            self.finished.gather(1, columns),
            {name: cost.gather(1, columns) for name, cost in self.costs.items()},
        )

    def for_images(self, count: int) -> "Candidates":
        """With the candidates of each image's views put in one row."""
        return Candidates(self.texts, self.mean_nll.view(count, -1), self.finished.view(count, -1))

    def each(self, measure: Callable[[str], float]) -> Tensor:
        """[B, n], measuring each distinct text once."""
        values = {text: measure(text) for text in set(self.texts)}
        return torch.tensor([values[text] for text in self.texts], dtype=torch.float).view_as(self.finished)


Signal = Callable[[ImageBatch, Candidates], Tensor]  # a cost [B, n]
