"""Writing again, shorter, for an image whose candidates are all over the length limit.

This continues the search along each candidate's words, and lets it end after any word that is within the limit. The
captioner's own likelihood of ending there decides, so a caption ends only where the user's captions do.
"""

from collections.abc import Callable, Sequence

import regex

from fewcap.languages.generic import Language
from fewcap.languages.names.words import words_of
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Candidate, Scorer

MOST_TRIED = 48
ENDING = regex.compile(r" ?[.\u3002]$")


def shorter_captions(
    scorer: Scorer, image: ImageBatch, texts: Sequence[str], fits: Callable[[str], bool], language: Language
) -> list[Candidate]:
    """For one image and its candidates. The likeliest come first."""
    options = []
    for text in texts:
        ending = found[0] if (found := ENDING.search(text)) else ""
        options += [text[: word.end] + ending for word in reversed(words_of(text))]
    options = [text for text in dict.fromkeys(options) if fits(text) and not language.flaws(text)][:MOST_TRIED]
    if not options:
        return []
    [(_, nlls)] = scorer.propose_and_score(image, 1, [options])
    scored = (Candidate(text, nll) for text, nll in zip(options, nlls, strict=True) if nll is not None)
    return sorted(scored, key=lambda candidate: candidate.mean_nll)
