"""What an audit's marks allow, in figures and in words."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, takewhile

from fewcap.data.authorship.audit_files import Group
from fewcap.runs.auditing.bound import Cut, cuts, first_count, marks_needed, share_right
from fewcap.runtime.progress import counted

FEWEST_FOR_A_RATE = 10


def marks_in_order(group: Group, marks: Mapping[str, bool]) -> dict[str, bool]:
    """Those up to the first gap in the draw. Later ones are no random sample, since people skip the hard cases."""
    given = {**marks, **group.retired}
    return {name: given[name] for name in takewhile(given.__contains__, chain(*group.draws))}


@dataclass(frozen=True)
class GroupFinding:
    """What the marks of one group of drafts allow."""

    drafts: int
    left: int  # those that no one has marked or replaced
    drawn: int
    marked: int  # up to the first gap; only those count
    right: int  # of those
    waiting: list[str]  # drawn, and not yet marked
    cut: Cut | None  # the largest that passes
    more: int | None  # if none does: about how many more marks might let one

    @classmethod
    def of(cls, group: Group, marks: Mapping[str, bool], settled: set[str], max_error: float) -> "GroupFinding":
        ranked, drawn, right = group.ranked(), list(chain(*group.draws)), marks_in_order(group, marks)
        checked = {*settled, *marks, *group.retired}
        found = cuts(ranked, right, group.planned, checked)
        passing = next((cut for cut in found if right and cut.unchecked and cut.bound <= max_error), None)
        needed = (marks_needed(cut, found[0], max_error, group.planned) for cut in found if drawn and not passing)
        more = min(filter(None, needed), default=None) if drawn else first_count(len(ranked), max_error)
        waiting = [name for name in drawn if name not in marks and name not in group.retired]
        return cls(
            len(ranked), len(found[0].unchecked), len(drawn), len(right), sum(right.values()), waiting, passing, more
        )

    @property
    def to_draw(self) -> int:
        return max(self.marked + self.more - self.drawn, 0) if self.more else 0

    @property
    def share(self) -> float | None:
        """That of the drafts which is right, once enough are marked to estimate it."""
        return self.right / self.marked if self.marked >= FEWEST_FOR_A_RATE else None

    def rate(self) -> str:
        if self.share is None:
            return ""
        low, high = share_right(self.right, self.marked)
        estimate = f"About {self.share:.0%} of the drafts are right ({100 * low:.0f} to {high:.0%})"
        return f"{estimate}, going by {self.marked} marks. "

    def describe(self, max_error: float) -> str:
        rate = f"{100 * max_error:g}%"
        if not self.drawn:
            count = counted(self.more or 0, "mark")
            return (
                f"More marks are needed: no sample has been drawn. If none is wrong, a draw of {count} can show {rate}."
            )
        if not self.marked:
            verb = "is" if len(self.waiting) == 1 else "are"
            waiting = f"{counted(len(self.waiting), 'draft')} of the sample {verb} still to be marked"
            return f"More marks are needed: {waiting}. Mark them in order, and stop when you like.{self.gap()}"
        if cut := self.cut:
            return (
                f"{len(cut.unchecked)} of the {self.drafts} drafts can be published unchecked. "
                f"With 95% confidence, at most {cut.bound:.1%} of them are wrong. "
                f"Of {counted(cut.marked, 'marked draft')} of such confidence, {cut.wrong} "
                f"{'was' if cut.wrong == 1 else 'were'}.{self.gap()}"
            )
        if self.more:
            step = f"draw about {self.to_draw} more" if self.to_draw else f"mark about {self.more} more"
            step = f"finish the sample, and {step}" if self.to_draw and self.waiting else step
            return f"More marks are needed to show an error rate of {rate}: {step}.{self.gap()}"
        marks = counted(self.marked, "mark")
        return f"No draft can be published unchecked at an error rate of {rate}, going by {marks}.{self.gap()}"

    def gap(self) -> str:
        if not (after := self.drawn - self.marked - len(self.waiting)):
            return ""
        later = counted(after, "later mark")
        return f" Marks count in the order of the draw, so {later} will count once you mark {self.waiting[0]}."


@dataclass(frozen=True)
class Finding:
    """What all the marks allow, for one error rate."""

    max_error: float
    groups: list[GroupFinding]  # the last may be of drafts that came after every draw

    @property
    def unchecked(self) -> list[str]:
        """The drafts that can be published unchecked."""
        return [name for group in self.groups if group.cut for name in group.cut.unchecked]

    @property
    def marked(self) -> int:
        return sum(group.marked for group in self.groups)

    @property
    def left(self) -> int:
        return sum(group.left for group in self.groups)

    @property
    def waiting(self) -> int:
        return sum(len(group.waiting) for group in self.groups)

    @property
    def more(self) -> int | None:
        """About how many more marks might let more drafts pass."""
        return next((group.more for group in reversed(self.groups) if group.more), None)

    @property
    def to_draw(self) -> int | None:
        """How many of those are not in the sample yet."""
        return next((group.to_draw for group in reversed(self.groups) if group.to_draw), None)

    def __str__(self) -> str:
        first, *later = self.groups
        lines = [f"For {counted(g.drafts, 'later draft')}: {g.rate()}{g.describe(self.max_error)}" for g in later]
        return " ".join([first.rate() + first.describe(self.max_error), *lines])
