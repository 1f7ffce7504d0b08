"""Scoring a captioner on the held-out images, and testing whether a difference is more than noise."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from fewcap.metrics.cider import CiderD
from fewcap.metrics.tokens import tokenize
from fewcap.runtime import processes
from fewcap.runtime.batching import by_chunks
from fewcap.selection.writer import Writer
from fewcap.sources.images import Images

GRAPH_WEIGHTS = (2.0, 0.0, 0.5, 5.0)  # the first is used unless another is clearly better
CLEARLY = 1.5  # standard errors

# The keys that an evaluation adds to its round's record.
SCORE, PER_IMAGE, GRAPH_WEIGHT = "CIDEr-D", "CIDEr-D of each image", "graph weight"


def clearly_better(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether the first scores beat the second, on the same images, by more than noise."""
    gains = [a - b for a, b in zip(first, second, strict=True)]
    return fmean(gains) > CLEARLY * stdev(gains) / len(gains) ** 0.5


class HeldOut:
    def __init__(self, images: Images, references: Sequence[Sequence[str]]) -> None:
        self._images = images
        self._scorer = CiderD([[tokenize(text) for text in group] for group in references])

    def evaluate(self, writer: Writer) -> dict[str, Any]:
        """Score the captioner, and choose the weight of the graph distance among the other signals."""
        weights = GRAPH_WEIGHTS if writer.candidates > 1 else (1.0,)

        def write(rows: Sequence[int]) -> list[tuple[str, ...]]:
            return writer.write_each(self._images.batch(rows), weights)

        writer.captioner.prefetch(self._images.batch(range(len(self._images))))
        work = by_chunks(write, writer.captioner.chunk)
        scores = {
            weight: (100 * self._scorer.scores([tokenize(text) for text in captions])).tolist()
            for weight, *captions in zip(weights, *processes.divide(work, range(len(self._images))), strict=True)
        }
        better = [weight for weight in weights if clearly_better(scores[weight], scores[weights[0]])]
        chosen = max(better, key=lambda weight: fmean(scores[weight]), default=weights[0])
        return {SCORE: fmean(scores[chosen]), PER_IMAGE: scores[chosen], GRAPH_WEIGHT: chosen}
