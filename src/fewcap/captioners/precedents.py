"""The described captions as precedents: how well a caption agrees with those of like images.

Where captions are formulas, that is the best guide there is. Where they are free, it is a poor one. So it is
trusted as far as each described image's own caption agrees with the precedents of the others.

Which of several examples of one kind an image lies nearest to is mostly chance, and says little of how it would be
worded. So an example shares its weight with its kin: the examples whose captions use nearly the same words.

A precedent scores far higher against its own example than it would against any new image. An arithmetic mean would let
that one score carry it, particulars and all. A geometric mean prefers the caption that suits several examples. Where
captions are formulas, the `Consensus` does so phrase by phrase, and can prefer a splice of two precedents to either.

Formulas with slots, as in "a red star on white", agree well too, yet a precedent fills some slot wrongly. So precedents
count against the graph distance only as far as that distance cannot tell an image's own caption from its precedent.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import cycle, islice

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.captioners.consensus import Consensus
from fewcap.captioners.splicing import Formula, best_splices
from fewcap.metrics.cider import CiderD
from fewcap.text.vocabulary import END, UNKNOWN, Caption

NEAREST = 8
KINSHIP = 4  # the power of two examples' cosine; so high that free captions have next to no kin
FORMULAS = 1.0  # the least trust at which captions count as formulas; free ones give 0.1 or 0.2
MOST_OFFERS = 5  # of an example's captions, among which each image then chooses
PERFECT = 10.0  # the most that CIDEr-D gives
USUAL_ODDS = 0.4  # that the graph distance prefers a precedent to the image's own caption, where captions are free
DOUBT, MOST_BALANCE = 4, 5.0  # the first is added to both sides of the odds
TIE = 1e-3  # between distances


@dataclass(frozen=True)
class Precedents:
    captions: list[list[Caption]]  # of each of the image parser's examples
    trust: float
    typical: list[int]  # of each example, the caption that agrees best with its own others and its likes'
    pooled: bool = False  # whether kin share their weight; not in a model of format version 3 or earlier
    geometric: bool = False  # whether the mean is of log(1 + CIDEr-D); not in version 4 or earlier
    balance: float = 1.0  # multiplies the agreement's weight among the signals
    tailored: bool = False  # whether each example offers the caption that suits the image, and not its typical one
    by_consensus: bool = False  # whether agreement is with the examples' pooled phrases, and not with each in turn

    @classmethod
    def fit(cls, captions: list[list[Caption]], likeness: Tensor) -> "Precedents":
        """`likeness` [examples, examples] is each example's to the others, with none to itself."""
        scorer = cls(captions, 1.0, [], pooled=True, geometric=True)
        own = [[-1 if token == UNKNOWN else token for token in group[0]] for group in captions]  # it matches nothing
        mixed = F.normalize(likeness, p=1, dim=1) + torch.eye(len(captions)) / 2
        typical = []
        for group, weights in zip(captions, mixed, strict=True):
            unsayable = torch.tensor([UNKNOWN in caption for caption in group])
            typical.append(int(scorer.agreement(group, weights[None])[0].masked_fill(unsayable, -1).argmax()))
        trust = cls(captions, 1.0, []).agreement(own, likeness).mean()  # kin would hand back its own caption
        return replace(scorer, trust=trust.item(), typical=typical)

    def balanced(self, likeness: Tensor, judge: Callable[[list[Caption]], Tensor]) -> "Precedents":
        """`judge` gives each example's distances to two captions, as if it were no example."""
        typical = [group[place] for group, place in zip(self.captions, self.typical, strict=True)]
        pairs = [typical[example] for pair in enumerate(likeness.argmax(1).tolist()) for example in pair]
        own, borrowed = judge(pairs).view(-1, 2).T
        odds = ((borrowed < own - TIE).sum() + DOUBT) / ((own < borrowed - TIE).sum() + DOUBT)
        return replace(self, balance=min(odds.item() / USUAL_ODDS, MOST_BALANCE))

    def for_formulas(self) -> "Precedents":
        """For an image parser whose likeness is shared among kin already."""
        return replace(self, pooled=False, tailored=True)

    def weights(self, captions: Sequence[Caption], flaws: Sequence[int]) -> Tensor:
        """A balance above 1 drowns the other signals, so it is only for captions that a person wrote or might have.

        Judged against each example in turn, two formulas spliced agree with both, and suit neither. The consensus
        judges a splice fairly, so there it need only have no flaw, and no three words in a row that no one wrote.
        """
        if self.by_consensus:
            sound = [not n and self._triples.issuperset(_triples(c)) for c, n in zip(captions, flaws, strict=True)]
        else:
            sound = [tuple(caption) in self._written for caption in captions]
        return torch.where(torch.tensor(sound), self.balance, min(self.balance, 1.0))

    def propose(self, likeness: Tensor, count: int) -> list[list[Caption]]:
        """For each image, a caption from each of its `count` likest examples."""
        nearest = self._pool(likeness).topk(min(count, likeness.shape[1])).indices
        if not self.tailored:
            return [[self.captions[example][self.typical[example]] for example in row] for row in nearest.tolist()]
        offers = [caption for example in nearest.flatten().tolist() for caption in self._offers[example]]
        best = self.agreement(offers, likeness).view(*nearest.shape, MOST_OFFERS).argmax(2)
        chosen = best + MOST_OFFERS * torch.arange(best.numel()).view_as(best)
        return [[offers[number] for number in row] for row in chosen.tolist()]

    def splice(self, likeness: Tensor, count: int, allowed: Callable[[Formula], bool]) -> list[Caption]:
        """For each image, a caption that the consensus favours, spliced from its `count` likest examples' captions."""
        nearest = self._pool(likeness).topk(min(count, likeness.shape[1])).indices.tolist()
        sources = [[tuple(caption) for example in row for caption in self._offers[example]] for row in nearest]
        return [list(caption) for caption in best_splices(sources, partial(self._expect, likeness), allowed)]

    def agreement(self, captions: Sequence[Caption], likeness: Tensor) -> Tensor:
        """[B, n], for n captions of each image: the trust, times the mean CIDEr-D against the likest examples."""
        if self.by_consensus:
            images = torch.arange(len(likeness)).repeat_interleave(len(captions) // len(likeness))
            return self.trust * self._expect(likeness, captions, images).view(len(likeness), -1)
        weights, examples = self._pool(likeness).topk(min(NEAREST, likeness.shape[1]))
        each = examples.repeat_interleave(len(captions) // len(likeness), dim=0)
        scores = torch.from_numpy(self._scorer.scores([_words(caption) for caption in captions], each.numpy())).float()
        scores, shares = scores.unflatten(0, (len(likeness), -1)), F.normalize(weights, p=1, dim=1)[:, :, None]
        return self.trust * ((scores.log1p() @ shares).expm1() if self.geometric else scores @ shares)[:, :, 0]

    def support(self, captions: Sequence[Caption], likeness: Tensor) -> Tensor:
        """[B], for a caption of each image: up to 1, for one that is word for word all its likest examples'."""
        return (1 + self.agreement(captions, likeness)[:, 0]) / (1 + PERFECT * self.trust)

    def _expect(self, likeness: Tensor, captions: Sequence[Sequence[int]], images: Tensor) -> Tensor:
        shares = F.normalize(_greatest(self._pool(likeness)), p=1, dim=1)
        return self._consensus.scores([_words(caption) for caption in captions], images, shares)

    def _pool(self, likeness: Tensor) -> Tensor:
        return _greatest(likeness).to_sparse() @ self.kin if self.pooled else likeness

    @cached_property
    def kin(self) -> Tensor:
        """[examples, examples]: how each shares its weight."""
        return _among_kin(self.cosines)

    @cached_property
    def cosines(self) -> Tensor:
        """[examples, examples], between their captions' TF-IDF words."""
        vectors, _ = self._tf_idf
        return (vectors @ vectors.T).fill_diagonal_(1)

    def kin_of(self, captions: Sequence[Caption]) -> Tensor:
        """[captions, examples]: how each would share its weight. One with none of their telling words has no kin."""
        vectors, rarity = self._tf_idf
        known = [torch.tensor([token for token in c if token < len(rarity)], dtype=torch.long) for c in captions]
        counts = torch.stack([tokens.bincount(minlength=len(rarity)) for tokens in known])
        return _among_kin(F.normalize(counts * rarity, dim=1) @ vectors.T)

    @cached_property
    def _tf_idf(self) -> tuple[Tensor, Tensor]:
        """Each example's words as a unit vector, and each word's rarity, which is 0 if no example has it."""
        words = [torch.tensor([token for caption in group for token in caption]) for group in self.captions]
        size = 1 + max(UNKNOWN, *(int(tokens.max()) for tokens in words))
        counts = torch.stack([tokens.bincount(minlength=size) for tokens in words]).float()
        counts[:, UNKNOWN] = 0
        rarity = (len(counts) / (counts > 0).sum(0).clamp_min(1)).log() * counts.any(0)
        return F.normalize(counts * rarity, dim=1), rarity

    @cached_property
    def _offers(self) -> list[list[Caption]]:
        """`MOST_OFFERS` for each example: its typical caption, and then others that can be said, in turn."""
        offers = []
        for group, typical in zip(self.captions, self.typical, strict=True):
            others = (caption for n, caption in enumerate(group) if n != typical and UNKNOWN not in caption)
            offers.append(list(islice(cycle([group[typical], *others]), MOST_OFFERS)))
        return offers

    @cached_property
    def _written(self) -> set[tuple[int, ...]]:
        return {tuple(caption) for group in self.captions for caption in group}

    @cached_property
    def _triples(self) -> set[tuple[int, int, int]]:
        return {triple for caption in self._written for triple in _triples(caption)}

    @cached_property
    def _consensus(self) -> Consensus:
        return Consensus([[_words(caption) for caption in group] for group in self.captions])

    @cached_property
    def _scorer(self) -> CiderD:
        return CiderD([[_words(caption) for caption in group] for group in self.captions])


def _among_kin(cosines: Tensor) -> Tensor:
    return F.normalize(_greatest(cosines**KINSHIP), p=1, dim=1)


def _greatest(weights: Tensor) -> Tensor:
    """With all but each row's `NEAREST` greatest set to zero."""
    values, columns = weights.topk(min(NEAREST, weights.shape[1]))
    return torch.zeros_like(weights).scatter(1, columns, values)


def _words(caption: Sequence[int]) -> Caption:
    return [token for token in caption if token != END]


def _triples(caption: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """With its start and its end counted as words."""
    return zip([END, END, *caption], [END, *caption], caption, strict=False)
