"""A run's audit: the sample that was drawn, the marks that a person has given it, and what they allow."""

import random
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import accumulate, chain, takewhile
from pathlib import Path

from filelock import FileLock

from fewcap.data.authorship.audit_files import AuditFiles, Group, sample_of
from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts
from fewcap.runs.auditing.bound import Cut, cuts, first_count, marks_needed, share_right
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import counted

USUAL_COUNT, USUAL_ERROR = 100, 0.1
FEWEST_FOR_A_RATE = 10


@dataclass(frozen=True)
class GroupFinding:
    """What the marks of one group of drafts allow."""

    drafts: int
    marked: int  # in the draws that are wholly marked; only those count
    waiting: int  # drawn, and not yet marked
    cut: Cut | None  # the largest that passes
    more: int | None  # if none does: about how many more marks might let one
    in_order: tuple[bool, ...]  # the marks up to the first gap in the sample, which are themselves a random sample

    def rate(self) -> str:
        if len(self.in_order) < FEWEST_FOR_A_RATE:
            return ""
        right, marked = sum(self.in_order), len(self.in_order)
        low, high = share_right(right, marked)
        estimate = f"About {right / marked:.0%} of the drafts are right ({100 * low:.0f} to {high:.0%})"
        return f"{estimate}, going by {marked} marks. "

    def describe(self, max_error: float) -> str:
        rate = f"{100 * max_error:g}%"
        waiting = (
            f"{counted(self.waiting, 'draft')} of the sample {'is' if self.waiting == 1 else 'are'} still to be marked"
        )
        if not self.marked:
            if self.waiting:
                return f"More marks are needed: {waiting}."
            count = counted(first_count(self.drafts, max_error), "mark")
            return f"More marks are needed: no sample has been drawn. If none is wrong, {count} can show {rate}."
        later = f" {waiting}, and a draw counts only once all of it is." if self.waiting else ""
        if cut := self.cut:
            return (
                f"{len(cut.unchecked)} of the {self.drafts} drafts can be published unchecked. "
                f"With 95% confidence, at most {cut.bound:.1%} of them are wrong. "
                f"Of {counted(cut.marked, 'marked draft')} of such confidence, {cut.wrong} "
                f"{'was' if cut.wrong == 1 else 'were'}.{later}"
            )
        if self.more:
            return f"More marks are needed to show an error rate of {rate}: draw about {self.more} more.{later}"
        marks = counted(self.marked, "mark")
        return f"No draft can be published unchecked at an error rate of {rate}, going by {marks}.{later}"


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
    def waiting(self) -> int:
        return sum(group.waiting for group in self.groups)

    @property
    def more(self) -> int | None:
        return next((group.more for group in reversed(self.groups) if group.more), None)

    def __str__(self) -> str:
        first, *later = self.groups
        lines = [f"For {counted(g.drafts, 'later draft')}: {g.rate()}{g.describe(self.max_error)}" for g in later]
        return " ".join([first.rate() + first.describe(self.max_error), *lines])


