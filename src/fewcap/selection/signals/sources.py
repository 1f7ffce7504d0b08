"""Where a pool's candidate came from, and how far it agrees with each source's other candidates.

These read the candidates in the order that `PoolSelector.propose` gives them, where each source has its columns.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fewcap.runtime.batching import chunks
from fewcap.selection.candidates import Candidates
from fewcap.sources.examples import Examples
from fewcap.sources.images import ImageBatch

GARBLED = 1.0  # nats a token; nearly all the guided captioner's drafts beyond it are nonsense


@dataclass(frozen=True)
class NotFrom:
    """1 for a caption that these columns lack."""

    columns: range

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        groups = chunks(candidates.texts, candidates.finished.shape[1])
        return torch.tensor(
            [[text not in [group[n] for n in self.columns] for text in group] for group in groups]
        ).float()


@dataclass(frozen=True)
class Disagreement:
    """1 less a caption's mean cosine with those in these columns, by their words and pairs of words."""

    columns: range
    examples: Examples

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        groups = chunks(candidates.texts, candidates.finished.shape[1])
        cosines = np.stack([self.examples.cosines_among(group) for group in groups])
        return 1 - torch.from_numpy(cosines[:, :, self.columns]).float().mean(2)


@dataclass(frozen=True)
class Garbled:
    """1 for a caption that no person wrote, and that is far less likely than the best in these columns."""

    columns: range
    examples: Examples

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        gaps = candidates.mean_nll - candidates.mean_nll[:, self.columns].amin(1, keepdim=True)
        gaps[:, self.columns] = 0
        return (gaps > GARBLED) * (1 - candidates.each(self.examples.is_written))
