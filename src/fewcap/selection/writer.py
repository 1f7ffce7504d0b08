"""One captioner with the reranking of its own candidates. This is what the training loop trains and scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from fewcap.runtime.batching import chunks
from fewcap.selection.candidates import Candidates
from fewcap.selection.proposals import NamedSource, propose
from fewcap.selection.selector import Selector
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Candidate, Captioner, Source
from fewcap.sources.retrieval import RETRIEVAL, Retrieval, RetrievedCaptions

BEAMS_PER_RETRIEVED = 4


@dataclass
class Writer(Source):
    """As a source it proposes its best reranked captions. A teacher, or the best round, is a copy of one."""

    captioner: Captioner
    selector: Selector
    candidates: int
    retrieval: Retrieval | None = None

    def sources(self, name: str = "", count: int = 0) -> list[NamedSource]:
        """The captioner's beams, of which the last few give way to retrieved captions that it could have written."""
        own = NamedSource(name, self.captioner, count := count or self.candidates)
        if not self.retrieval:
            return [own]
        retrieved = RetrievedCaptions(self.retrieval, self.captioner.can_write)
        return [own, NamedSource(RETRIEVAL, retrieved, count // BEAMS_PER_RETRIEVED, replaces=True)]

    def gather(self, images: ImageBatch, count: int = 0) -> Candidates:
        return propose(self.sources(count=count), images)

    def propose(self, images: ImageBatch, count: int) -> list[list[Candidate]]:
        ranked = self.selector.rerank(images, self.gather(images))
        return [[Candidate(text) for text in texts[:count]] for texts in distinct_texts(ranked)]

    def prefetch(self, images: ImageBatch) -> None:
        self.captioner.prefetch(images)

    def write_each(self, images: ImageBatch, graph_weights: Sequence[float]) -> list[tuple[str, ...]]:
        """For each image, a caption under each of these weights on the graph distance."""
        candidates = self.gather(images)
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


def distinct_texts(ranked: Candidates) -> list[list[str]]:
    """For each image, its first text and then the other finished ones, with no repeats."""
    rows = zip(chunks(ranked.texts, ranked.width), ranked.finished.tolist(), strict=True)
    return [
        list(dict.fromkeys([texts[0], *(text for text, ended in zip(texts, finished, strict=True) if ended)]))
        for texts, finished in rows
    ]
