"""An audit's two files: the sample that was drawn, and the table in which a person marks and corrects it."""

import csv
import io
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts
from fewcap.data.authorship.drafts import Draft
from fewcap.data.authorship.present import one_line, wording
from fewcap.data.collection.names import NameIndex
from fewcap.data.formats import read_captions
from fewcap.data.formats.entries import Table
from fewcap.data.formats.marks import spreadsheet_name, spreadsheet_text, unguarded
from fewcap.data.formats.tables.columns import Columns, plain
from fewcap.data.images.digests import Stamp, stamp_of
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.storage import parse_versioned, rewrite, write_json

SAMPLE, MARKS, FORMAT_VERSION = "audit.json", "audit.csv", 2
WORDS = dict.fromkeys("right r yes y true ok correct good 1 ✓ ✔ ✅".split(), True) | dict.fromkeys(
    "wrong w no n false incorrect bad x 0 ✗ ✘ ❌".split(), False
)


@dataclass
class Group:
    """Drafts that were all there at one draw. Its sample says nothing of any others."""

    drafts: dict[str, str]  # by image, the most confident first
    draws: list[list[str]] = field(default_factory=list)
    # Its images that have since been replaced. Each has the mark that it had by then, where none counts as wrong.
    retired: dict[str, bool] = field(default_factory=dict)
    planned: int = 0  # the size of the first draw, if that was large enough to show the error rate that was asked for
    # Those whose ranking was fitted to what a person made of them. They are never drawn, and no bound covers them.
    fitted_on: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, drafts: Mapping[str, Draft], refitted: Mapping[str, float] | None = None) -> "Group":
        """`refitted` takes the place of the drafts' own confidences."""
        rating = refitted or {name: draft.confidence for name, draft in drafts.items()}
        ranked = sorted(drafts, key=lambda name: (drafts[name].unfamiliar, -rating[name], name))
        return cls({name: drafts[name].caption for name in ranked})

    def ranked(self) -> list[str]:
        """The drafts that its bounds are about."""
        left_out = set(self.fitted_on)
        return [name for name in self.drafts if name not in left_out]

    def undrawn(self) -> set[str]:
        return self.drafts.keys() - {*self.fitted_on, *self.retired, *chain(*self.draws)}


class Verdict(NamedTuple):
    """What a person has made of a sampled draft."""

    draft: str
    right: bool | None  # False too if the caption was reworded, since that is no vote for the draft
    correction: str  # what the caption's cell holds, if that is not the draft


class AuditFiles:
    def __init__(self, run: Path) -> None:
        self.run, self.table = run, run / MARKS
        self._groups: tuple[Stamp | None, list[Group]] = None, []

    def groups(self) -> list[Group]:
        """The earliest first. A caller that changes them must write them."""
        if (stamp := stamp_of(path := self.run / SAMPLE)) != self._groups[0]:
            self._groups = stamp, self._read_groups(path) if stamp else []
        return self._groups[1]

    def _read_groups(self, path: Path) -> list[Group]:
        saved = parse_versioned(path.read_bytes(), path, FORMAT_VERSION)
        if saved["format_version"] > 1:
            return [Group(**group) for group in saved["groups"]]
        group = Group.of(read_drafts(self.run / CAPTIONS))
        if not all(name in group.drafts for draw in saved["draws"] for name in draw):
            raise FewcapError(f"{path}: was drawn from other drafts than those in {CAPTIONS}")
        return [Group(group.drafts, saved["draws"], planned=sum(map(len, saved["draws"][:1])))]

    def write_groups(self, groups: list[Group]) -> None:
        self._groups = None, []
        write_json(self.run / SAMPLE, {"format_version": FORMAT_VERSION, "groups": list(map(vars, groups))})

    def verdicts(self, groups: list[Group], strict: bool = True) -> dict[str, Verdict]:
        """For each of the sample's images that has a row. Unless `strict`, a mark that is no use is passed over."""
        if not self.table.exists():
            return {}
        sample, table, verdicts = sample_of(groups), self._read(), dict[str, Verdict]()
        index = NameIndex(name for group in groups for draw in group.draws for name in draw)
        for entry, record in zip(table.entries, table.records, strict=True):
            if not entry:
                continue
            word, name = entry.context.get("mark", "").lower().rstrip("\ufe0f"), index.find(entry.image)
            if strict and word and word not in WORDS:
                raise FewcapError(f"{self.table}: {entry.image} has the mark {word[:40]!r}; write right or wrong")
            if strict and word and name is None:
                raise FewcapError(
                    f"{self.table}: {entry.image} is not in the sample, so its mark would bias the result"
                )
            if name in sample:
                text = unguarded(next((cell for key, cell in record.items() if plain(key) == "caption"), ""))
                correction = "" if one_line(text) == one_line(sample[name]) or not any(map(str.isalnum, text)) else text
                before = verdicts.get(name, Verdict("", None, ""))
                is_wrong = before.right is False or (correction and wording(correction) != wording(sample[name]))
                right = False if is_wrong else WORDS.get(word, before.right)
                verdicts[name] = Verdict(sample[name], right, correction or before.correction)
        return verdicts

    def write_table(
        self, sample: Mapping[str, str], marks: Mapping[str, bool | None], new: Container[str] = ()
    ) -> None:
        """Give each of the sample a row, and set these marks. All else that a person typed stays, as does the order.

        The rows of `new` images get their drafts again, since any row that they have is of an earlier picture.
        """
        table, index = self._read() if self.table.exists() else None, NameIndex(sample)
        layout = table.layout if table else None
        rows = [list(row) for row in layout.cells[layout.header or 0 :]] if layout else [["image", "caption", "mark"]]
        header = rows[0]
        header += [name for name in ("caption", "mark") if name not in map(plain, header)]
        image, caption, mark = map([plain(name) for name in header].index, ("image", "caption", "mark"))
        rows = [row + [""] * (len(header) - len(row)) for row in rows if any(row)]
        named = [(index.find(row[image].strip()) if row[image].strip() else None, row) for row in rows[1:]]
        listed = {name for name, _ in named}
        named += [(name, [""] * len(header)) for name in sample if name not in listed]
        for name, row in ((name, row) for name, row in named if name):
            if name in new or name not in listed:
                row[image], row[caption], row[mark] = spreadsheet_name(name), spreadsheet_text(sample[name]), ""
            if name in marks:
                row[mark] = {True: "right", False: "wrong", None: ""}[marks[name]]
        writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL, delimiter=layout.delimiter if layout else ",")
        writer.writerows([header, *(row for _, row in named)])
        rewrite(self.table, text.getvalue().encode("utf-8-sig", "backslashreplace"))

    def _read(self) -> Table:
        if not (tables := read_captions(self.table, Columns("image", context=("mark",), with_captions=False)).tables):
            raise FewcapError(f"{self.table}: is empty; delete it, and `fewcap audit` writes it again")
        return tables[0]


def sample_of(groups: list[Group]) -> dict[str, str]:
    """The drafts to be marked, by image, in the order in which they were drawn."""
    return {n: group.drafts[n] for group in groups for draw in group.draws for n in draw if n not in group.retired}
