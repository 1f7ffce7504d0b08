"""Confidence intervals for scores, and a test of whether two scores differ by more than chance."""

from dataclasses import dataclass

import numpy as np

from fewcap.metrics.tally import Tally

DRAWS, BATCH = 10_000, 100
PERCENTILES = (2.5, 97.5)


@dataclass(frozen=True)
class Comparison:
    score: float  # the other captions'
    difference: float  # ours less theirs
    interval: tuple[float, float]  # of the difference
    p: float


def intervals(tallies: dict[str, Tally], seed: int = 0) -> dict[str, tuple[float, float]]:
    """The 95% percentile interval of each score, over images drawn with replacement."""
    return dict(zip(tallies, map(_interval, _bootstrap(list(tallies.values()), seed)), strict=True))


def compare(ours: dict[str, Tally], theirs: dict[str, Tally], seed: int = 0) -> dict[str, Comparison]:
    """Two sets of captions of the same images.

    The interval draws the same images for both. p is two-sided: how often the scores are as far apart when each
    image's two captions are swapped at random.
    """
    pairs = [(tally, theirs[name]) for name, tally in ours.items()]
    resampled = _bootstrap([tally for pair in pairs for tally in pair], seed)
    gaps = [(first.counts - second.counts, first.counts.sum(0), second.counts.sum(0)) for first, second in pairs]
    as_far = np.zeros(len(pairs))
    draw = np.random.default_rng(seed)
    for _ in range(DRAWS // BATCH):
        swapped = draw.integers(2, size=(BATCH, len(pairs[0][0].counts))).astype(float)
        for n, ((first, second), (gap, first_sums, second_sums)) in enumerate(zip(pairs, gaps, strict=True)):
            moved = swapped @ gap
            apart = first.points(first_sums - moved) - second.points(second_sums + moved)
            as_far[n] += (np.abs(apart) >= abs(first.score - second.score) - 1e-9).sum()
    return {
        name: Comparison(
            second.score,
            first.score - second.score,
            _interval(resampled[2 * n] - resampled[2 * n + 1]),
            float(as_far[n] + 1) / (DRAWS + 1),
        )
        for n, (name, (first, second)) in enumerate(zip(ours, pairs, strict=True))
    }


def _bootstrap(tallies: list[Tally], seed: int) -> np.ndarray:
    """[tallies, DRAWS] scores, all on the same draws of images."""
    images, batches = len(tallies[0].counts), []
    draw = np.random.default_rng(seed)
    for _ in range(DRAWS // BATCH):
        times = np.array([np.bincount(row, minlength=images) for row in draw.integers(images, size=(BATCH, images))])
        times = times.astype(float)
        batches.append([tally.points(times @ tally.counts) for tally in tallies])
    return np.concatenate(batches, axis=1)


def _interval(scores: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(scores, PERCENTILES)
    return float(low), float(high)
