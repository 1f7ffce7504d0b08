"""The records of the collections that some images are in, for a command that takes any files and folders."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from fewcap.data.authorship.authors import Author
from fewcap.data.authorship.changes import Changes
from fewcap.data.authorship.drafts import GIVEN, Draft
from fewcap.data.authorship.edits import edits_file, field_edits
from fewcap.data.authorship.record import Record

T = TypeVar("T")


class Records:
    def __init__(self, images: Mapping[str, Path], folders: list[Path], edits: Path | None, field: str = "") -> None:
        """`folders` has those that the images are in. Each may be a part of a collection in a folder above it."""
        self._images, self._records = images, {folder: _record_for(folder, edits, field) for folder in folders}
        self.for_field: Callable[[str], Records] = cache(partial(Records, images, folders, edits))

    def of(self, name: str) -> tuple[Record, str]:
        """The image's record, and its name there."""
        path = self._images[name]
        folder = next(folder for folder in self._records if path.is_relative_to(folder))
        return self._records[folder], path.relative_to(folder).as_posix()

    def rejected(self, name: str) -> list[str]:
        record, known_as = self.of(name)
        return sorted(record.rejected(known_as))

    def allowed(self, name: str, draft: Draft) -> Draft:
        if draft.fields:
            return Draft.of_fields({key: self.for_field(key).allowed(name, one) for key, one in draft.fields.items()})
        record, known_as = self.of(name)
        return record.allowed(known_as, draft)

    def add_drafts(self, drafts: Mapping[str, Draft]) -> None:
        """A folder that has no record is not given one."""
        if fields := next((draft.fields for draft in drafts.values()), None):
            for key in fields:
                cells = ((name, draft.fields[key]) for name, draft in drafts.items())
                self.for_field(key).add_drafts({name: one for name, one in cells if one.written_by != GIVEN})
            return
        for record, found in self._by_record(drafts).items():
            if record.exists:
                record.add_drafts(found)

    def add_sidecars(self, lines: Mapping[str, tuple[list[str], Author]], folder: Path) -> None:
        for record, found in self._by_record(lines).items():
            record.add_sidecars(found, ".txt", folder.resolve() == record.folder)

    def _by_record(self, values: Mapping[str, T]) -> dict[Record, dict[str, T]]:
        found: dict[Record, dict[str, T]] = defaultdict(dict)
        for name, value in values.items():
            record, known_as = self.of(name)
            found[record][known_as] = value
        return found


def _record_for(folder: Path, edits: Path | None, field: str) -> Record:
    files = [edits] if edits else [edits_file(home) for home in (folder.resolve(), *folder.resolve().parents)]
    files = [field_edits(file, field) for file in files]
    records = (Record(file, folder) for file in files)
    record = next((record for record in records if record.exists), None) or Record(files[0], folder)
    Changes(record, with_edits=False).read_audits()
    return record
