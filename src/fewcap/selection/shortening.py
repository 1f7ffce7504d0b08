"""Writing again, shorter, for an image whose candidates are all over the length limit.

The captioner is offered each candidate with an earlier ending, and without a run of words in its middle, since a
product's title ends in the thing itself. It takes the whole captions that it finds likeliest.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import regex

from fewcap.languages.generic import Language
from fewcap.languages.names.words import words_of
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Candidate, Scorer

MOST_TRIED = 48
NEARLY = 1.0  # nats. The other signals know no grammar, so they choose only among captions this near the likeliest
ENDING = regex.compile(r" ?[.\u3002]$")


def shorter_captions(
    scorer: Scorer, image: ImageBatch, texts: Sequence[str], fits: Callable[[str], bool], language: Language
) -> list[Candidate]:
    """For one image and its candidates. The likeliest come first."""
    every = dict.fromkeys(option for text in texts for option in _options(text, fits))
    if not (options := list(islice((text for text in every if not language.flaws(text)), MOST_TRIED))):
        return []
    [(_, nlls)] = scorer.propose_and_score(image, 1, [options])
    scored = (Candidate(text, nll) for text, nll in zip(options, nlls, strict=True) if nll is not None)
    # By the whole caption's likelihood, since a mean would hide one unlikely ending among many likely words.
    totals = sorted((one.mean_nll * (len(words_of(one.text)) + 1), one) for one in scored)
    return [one for total, one in totals if total <= totals[0][0] + NEARLY]


def _options(text: str, fits: Callable[[str], bool]) -> Iterator[str]:
    words, ending = words_of(text), found[0] if (found := ENDING.search(text)) else ""
    for n, word in enumerate(words):
        if fits(start := text[: word.end] + ending):
            yield start
            yield from islice(filter(fits, (text[: word.end] + text[later.end :] for later in words[n + 1 : -1])), 1)
