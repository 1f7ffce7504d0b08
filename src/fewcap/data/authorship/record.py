"""What a collection remembers, beside its edits file. It outlives every run.

Each line of the file states some facts of one kind, by image:

- `drafts`: a draft that was handed out, with its confidence. The line's place is the run that wrote it.
- `sidecars`: the texts that were written into a sidecar or an image, and their author.
- `rejected`: whether the file at the line's place rejects a draft.
- `replaced`: whether a person's text, or an accepted one, has since been changed or removed.
- `exported` and `seen`: the people's texts that the file or folder at the line's place held. With them a later reading
  can tell what a person has changed there.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_data_path

from fewcap.data.authorship.authors import AttributedCaption, Author
from fewcap.data.authorship.drafts import Draft
from fewcap.data.authorship.edits import Edit, EditsFile, companion
from fewcap.data.authorship.history import History
from fewcap.data.authorship.journal import Journal
from fewcap.data.authorship.present import one_line, wording
from fewcap.data.authorship.sidecar_notes import SidecarNotes

FORMAT_VERSION = 1

EditChanges = Mapping[str, tuple[Edit | None, Edit | None]]  # by image: its edit before, and after


class Record:
    def __init__(self, edits: Path, folder: Path) -> None:
        """Where this user may not write beside the edits, new facts go into a file in the user's own data folder."""
        self.edits, self.history, self.folder = EditsFile(edits, folder), History(edits), folder.resolve()
        self._notes, shared = SidecarNotes(), companion(edits, "record")
        private = user_data_path("fewcap") / "records" / hashlib.sha256(os.fsencode(shared)).hexdigest()[:32]
        self._home, self._journals = shared.parent, [Journal(path, FORMAT_VERSION, edits) for path in (shared, private)]
        self.runs: dict[Path, None] = {}  # in the order in which they were first opened
        self.drafts: dict[str, list[tuple[str, float]]] = {}
        self.rejections: dict[str, set[tuple[Path, str]]] = {}  # each with the file that rejects it
        self.replaced: dict[str, set[str]] = {}
        self.exports: set[Path | None] = set()
        self.seen: dict[Path | None, dict[str, list[str]]] = defaultdict(dict)
        self.edited_at: dict[tuple[Path | None, str], int | None] = {}  # when the page, showing that place, saved
        self.written: dict[str, set[str]] = {}  # all of people's texts that were ever exported or seen
        self.latest: dict[str, list[str]] = {}  # those that were last written to an export, or changed in one
        self.beside: set[tuple[str, str]] = set()  # each image and kind of file that was written in the image folder
        self._sidecars: dict[str, dict[str, Author]] = {}
        self.refresh()

    @property
    def exists(self) -> bool:
        return any(journal.path.exists() for journal in self._journals)

    @property
    def is_writable(self) -> bool:
        """Whether edits can be saved."""
        return os.access(self._home, os.W_OK)

    def refresh(self) -> None:
        """Read what other processes have added."""
        for journal in self._journals:
            journal.has_shrunk()
            for line in journal.new_lines():
                images = self._renamed(line["folder"], line["images"])
                self.learn(line["kind"], images, line["place"] and self._path(line["place"]), line.get("time"))

    def rejected(self, name: str) -> Collection[str]:
        """The `wording` of each draft of this image that a person has rejected."""
        return {wording(text) for _, text in self.rejections[name]} if name in self.rejections else ()

    def is_rejected(self, name: str, text: str) -> bool:
        return name in self.rejections and wording(text) in self.rejected(name)

    def allowed(self, name: str, draft: Draft) -> Draft:
        """The draft, or its next best alternative if a person has rejected it."""
        return draft.unless(lambda text: self.is_rejected(name, text)) if self.rejections.get(name) else draft

    def sidecar_author(self, name: str, line: str) -> Author | None:
        """For a line of a text sidecar that has lost its folder's marks. None unless it is a model's words."""
        author = self._sidecars.get(name, {}).get(line) or self._notes.author_of(self.folder / name, line)
        return None if author == Author.WRITTEN else author

    def has_sidecar(self, name: str) -> bool:
        return name in self._sidecars

    def is_withdrawn(self, name: str, text: str, author: Author) -> bool:
        """Whether a person has changed, removed or rejected a text since fewcap wrote it."""
        is_replaced = author != Author.MODEL and one_line(text) in map(one_line, self.replaced.get(name, ()))
        return is_replaced or (author != Author.WRITTEN and self.is_rejected(name, text))

    def may_replace(self, name: str, text: str, author: Author, new: AttributedCaption | None) -> bool:
        """Whether an export may overwrite or remove a text that fewcap wrote. A draft never displaces a better one."""
        if author == Author.MODEL or self.is_withdrawn(name, text, author):
            return True
        return new is not None and list(Author).index(new.author) <= list(Author).index(author)

    def add_drafts(self, drafts: Mapping[str, Draft], run: Path | None = None) -> None:
        pairs = ((name, (draft.caption, draft.confidence)) for name, draft in drafts.items())
        new = {name: pair for name, pair in pairs if pair[0] and pair not in self.drafts.get(name, ())}
        if new or (run and run.resolve() not in self.runs):
            self._write("drafts", new, run)

    def add_sidecars(self, lines: Mapping[str, tuple[list[str], Author]], kind: str, is_beside: bool) -> None:
        """`kind` is ".txt", ".xmp" or `IMAGE`. With `is_beside`, they were written in the image folder itself."""
        each, kinds = [(name, text, by) for name, (texts, by) in lines.items() for text in texts], [kind] * is_beside
        new = {name for name, text, author in each if self._sidecars.get(name, {}).get(text) != author}
        new.update(name for name in lines if is_beside and (name, kind) not in self.beside)
        if self.exists:
            self.add("sidecars", {name: (*lines[name], kinds) for name in sorted(new)})
        self._notes.add((self.folder / name, text, author) for name, text, author in each)

    def add_export(self, place: Path | None, captions: Mapping[str, AttributedCaption]) -> None:
        """The file or folder now holds these captions. A download has no place."""
        texts = {name: one.texts for name, one in captions.items() if one.author == Author.WRITTEN}
        before = self.seen.get(place.resolve(), {}) if place else {}
        new: dict[str, list[str]] = {
            name: [] for name in before if name not in texts and place and place.is_file()
        } | texts
        self._write("exported", {name: now for name, now in new.items() if before.get(name) != now}, place)
        accepted = {name: Draft(one.texts[0], 1.0) for name, one in captions.items() if one.author == Author.ACCEPTED}
        self.add_drafts(accepted)

    def add(self, kind: str, images: Mapping[str, Any], place: Path | None = None, time: int | None = None) -> None:
        if images:
            self._write(kind, images, place, time)

    def save_edits(self, label: str, changes: EditChanges, undoes: str | None = None) -> None:
        """Write them into the edits and the history. The caller holds the edits' lock."""
        with self.history.recording(label, {self.edits.written_as(n): pair for n, pair in changes.items()}, undoes):
            self.edits.write({name: new for name, (_, new) in changes.items()})
        self.add("replaced", self.replacements(changes))

    def replacements(self, changes: EditChanges) -> dict[str, dict[str, bool]]:
        """The `replaced` facts that these changes make."""
        facts = {}
        for name, (old, new) in changes.items():
            now = new.texts if new else []
            gone = {text: True for text in (old.texts if old else ()) if text not in now}
            if found := gone | {text: False for text in now if text in self.replaced.get(name, ())}:
                facts[name] = found
        return facts

    def learn(self, kind: str, images: Mapping[str, Any], place: Path | None = None, time: int | None = None) -> None:
        """Take in facts, without writing them down."""
        if kind == "drafts":
            self.runs.update({place: None} if place else {})
            for name, (text, confidence) in images.items():
                self.drafts.setdefault(name, []).append((text, confidence))
        elif kind == "sidecars":
            for name, (texts, author, kinds) in images.items():
                self.beside.update((name, one) for one in kinds)
                self._sidecars.setdefault(name, {}).update(dict.fromkeys(texts, Author(author)))
        elif kind in ("rejected", "replaced"):
            known: dict[str, set[Any]] = self.rejections if kind == "rejected" else self.replaced
            for name, states in images.items():
                for text, holds in states.items():
                    facts = known.setdefault(name, set())
                    (facts.add if holds else facts.discard)((place, text) if kind == "rejected" else text)
        else:
            self.exports.update([place] if kind == "exported" else ())
            for name, texts in images.items():
                self.seen[place][name], self.edited_at[place, name] = texts, time
                self.written.setdefault(name, set()).update(texts)
            self.latest.update({} if time else images)

    def _write(self, kind: str, images: Mapping[str, Any], place: Path | None, time: int | None = None) -> None:
        shared, private = self._journals
        may_share = self.is_writable and (os.access(shared.path, os.W_OK) or not shared.path.exists())
        journal = shared if may_share else private
        journal.path.parent.mkdir(parents=True, exist_ok=True)
        line = {"kind": kind, "folder": self._name(self.folder), "place": place and self._name(place), "images": images}
        with FileLock(f"{journal.path}.lock"), journal.adding(line | ({"time": time} if time else {})):
            pass
        self.refresh()

    def _name(self, path: Path) -> str:
        """Paths are relative to the record's folder, so that all can move together."""
        same_drive = path.resolve().anchor == self._home.anchor
        return Path(os.path.relpath(path.resolve(), self._home)).as_posix() if same_drive else str(path.resolve())

    def _path(self, name: str) -> Path:
        return Path(os.path.normpath(self._home / name))

    def _renamed(self, folder: str, images: dict[str, Any]) -> dict[str, Any]:
        """One edits file can serve several folders. A folder that is no longer there has moved here."""
        if (theirs := self._path(folder)) == self.folder or not theirs.exists():
            return images
        paths = ((theirs / name, value) for name, value in images.items())
        return {path.relative_to(self.folder).as_posix(): v for path, v in paths if path.is_relative_to(self.folder)}
