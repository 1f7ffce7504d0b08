"""Excel's workbooks. Every visible sheet that has the columns is read."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils import range_boundaries
from openpyxl.xml.functions import fromstring

from fewcap.data.checks.limits import MAX_CAPTION_BYTES, MAX_CELLS, check_limit
from fewcap.data.checks.problems import Kind
from fewcap.data.collection.folders import is_image_name
from fewcap.data.formats.entries import CaptionFile, Layout
from fewcap.data.formats.tables.choice import NoColumns
from fewcap.data.formats.tables.rows import IMPLIED_HEADER, MAX_TITLE_ROWS, add_rows, find_header, trimmed
from fewcap.runtime.errors import FewcapError

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_UNCALCULATED = "\0"  # stands for a formula with no saved result while a sheet is read; XML cannot hold it


@dataclass(frozen=True)
class _Page:
    """One sheet's text. Rows and columns count from 0."""

    rows: list[list[str]]
    uncalculated: list[tuple[int, int]]  # the row and column of each formula with no saved result, which is "" above
    totals: set[int]  # the rows in which tables show their totals


def read_workbook(data: bytes, found: CaptionFile) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that openpyxl leaves out
            sheets = dict(_sheets(data))
    except (FewcapError, MemoryError):
        raise
    except Exception as error:  # damaged files make openpyxl raise errors of many kinds
        raise FewcapError(f"it is damaged, has a password, or is not an .xlsx workbook ({error})") from None

    unread = {}
    for title, page in sheets.items():
        rows = page.rows
        try:
            _, start, header = find_header(found, [rows[:MAX_TITLE_ROWS]])
        except NoColumns as error:
            if any(rows):
                unread[title] = error
            continue
        fields = found.columns.among(header)
        places = {
            n: f"row {n + 1} of the sheet {title!r}"
            for n in range(start, len(rows))
            if rows[n] and n not in page.totals
        }
        _check_results(page, places, header, [*fields.image[:1], *fields.captions, fields.split, *fields.context])
        try:
            layout = Layout(rows, None if header is IMPLIED_HEADER else start - 1, [], title)
            add_rows(found, header, ((where, number) for number, where in places.items()), layout)
        except NoColumns as error:
            unread[title] = error
        else:  # the images' column may have been chosen by its values
            _check_results(page, places, header, found.tables[-1].choice.images[:1])
    if unread and not found.entries:
        raise next(iter(unread.values()))
    for title in unread:
        if any(is_image_name(cell) for row in sheets[title].rows for cell in row):
            found.note(Kind.UNREAD, f"the sheet {title!r} names images, but has no header for them and their captions")


def _check_results(page: _Page, places: dict[int, str], header: list[str], used: Iterable[str | None]) -> None:
    columns = {column for name in used for column, other in enumerate(header) if other == name}
    for row, column in page.uncalculated:
        if column in columns and row in places:
            raise FewcapError(f"{places[row]} has a formula with no saved result; save it from a spreadsheet program")


def _sheets(data: bytes) -> Iterator[tuple[str, _Page]]:
    archive = ZipFile(io.BytesIO(data))
    parts = [part for part in archive.infolist() if not part.filename.startswith("xl/media/")]
    check_limit(sum(part.file_size for part in parts), MAX_CAPTION_BYTES, "bytes once unpacked")
    results, formulas = (load_workbook(io.BytesIO(data), read_only=True, data_only=only) for only in (True, False))
    if not results.sheetnames:  # openpyxl finds none in that format
        raise FewcapError('it has no sheet, or is a "Strict Open XML" file; save it as an ordinary .xlsx workbook')
    cells = 0
    for sheet, written in zip(results.worksheets, formulas.worksheets, strict=True):
        if sheet.sheet_state != "visible":
            continue
        sheet.reset_dimensions()  # some programs record a wrong size
        written.reset_dimensions()
        rows = []
        for row, sources in zip(sheet.iter_rows(), written.iter_rows(), strict=True):
            check_limit(cells := cells + max(len(row), 10), MAX_CELLS, "cells or more")  # an empty row costs time too
            rows.append(trimmed(map(_text, row, sources)))
        for merged in _MERGED.finditer(archive.read(sheet._worksheet_path)):  # a streamed sheet does not offer them
            column, top, _, bottom = range_boundaries(merged[1].decode())
            if top <= len(rows) and column <= len(rows[top - 1]):
                cells += _fill_down(rows[top - 1 : bottom], column - 1)
                check_limit(cells, MAX_CELLS, "cells or more")
        missing = [
            (n, column) for n, row in enumerate(rows) for column, text in enumerate(row) if text == _UNCALCULATED
        ]
        for number, column in missing:
            rows[number][column] = ""
        yield sheet.title, _Page(rows, missing, _totals_rows(archive, sheet._worksheet_path))


def _totals_rows(archive: ZipFile, sheet: str) -> set[int]:
    links = get_dependents(archive, path) if (path := get_rels_path(sheet)) in archive.namelist() else ()
    tables = (fromstring(archive.read(link.target)) for link in links if link.Type.endswith("/table"))
    return {range_boundaries(table.get("ref"))[3] - 1 for table in tables if int(table.get("totalsRowCount", 0))}


def _fill_down(rows: list[list[str]], column: int) -> int:
    """Copy a merged cell's value into each of its non-empty rows. Return a cell count, for the size limit."""
    for row in filter(None, rows[1:]):
        row += [""] * (column + 1 - len(row))
        row[column] = rows[0][column]
    return len(rows) * (column + 1)


def _text(cell: Any, source: Any) -> str:
    """What the cell shows, as nearly as its value and format tell."""
    value = cell.value
    if value is None:
        return _UNCALCULATED if source.data_type == "f" and cell.data_type == "n" else ""
    if cell.data_type == "e":  # as #N/A, where a look-up found no caption
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | float) and value % 1 == 0:
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    # openpyxl has undone most escapes. Undoing every "_xHHHH_" again would spoil a name such as "tile_x1024_y2048".
    return str(value).replace("_x000D_", "\r").replace("_x000A_", "\n").replace("_x005F_", "_").replace("\r\n", "\n")
