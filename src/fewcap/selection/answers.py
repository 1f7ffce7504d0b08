"""Choosing the draft of an image that a large model has answered.

Its first answer stands unless held-out images show that another choice is better. A local candidate can win only if
the answers support its words, since CIDEr-D would trade a true caption for a false one in the owner's wording.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fewcap.selection.candidates import Signal
from fewcap.selection.checks.checker import Checker
from fewcap.selection.drafter import Drafter
from fewcap.selection.proposals import NamedSource
from fewcap.selection.reranking import FIELDS
from fewcap.selection.selector import EDITS, Selector
from fewcap.selection.signals.sources import Disagreement, NotBestOf, Unconfirmed
from fewcap.sources.endpoint.client import Answer
from fewcap.sources.images import ImageBatch
from fewcap.sources.large_model import LARGE
from fewcap.sources.protocol import Candidate, Source, TextReader

ANSWERS = 3
FIRST, UNCONFIRMED = f"not the best of {LARGE}", "unconfirmed"
FIXED = {"fields": FIELDS, EDITS: 1.0, UNCONFIRMED: 180.0}  # the last is above what an edit can cost an answer
PRIOR = {FIRST: 0.3}


@dataclass(frozen=True)
class Answered(Source, TextReader):
    answers: Sequence[Answer]  # by the images' rows

    def propose(self, images: ImageBatch, count: int) -> list[list[Candidate]]:
        return [[Candidate(text) for text in self.answers[row].captions[:count]] for row in images.rows]

    def transcribe(self, images: ImageBatch) -> list[str]:
        return [self.answers[row].writing for row in images.rows]


def answers_drafter(
    answers: Sequence[Answer], local: Sequence[NamedSource], checker: Checker, weights: Mapping[str, float]
) -> Drafter:
    """`answers` go by the images' rows. `local` has the quick sources, and `weights` any that were fitted."""
    reranking = checker.reranking
    shared = reranking.selector().signals.items()
    signals: dict[str, Signal] = {name: signal for name, signal in shared if name in ("graph", "retrieval", "fields")}
    signals[FIRST] = NotBestOf(LARGE)
    if reranking.matcher:
        signals[f"unlike {LARGE}"] = Disagreement(LARGE, reranking.examples)
        signals[UNCONFIRMED] = Unconfirmed(LARGE, reranking.examples)
    sources = [NamedSource(LARGE, Answered(answers), ANSWERS), *(local if reranking.matcher else ())]
    return Drafter(sources, Selector(signals, dict.fromkeys(signals, 0.0) | PRIOR | FIXED | dict(weights)), checker)
