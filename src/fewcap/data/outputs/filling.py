"""The user's own table, with its empty captions filled and each caption's author beside it."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fewcap.data.addresses import is_address
from fewcap.data.authors import Author
from fewcap.data.boilerplate import is_boilerplate
from fewcap.data.formats.cells import as_captions
from fewcap.data.formats.columns import plain
from fewcap.data.formats.entries import Entry, Layout, Table
from fewcap.data.formats.marks import CONFIDENCE, FLAGS, OWN, SOURCE, author_of, unguarded
from fewcap.data.formats.table import trimmed
from fewcap.data.items import Item, has_words
from fewcap.data.names import NameIndex
from fewcap.data.outputs.catalogue import Catalogue

Value = str | int | float | None


@dataclass
class Sheet:
    """Rows and columns count from 0."""

    layout: Layout  # as the user has it
    names: list[str]  # of the columns, with any that are added
    images: int  # the column that names them
    captions: int  # and that which is filled
    read: list[int] = field(default_factory=list)  # the columns that fewcap reads
    changes: dict[int, dict[int, Value]] = field(default_factory=lambda: defaultdict(dict))  # by row, then column
    path: Path | None = None

    def rows(self) -> list[list[Value]]:
        rows: list[list[Value]] = [list(row) for row in self.layout.cells]
        for number, cells in self.changes.items():
            rows += [[] for _ in range(number + 1 - len(rows))]
            rows[number] += [""] * (len(self.names) - len(rows[number]))
            for column, value in cells.items():
                rows[number][column] = value
        return rows


def filled_sheets(catalogue: Catalogue) -> list[Sheet]:
    """One for each of the caption file's tables. What they lack is added below the last. With no table, a plain one."""
    tables, folder = catalogue.listed.captions.tables, catalogue.source.folder
    if len({table.path for table in tables}) != 1 or not all(map(_is_flat, tables)):
        return [_plain_sheet(catalogue)]
    home = tables[0].path.parent.relative_to(folder).as_posix() if catalogue.listed.captions.sources else "."
    if home != ".":  # a metadata file in a subfolder can name only its own images
        return [_plain_sheet(catalogue)]
    written = (entry.image for table in tables for entry in table.entries if entry)
    names = NameIndex(catalogue.listed.listing.every_image()).find_all(written, folder)
    fillers, said = [_Filler(table, catalogue) for table in tables], defaultdict[str, set[str]](set)
    for filler in fillers:
        filler.fill(names, said)
    paths = {text: name for text, name in names.items() if not is_address(text)}
    starts = (text.removesuffix(name) if text.endswith(name) else "" for text, name in paths.items())
    start = min(starts, key=len, default="")  # the folders that the user puts before a name
    for item in catalogue.listed.items:
        rows = [row for row in catalogue.rows(item.name) if row["caption"] not in said.get(item.name, ())]
        for row in rows if rows or item.name in said else [{}]:
            fillers[-1].append(start + item.name, row, item)
    return [filler.sheet for filler in fillers]


