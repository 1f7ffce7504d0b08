"""How many drafts can be published unchecked, with an exact bound on the share of them that is wrong.

The drafts are ranked before any is marked, and that order can be cut only at the few places in `SHARES`. Each
has an exact hypergeometric bound, at an equal part of the risk. So all hold at once, whichever is then chosen, and for
whatever error rate. A sample that grows after a look at its result takes another part of the risk each time.
"""

import math
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

SHARES = 1.0, 0.7, 0.45, 0.25, 0.1
FIRST_RISK, LATER_RISK = 0.04, 0.01  # 5% in all: the second look has half of the later, the third a quarter, and so on


class Cut(NamedTuple):
    """The most confident drafts, down to some place."""

    unchecked: list[str]  # those that no one has marked or corrected
    marked: int
    wrong: int  # of the marked
    bound: float  # on the share of the unchecked that is wrong


def risk(look: int) -> float:
    """For each cut, at the first look, the second and so on."""
    return (FIRST_RISK if look == 1 else LATER_RISK / 2 ** (look - 1)) / len(SHARES)


@lru_cache(1 << 14)
def most_wrong(total: int, marked: int, wrong: int, risk: float) -> int:
    """The most of `total` that can be wrong, or so few of a random `marked` would be wrong less often than `risk`."""
    from scipy.stats import hypergeom  # on use, since it is slow to import

    counts = range(wrong, total - (marked - wrong) + 1)
    if not marked:
        return total
    return counts[bisect_left(counts, True, key=lambda count: hypergeom.cdf(wrong, total, count, marked) <= risk) - 1]


def cuts(ranked: Sequence[str], right: Mapping[str, bool], look: int, settled: Collection[str] = ()) -> list[Cut]:
    """The largest first. `right` has the marks of a random sample, and `settled` the drafts that a person has replaced.

    Those were not chosen at random, so the bound assumes that none of them was wrong.
    """
    found = []
    for size in dict.fromkeys(math.ceil(share * len(ranked)) for share in SHARES):
        marks = [right[name] for name in ranked[:size] if name in right]
        unchecked = [name for name in ranked[:size] if name not in right and name not in settled]
        wrong = marks.count(False)
        left = most_wrong(size, len(marks), wrong, risk(look)) - wrong
        found.append(Cut(unchecked, len(marks), wrong, min(left / max(len(unchecked), 1), 1.0)))
    return found


def marks_needed(cut: Cut, drafts: int, marked: int, max_error: float, look: int) -> int | None:
    """About how many more marks would let this cut pass, if its error rate stays as it is. None if no number would."""
    size, rate = len(cut.unchecked) + cut.marked, cut.wrong / max(cut.marked, 1)
    total = marked
    while rate < max_error and (total := math.ceil(1.15 * total) + 5) < drafts:
        seen = min(max(round(total * size / drafts), cut.marked), size)
        wrong = round(rate * seen)
        if seen < size and most_wrong(size, seen, wrong, risk(look + 1)) - wrong <= max_error * (size - seen):
            return total - marked
    return None


def first_count(drafts: int, max_error: float) -> int:
    """The fewest marks of a first draw that let all the other drafts pass, if none of the marks is wrong."""
    passing = (n for n in range(1, drafts) if most_wrong(drafts, n, 0, risk(1)) <= max_error * (drafts - n))
    return next(passing, drafts)


def share_right(right: int, marked: int) -> tuple[float, float]:
    """A 95% Wilson interval for the share of all the drafts that is right."""
    from scipy.stats import binomtest

    interval = binomtest(right, marked).proportion_ci(method="wilson")
    return interval.low, interval.high
