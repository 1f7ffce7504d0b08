"""The captions of similar described images: as candidates, and as a signal of how well a candidate agrees with them.

Where captions are formulas, that is the best guide there is: it earns 39 points on UCM. Where they are free, it is a
poor one. So it is trusted as far as each described image's own caption agrees with those retrieved for it.

Which of several examples of one kind an image lies nearest to is mostly chance. So an example shares its weight with
those whose captions use nearly the same words.

A retrieved caption scores far higher against its own example than it would against any new image. An arithmetic mean
would let that one score carry it, particulars and all. A geometric mean prefers the caption that suits several.

Formulas with slots, as in "a red star on white", agree well too, yet a retrieved one fills some slot wrongly. So
agreement outweighs the graph distance only as far as that cannot tell an image's own caption from a retrieved one.

Axes: B images, E examples, n candidates of each image.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.sources.examples import Examples, nearest_only
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Candidate, Source

USUAL_ODDS = 0.4  # that the graph distance prefers a retrieved caption to the image's own, where captions are free
DOUBT, MOST_BALANCE = 4, 5.0  # the first is added to both sides of the odds
TIE = 1e-3  # between distances

RETRIEVAL = "retrieval"  # its name among the sources


@dataclass(frozen=True)
class Retrieval:
    examples: Examples  # each with its most typical caption first
    trust: float
    balance: float = 1.0  # multiplies the agreement's weight among the signals

    @staticmethod
    def fit(examples: Examples, similarity: Tensor) -> "Retrieval":
        """`similarity` [E, E] is each example's to the others, with none to itself."""
        trust = examples.predictability([group[0] for group in examples.captions], similarity)
        unranked, ranked = Retrieval(examples, 1.0), []
        mixed = F.normalize(similarity, p=1, dim=1) + torch.eye(len(examples)) / 2
        for group, weights in zip(examples.captions, mixed, strict=True):
            agreement = unranked.agreement(group, unranked.pool(weights[None]))[0]
            ranked.append([group[n] for n in agreement.argsort(descending=True, stable=True)])
        return Retrieval(replace(examples, captions=ranked), trust)

    def balanced(self, similarity: Tensor, judge: Callable[[list[str]], Tensor]) -> Self:
        """`judge` gives each example's distances to two captions, as if it were no example."""
        captions = self.examples.captions
        pairs = [captions[example][0] for pair in enumerate(similarity.argmax(1).tolist()) for example in pair]
        own, retrieved = judge(pairs).view(-1, 2).T
        odds = ((retrieved < own - TIE).sum() + DOUBT) / ((own < retrieved - TIE).sum() + DOUBT)
        return replace(self, balance=min(odds.item() / USUAL_ODDS, MOST_BALANCE))

    def weights(self, images: ImageBatch) -> Tensor:
        """[B, E]: how far each example's captions count for each image."""
        return self.pool(images.reading.similarity)

    def pool(self, similarity: Tensor) -> Tensor:
        return nearest_only(similarity).to_sparse() @ self.examples.sharing

    def agreement(self, texts: Sequence[str], weights: Tensor) -> Tensor:
        """[B, n]: the trust, times the geometric mean of the CIDEr-D against the nearest examples."""
        scores, shares = self.examples.cider(texts, weights)
        return self.trust * (scores.log1p() @ shares).expm1()[:, :, 0]

    def export(self) -> dict[str, Any]:
        return {"captions": self.examples.captions, "trust": self.trust, "balance": self.balance}


@dataclass(frozen=True)
class RetrievedCaptions(Source):
    """Proposes a caption of each of an image's nearest examples: the first that `is_allowed`, or else the first."""

    retrieval: Retrieval
    is_allowed: Callable[[str], bool] = lambda _: True

    def propose(self, images: ImageBatch, count: int) -> list[list[Candidate]]:
        groups = self.retrieval.examples.captions
        nearest = self.retrieval.weights(images).topk(min(count, len(groups))).indices.tolist()
        return [[Candidate(next(filter(self.is_allowed, groups[n]), groups[n][0])) for n in row] for row in nearest]