class _Filler:
    def __init__(self, table: Table, catalogue: Catalogue) -> None:
        self._table, self._catalogue = table, catalogue
        layout = table.layout or _laid_out(table)
        width = max(len(table.names), *(len(trimmed(map(str, layout.cells[row]))) for row in layout.rows), 0)
        names = table.names + [""] * (width - len(table.names))
        fields = catalogue.source.columns.among(name for name in table.names if name not in table.choice.ignored)
        self._captions = [names.index(name) for name in fields.captions]
        self._split = names.index(fields.split) if fields.split else None
        self._source, self._confidence, self._flags = _mark_columns(table, names)
        images = [names.index(name) for name in table.choice.images]
        self.sheet = Sheet(layout, names, images[0], self._captions[0], [*images, *self._captions], path=table.path)
        self.sheet.read += [] if self._split is None else [self._split]
        if layout.header is not None:
            self.sheet.changes[layout.header] = dict(list(enumerate(names))[width:])
        self._end = max(number for number, row in enumerate(layout.cells) if any(row)) + 1

    def fill(self, names: Mapping[str, str], said: dict[str, set[str]]) -> None:
        """`said` gathers each image's captions that are in a row."""
        for row, entry, record in zip(self.sheet.layout.rows, self._table.entries, self._table.records, strict=True):
            name, own = names.get(entry.image, "") if entry else "", _captions_of(entry)
            found, cells = self._catalogue.captions.get(name), self.sheet.changes[row]
            if entry and own and (entry.author == Author.WRITTEN or not found):
                cells[self._source] = entry.author.value
                if entry.author == Author.WRITTEN:
                    cells[self._confidence] = cells[self._flags] = None
                corrections = self._catalogue.corrections.get(name, {})
                self._correct(row, record, corrections)
                said[name].update(corrections.get(text, text) for text in own)
            elif found:
                self._put(row, name, self._catalogue.rows(name)[0])
                said[name].add(found.texts[0])
            else:
                said.setdefault(name, set())

    def append(self, image: str, caption: Mapping[str, Any], item: Item) -> None:
        self.sheet.changes[self._end][self.sheet.images] = image
        if self._split is not None:
            self.sheet.changes[self._end][self._split] = item.split
        if caption:
            self._put(self._end, item.name, caption)
        self._end += 1

    def _correct(self, row: int, record: Mapping[str, Any], corrections: Mapping[str, str]) -> None:
        for column in self._captions if corrections else ():
            texts = as_captions(record.get(self.sheet.names[column]), "a cell")
            texts = list(map(unguarded, texts)) if author_of(record) else texts
            if corrections.keys() & texts:
                self.sheet.changes[row][column] = _cell([new for text in texts if (new := corrections.get(text, text))])

    def _put(self, row: int, name: str, caption: Mapping[str, Any]) -> None:
        cells = self.sheet.changes[row]
        cells[self._captions[0]] = caption["caption"]
        cells[self._source], cells[self._confidence] = caption[SOURCE], caption[CONFIDENCE]
        cells[self._flags] = self._catalogue.flags(name)


def _captions_of(entry: Entry | None) -> list[str]:
    return [text for text in entry.captions if has_words(text) and not is_boilerplate(text)] if entry else []


def _mark_columns(table: Table, names: list[str]) -> list[int]:
    """An earlier export's are used again. Otherwise they join `names`, and leave any of the user's own alone."""
    spelt = {plain(name): name for name in table.names}
    values = {str(record.get(spelt[SOURCE]) or "").strip().lower() for record in table.records if SOURCE in spelt}
    is_export = any(map(author_of, table.records)) and values <= {"", *Author}
    clashes = plain(OWN + SOURCE) in spelt or (not is_export and bool({SOURCE, CONFIDENCE} & spelt.keys()))
    wanted = [OWN * clashes + name for name in (SOURCE, CONFIDENCE)]
    wanted.append(OWN * (clashes or plain(OWN + FLAGS) in spelt or (FLAGS in spelt and not is_export)) + FLAGS)
    names += [name for name in wanted if plain(name) not in spelt]
    return [names.index(spelt.get(plain(name), name)) for name in wanted]


def _is_flat(table: Table) -> bool:
    """Whether each value fits a cell, as a chat does not."""
    values = (value for record in table.records for value in record.values())
    nested = (part for value in values for part in (value if isinstance(value, list) else [value]))
    return bool(table.layout) or not any(isinstance(part, Mapping | list) for part in nested)


def _laid_out(table: Table) -> Layout:
    """Records of JSON or Parquet, as rows."""
    cells = [table.names, *([_cell(record.get(name)) for name in table.names] for record in table.records)]
    return Layout(cells, 0, list(range(1, len(cells))))


def _cell(value: Any) -> Any:
    if isinstance(value, list) and len(value) > 1:
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, list):
        return _cell(value[0]) if value else ""
    return "" if value is None or value != value else value if type(value) in (int, float) else str(value)


def _plain_sheet(catalogue: Catalogue) -> Sheet:
    details = "copied_from", "unsure_words"
    records = [
        {key: value for key, value in record.items() if key not in details} | {FLAGS: catalogue.flags(record["image"])}
        for record in catalogue.records()
    ]
    sheet = Sheet(Layout([list(records[0])], 0, []), list(records[0]), 0, 1)
    sheet.changes.update((row, dict(enumerate(record.values()))) for row, record in enumerate(records, start=1))
    return sheet