class Audit:
    def __init__(self, run: Path) -> None:
        if not (run / CAPTIONS).is_file():
            raise FewcapError(f"{run}: not a run that has written its captions")
        self._files, self._lock = AuditFiles(run), FileLock(run / ".audit.lock")
        self.run, self.file, self.drafts = run, self._files.table, read_drafts(run / CAPTIONS)

    def sample(self) -> list[str]:
        return list(sample_of(self._files.groups()))

    def later(self) -> list[str]:
        """The drafts that came after every draw."""
        return list(self._later(self._files.groups()).drafts)

    def draw(
        self,
        count: int,
        max_error: float = USUAL_ERROR,
        is_rejected: Callable[[str, str], bool] | None = None,
    ) -> None:
        """Bring the sample up to `count` drafts. A new row is marked wrong already if its draft `is_rejected`.

        Drafts that no draw has covered come first, and then the latest whose marks do not yet show `max_error`.
        """
        with self._lock:
            if self.file.exists() and not self._files.groups():
                raise FewcapError(f"{self.file}: is there already, and is no audit of this run's; move it")
            groups, new = self._groups(), list[str]()
            passed = [bool(group.cut) for group in self.finding(max_error).groups]
            for number in sorted(range(len(groups)), key=lambda number: (passed[number], -number)):
                group = groups[number]
                drawn = {name for draw in group.draws for name in draw}
                rest = [name for name in self.drafts if name in group.drafts and name not in drawn]
                rest = [name for name in rest if name not in group.retired]
                wanted = min(max(count - len(sample_of(groups)), 0), len(rest))
                if names := random.Random(len(drawn)).sample(rest, wanted):
                    group.draws.append(names)
                    new += names
            sample = sample_of(groups)
            blank = new if self.file.exists() else list(sample)
            if blank:
                # The groups go first, since a mark on a row that they lack would be refused.
                self._files.write_groups([group for group in groups if group.draws])
            if blank or (sample and sample.keys() - self._files.verdicts(groups).keys()):
                self._files.write_table(
                    sample, {n: False for n in blank if is_rejected and is_rejected(n, sample[n])}, set(new)
                )

    def marks(self) -> dict[str, bool]:
        """Whether each marked draft is right."""
        verdicts = self._files.verdicts(self._files.groups())
        return {name: verdict.right for name, verdict in verdicts.items() if verdict.right is not None}

    def mark(self, name: str, right: bool | None) -> None:
        """None takes a mark back."""
        with self._lock:
            if name not in (sample := sample_of(self._files.groups())):
                raise FewcapError(f"{name} is not in the audit's sample")
            self._files.write_table(sample, {name: right})

    def retire(self, names: Collection[str]) -> None:
        """Call this before the run's drafts change. `names` are the images whose drafts will be replaced."""
        with self._lock:
            if groups := self._files.groups():
                verdicts = self._files.verdicts(groups, strict=False)
                right = {name for name, verdict in verdicts.items() if verdict.right}
                for group in groups:
                    group.retired = {name: name in right for name in names if name in group.drafts} | group.retired
                self._files.write_groups(groups)

    def finding(self, max_error: float, settled: Collection[str] = ()) -> Finding:
        """`settled` are the images whose drafts will not be published, as where a person has captioned them since."""
        if not 0 < max_error < 1:
            raise FewcapError(f"the error rate must be above 0 and below 100%, as in 10% or 0.1, not {max_error:g}")
        marks, settled = self.marks(), set(settled)
        return Finding(
            max_error, [_finding(group, marks | group.retired, settled, max_error) for group in self._groups()]
        )

    def _groups(self) -> list[Group]:
        groups = self._files.groups()
        later = self._later(groups)
        return [*groups, later] if later.drafts or not groups else groups

    def _later(self, groups: list[Group]) -> Group:
        covered = {name for group in groups for name in group.drafts if name not in group.retired}
        return Group.of({name: draft for name, draft in self.drafts.items() if name not in covered})


def _finding(group: Group, marks: dict[str, bool], settled: set[str], max_error: float) -> GroupFinding:
    """A draw with gaps would be no random sample, so it counts only when all of it is marked."""
    whole = sum(accumulate((all(name in marks for name in draw) for draw in group.draws), min))
    right = {name: marks[name] for draw in group.draws[:whole] for name in draw}
    ranked = list(group.drafts)
    found = cuts(ranked, right, whole, {*settled, *marks}) if whole else []
    passing = next((cut for cut in found if cut.unchecked and cut.bound <= max_error), None)
    more = (marks_needed(cut, len(ranked), len(right), max_error, whole) for cut in found if not passing)
    waiting = sum(name not in marks for draw in group.draws for name in draw)
    in_order = tuple(marks[name] for name in takewhile(marks.__contains__, chain(*group.draws)))
    return GroupFinding(len(ranked), len(right), waiting, passing, min(filter(None, more), default=None), in_order)
