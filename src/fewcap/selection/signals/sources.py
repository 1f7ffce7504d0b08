"""Which source a candidate came from, and how far it agrees with each source's candidates."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fewcap.runtime.batching import chunks
from fewcap.selection.candidates import Candidates
from fewcap.sources.examples import Examples
from fewcap.sources.images import ImageBatch

GARBLED = 1.0  # nats per token. Nearly all of the guided captioner's drafts beyond this are nonsense


@dataclass(frozen=True)
class NotBestOf:
    """1 for a caption that is not this source's first choice."""

    source: str

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        groups = zip(
            chunks(candidates.texts, candidates.width), candidates.is_first_of(self.source).tolist(), strict=True
        )
        firsts = ((texts, texts[marks.index(True)] if any(marks) else None) for texts, marks in groups)
        return torch.tensor([[text != first for text in texts] for texts, first in firsts]).float()


@dataclass(frozen=True)
class Disagreement:
    """1 minus a caption's mean cosine with this source's candidates, by their words and pairs of words."""

    source: str
    examples: Examples

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        cosines = np.stack([self.examples.cosines_among(group) for group in chunks(candidates.texts, candidates.width)])
        theirs = candidates.is_from(self.source).float()
        return 1 - (torch.from_numpy(cosines).float() * theirs[:, None]).sum(2) / theirs.sum(1, keepdim=True).clamp_min(
            1
        )


@dataclass(frozen=True)
class Garbled:
    """1 for a caption of the `suspects` that no person wrote and `judge` finds far less likely than its best."""

    judge: str
    suspects: tuple[str, ...]
    examples: Examples

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        best = candidates.mean_nll.masked_fill(~candidates.is_from(self.judge), torch.inf).amin(1, keepdim=True)
        is_suspect = torch.tensor([name in self.suspects for name in candidates.sources]).view_as(candidates.finished)
        is_unlikely = is_suspect & (candidates.mean_nll - best > GARBLED)
        return is_unlikely * (1 - candidates.each(self.examples.is_written, candidates.originals))
