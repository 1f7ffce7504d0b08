"""The user's own table, with its empty captions filled and each caption's author beside it."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from fewcap.data.authorship.authors import Author
from fewcap.data.checks.boilerplate import is_boilerplate
from fewcap.data.collection.addresses import is_address
from fewcap.data.collection.items import Item, has_words
from fewcap.data.collection.names import NameIndex
from fewcap.data.formats.entries import Entry, Layout, Table
from fewcap.data.formats.marks import CONFIDENCE, FLAGS, OWN, SOURCE, mark_column, named_for, unguarded
from fewcap.data.formats.tables.cells import as_captions
from fewcap.data.formats.tables.columns import plain
from fewcap.data.formats.tables.rows import trimmed
from fewcap.data.outputs.catalogue import Catalogue, records_of
from fewcap.runtime.progress import counted, log, some

Value = str | int | float | None
Held = dict[str, list[str]]  # by image: its captions that the sheets hold

# A table with one of these columns, by its `plain` name, lists products, and its importer refuses a row without one.
PRODUCT_COLUMNS = re.compile(
    r"(variant|seller|item|product)?sku|(url)?handle|(product|listing|variant)id|asin|gtin|ean|(regular|variant)price"
)


@dataclass
class Sheet:
    """Rows and columns count from 0."""

    layout: Layout  # as the user has it
    names: list[str]  # of the columns, with any that are added
    images: int  # the column that names the images
    captions: int  # the column that is filled
    read: list[int] = field(default_factory=list)  # the columns that fewcap reads
    changes: dict[int, dict[int, Value]] = field(default_factory=lambda: defaultdict(dict))  # by row, then column
    path: Path | None = None
    added: dict[tuple[str, int], int] = field(default_factory=dict)  # the new rows, by image and number among its own

    def rows(self) -> list[list[Value]]:
        rows: list[list[Value]] = [list(row) for row in self.layout.cells]
        for number, cells in self.changes.items():
            rows += [[] for _ in range(number + 1 - len(rows))]
            rows[number] += [""] * (len(self.names) - len(rows[number]))
            for column, value in cells.items():
                rows[number][column] = value
        return rows


def filled_sheets(catalogues: Sequence[Catalogue]) -> tuple[list[Sheet], list[Held]]:
    """Fill each of the caption file's tables, and add missing images to the last. With no table, make a plain one.

    There is a catalogue for each field, and they fill the same sheets in turn.
    """
    if not all(map(_can_fill, catalogues)):
        return [_plain_sheet(catalogues)], [one.texts() for one in catalogues]
    sheets: dict[str | int, Sheet] = {}
    held = [_fill(catalogue, sheets) for catalogue in catalogues]
    return list(sheets.values()), held


def _can_fill(catalogue: Catalogue) -> bool:
    """A metadata file in a subfolder cannot be, since it can name only its own images."""
    tables, in_folder = catalogue.listed.captions.tables, catalogue.listed.captions.sources
    is_one_file = len({table.path for table in tables}) == 1 and all(map(_is_flat, tables))
    return is_one_file and not (in_folder and tables[0].path.parent != catalogue.source.folder)


def _fill(catalogue: Catalogue, sheets: dict[str | int, Sheet]) -> Held:
    tables, folder = catalogue.listed.captions.tables, catalogue.source.folder
    written = (entry.image for table in tables for entry in table.entries if entry)
    names = NameIndex(catalogue.listed.listing.every_image()).find_all(written, folder)
    held = defaultdict[str, list[str]](list)
    fillers = []
    for number, table in enumerate(tables):
        place = (table.layout and table.layout.sheet) or number
        fillers.append(_Filler(table, catalogue, names, held, sheets.get(place)))
        sheets[place] = fillers[-1].sheet
    for filler in fillers:
        filler.keep_peoples()
    for filler in fillers:
        filler.fill_others()
    paths = {text: name for text, name in names.items() if not is_address(text)}
    starts = (text.removesuffix(name) if text.endswith(name) else "" for text, name in paths.items())
    start = min(starts, key=len, default="")  # the folders that the user puts before a name
    key, left_out = _product_column(tables[-1]), []
    for item in catalogue.listed.items:
        rows = [row for row in catalogue.rows(item.name) if row["caption"] not in held.get(item.name, ())]
        rows = [] if any(item.name in filler.skipped for filler in fillers) else rows
        for number, row in enumerate(rows if rows or item.name in held else [{}]):
            if key:
                left_out.append(item.name)
            else:
                fillers[-1].append(start + item.name, number, row, item)
    if (left_out := list(dict.fromkeys(left_out))) and fillers[-1].is_first:
        why = f"since a new row would have no {key}. Give each a row of its own, or export to another format"
        log.warning("The table lacks a row for %s, %s: %s", counted(len(left_out), "image"), why, some(left_out))
    return held


def _product_column(table: Table) -> str | None:
    names = (name for name in table.names if name not in table.choice.images and PRODUCT_COLUMNS.fullmatch(plain(name)))
    return next((name for name in names if any(record.get(name) for record in table.records)), None)


class _Filler:
    def __init__(
        self, table: Table, catalogue: Catalogue, images: Mapping[str, str], held: Held, sheet: Sheet | None
    ) -> None:
        """`images` has the image for each name that the table writes. `held` gathers the captions that are in a row.

        `sheet` is the table as earlier fields have filled it.
        """
        self._table, self._catalogue, self._images, self._held = table, catalogue, images, held
        self._others: list[tuple[int, Entry]] = []  # the rows that hold no caption of a person's
        layout = table.layout or _laid_out(table)
        width = max(len(table.names), *(len(trimmed(map(str, layout.cells[row]))) for row in layout.rows), 0)
        names = sheet.names if sheet else table.names + [""] * (width - len(table.names))
        fields = catalogue.source.columns.among(name for name in table.names if name not in table.choice.ignored)
        self._captions = [names.index(name) for name in fields.captions]
        self._split = names.index(fields.split) if fields.split else None
        self._source, self._confidence, self._flags = _mark_columns(
            table, names, fields.captions, catalogue.source.field
        )
        named, self.is_first = [names.index(name) for name in table.choice.images], not sheet
        self.sheet = sheet or Sheet(layout, names, named[0], self._captions[0], named, path=table.path)
        self.sheet.read += self._captions + ([] if self._split is None else [self._split])
        self._left_blank = _later_rows_of_products(table, layout, catalogue.source.field)
        self.skipped = set[str]()  # the images of those rows
        if layout.header is not None:
            self.sheet.changes[layout.header] = dict(list(enumerate(names))[width:])
        self._end = max(number for number, row in enumerate(layout.cells) if any(row)) + 1

    def keep_peoples(self) -> None:
        """Mark the rows that hold a person's present caption, with any correction."""
        for row, entry, record in zip(self.sheet.layout.rows, self._table.entries, self._table.records, strict=True):
            self.sheet.changes.setdefault(row, {})
            if not entry:
                continue
            name, texts = self._images.get(entry.image, entry.image), _captions_of(entry)
            if name not in self._catalogue.images:
                self._leave(row, name, entry, texts)
            elif kept := self._clean(row, name, record, entry.is_marked):
                self._mark(row, Author.WRITTEN.value)
                self._held[name] += kept
            elif row in self._left_blank:
                self._held.setdefault(name, [])
                self.skipped.add(name)
            else:
                self._others.append((row, entry))

    def fill_others(self) -> None:
        """Give each other row a caption that no row has yet, or else the image's first, or else leave it blank."""
        for row, entry in self._others:
            name = self._images[entry.image]
            rows, held = self._catalogue.rows(name), self._held[name]
            was_removed = entry.author == Author.WRITTEN and _captions_of(entry)
            if wanted := [one for one in rows if one["caption"] not in held] or ([] if was_removed else rows):
                self._put(row, name, wanted[0])
            elif entry.is_marked:
                self._mark(row, None)

    def append(self, image: str, number: int, caption: Mapping[str, Any], item: Item) -> None:
        row = self.sheet.added.setdefault((image, number), self._end + len(self.sheet.added))
        self.sheet.changes[row][self.sheet.images] = image
        self._held.setdefault(item.name, [])
        if self._split is not None:
            self.sheet.changes[row][self._split] = item.split
        if caption:
            self._put(row, item.name, caption)

    def _leave(self, row: int, name: str, entry: Entry, texts: list[str]) -> None:
        """The row's image is not in the collection, so only a rejected draft is taken out."""
        if texts and entry.author != Author.WRITTEN and self._catalogue.record.is_rejected(name, texts[0]):
            self.sheet.changes[row][self._captions[0]] = None
            self._mark(row, None)
        elif texts and entry.author == Author.WRITTEN:
            self._mark(row, Author.WRITTEN.value)

    def _clean(self, row: int, name: str, record: Mapping[str, Any], is_marked: bool) -> list[str]:
        """Apply corrections to the row, and remove all but people's current captions. Return those that stay."""
        found, corrections = self._catalogue.captions.get(name), self._catalogue.corrections.get(name, {})
        peoples, kept = found.texts if found and found.author == Author.WRITTEN else [], list[str]()
        for column in self._captions:
            texts = as_captions(record.get(self.sheet.names[column]), "a cell")
            texts = list(map(unguarded, texts)) if is_marked else texts
            corrected = (corrections.get(text, text) for text in texts)
            now = [text for text in corrected if text in peoples or (text and not _is_caption(text))]
            if now != texts:
                self.sheet.changes[row][column] = _cell(now)
            kept += filter(_is_caption, now)
        return kept

    def _mark(self, row: int, author: str | None) -> None:
        self.sheet.changes[row].update({self._source: author, self._confidence: None, self._flags: None})

    def _put(self, row: int, name: str, caption: Mapping[str, Any]) -> None:
        cells = self.sheet.changes[row]
        cells[self._captions[0]] = caption["caption"]
        cells[self._source], cells[self._confidence] = caption[SOURCE], caption[CONFIDENCE]
        cells[self._flags] = self._catalogue.flags(name)
        self._held[name].append(caption["caption"])


