"""A collection's rows, kept in step with its edits file, and the changes that a person makes to them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from fewcap.data.authorship.changes import Changes
from fewcap.data.authorship.drafts import Draft
from fewcap.data.authorship.edits import Edit
from fewcap.data.authorship.history import Change
from fewcap.data.authorship.present import wording
from fewcap.data.collection.reading import Item
from fewcap.data.images.digests import stamp_of
from fewcap.data.outputs.catalogue import Catalogue
from fewcap.review.rows import Row, name_of
from fewcap.runtime.errors import FewcapError


class Conflict(FewcapError):
    """Something else was saved after the page last looked."""

    def __init__(self, row: Row) -> None:
        super().__init__(f"{row.name} was changed in another tab or program")
        self.row = row


class EditSession:
    """For one thread at a time. Other processes are kept out by the file's lock."""

    def __init__(
        self, catalogue: Catalogue, drafts: Mapping[str, Draft], earlier: Mapping[str, Draft], version: int
    ) -> None:
        """`earlier` has the drafts of the run before. `version` is where the count of changes begins."""
        self.source, self.record, listed = catalogue.source, catalogue.record, catalogue.listed
        self.file, self.history = self.record.edits, self.record.history
        self._place, self._texts = listed.captions.path.resolve(), listed.changes.texts
        items, edits = (listed.unedited.get(item.name, item) for item in listed.items), listed.changes.edits
        self.rows = {item.name: _row(item, edits.get(item.name)) for item in items}
        for name, row in self.rows.items():
            row.draft, before, row.rejected = drafts.get(name), earlier.get(name), self.record.rejected(name)
            row.earlier = before.caption if before and row.draft and before.caption != row.draft.caption else None
            row.settle()
        self.edits: dict[str, Edit] = {}  # the latest last
        self.counts = Counter[str](row.source for row in self.rows.values())
        self.version = version  # rises with any change to a row
        self._seen: object = None
        self._read: bytes | None = None  # the file as it was last read. To compare it is far quicker than to parse it
        self.refresh()

    def rate(self, confidences: Mapping[str, float]) -> None:
        """These take the place of the drafts' own."""
        for name, row in self.rows.items():
            row.refitted = confidences.get(name)
            row.confidence = None if row.confidence is None else row.rating
        self.version += 1

    def refresh(self, surely: bool = False) -> None:
        """An editor or another server may have changed the file."""
        seen = stamp_of(self.source.edits)
        if (surely or seen != self._seen) and (content := self._content()) != self._read:
            self._take({name: edit for name, edit in self.file.read().items() if name in self.rows})
            self._read = content
        self._seen = seen

    def find(self, id: str) -> Row:
        if not (row := self.rows.get(name_of(id))):
            raise FewcapError("this image is not in the collection")
        return row

    def read_audits(self) -> None:
        """Take the marks and corrections that the audits hold now."""
        self.record.refresh()
        (changes := Changes(self.record)).read_audits()
        changes.keep()
        for name in self.rows.keys() & self.record.rejections.keys():
            if (rejected := self.record.rejected(name)) != (row := self.rows[name]).rejected:
                row.rejected = rejected
                self._settle(row)
        self.refresh()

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
            edits = dict(self._undoable(change))
            verb, _, rest = change.label.partition(": ")
            label = {"Undid": f"Redid: {rest}", "Redid": f"Undid: {rest}"}.get(verb, f"Undid: {change.label}")
            self._apply(label, edits, undoes=id)
            return change, [self.rows[name] for name in edits], len(change.images) - len(edits)

    def last_change(self) -> Change | None:
        """What Undo takes back: the latest change that is still in force for some image."""
        standing = (change for change, stands in self.history.standing() if stands and not change.undoes)
        return next((change for change in standing if next(self._undoable(change), None)), None)

    def _undoable(self, change: Change) -> Iterator[tuple[str, Edit | None]]:
        """The images that are as the change left them, each with its edit from before."""
        named = ((self.file.name_of(written) or "", old, new) for written, old, new in change.edits())
        return ((name, old) for name, old, new in named if name in self.rows and self.rows[name].edit == new != old)

    def _apply(self, label: str, edits: Mapping[str, Edit | None], undoes: str | None = None) -> None:
        edits = {name: edit for name, edit in edits.items() if edit != self.rows[name].edit}
        if not edits:
            return
        self.record.refresh()
        self.record.save_edits(label, {name: (self.rows[name].edit, edit) for name, edit in edits.items()}, undoes)
        written = self._content()
        # With what the user's file held meanwhile, a caption that is typed there later is known to be the later one.
        known = (name for name, edit in edits.items() if not (edit and edit.accepted))
        held = {name: self._texts.get(name, list(self.rows[name].own)) for name in known}
        self.record.add("seen", held, self._place, self.source.edits.stat().st_mtime_ns)
        for name, edit in edits.items():
            self.edits.pop(name, None)
            self.edits.update({name: edit} if edit else {})
            self.rows[name].edit = edit
            self._settle(self.rows[name])
        self._read = written

    def _content(self) -> bytes:
        return self.source.edits.read_bytes() if self.source.edits.exists() else b""

    def _take(self, edits: dict[str, Edit]) -> None:
        gone = self.edits.keys() - edits.keys()
        for name in [*gone, *(name for name, edit in edits.items() if self.edits.get(name) is not edit)]:
            self.rows[name].edit = edits.get(name)
            self._settle(self.rows[name])
        self.edits = edits

    def _settle(self, row: Row) -> None:
        self.counts[row.source] -= 1
        row.settle()
        self.counts[row.source] += 1
        self.version += 1


def _row(item: Item, edit: Edit | None) -> Row:
    """A file's copy of an edit's caption is shown as the edit, so that changing it changes both."""
    corrected = [new for old, new in edit.corrects if old not in item.captions] if edit else []
    copies = [*edit.added, *corrected] if edit and edit.accepted == item.accepted else []
    texts = item.captions and [text for text in dict.fromkeys(item.captions) if text not in copies]
    if item.accepted:
        return Row(item.name, [], "".join(texts), item.context)
    return Row(item.name, texts, "", item.context)
