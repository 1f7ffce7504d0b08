"""New formulas from old: the start of one caption and the end of another, joined at words that both have."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

Formula = tuple[int, ...]

JOINT = 2  # words; so any three words in a row of a splice were written in a row
ROUNDS = 2  # enough to change both the start and the end


def splices(head: Formula, tail: Formula) -> list[Formula]:
    return [
        head[:cut] + tail[start:]
        for cut in range(len(head) - JOINT + 1)
        for start in range(len(tail) - JOINT + 1)
        if head[cut : cut + JOINT] == tail[start : start + JOINT]
    ]


def best_splices(
    sources: Sequence[Sequence[Formula]],
    score: Callable[[Sequence[Formula], Tensor], Tensor],
    allowed: Callable[[Formula], bool],
) -> list[Formula]:
    """For each image: the best of its `sources`, spliced with one of them at a time while that raises its score.

    `score` takes captions, and the number of each one's image.
    """

    @cache
    def joined(caption: Formula, other: Formula) -> list[Formula]:
        return [new for new in dict.fromkeys(splices(caption, other) + splices(other, caption)) if allowed(new)]

    def best_of(groups: Sequence[Sequence[Formula]]) -> list[Formula]:
        groups = [list(dict.fromkeys(group)) for group in groups]
        sizes = [len(group) for group in groups]
        scores = score([caption for group in groups for caption in group], torch.repeat_interleave(torch.tensor(sizes)))
        return [group[int(values.argmax())] for group, values in zip(groups, scores.split(sizes), strict=True)]

    best = best_of(sources)
    for _ in range(ROUNDS):
        pairs = zip(best, sources, strict=True)
        best = best_of([[old, *(new for other in others for new in joined(old, other))] for old, others in pairs])
    return best
