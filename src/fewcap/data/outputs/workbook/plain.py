"""A new workbook that holds only the tables' values."""

import io
import re

from openpyxl import Workbook

from fewcap.data.outputs.filling import Sheet, Value
from fewcap.data.outputs.workbook.grid import Grid
from fewcap.data.outputs.workbook.package import Package

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,10})(\.\d{0,3}[1-9])?")  # which a cell shows as it was written


def plain_workbook(sheets: list[Sheet]) -> Package:
    book = Workbook()
    book.remove(book.active)
    for sheet in sheets:
        book.create_sheet(sheet.layout.sheet or None)
    book.save(file := io.BytesIO())
    package = Package(file.getvalue())
    for title, sheet in zip(package.sheets, sheets, strict=True):
        Grid(package, title).write({number: dict(enumerate(row)) for number, row in enumerate(_rows(sheet))})
    return package


def _rows(sheet: Sheet) -> list[list[Value]]:
    """The user's numbers were read as text, and become numbers again."""
    rows, layout = sheet.rows(), sheet.layout
    for number, row in enumerate(rows if layout.delimiter or layout.sheet else ()):
        for column, text in enumerate(map(str, row)):
            if _PLAIN_NUMBER.fullmatch(text) and column not in (*sheet.read, *sheet.changes.get(number, ())):
                row[column] = float(text) if "." in text else int(text)
    return [list(sheet.names), *rows] if layout.header is None else rows
