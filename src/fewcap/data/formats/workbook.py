"""Excel's workbooks. Every visible sheet that has the columns is read."""

import io
import re
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.utils import range_boundaries

from fewcap.data.folders import is_image_name
from fewcap.data.formats.choice import NoColumns
from fewcap.data.formats.entries import UNCALCULATED, CaptionFile, Layout
from fewcap.data.formats.table import IMPLIED_HEADER, MAX_TITLE_ROWS, add_rows, find_header, trimmed
from fewcap.data.limits import MAX_CAPTION_BYTES, MAX_CELLS, check_limit
from fewcap.data.problems import Kind
from fewcap.errors import FewcapError

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


def read_workbook(data: bytes, found: CaptionFile) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that openpyxl leaves out
            sheets = dict(_sheets(data))
    except (FewcapError, MemoryError):
        raise
    except Exception as error:  # damaged files make openpyxl raise errors of many kinds
        raise FewcapError(f"it is damaged, has a password, or is not an .xlsx workbook ({error})") from None

    unread = {}
    for title, rows in sheets.items():
        try:
            _, start, header = find_header(found, [rows[:MAX_TITLE_ROWS]])
        except NoColumns as error:
            if any(rows):
                unread[title] = error
            continue
        fields = found.columns.among(header)
        used = [n for n, name in enumerate(header) if name in (*fields.image[:1], *fields.captions, fields.split)]
        placed = [(f"row {n} of the sheet {title!r}", n - 1) for n in range(start + 1, len(rows) + 1) if rows[n - 1]]
        for where, number in placed:
            if any(rows[number][n] == UNCALCULATED for n in used if n < len(rows[number])):
                raise FewcapError(f"{where} has a formula with no saved result; save it from a spreadsheet program")
        try:
            add_rows(found, header, placed, Layout(rows, None if header is IMPLIED_HEADER else start - 1, [], title))
        except NoColumns as error:
            unread[title] = error
    if unread and not found.entries:
        raise next(iter(unread.values()))
    for title in unread:
        if any(is_image_name(cell) for row in sheets[title] for cell in row):
            found.note(Kind.UNREAD, f"the sheet {title!r} names images, but has no header for them and their captions")


def _sheets(data: bytes) -> Iterator[tuple[str, list[list[str]]]]:
    archive = ZipFile(io.BytesIO(data))
    parts = [part for part in archive.infolist() if not part.filename.startswith("xl/media/")]
    check_limit(sum(part.file_size for part in parts), MAX_CAPTION_BYTES, "bytes once unpacked")
    results, formulas = (load_workbook(io.BytesIO(data), read_only=True, data_only=only) for only in (True, False))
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
        yield sheet.title, rows


def _fill_down(rows: list[list[str]], column: int) -> int:
    """Repeat a merged cell in those of its rows that hold something else, and count the cells."""
    for row in filter(None, rows[1:]):
        row += [""] * (column + 1 - len(row))
        row[column] = rows[0][column]
    return len(rows) * (column + 1)


def _text(cell: Any, source: Any) -> str:
    """What the cell shows, as nearly as its value and format tell."""
    value = cell.value
    if value is None:
        return UNCALCULATED if source.data_type == "f" and cell.data_type == "n" else ""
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
