"""The types that every reader produces, and converting a row or a JSON object to an `Entry`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fewcap.data.authorship.authors import Author
from fewcap.data.checks.boilerplate import is_boilerplate
from fewcap.data.checks.problems import Kind, Problem
from fewcap.data.collection.addresses import names_a_file
from fewcap.data.collection.names import NameIndex
from fewcap.data.formats.marks import author_of, confidence_of, marks_for, unguarded
from fewcap.data.formats.tables.cells import as_captions, as_context, as_name, as_split
from fewcap.data.formats.tables.choice import Choice, choose
from fewcap.data.formats.tables.columns import USUAL, Columns, plain
from fewcap.runtime.errors import FewcapError


@dataclass(frozen=True)
class Entry:
    image: str  # as the file writes it
    captions: list[str]  # empty for an undescribed image
    split: str | None = None
    id: str | int | None = None  # COCO's number for the image, which results files use in place of its name
    context: dict[str, str] = field(default_factory=dict)  # the known fields that it has, even if empty
    author: Author = Author.WRITTEN
    file: str = ""  # which of a folder's files it is from
    is_copy: bool = False  # True if an export put it there, from a caption that may have been corrected since
    is_marked: bool = False  # True if its row names an author, as an export's does
    confidence: float | None = None  # of a marked row


@dataclass(frozen=True)
class Layout:
    """Where a table's header and records are in its CSV file or sheet."""

    cells: list[list[str]]  # every row, with any title and empty ones
    header: int | None  # the header's row number, if there is one
    rows: list[int]  # each record's row number
    sheet: str = ""
    delimiter: str = ""
    text: str = ""  # the whole text, if it is a CSV file


@dataclass(frozen=True)
class Table:
    """One table of a caption file, kept so that an export can write it back."""

    path: Path
    names: list[str]
    records: list[Mapping[str, Any]]
    entries: list[Entry | None]  # for each record
    choice: Choice
    layout: Layout | None


@dataclass
class CaptionFile:
    """Everything that was read from a caption file or a folder. A reader fills it in."""

    path: Path
    columns: Columns = USUAL
    index: NameIndex | None = None  # of the images, where those are known
    entries: list[Entry] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    complete: bool = False  # True if images that it does not list are no part of the collection
    sources: set[str] = field(default_factory=set)  # those of a folder's files that were read
    titles: bool = False  # True to read a title column, since the file has turned out to have no caption column
    _unread: set[str] = field(default_factory=set)

    def add_all(
        self, placed: list[tuple[str, Any]], names: list[str] | None = None, layout: Layout | None = None
    ) -> None:
        """Add a table's rows or JSON objects, each with its place. Some must have the fields that are needed."""
        for where, record in placed:
            if not isinstance(record, Mapping):
                raise FewcapError(f'{where} is not an object, as {{"image": "a.jpg", "caption": "A dog."}} is')
        records = [record for _, record in placed]
        if names := names or list(dict.fromkeys(name for record in records for name in record)):
            choice = choose([dict.fromkeys(names), *records], self.columns, self.index, self.titles)
            entries = [self._entry(record, where, choice) for where, record in placed]
            self.entries += filter(None, entries)
            self.tables.append(Table(self.path, names, records, entries, choice, layout))

    def note(self, kind: Kind, reason: str) -> None:
        self.problems.append(Problem(kind, str(self.path), reason))

    def _entry(self, record: Mapping[str, Any], where: str, choice: Choice) -> Entry | None:
        fields = self.columns.among(name for name in record if name not in choice.ignored)
        captions = [text for name in fields.captions for text in as_captions(record[name], where)]
        if author := author_of(marks := marks_for(record, fields.captions)):
            captions = list(map(unguarded, captions))
        for name in fields.unread:
            if name not in self._unread and _has_other_text(record[name], captions):
                self._unread.add(name)
                self.note(Kind.UNREAD, f"it has text under {name!r} too; to read that, give --caption-column")
        if not (image := image_name(record, choice.images, where)):
            if captions:
                self.note(Kind.NO_IMAGE, f"{where} has a caption, but names no image")
            return None
        number = next((record[name] for name in fields.image if plain(name) in ("imageid", "cocoid")), None)
        split = as_split(record[fields.split], where) if fields.split else None
        number = number if type(number) in (str, int) else None
        context = context_of(record, self.columns)
        if not author:
            return Entry(image, captions, split, number, context)
        return Entry(image, captions, split, number, context, author, is_marked=True, confidence=confidence_of(marks))


def image_name(record: Mapping[str, Any], columns: list[str], where: str) -> str:
    """The first of these columns' values that is a file name, or else the first value."""
    values = [record[name] for name in columns if name in record]
    for value in values:
        with suppress(FewcapError):
            if names_a_file(name := as_name(value, where)):
                return name
    return as_name(values[0] if values else None, where)


def context_of(record: Mapping[str, Any], columns: Columns) -> dict[str, str]:
    """The known fields that the record has, by the names that were asked for."""
    named = zip(columns.context, columns.among(record).context, strict=True)
    return {wanted: as_context(record[name]) for wanted, name in named if name}


def _has_other_text(value: Any, captions: list[str]) -> bool:
    try:
        return any(text not in captions and not is_boilerplate(text) for text in as_captions(value, ""))
    except FewcapError:
        return bool(value)
