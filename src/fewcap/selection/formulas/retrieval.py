"""Retrieval where captions are formulas. It all but decides the caption there, so more is spent on it.

On folds of UCM, the captions' embeddings earn 6.7 points, the consensus and its splices 3.4, and the regression 1.9.

Axes: B images, E examples.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import cycle, islice
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap import processes
from fewcap.captioners.images import BLOCK, ImageBatch
from fewcap.captioners.words.vocabulary import frequent
from fewcap.graphs.evidence import Evidence
from fewcap.selection.config import DecodingConfig
from fewcap.selection.examples import Examples, nearest_only
from fewcap.selection.formulas.consensus import Consensus
from fewcap.selection.formulas.regression import SimilarityRegression
from fewcap.selection.formulas.splicing import best_splices
from fewcap.selection.retrieval import Retrieval, Writable

LEAST_TRUST = 1.0  # at which captions count as formulas; free ones give 0.1 or 0.2
BLANK = "rareword"
MOST_OFFERS = 5  # of an example's captions, among which each image then chooses
LEARNED = "learned_likeness"  # the regression's name among a model's tensors


def are_formulas(examples: Examples, similarity: Tensor) -> bool:
    """Whether they are trusted enough once rare words are blanked, since a formula may have a slot for a name."""
    counts = Counter(word for group in examples.sentences for words in group for word in words)
    common = set(frequent(counts, 2))
    blanked = [
        [" ".join(w if w in common else BLANK for w in words) for words in group] for group in examples.sentences
    ]
    return (
        replace(examples, captions=blanked).predictability([group[0] for group in examples.captions], similarity)
        >= LEAST_TRUST
    )


@dataclass(frozen=True, kw_only=True)
class FormulaRetrieval(Retrieval):
    evidence: Evidence  # the image parser's
    config: DecodingConfig
    coefficients: Tensor | None = None  # of the regression, once it has been taught
    settled: Mapping[int, Tensor] = field(default_factory=dict)  # the weights of each image that it is `among`

    @classmethod
    def of(cls, plain: Retrieval, evidence: Evidence, config: DecodingConfig) -> Self:
        return cls(plain.examples, plain.trust, plain.balance, evidence=evidence, config=config)

    def propose(self, images: ImageBatch, count: int, writable: Writable) -> list[list[str]]:
        """Each example offers the caption that suits the image best. A splice of their captions comes first."""
        weights = self.weights(images)
        offers = [[self.offers(n, writable)[:MOST_OFFERS] for n in row] for row in self.nearest(weights, count)]
        if self.evidence.caption_similarity:
            texts = [text for row in offers for some in row for text in islice(cycle(some), MOST_OFFERS)]
            best = self.agreement(texts, weights).view(len(images), -1, MOST_OFFERS).argmax(2).tolist()
        else:
            best = [[0] * len(row) for row in offers]
        chosen = [[some[n % len(some)] for some, n in zip(*row, strict=True)] for row in zip(offers, best, strict=True)]
        if not self.config.consensus:
            return chosen
        spliced = best_splices(
            [[text for some in row for text in some] for row in offers],
            partial(self._expect, weights),
            lambda text: writable(text) and not self.examples.language.flaws(text),
        )
        return [[one, *more] for one, more in zip(spliced, chosen, strict=True)]

    def weights(self, images: ImageBatch) -> Tensor:
        if self.settled:
            return torch.stack([self.settled[image] for image in images.rows])
        if not self.evidence.caption_similarity:  # which has shared the weights already
            return super().weights(images)
        similarity, strength = images.reading.similarity, self.config.learned_likeness
        if self._regression and self.coefficients is not None and self.coefficients.any():
            return self._regression.correct(similarity, self._positions(images), self.coefficients, strength)
        return similarity

    def agreement(self, texts: Sequence[str], weights: Tensor) -> Tensor:
        if not self.config.consensus:
            return super().agreement(texts, weights)
        images = torch.arange(len(weights)).repeat_interleave(len(texts) // len(weights))
        return self.trust * self._expect(weights, texts, images).view(len(weights), -1)

    def is_sound(self, text: str) -> bool:
        """The consensus judges a splice fairly, so that need only have no flaw and no three new words in a row."""
        if not self.config.consensus:
            return super().is_sound(text)
        return self._triples.issuperset(_triples(self.examples.words(text))) and not self.examples.language.flaws(text)

    def among(self, images: ImageBatch) -> Self:
        if not (self._regression and (captions := self.evidence.caption_similarity)):
            return self
        blocks = images.chunks(BLOCK)
        scores = torch.cat([captions.scores(self.evidence.centred(block.summaries())) for block in blocks])
        similarity = torch.cat([block.reading.similarity for block in images.chunks(BLOCK)])
        settled = self._regression.settle(similarity, self._positions(images), scores)
        return replace(self, settled=dict(zip(images.rows, settled, strict=True)))

    def taught(self, images: ImageBatch, pseudo_labels: Sequence[str]) -> Self:
        if not (self._regression and self.config.learned_likeness):
            return self
        learned = self._regression.learn(self._positions(images), pseudo_labels)
        return replace(self, coefficients=processes.first_one(learned.contiguous()))

    def learned(self) -> dict[str, Tensor]:
        if not (self._regression and self.config.learned_likeness):
            return {}
        return {LEARNED: self._regression.unlearned() if self.coefficients is None else self.coefficients.clone()}

    def with_learned(self, tensors: Mapping[str, Tensor]) -> Self:
        return replace(self, coefficients=tensors[LEARNED].cpu()) if self.learned() else self

    def export(self) -> dict[str, Any]:
        return super().export() | {"formulas": True}

    @cached_property
    def _regression(self) -> SimilarityRegression | None:
        """It needs the captions' embeddings, and an image parser that places images in the collection."""
        if self.evidence.caption_similarity is None or self.evidence.positions is None:
            return None
        return SimilarityRegression(self.examples, self.evidence.positions[0])

    def _positions(self, images: ImageBatch) -> Tensor:
        assert self.evidence.neighbourhood
        return torch.cat(
            [self.evidence.neighbourhood.own_position(block.summaries()) for block in images.chunks(BLOCK)]
        )

    def _expect(self, weights: Tensor, texts: Sequence[str], images: Tensor) -> Tensor:
        shares = F.normalize(nearest_only(weights), p=1, dim=1)
        return self._consensus.scores([self.examples.words(text) for text in texts], images, shares)

    @cached_property
    def _consensus(self) -> Consensus:
        return Consensus(self.examples.sentences)

    @cached_property
    def _triples(self) -> set[tuple[str, str, str]]:
        return {triple for words in self.examples.written for triple in _triples(words)}


def _triples(words: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """With the start and the end counted as words."""
    return zip(["", "", *words], ["", *words], [*words, ""], strict=False)
