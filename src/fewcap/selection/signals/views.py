"""How far a caption lies from the captions of its image's other views: the paper's L_intra.

Axes: B images, V views, S candidates from each view.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import torch
from torch import Tensor

from fewcap.graphs.distance import Clouds, wasserstein
from fewcap.selection.candidates import Candidates
from fewcap.selection.signals.graph import Watch
from fewcap.sources.images import ImageBatch


@dataclass(frozen=True)
class ViewDisagreement:
    clouds_of: Callable[[Sequence[str]], Clouds]  # the graphs of some captions
    epsilon: float
    watch: Watch = lambda _: None

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        """Each image's candidates must be as many from each of its views, in turn."""
        clouds = self.clouds_of(candidates.texts)
        numbers = torch.arange(len(candidates.texts)).view(len(images), images.source.views, -1)  # [B, V, S]
        views, totals = [clouds.select(view.flatten()) for view in numbers.unbind(1)], torch.zeros(numbers.shape)
        each = numbers.shape[2]
        for first, second in combinations(range(len(views)), 2):
            self.watch(distances := wasserstein(views[first], views[second], self.epsilon, each))
            values = distances.values.view(-1, each, each)
            totals[:, first] += values.sum(2)
            totals[:, second] += values.sum(1)
        return totals.flatten(1) / ((len(views) - 1) * each)
