"""Choosing among the candidates of a pretrained captioner, a second captioner and retrieval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from fewcap.selection.candidates import Candidates, Signal
from fewcap.selection.selector import Selector
from fewcap.selection.signals.sources import Disagreement, Garbled, NotFrom
from fewcap.selection.writer import Writer
from fewcap.sources.examples import Examples
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Captioner

FROM_PARTNER, RETRIEVED = 3, 2
SHARED = "likelihood", "graph", "retrieval", "flaws", "fields"  # the partner's signals that the pool has too


@dataclass(frozen=True, kw_only=True)
class PoolSelector(Selector):
    partner: Writer

    def propose(self, captioner: Captioner, images: ImageBatch, count: int) -> Candidates:
        """`count` of the captioner's own, then the partner's best, then retrieved captions."""
        offers = [_exactly([draft.caption, *draft.alternatives], FROM_PARTNER) for draft in self.partner.draft(images)]
        if self.retrieval:
            found = self.retrieval.propose(images, RETRIEVED, lambda _: True)
            offers = [some + _exactly(more, RETRIEVED) for some, more in zip(offers, found, strict=True)]
        return Candidates.of(captioner.propose_with(images, count + len(offers[0]), offers))


def pool_of(
    captioner: Captioner, count: int, partner: Writer, examples: Examples, weights: Mapping[str, float]
) -> Writer:
    """`count` is that of the captioner's own candidates."""
    own, theirs = range(count), range(count, count + FROM_PARTNER)
    signals: dict[str, Signal] = {name: signal for name, signal in partner.selector.signals.items() if name in SHARED}
    signals |= {
        "not the partner's best": NotFrom(theirs[:1]),
        "unlike the pretrained": Disagreement(own, examples),
        "unlike the partner's": Disagreement(theirs, examples),
        "garbled": Garbled(own, examples),
    }
    return Writer(captioner, PoolSelector(signals, weights, partner.selector.retrieval, partner=partner), count)


def _exactly(texts: Sequence[str], count: int) -> list[str]:
    return list(islice(cycle(texts), count))
