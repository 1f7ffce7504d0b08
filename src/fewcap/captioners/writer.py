"""From images to captions: beam search proposes, and the graph distance, among other signals, chooses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from fewcap.batching import chunks
from fewcap.captioners.base import Captioner
from fewcap.captioners.confidence import confidence
from fewcap.captioners.decoding import Decoded, DecodingConfig, beam_search, log_likelihoods
from fewcap.captioners.images import Images
from fewcap.captioners.labels import Labeller
from fewcap.captioners.learned_likeness import LikenessLearner
from fewcap.captioners.precedents import Precedents
from fewcap.captioners.synonyms import Synonyms
from fewcap.data.drafts import Draft
from fewcap.errors import FewcapError
from fewcap.graphs.matcher import GraphMatcher
from fewcap.text.flaws import count_flaws
from fewcap.text.usage import Usage
from fewcap.text.vocabulary import END, UNKNOWN, Vocabulary
from fewcap.vision.cache import Features

CHUNK = 128  # images decoded at once
BEAMS_PER_PRECEDENT = 4
ALTERNATIVES = 4


class Candidates(NamedTuple):
    """n captions for each of B images."""

    texts: list[list[str]]
    proposed: Decoded
    wording: Tensor  # [B, n]
    distance: Tensor  # [B, n]
    likeness: Tensor  # [B, E]


@dataclass(frozen=True)
class Writer:
    vocabulary: Vocabulary
    graphs: GraphMatcher | None  # a method that sees no pairs can fit none
    decoding: DecodingConfig
    precedents: Precedents | None = None
    usage: Usage | None = None
    labeller: Labeller | None = None

    @property
    def matcher(self) -> GraphMatcher:
        if not self.graphs:
            raise FewcapError("a model that learned from no pairs has no image graphs, to match or choose captions by")
        return self.graphs

    @property
    def learner(self) -> LikenessLearner | None:
        """Only where captions are formulas, and the image parser has a neighbourhood."""
        if not (self.precedents and self.precedents.tailored):
            return None
        positions = self.matcher.image_parser.evidence.positions
        return None if positions is None else LikenessLearner(self.precedents, positions[0])

    def equip(self, captioner: Captioner) -> None:
        """Give a new captioner room for a learned likeness, if it is to have one."""
        if self.learner and self.decoding.learned_likeness:
            captioner.learned_likeness = self.learner.unlearned()

    def see(self, features: Features) -> Images:
        return Images(features, self.graphs.image_parser if self.graphs else None, self.labeller)

    def likeness(
        self, captioner: Captioner, images: Images, rows: Sequence[int], views: int | Sequence[int] = 0
    ) -> Tensor:
        """[B, E]: how far each precedent speaks for each image, by the parser and what the captioner learned."""
        if not self.precedents:
            return torch.empty(len(rows), 0)
        likeness, learned = images.reading(rows, views).likeness, captioner.learned_likeness
        if self.learner and learned is not None and (learned := learned.cpu()).any():
            return self.learner.correct(
                likeness, images.positions(rows, views), learned, self.decoding.learned_likeness
            )
        return likeness

    def draft(self, captioner: Captioner, features: Features, graph_weight: float) -> list[Draft]:
        """A caption for each of a few images; `CHUNK` is a good number."""
        images, rows = self.see(features), range(len(features))
        found = self._candidates(captioner, images, rows)
        order = (found.wording + graph_weight * found.distance).argsort(dim=1, stable=True)
        ranked = [
            [texts[n] for n in columns if n == columns[0] or finished[n]]
            for texts, columns, finished in zip(
                found.texts, order.tolist(), found.wording.isfinite().tolist(), strict=True
            )
        ]
        best = order[:, 0] + torch.arange(len(order)) * order.shape[1]
        distance, chosen = found.distance.flatten()[best], [found.proposed.captions[n] for n in best]
        if self.graphs and self.decoding.candidates == 1:  # with no choice to make, it has not been measured
            distance = self.graphs.judge(images.reading(rows), [texts[0] for texts in ranked]).values
        support = self.precedents.support(chosen, found.likeness) if self.precedents else 1.0
        sure = confidence(distance, _surprise(found.proposed)[best], support)
        return [
            Draft(texts[0], round(value, 3), tuple(dict.fromkeys(texts))[1 : 1 + ALTERNATIVES])
            for texts, value in zip(ranked, sure.tolist(), strict=True)
        ]

    def write_each(
        self, captioner: Captioner, images: Images, graph_weights: Sequence[float], rows: Sequence[int]
    ) -> list[list[str]]:
        """For each of these images, a caption under each of these weights on the graph distance."""
        found = self._candidates(captioner, images, rows)
        best = torch.stack([(found.wording + weight * found.distance).argmin(1) for weight in graph_weights], dim=1)
        return [[texts[n] for n in columns] for texts, columns in zip(found.texts, best.tolist(), strict=True)]

    def _candidates(self, captioner: Captioner, images: Images, rows: Sequence[int]) -> Candidates:
        count, likeness = self.decoding.candidates, self.likeness(captioner, images, rows)
        proposed = self.propose(captioner, images, rows, [0] * len(rows), count, likeness)
        texts = [self.vocabulary.decode(caption) for caption in proposed.captions]
        wording = distance = torch.zeros(len(rows), 1)
        if count > 1:
            wording = self.wording_cost(proposed, likeness, self.decoding.likelihood)
            distance = self.matcher.judge(images.reading(rows), texts).values.view_as(wording)
        return Candidates([list(group) for group in chunks(texts, count)], proposed, wording, distance, likeness)

    def propose(
        self,
        captioner: Captioner,
        images: Images,
        rows: Sequence[int],
        views: Sequence[int],
        count: int,
        likeness: Tensor | None = None,
    ) -> Decoded:
        """`count` candidates for a view of each image: the best beams, then any splice, then a few precedents.

        A `likeness` that is given takes the place of the captioner's.
        """
        inputs = images.inputs(captioner, rows, views)
        captions, totals = beam_search(captioner, inputs, self.decoding, count)
        if self.precedents and (borrowed := count // BEAMS_PER_PRECEDENT):
            likeness = self.likeness(captioner, images, rows, views) if likeness is None else likeness
            offers = self.precedents.propose(likeness, borrowed)
            if self.precedents.by_consensus:
                spliced = self.precedents.splice(likeness, borrowed, self._reads_well)
                offers, borrowed = [[one, *more] for one, more in zip(spliced, offers, strict=True)], borrowed + 1
            for row, offered in enumerate(offers):
                for place, caption in enumerate(offered, start=(row + 1) * count - borrowed):
                    if self._can_say(caption):
                        captions[place] = caption
            places = torch.arange(len(captions)).view(-1, count)[:, -borrowed:].flatten()
            with torch.no_grad():
                totals[places] = log_likelihoods(captioner, inputs, [captions[place] for place in places]).cpu()
        return Decoded(captions, totals)

    def wording_cost(self, proposed: Decoded, likeness: Tensor, likelihood: float) -> Tensor:
        """[B, n], for n captions of each image: what counts against each, apart from its graph."""
        captions, config = proposed.captions, self.decoding
        cost, flaws = likelihood * _surprise(proposed), [0] * len(captions)
        if config.flaw_cost or self.usage:
            keys = list(map(tuple, captions))
            faults = {key: self._faults(self.vocabulary.spell(list(key))) for key in set(keys)}
            flaws = [faults[key][0] for key in keys]
            cost += torch.tensor([faults[key][1] for key in keys])
        if config.synonym_cost:
            cost += config.synonym_cost * torch.tensor([self._synonyms.occur_in(caption) for caption in captions])
        if self.precedents:
            weights = config.precedent * self.precedents.weights(captions, flaws)
            cost -= weights * self.precedents.agreement(captions, likeness).flatten()
        cut_off = torch.tensor([caption[-1] != END for caption in captions])
        return cost.masked_fill(cut_off, torch.inf).view(len(likeness), -1)

    @cached_property
    def _synonyms(self) -> Synonyms:
        return Synonyms.find(self.matcher, self.vocabulary)

    def _can_say(self, caption: Sequence[int]) -> bool:
        return UNKNOWN not in caption and len(caption) <= self.decoding.max_length

    def _reads_well(self, caption: Sequence[int]) -> bool:
        return self._can_say(caption) and not count_flaws(self.vocabulary.spell(list(caption)))

    def _faults(self, words: list[str]) -> tuple[int, float]:
        """Its count of flaws, and the cost of those and of unusual nouns."""
        flaws, misfit = count_flaws(words), self.usage.misfit(words) if self.usage else 0.0
        return flaws, self.decoding.flaw_cost * flaws + self.decoding.usage_cost * misfit


def _surprise(proposed: Decoded) -> Tensor:
    """Each caption's mean negative log-probability."""
    return -proposed.log_probabilities / torch.tensor([len(caption) for caption in proposed.captions])
