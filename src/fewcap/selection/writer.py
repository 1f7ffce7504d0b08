"""From images to drafts: a captioner proposes, and a selector chooses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fewcap.data.authorship.drafts import Draft
from fewcap.runtime.batching import chunks
from fewcap.selection.candidates import Candidates
from fewcap.selection.confidence import confidence
from fewcap.selection.selector import Selector
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Captioner

CHUNK = 128  # images decoded at once
SLOW_CHUNK = 32  # by a pretrained captioner, so that progress shows
ALTERNATIVES = 4


@dataclass
class Writer:
    """A teacher, or the best round, is a copy of one."""

    captioner: Captioner
    selector: Selector
    candidates: int

    @property
    def chunk(self) -> int:
        """A good number of images to draft at once."""
        return SLOW_CHUNK if self.captioner.shares_prompt else CHUNK

    def draft(self, images: ImageBatch) -> list[Draft]:
        """A caption for each of a few images."""
        selector = self.selector
        return self.describe(images, selector.rerank(images, selector.propose(self.captioner, images, self.candidates)))

    def describe(self, images: ImageBatch, ranked: Candidates) -> list[Draft]:
        """From each image's scored candidates, best first."""
        selector = self.selector
        best = ranked.take(torch.zeros(len(images), 1, dtype=torch.long))
        distance = best.costs.get("graph", torch.zeros_like(best.mean_nll))
        support = selector.retrieval.support(images, best.texts) if selector.retrieval else 1.0
        sure = confidence(distance[:, 0], best.mean_nll[:, 0], support).tolist()
        drafts = []
        for texts, finished, value in zip(
            chunks(ranked.texts, ranked.finished.shape[1]), ranked.finished.tolist(), sure, strict=True
        ):
            others = dict.fromkeys(
                text for text, ended in zip(texts, finished, strict=True) if ended and text != texts[0]
            )
            drafts.append(Draft(texts[0], round(value, 3), tuple(others)[:ALTERNATIVES]))
        return drafts

    def write_each(self, images: ImageBatch, graph_weights: Sequence[float]) -> list[tuple[str, ...]]:
        """For each image, a caption under each of these weights on the graph distance."""
        candidates = self.selector.propose(self.captioner, images, self.candidates)
        if self.candidates == 1:
            return [(text,) * len(graph_weights) for text in candidates.texts]
        scored = self.selector.score(images, candidates)
        return list(zip(*(self.selector.weighted(graph=weight).best(scored) for weight in graph_weights), strict=True))

    def weights(self) -> dict[str, Tensor]:
        return self.captioner.network.state_dict()

    def load_weights(self, tensors: Mapping[str, Tensor]) -> None:
        self.captioner.network.load_state_dict(tensors)

    def frozen_copy(self) -> "Writer":
        (captioner := self.captioner.copy()).network.eval().requires_grad_(False)
        return replace(self, captioner=captioner)
