"""Choosing the draft of an image that a large model has answered.

Its first answer stands, unless that leaves out a known field or cannot be said whole. Weights fitted on held-out
images, W and local candidates were each no better, and a local caption in the owner's wording is more often false.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fewcap.selection.checks.checker import Checker
from fewcap.selection.drafter import Drafter
from fewcap.selection.proposals import NamedSource
from fewcap.selection.reranking import FIELDS
from fewcap.selection.selector import Selector
from fewcap.sources.endpoint.client import Answer
from fewcap.sources.images import ImageBatch
from fewcap.sources.large_model import LARGE
from fewcap.sources.protocol import Candidate, Source, TextReader

ANSWERS = 3
WEIGHTS = {"likelihood": 0.0, "fields": FIELDS}  # ties keep their order


@dataclass(frozen=True)
class Answered(Source, TextReader):
    answers: Sequence[Answer]  # by the images' rows

    def propose(self, images: ImageBatch, count: int) -> list[list[Candidate]]:
        return [[Candidate(text) for text in self.answers[row].captions[:count]] for row in images.rows]

    def transcribe(self, images: ImageBatch) -> list[str]:
        return [self.answers[row].writing for row in images.rows]


def answers_drafter(answers: Sequence[Answer], checker: Checker) -> Drafter:
    """A local source takes a product's unusual words from another product, but a large model has seen this one."""
    checker = replace(checker, is_for_answers=True)
    signals = {name: signal for name, signal in checker.reranking.selector().signals.items() if name in WEIGHTS}
    return Drafter([NamedSource(LARGE, Answered(answers), ANSWERS)], Selector(signals, WEIGHTS), checker)
