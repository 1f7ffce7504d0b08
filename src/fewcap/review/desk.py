"""A collection's rows, kept in step with its edits file, and the changes that a person makes to them."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence

from fewcap.data.collection import Item
from fewcap.data.drafts import Draft
from fewcap.data.edits import Edit, EditsFile
from fewcap.data.source import Source
from fewcap.errors import FewcapError
from fewcap.review.history import Change, History
from fewcap.review.rows import Row, name_of, wording


class Conflict(FewcapError):
    """Something else was saved after the page last looked."""

    def __init__(self, row: Row) -> None:
        super().__init__(f"{row.name} was changed in another tab or program")
        self.row = row


class Desk:
    """For one thread at a time. Other processes are kept out by the file's lock."""

    def __init__(self, source: Source, items: Sequence[Item]) -> None:
        """`show` must be called next."""
        self.source, self.file, self.history = source, EditsFile(source.edits, source.folder), History(source.edits)
        self.rows = {item.name: _row(item) for item in items}
        self.edits: dict[str, Edit] = {}  # the latest last
        self.counts = Counter[str]()  # by source
        self.version = 0  # rises with any change to a row
        self._seen: object = None

    def show(self, drafts: Mapping[str, Draft], earlier: Mapping[str, Draft], wrong: Container[str] = ()) -> None:
        """Take a run's drafts, with those of the run before it."""
        for name, row in self.rows.items():
            row.draft, before, row.wrong = drafts.get(name), earlier.get(name), name in wrong
            row.earlier = before.caption if before and row.draft and before.caption != row.draft.caption else None
            row.settle()
        self.counts, self.version = Counter(row.source for row in self.rows.values()), self.version + 1
        self.refresh()

    def refresh(self, surely: bool = False) -> None:
        """An editor or another server may have changed the file."""
        facts = self.source.edits.stat() if self.source.edits.exists() else None
        seen = facts and (facts.st_ino, facts.st_mtime_ns, facts.st_size)
        if surely or seen != self._seen:
            self._take({name: edit for name, edit in self.file.read().items() if name in self.rows})
            self._seen = seen

    def find(self, id: str) -> Row:
        if not (row := self.rows.get(name_of(id))):
            raise FewcapError("this image is not in the collection")
        return row

    def mark_wrong(self, name: str, wrong: bool) -> None:
        if row := self.rows.get(name):
            row.wrong, self.version = wrong, self.version + 1
            row.settle()

    def save(self, row: Row, texts: Sequence[str], basis: str | None, stamp: int) -> None:
        """`basis` is the draft that the text began as, and `stamp` that of the row as the page showed it."""
        with self.file.lock():
            self.refresh(surely=True)
            is_draft = basis is not None and len(texts) == 1 and wording(texts[0]) == wording(basis)
            edit = row.edit_for(texts, is_draft)
            if edit and row.source == "written" and list(row.texts) == [edit.caption] == edit.added:
                return  # it is the person's already, though a draft may agree
            if row.edit and row.stamp != stamp and edit != row.edit:
                raise Conflict(row)
            verb = "Cleared" if not edit else "Accepted" if edit.accepted else "Corrected" if row.own else "Wrote"
            self._apply(f"{verb} {row.name}", {row.name: edit})

    def change_many(self, label: str, wanted: Mapping[Row, tuple[int, Edit | None]]) -> int:
        """Give each row its edit, if it still has the stamp. `label` has {} for their count. Say how many changed."""
        with self.file.lock():
            self.refresh(surely=True)
            edits = {row.name: edit for row, (stamp, edit) in wanted.items() if row.stamp == stamp}
            self._apply(label.replace("{}", f"{len(edits):,} caption{'s' * (len(edits) != 1)}", 1), edits)
            return len(edits)

    def undo(self, id: str) -> tuple[Change, list[Row], int]:
        """Give the change, the rows that were put back, and how many were left since they have changed again."""
        with self.file.lock():
            self.refresh(surely=True)
            if not (change := self.history.changes().get(id)):
                raise FewcapError("that change is not in the history")
            named = ((self.file.name_of(written) or "", old, new) for written, old, new in change.edits())
            edits = {name: old for name, old, new in named if name in self.rows and self.rows[name].edit == new}
            verb, _, rest = change.label.partition(": ")
            label = {"Undid": f"Redid: {rest}", "Redid": f"Undid: {rest}"}.get(verb, f"Undid: {change.label}")
            self._apply(label, edits, undoes=id)
            return change, [self.rows[name] for name in edits], len(change.images) - len(edits)

    def _apply(self, label: str, edits: Mapping[str, Edit | None], undoes: str | None = None) -> None:
        edits = {name: edit for name, edit in edits.items() if edit != self.rows[name].edit}
        if edits or undoes:
            pairs = {self.file.written_as(name): (self.rows[name].edit, edit) for name, edit in edits.items()}
            with self.history.recording(label, pairs, undoes):
                self.file.write(edits)
            self.refresh(surely=True)

    def _take(self, edits: dict[str, Edit]) -> None:
        gone = self.edits.keys() - edits.keys()
        for name in [*gone, *(name for name, edit in edits.items() if self.edits.get(name) is not edit)]:
            row = self.rows[name]
            self.counts[row.source] -= 1
            row.edit = edits.get(name)
            row.settle()
            self.counts[row.source] += 1
            self.version += 1
        self.edits = edits


def _row(item: Item) -> Row:
    if item.accepted:
        return Row(item.name, [], item.captions[0], item.context)
    return Row(item.name, item.captions and list(dict.fromkeys(item.captions)), "", item.context)
