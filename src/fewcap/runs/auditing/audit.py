"""A run's audit: the sample that was drawn, the marks that a person has given it, and what they allow."""

import random
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from fewcap.data.authorship.audit_files import AuditFiles, Group, sample_of
from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts
from fewcap.data.authorship.drafts import Draft
from fewcap.runs.auditing.bound import first_count
from fewcap.runs.auditing.chance import Chances, Refit
from fewcap.runs.auditing.finding import Finding, GroupFinding, marks_in_order
from fewcap.runtime.errors import FewcapError

USUAL_COUNT, USUAL_ERROR, USUAL_ERRORS = 100, 0.1, (0.05, 0.1, 0.2)
CHECK = 20  # marks, for a first estimate


class Audit:
    def __init__(self, run: Path, drafts: Mapping[str, Draft] | None = None) -> None:
        """`drafts` are the run's, if they have been read already."""
        if drafts is None and not (run / CAPTIONS).is_file():
            raise FewcapError(f"{run}: not a run that has written its captions")
        self._files, self._lock = AuditFiles(run), FileLock(run / ".audit.lock")
        self.run, self.file, self.drafts = (
            run,
            self._files.table,
            read_drafts(run / CAPTIONS) if drafts is None else drafts,
        )
        self._refit = Refit(self.drafts)

    def sample(self) -> list[str]:
        return list(sample_of(self._files.groups()))

    def later(self) -> list[str]:
        """The drafts that came after every draw."""
        return list(self._later(self._files.groups()).drafts)

    def undrawn(self) -> int:
        return sum(len(group.undrawn()) for group in self._groups())

    def draw(
        self,
        count: int,
        max_error: float = USUAL_ERROR,
        is_rejected: Callable[[str, str], bool] | None = None,
        judged: Mapping[str, bool] | None = None,
    ) -> None:
        """Bring the sample up to `count` drafts. A new row is marked wrong already if its draft `is_rejected`.

        Drafts that no draw has covered come first, and then the latest whose marks do not yet show `max_error`.
        The former are ranked now, for good, by confidences that are refitted to the marks so far and to `judged`.
        """
        with self._lock:
            if self.file.exists() and not self._files.groups():
                raise FewcapError(f"{self.file}: is there already, and is no audit of this run's; move it")
            groups, new = list(self._groups()), list[str]()
            passed = [bool(group.cut) for group in self.finding(max_error).groups]
            for number in sorted(range(len(groups)), key=lambda number: (passed[number], -number)):
                group = groups[number]
                if not group.draws:
                    group = groups[number] = self._reranked(group, judged or {})
                rest = list(filter(group.undrawn().__contains__, self.drafts))
                wanted = min(max(count - len(sample_of(groups)), 0), len(rest))
                if names := random.Random(sum(map(len, group.draws))).sample(rest, wanted):
                    if not group.draws and wanted >= first_count(len(rest), max_error):
                        group.planned = wanted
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

    def random_marks(self) -> dict[str, bool]:
        """Those that are a random sample of the present drafts."""
        marks, groups = self.marks(), self._files.groups()
        counted = ((name, group) for group in groups for name in marks_in_order(group, marks))
        return {name: marks[name] for name, group in counted if name not in group.retired and name in self.drafts}

    def chances(self, judged: Mapping[str, bool]) -> Chances | None:
        """The confidences, refitted to the marks and to other drafts that a person has `judged`."""
        return self._refit.to(self.random_marks(), {**judged, **self.marks()})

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
        return Finding(max_error, [GroupFinding.of(group, marks, settled, max_error) for group in self._groups()])

    def _reranked(self, group: Group, judged: Mapping[str, bool]) -> Group:
        if not (chances := self.chances(judged)):
            return group
        ranked = Group.of({name: self.drafts[name] for name in group.drafts}, chances.of)
        return replace(ranked, fitted_on=[name for name in group.drafts if name in judged])

    def _groups(self) -> list[Group]:
        groups = self._files.groups()
        later = self._later(groups)
        return [*groups, later] if later.drafts or not groups else groups

    def _later(self, groups: list[Group]) -> Group:
        covered = set[str]().union(*(group.drafts.keys() - group.retired for group in groups))
        return Group.of({name: self.drafts[name] for name in self.drafts.keys() - covered})
