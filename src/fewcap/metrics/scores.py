"""All the scores of a set of captions."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from fewcap.errors import FewcapError
from fewcap.metrics.bleu import bleu
from fewcap.metrics.cider import CiderD
from fewcap.metrics.rouge import rouge_l
from fewcap.progress import log, some
from fewcap.text.ptb import tokenize_all


def score(
    candidates: Mapping[Any, str | Sequence[str]], references: Mapping[Any, str | Sequence[str]]
) -> dict[str, float]:
    """BLEU-1 to 4, ROUGE-L and CIDEr-D, times 100, of one caption for each image id.

    Every candidate needs a reference. Images that have references but no candidate are left out.
    """
    if not candidates:
        raise FewcapError("there are no candidates to score")
    if missing := [key for key in candidates if not references.get(key)]:
        raise FewcapError(f"no reference for {len(missing)} of the candidates: {some(missing)}")
    if several := [key for key, caption in candidates.items() if len(_listed(caption)) != 1]:
        raise FewcapError(f"each image needs exactly one candidate, unlike {some(several)}")
    if unscored := [key for key in references if key not in candidates]:
        log.warning("%d images have references but no candidate, and are left out: %s", len(unscored), some(unscored))
    if len(candidates) == 1:
        log.warning("CIDEr-D is always 0 for a single image: it weighs words by their rarity among images")

    ours = tokenize_all([_listed(caption)[0] for caption in candidates.values()])
    groups = [_listed(references[key]) for key in candidates]
    tokenized = iter(tokenize_all([text for group in groups for text in group]))
    theirs = [[next(tokenized) for _ in group] for group in groups]
    scores = {f"BLEU-{n}": value for n, value in enumerate(bleu(ours, theirs), start=1)}
    scores["ROUGE-L"] = fmean(map(rouge_l, ours, theirs))
    scores["CIDEr-D"] = CiderD(theirs).mean(ours)
    return {name: 100 * value for name, value in scores.items()}


def _listed(captions: str | Sequence[str]) -> Sequence[str]:
    return [captions] if isinstance(captions, str) else captions
