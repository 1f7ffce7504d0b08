"""Confidence, refitted to what a person has made of some drafts: the chance that each of the others is right.

It is a logistic regression whose prior is the drafts' own order, so a few marks move the order little.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewcap.data.authorship.drafts import Draft
from fewcap.data.authorship.edits import Edit
from fewcap.data.authorship.present import wording
from fewcap.data.authorship.record import Record
from fewcap.runs.auditing.finding import FEWEST_FOR_A_RATE

# The mean and the standard deviation of each weight's prior, in log odds. A slope of 1 is an AUROC of about 0.75.
LEVEL, CHOSEN, SLOPE, TRAIT, LENGTH = (0.0, 2.0), (0.0, 10.0), (1.0, 0.5), (0.0, 0.7), (0.0, 0.3)


@dataclass(frozen=True)
class Chances:
    of: dict[str, float]  # by image
    is_calibrated: bool  # whether enough random marks set their level. If not, they only rank the drafts


class Refit:
    def __init__(self, drafts: Mapping[str, Draft]) -> None:
        self._drafts = drafts

    def to(self, marks: Mapping[str, bool], judged: Mapping[str, bool]) -> Chances | None:
        """`marks` are of a random sample, and `judged` of drafts that a person chose. None if there are too few.

        People choose to correct bad drafts. So the chosen ones have a level of their own, and tell only of the order.
        """
        chosen = {name: right for name, right in judged.items() if name not in marks}
        right = {name: value for name, value in {**chosen, **marks}.items() if name in self._drafts}
        is_calibrated = len(marks) >= FEWEST_FOR_A_RATE
        if not is_calibrated and (len(right) < FEWEST_FOR_A_RATE or len(set(right.values())) < 2):
            return None
        from scipy.optimize import minimize  # on use, since it is slow to import
        from scipy.special import expit

        rows, features, priors = self._table
        seen = np.column_stack([features[[rows[name] for name in right]], [name in chosen for name in right]])
        (mean, spread), wanted = np.array([*priors, CHOSEN]).T, np.array(list(right.values()))

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            odds, moved = seen @ weights, (weights - mean) / spread
            value = (np.logaddexp(0, odds) - wanted * odds).sum() + moved @ moved / 2
            return value, seen.T @ (expit(odds) - wanted) + moved / spread

        weights = minimize(loss, mean, jac=True).x
        return Chances(dict(zip(rows, expit(features @ weights[:-1]).tolist(), strict=True)), is_calibrated)

    @cached_property
    def _table(self) -> tuple[dict[str, int], np.ndarray, list[tuple[float, float]]]:
        """Each image's row, the features, and each column's prior."""
        drafts = list(self._drafts.values())
        traits = [(*draft.flags, f"by {draft.written_by}") for draft in drafts]
        length = _standard_rank([len(draft.caption) for draft in drafts])
        columns = [
            (_standard_rank([draft.confidence for draft in drafts]), SLOPE),
            (length, LENGTH),
            (np.abs(length), LENGTH),
            *((np.array([one in some for some in traits]), TRAIT) for one in sorted(set().union(*traits))),
        ]
        features = np.column_stack([np.ones(len(drafts)), *(values - values.mean() for values, _ in columns)])
        return {name: row for row, name in enumerate(self._drafts)}, features, [LEVEL, *(prior for _, prior in columns)]


def judgements(drafts: Mapping[str, Draft], record: Record, edits: Mapping[str, Edit]) -> dict[str, bool]:
    """Whether a person kept each draft that they have accepted, corrected or rejected.

    Drafts that were accepted or replaced in a batch are left out, since no one need have looked at them.
    """
    changes = record.history.changes().values()
    singly = {record.edits.name_of(name) for change in changes if len(change.images) == 1 for name in change.images}
    kept = {
        name: wording(edit.caption) == wording(drafts[name].caption)
        for name, edit in edits.items()
        if (not edit.accepted or name in singly) and name in drafts
    }
    return kept | {n: False for n in record.rejections if n in drafts and record.is_rejected(n, drafts[n].caption)}


def _standard_rank(values: list[float] | list[int]) -> np.ndarray:
    """With a mean of 0 and a standard deviation of up to 1, whatever the values' scale."""
    ordered = np.sort(values)
    middle = (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / 2
    return (middle / len(values) - 0.5) * 12**0.5
