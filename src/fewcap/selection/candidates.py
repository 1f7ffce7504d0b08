"""Candidate captions for a batch of images, and the signals that score them.

Axes: B images, n candidates of each.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Candidate

LISTS = "texts", "originals", "sources"
TENSORS = "ranks", "mean_nll", "finished"


@dataclass(frozen=True)
class Candidates:
    """Each list has the first image's values, then the second's, and so on."""

    texts: list[str]  # as the user would get them
    originals: list[str]  # as they were proposed, before any name or forbidden word was taken out
    sources: list[str]
    ranks: Tensor  # [B, n], within each one's source
    mean_nll: Tensor  # [B, n], of the originals
    finished: Tensor  # [B, n]
    costs: Mapping[str, Tensor] = field(default_factory=dict)  # [B, n], unweighted, of the signals that have seen them

    @classmethod
    def of(cls, groups: Sequence[Sequence[Candidate]]) -> "Candidates":
        texts, mean_nll, finished, sources, ranks = zip(*(one for group in groups for one in group), strict=True)
        tensors = (torch.tensor(values).view(len(groups), -1) for values in (ranks, mean_nll, finished))
        return cls(list(texts), list(texts), list(sources), *tensors)  # type: ignore[arg-type]

    @classmethod
    def join(cls, parts: Sequence["Candidates"]) -> "Candidates":
        lists: dict[str, Any] = {name: [value for part in parts for value in getattr(part, name)] for name in LISTS}
        tensors: dict[str, Any] = {name: torch.cat([getattr(part, name) for part in parts]) for name in TENSORS}
        costs = {name: torch.cat([part.costs[name] for part in parts]) for name in parts[0].costs}
        return cls(**lists, **tensors, costs=costs)

    def record(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in LISTS} | {
            name: getattr(self, name).tolist() for name in TENSORS
        }
        return values | {"costs": {name: cost.tolist() for name, cost in self.costs.items()}}

    @classmethod
    def restore(cls, saved: Mapping[str, Any]) -> "Candidates":
        values: dict[str, Any] = {name: saved[name] for name in LISTS}
        values |= {name: torch.tensor(saved[name]) for name in TENSORS}
        return cls(**values, costs={name: torch.tensor(cost) for name, cost in saved["costs"].items()})

    @property
    def width(self) -> int:
        """How many each image has."""
        return self.finished.shape[1]

    def take(self, columns: Tensor) -> "Candidates":
        """The candidates that `columns` [B, any] numbers for each image."""
        places = torch.arange(len(self.texts)).view_as(self.finished).gather(1, columns).flatten().tolist()
        lists: dict[str, Any] = {name: [getattr(self, name)[place] for place in places] for name in LISTS}
        tensors: dict[str, Any] = {name: getattr(self, name).gather(1, columns) for name in TENSORS}
        return Candidates(
            **lists, **tensors, costs={name: cost.gather(1, columns) for name, cost in self.costs.items()}
        )

    def for_images(self, count: int) -> "Candidates":
        """With the candidates of each image's views put in one row."""
        return replace(self, **{name: getattr(self, name).view(count, -1) for name in TENSORS}, costs={})

    def is_from(self, source: str) -> Tensor:
        """[B, n]."""
        return torch.tensor([name == source for name in self.sources]).view_as(self.finished)

    def is_first_of(self, source: str) -> Tensor:
        """[B, n], True for that source's best candidate."""
        return self.is_from(source) & (self.ranks == 0)

    def each(self, measure: Callable[[str], float], texts: Sequence[str] | None = None) -> Tensor:
        """[B, n], measuring each distinct text once. `texts` may be the originals."""
        values = {text: measure(text) for text in set(texts or self.texts)}
        return torch.tensor([values[text] for text in texts or self.texts], dtype=torch.float).view_as(self.finished)


Signal = Callable[[ImageBatch, Candidates], Tensor]  # a cost [B, n]