def _captions_of(entry: Entry) -> list[str]:
    return list(filter(_is_caption, entry.captions))


def _is_caption(text: str) -> bool:
    return has_words(text) and not is_boilerplate(text)


def _mark_columns(table: Table, names: list[str], captions: list[str], field: str) -> list[int]:
    """The columns for source, confidence and flags: an earlier export's, or new ones that are added to `names`."""
    marked = next(
        (name for name in captions if mark_column(tuple(table.names), name, SOURCE)), captions[0] if field else ""
    )
    source, confidence, flags = named_for(marked, dict.fromkeys((SOURCE, CONFIDENCE, FLAGS)))
    spelt = {plain(name): name for name in table.names}
    values = {str(record.get(spelt.get(plain(source), "")) or "").strip().lower() for record in table.records}
    is_export = any(entry and entry.is_marked for entry in table.entries) and values <= {"", *Author}
    clashes = plain(OWN + source) in spelt or (
        not is_export and bool({plain(source), plain(confidence)} & spelt.keys())
    )
    wanted = [OWN * clashes + name for name in (source, confidence)]
    wanted.append(OWN * (clashes or plain(OWN + flags) in spelt or (plain(flags) in spelt and not is_export)) + flags)
    names += [name for name in wanted if plain(name) not in spelt]
    return [names.index(spelt.get(plain(name), name)) for name in wanted]


def _later_rows_of_products(table: Table, layout: Layout, field: str) -> set[int]:
    """In Shopify's tables, only a product's first row has its fields. Later rows hold its other images and variants."""
    handle = next((name for name in table.names if plain(name) in ("handle", "urlhandle")), None)
    if not (handle and field) or plain(field).startswith(("image", "variant", "option")):
        return set()
    pairs = zip(layout.rows[1:], pairwise(record.get(handle) for record in table.records), strict=True)
    return {row for row, (before, own) in pairs if own and own == before}


def _is_flat(table: Table) -> bool:
    """Whether every value fits in a cell. A chat, for example, does not."""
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


def _plain_sheet(catalogues: Sequence[Catalogue]) -> Sheet:
    records = list(records_of(catalogues, as_cells=True))
    sheet = Sheet(Layout([list(records[0])], 0, []), list(records[0]), 0, 1)
    sheet.changes.update((row, dict(enumerate(record.values()))) for row, record in enumerate(records, start=1))
    return sheet
