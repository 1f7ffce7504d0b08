"""A run's audit: the sample that was drawn, the marks that a person has given it, and what they allow."""

import csv
import io
import random
from collections.abc import Collection
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from filelock import FileLock

from fewcap.auditing.bound import Cut, cuts, marks_needed
from fewcap.data.formats import read_captions
from fewcap.data.formats.columns import Columns
from fewcap.data.formats.marks import spreadsheet_name, spreadsheet_text
from fewcap.data.names import NameIndex
from fewcap.errors import FewcapError
from fewcap.storage import parse_versioned, write_atomically, write_json
from fewcap.training.captions import CAPTIONS, read_drafts

SAMPLE, MARKS, FORMAT_VERSION = "audit.json", "audit.csv", 1
WORDS = dict.fromkeys("right r yes y true ok correct 1".split(), True) | dict.fromkeys(
    "wrong w no n false incorrect 0".split(), False
)


@dataclass(frozen=True)
class Finding:
    """What the marks allow, for one error rate."""

    max_error: float
    drafts: int
    marked: int  # in the draws that are wholly marked; only those count
    waiting: int  # drawn, and not yet marked
    cut: Cut | None  # the largest that passes
    more: int | None  # if none does: about how many more marks might let one

    @property
    def unchecked(self) -> list[str]:
        """The drafts that can be published unchecked."""
        return self.cut.unchecked if self.cut else []

    def __str__(self) -> str:
        rate, waiting = f"{100 * self.max_error:g}%", f"{self.waiting} drafts of the sample are still to be marked"
        if not self.marked:
            return (
                f"More marks are needed: {waiting}."
                if self.waiting
                else "More marks are needed: no sample has been drawn."
            )
        later = f" {waiting.capitalize()}, and their draw counts once they are." if self.waiting else ""
        if cut := self.cut:
            return (
                f"{len(cut.unchecked)} of the {self.drafts} drafts can be published unchecked. "
                f"With 95% confidence, at most {cut.bound:.1%} of them are wrong. "
                f"Of {cut.marked} marked drafts that are as confident, {cut.wrong} were.{later}"
            )
        if self.more:
            return f"More marks are needed to show an error rate of {rate}: draw about {self.more} more.{later}"
        return f"No draft can be published unchecked at an error rate of {rate}, by these {self.marked} marks.{later}"


class Audit:
    def __init__(self, run: Path) -> None:
        if not (run / CAPTIONS).is_file():
            raise FewcapError(f"{run}: not a run that has written its captions")
        self.run, self.file, self.drafts = run, run / MARKS, read_drafts(run / CAPTIONS)
        self._lock = FileLock(run / ".audit.lock")

    def draws(self) -> list[list[str]]:
        """The sample, in the parts that were drawn at one time."""
        if not (path := self.run / SAMPLE).exists():
            return []
        draws = parse_versioned(path.read_bytes(), path, FORMAT_VERSION)["draws"]
        if not all(name in self.drafts for draw in draws for name in draw):
            raise FewcapError(f"{path}: was drawn from other drafts than those in {CAPTIONS}")
        return list(draws)

    def sample(self) -> list[str]:
        return [name for draw in self.draws() for name in draw]

    def draw(self, count: int) -> None:
        """Bring the sample up to `count` drafts. Its marks are kept."""
        with self._lock:
            if self.file.exists() and not self.draws():
                raise FewcapError(f"{self.file}: is there already, and is no audit of this run's; move it")
            draws, marks, drawn = self.draws(), self.marks(), set(self.sample())
            rest = [name for name in self.drafts if name not in drawn]
            if new := random.Random(len(drawn)).sample(rest, min(max(count - len(drawn), 0), len(rest))):
                write_json(self.run / SAMPLE, {"format_version": FORMAT_VERSION, "draws": [*draws, new]})
            if new or not self.file.exists():
                self._write(marks)

    def marks(self) -> dict[str, bool]:
        """Whether each marked draft is right."""
        if not self.file.exists():
            return {}
        index, marks = NameIndex(self.sample()), dict[str, bool]()
        for entry in read_captions(self.file, Columns("image", context=("mark",), with_captions=False)).entries:
            if not (word := entry.context.get("mark", "").lower()):
                continue
            if word not in WORDS:
                raise FewcapError(f"{self.file}: {entry.image} has the mark {word[:40]!r}; write right or wrong")
            if (name := index.find(entry.image)) is None:
                raise FewcapError(f"{self.file}: {entry.image} is not in the sample, so its mark would bias the result")
            marks[name] = WORDS[word] and marks.get(name, True)
        return marks

    def mark(self, name: str, right: bool | None) -> None:
        """None takes a mark back."""
        with self._lock:
            if name not in self.sample():
                raise FewcapError(f"{name} is not in the audit's sample")
            marks = {other: value for other, value in self.marks().items() if other != name}
            self._write(marks if right is None else marks | {name: right})

    def finding(self, max_error: float, settled: Collection[str] = ()) -> Finding:
        """`settled` are the images that a person has captioned since. A draw with gaps would be no random sample."""
        if not 0 < max_error < 1:
            raise FewcapError(f"--max-error must be above 0 and below 100%, as in 10% or 0.1, not {max_error:g}")
        draws, marks = self.draws(), self.marks()
        whole = sum(accumulate((all(name in marks for name in draw) for draw in draws), min))
        right = {name: marks[name] for draw in draws[:whole] for name in draw}
        ranked = sorted(
            self.drafts, key=lambda name: (self.drafts[name].unfamiliar, -self.drafts[name].confidence, name)
        )
        found = cuts(ranked, right, whole, {*settled, *marks}) if whole else []
        passing = next((cut for cut in found if cut.unchecked and cut.bound <= max_error), None)
        more = (marks_needed(cut, len(ranked), len(right), max_error, whole) for cut in found if not passing)
        waiting = sum(map(len, draws)) - len(marks)
        return Finding(max_error, len(ranked), len(right), waiting, passing, min(filter(None, more), default=None))

    def _write(self, marks: dict[str, bool]) -> None:
        rows = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
        rows.writerow(["image", "caption", "mark"])
        for name in self.sample():
            mark = "" if name not in marks else "right" if marks[name] else "wrong"
            rows.writerow([spreadsheet_name(name), spreadsheet_text(self.drafts[name].caption), mark])
        write_atomically(self.file, text.getvalue().encode("utf-8-sig", "backslashreplace"))
