"""New formulas from old: the start of one caption and the end of another, joined at words that both have."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

from fewcap.languages import pieces

JOINT = 2  # pieces; so any three in a row of a splice were written in a row
ROUNDS = 2  # enough to change both the start and the end


def splices(head: str, tail: str) -> list[str]:
    first, second = pieces.split(head), pieces.split(tail)
    starts = defaultdict(list)
    for start in range(len(second) - JOINT + 1):
        starts[tuple(second[start : start + JOINT])].append(start)
    return [
        pieces.join(first[:cut] + second[start:])
        for cut in range(len(first) - JOINT + 1)
        for start in starts.get(tuple(first[cut : cut + JOINT]), ())
    ]


def best_splices(
    sources: Sequence[Sequence[str]],
    score: Callable[[Sequence[str], Tensor], Tensor],
    allowed: Callable[[str], bool],
) -> list[str]:
    """For each image: the best of its `sources`, spliced with one of them at a time while that raises its score.

    `score` takes captions, and the number of each one's image.
    """

    @cache
    def joined(caption: str, other: str) -> list[str]:
        return [new for new in dict.fromkeys(splices(caption, other) + splices(other, caption)) if allowed(new)]

    def best_of(groups: Sequence[Sequence[str]]) -> list[str]:
        groups = [list(dict.fromkeys(group)) for group in groups]
        sizes = [len(group) for group in groups]
        scores = score([caption for group in groups for caption in group], torch.repeat_interleave(torch.tensor(sizes)))
        return [group[int(values.argmax())] for group, values in zip(groups, scores.split(sizes), strict=True)]

    best = best_of(sources)
    for _ in range(ROUNDS):
        pairs = zip(best, sources, strict=True)
        best = best_of([[old, *(new for other in others for new in joined(old, other))] for old, others in pairs])
    return best
