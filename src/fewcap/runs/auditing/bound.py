"""How many drafts can be published unchecked, with an exact bound on the share of them that is wrong.

The drafts are ranked before the draw, and that order can be cut only at the few places in `SHARES`. Each cut has an
equal part of the risk, so all their bounds hold at once, whichever is then chosen, and for whatever error rate.

A cut's bound holds after every mark of the draw at once, so a person may stop anywhere. If a number of marks was
planned before the first, most of the risk goes to a tighter bound that holds at that number alone.
"""

import math
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

SHARES = 1.0, 0.7, 0.45, 0.25, 0.1
RISK, PLANNED_RISK = 0.05 / len(SHARES), 0.04 / len(SHARES)  # for each cut; the second is a part of the first
LIKELY_ERROR = 0.5, 8  # a beta distribution. Any would be valid, and this one is tightest where few drafts are wrong
BORROWED = 3  # marks


class Cut(NamedTuple):
    """The most confident drafts, down to some place."""

    unchecked: list[str]  # those that no one has marked or corrected
    marked: int
    wrong: int  # of the marked
    bound: float  # on the share of the unchecked that is wrong
    size: int


@lru_cache(1 << 14)
def most_wrong(total: int, marked: int, wrong: int, risk: float) -> int:
    """The most of `total` that can be wrong, or so few of a random `marked` would be wrong less often than `risk`."""
    from scipy.stats import hypergeom  # on use, since it is slow to import

    counts = range(wrong, total - (marked - wrong) + 1)
    if not marked:
        return total
    return counts[bisect_left(counts, True, key=lambda count: hypergeom.cdf(wrong, total, count, marked) <= risk) - 1]


@lru_cache(1 << 14)
def most_wrong_at_any_stop(total: int, marked: int, wrong: int, risk: float) -> int:
    """The same, for a number of marks that may depend on the marks.

    A count is ruled out once the marks are 1 / `risk` times likelier under `LIKELY_ERROR` than under that count. For
    the true count this ratio is a supermartingale, so by Ville's inequality it ever gets there less often than `risk`.
    """
    from scipy.stats import betabinom, hypergeom

    if not marked:
        return total
    likeliest, most = wrong * (total + 1) // marked, total - (marked - wrong)
    counts, least = (
        range(min(likeliest, most), most + 1),
        betabinom.logpmf(wrong, marked, *LIKELY_ERROR) + math.log(risk),
    )
    return counts[bisect_left(counts, True, key=lambda n: hypergeom.logpmf(wrong, total, n, marked) <= least) - 1]


def _wrong_left(total: int, marked: int, wrong: int, has_plan: bool, at_plan: tuple[int, int] | None) -> int:
    """The most unmarked drafts that can be wrong. `at_plan` has `marked` and `wrong` at the planned mark."""
    most = most_wrong_at_any_stop(total, marked, wrong, RISK - PLANNED_RISK * has_plan)
    if at_plan:  # later marks that are worse loosen the planned bound, or it could fall below what they show
        most = min(most, max(most_wrong(total, *counts, PLANNED_RISK) for counts in (at_plan, (marked, wrong))))
    return most - wrong


def cuts(ranked: Sequence[str], right: Mapping[str, bool], planned: int, settled: Collection[str] = ()) -> list[Cut]:
    """The largest first. `right` has the first marks of a random draw, in its order. `planned` may be 0.

    `settled` are the drafts that a person has replaced. They were not chosen at random, so the bound assumes that none
    of them was wrong.
    """
    found, first = [], dict(islice(right.items(), planned))
    places = {name: place for place, name in enumerate(ranked) if name in right or name in settled}
    left_over = [name for name in ranked if name not in places]
    for size in dict.fromkeys(math.ceil(share * len(ranked)) for share in SHARES):
        marks, early = ([some[name] for name in some if places[name] < size] for some in (right, first))
        unchecked = left_over[: size - sum(place < size for place in places.values())]
        at_plan = (len(early), early.count(False)) if 0 < planned <= len(right) else None
        left = _wrong_left(size, len(marks), wrong := marks.count(False), planned > 0, at_plan)
        found.append(Cut(unchecked, len(marks), wrong, min(left / max(len(unchecked), 1), 1.0), size))
    return found


def marks_needed(cut: Cut, whole: Cut, max_error: float, planned: int) -> int | None:
    """About how many more marks would let this cut pass, if its error rate stays as it is. None if no number would.

    `whole` is the cut of all the drafts. A cut with few marks is taken to be much like it, or none wrong of two would
    send a person off to mark hundreds of bad drafts.
    """
    drafts, marked, unsettled = whole.size, whole.marked, len(cut.unchecked) + cut.marked
    rate, total = (cut.wrong + BORROWED * whole.wrong / max(marked, 1)) / (cut.marked + BORROWED), marked
    while rate < max_error and total < drafts:
        later = math.ceil(1.1 * total) + 2
        total = planned if total < planned < later else later
        seen = min(cut.marked + round((total - marked) * cut.size / drafts), cut.size)
        wrong = round(rate * seen)
        left = _wrong_left(cut.size, seen, wrong, planned > 0, (seen, wrong) if total == planned else None)
        if seen < unsettled and left <= max_error * (unsettled - seen):
            return total - marked
    return None


def first_count(drafts: int, max_error: float) -> int:
    """The fewest marks of a first draw that let all the other drafts pass, if none of the marks is wrong."""
    from scipy.stats import hypergeom

    def passes(count: int) -> bool:
        return hypergeom.logpmf(0, drafts, int(max_error * (drafts - count)) + 1, count) <= math.log(PLANNED_RISK)

    return next(filter(passes, range(1, drafts)), drafts)


def share_right(right: int, marked: int) -> tuple[float, float]:
    """A 95% Wilson interval for the share of all the drafts that is right."""
    from scipy.stats import binomtest

    interval = binomtest(right, marked).proportion_ci(method="wilson")
    return interval.low, interval.high
