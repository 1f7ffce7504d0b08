"""All the scores of a set of captions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fewcap.data.checks.limits import MAX_CAPTION_CHARACTERS, check_limit
from fewcap.metrics import meteor as meteor_jar
from fewcap.metrics import spice as spice_jar
from fewcap.metrics.bleu import bleu
from fewcap.metrics.cider import CiderD
from fewcap.metrics.graph_f import Parser, graph_f
from fewcap.metrics.ngrams import References
from fewcap.metrics.rouge import rouge_l
from fewcap.metrics.tally import Tally, mean_of
from fewcap.metrics.tokens import by_character, tokenize_all
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log, some

Captions = Mapping[Any, str | Sequence[str]]

FEW_IMAGES = 50
BY_CHARACTER = "Text in a script without spaces, such as Chinese, is scored by character, not by word"


def score(
    candidates: Captions,
    references: Captions,
    *,
    meteor: bool = False,
    spice: bool = False,
    parser: Parser | None = None,
) -> dict[str, float]:
    """BLEU-1 to 4, ROUGE-L and CIDEr-D, times 100, of one caption for each image id.

    Every candidate needs a reference. Images that have references but no candidate are left out. `meteor` and `spice`
    add those scores, which need Java; `parser=fewcap.parse` adds Graph-F.
    """
    tallies = measure(candidates, references, meteor=meteor, spice=spice, parser=parser)
    warn_of_images(candidates, references)
    return {name: tally.score for name, tally in tallies.items()}


def measure(
    candidates: Captions,
    references: Captions,
    *,
    meteor: bool = False,
    spice: bool = False,
    parser: Parser | None = None,
) -> dict[str, Tally]:
    """Each score's counts, with the images in the order of `candidates`."""
    check(candidates, references)
    texts = [_listed(caption)[0] for caption in candidates.values()]
    groups = [_listed(references[key]) for key in candidates]
    ours, tokenized = tokenize_all(texts), iter(tokenize_all([text for group in groups for text in group]))
    theirs = [[next(tokenized) for _ in group] for group in groups]

    indexed = References(theirs)
    tallies = {f"BLEU-{n}": tally for n, tally in enumerate(bleu(ours, indexed), start=1)}
    if meteor:
        tallies["METEOR"] = meteor_jar.meteor(ours, theirs)
    tallies["ROUGE-L"] = mean_of(map(rouge_l, ours, theirs))
    tallies["CIDEr-D"] = mean_of(CiderD(indexed).scores(ours).tolist())
    if spice:
        tallies["SPICE"] = spice_jar.spice(ours, theirs)
    if parser:
        tallies["Graph-F"] = graph_f(texts, groups, parser)
    return tallies


def check(candidates: Captions, references: Captions) -> None:
    if not candidates:
        raise FewcapError("there are no candidates to score")
    if extra := [key for key in candidates if not references.get(key)]:
        unused = [key for key in references if key not in candidates]
        hint = f"; and no candidate for {some(unused)}" if unused else ""
        raise FewcapError(f"no reference for {len(extra)} of the candidates: {some(extra)}{hint}")
    if several := [key for key, caption in candidates.items() if len(_listed(caption)) != 1]:
        raise FewcapError(f"each image needs exactly one candidate, unlike {some(several)}")
    for key, caption in candidates.items():
        for text in (*_listed(caption), *_listed(references[key])):
            if not isinstance(text, str):
                raise FewcapError(f"{key} has a caption that is not text")
            check_limit(len(text), MAX_CAPTION_CHARACTERS, "characters in one caption", str(key))


def warn_of_images(candidates: Captions, references: Captions) -> None:
    if by_character(text for key in candidates for text in _listed(references[key])):
        log.warning("%s", BY_CHARACTER)
    if unscored := [key for key in references if key not in candidates]:
        log.warning("%d images have references but no candidate, and are left out: %s", len(unscored), some(unscored))
    if len(candidates) == 1:
        log.warning("CIDEr-D is always 0 for a single image: it weighs words by their rarity among images")
    elif len(candidates) < FEW_IMAGES:
        cause = "it weighs words by their rarity among the images scored"
        log.warning("%d images are too few for CIDEr-D to mean much: %s", len(candidates), cause)


def _listed(captions: str | Sequence[str]) -> Sequence[str]:
    return [captions] if isinstance(captions, str) or not isinstance(captions, Iterable) else captions
