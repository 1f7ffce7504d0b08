"""How well a caption agrees with the captions of similar described images."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fewcap.selection.candidates import Candidates
from fewcap.sources.images import ImageBatch
from fewcap.sources.retrieval import Retrieval


@dataclass(frozen=True)
class RetrievalAgreement:
    retrieval: Retrieval

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        """A balance above 1 drowns the other signals, so it applies only to a caption that a person wrote."""
        retrieval = self.retrieval
        is_written = candidates.each(retrieval.examples.is_written, candidates.originals) > 0
        balance = torch.where(is_written, retrieval.balance, min(retrieval.balance, 1.0))
        return -balance * retrieval.agreement(candidates.texts, retrieval.weights(images))
