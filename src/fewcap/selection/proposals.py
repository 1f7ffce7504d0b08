"""Gathering the candidates of a list of sources."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import NamedTuple

from fewcap.selection.candidates import Candidates
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Candidate, Scorer, Source


class NamedSource(NamedTuple):
    name: str
    source: Source
    count: int  # type: ignore[assignment]  # of its candidates for each image
    replaces: bool = False  # whether they take the place of the scorer's last ones, where it could have written them


def scorer_of(sources: Sequence[NamedSource]) -> NamedSource | None:
    """The first source that can score text. It gives all the likelihoods, since two models' cannot be compared."""
    return next((one for one in sources if isinstance(one.source, Scorer)), None)


def propose(sources: Sequence[NamedSource], images: ImageBatch) -> Candidates:
    """Every source's candidates, each with its source's name, its rank there and its likelihood."""
    scorer = scorer_of(sources)
    others = [one for one in sources if one is not scorer and one.count]
    offered = [[_exactly(one, found) for found in one.source.propose(images, one.count)] for one in others]
    offers = [[offer for some in offered for offer in some[image]] for image in range(len(images))]
    if not (scorer and isinstance(scorer.source, Scorer)):
        return Candidates.of(offers)
    texts = [[offer.text for offer in some] for some in offers]
    replacing, groups = {one.name for one in others if one.replaces}, []
    for some, (own, nlls) in zip(offers, scorer.source.propose_and_score(images, scorer.count, texts), strict=True):
        group = [one._replace(source=scorer.name, rank=rank) for rank, one in enumerate(own)]
        place = len(group) - sum(offer.source in replacing for offer in some)
        for offer, nll in zip(some, nlls, strict=True):
            if offer.source not in replacing:  # a text that cannot be scored is taken to be as likely as the best
                group.append(offer._replace(mean_nll=own[0].mean_nll if nll is None else nll))
                continue
            if nll is not None:
                group[place] = offer._replace(mean_nll=nll)
            place += 1
        groups.append(group)
    return Candidates.of(groups)


def _exactly(one: NamedSource, found: Sequence[Candidate]) -> list[Candidate]:
    """`count` of them, with repeats if the source gave fewer."""
    filled = islice(cycle(found), one.count)
    return [candidate._replace(source=one.name, rank=rank) for rank, candidate in enumerate(filled)]
