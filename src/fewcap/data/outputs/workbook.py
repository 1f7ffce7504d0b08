"""Writing Excel's workbooks: the user's own, with its other sheets, formulas and styles, or a new one."""

import io
import re
import warnings
from copy import copy
from typing import Any

from openpyxl import Workbook, load_workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.cell.rich_text import CellRichText

from fewcap.data.outputs.filling import Sheet, Value

_WITHIN_AN_ESCAPE = re.compile(r"(?<=_x)(?=[\dA-Fa-f]{4}_)(?!000[AD]_)")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,10})(\.\d{0,3}[1-9])?")  # which a cell shows as it was written


def as_workbook(sheets: list[Sheet]) -> bytes:
    with warnings.catch_warnings(action="ignore"):  # of extensions that openpyxl leaves out
        book = _users_own(sheets) if sheets[0].layout.sheet else _new(sheets[0])
    for cell in (cell for page in book.worksheets for row in page.iter_rows() for cell in row):
        # Excel takes "_x1024_" for an escaped character, unless it is spread over two runs of text.
        if (
            cell.data_type == "s"
            and isinstance(cell.value, str)
            and len(runs := _WITHIN_AN_ESCAPE.split(cell.value)) > 1
        ):
            cell.value = CellRichText(runs)
    book.save(file := io.BytesIO())
    return file.getvalue()


def _new(sheet: Sheet) -> Any:
    book, has_header = Workbook(), sheet.layout.header is not None
    header: list[list[Value]] = [] if has_header else [list(sheet.names)]
    for number, row in enumerate(header + sheet.rows(), start=1):
        for column, value in enumerate(row):
            is_theirs = column not in (*sheet.read, *sheet.changes.get(number - 2 + has_header, ()))
            if is_theirs and sheet.layout.delimiter and _PLAIN_NUMBER.fullmatch(str(value)):
                value = float(str(value)) if "." in str(value) else int(str(value))
            _put(book.active.cell(number, column + 1), value)
    return book


def _users_own(sheets: list[Sheet]) -> Any:
    book = load_workbook(sheets[0].path, rich_text=True)
    for sheet in sheets:
        page, layout = book[sheet.layout.sheet], sheet.layout
        for area in list(page.merged_cells.ranges):
            if any(column - 1 in sheet.changes.get(row - 1, ()) for row, column in area.cells):
                page.unmerge_cells(area.coord)
        # openpyxl drops formulas' results, without which no program but a spreadsheet could read these columns.
        for row in layout.rows:
            for column in sheet.read:
                if (cell := page.cell(row + 1, column + 1)).data_type == "f":
                    _put(cell, layout.cells[row][column] if column < len(layout.cells[row]) else None)
        for row, cells in sheet.changes.items():
            for column, value in cells.items():
                _put(cell := page.cell(row + 1, column + 1), value)
                if row == layout.header:
                    cell._style = copy(page.cell(row + 1, sheet.captions + 1)._style)
        if layout.header is None:
            page.insert_rows(1)
            for column, name in enumerate(sheet.names, start=1):
                _put(page.cell(1, column), name)
    return book


def _put(cell: Any, value: Value) -> None:
    """Text stays text, whatever it begins with."""
    if isinstance(value, str) and value:
        cell.value = ILLEGAL_CHARACTERS_RE.sub(" ", value.encode(errors="backslashreplace").decode())
        cell.data_type = "s"
    else:
        cell.value = str(value) if isinstance(value, int) and abs(value) >= 10**15 else None if value == "" else value
