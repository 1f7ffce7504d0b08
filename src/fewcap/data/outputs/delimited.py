"""Writing CSV and TSV files, with our cells escaped so that a spreadsheet does not run them as formulas."""

import codecs
import re
from collections.abc import Iterable

from fewcap.data.formats.marks import FORMULA, spreadsheet_name, spreadsheet_text
from fewcap.data.formats.tables.delimited import DELIMITERS
from fewcap.data.formats.text import is_utf8
from fewcap.data.outputs.filling import Sheet, Value

# Also where a program that split at another separator would find a formula.
_NEEDS_QUOTES = re.compile(rf'["\r\n]|^ |[{DELIMITERS}](?:{FORMULA.pattern})')
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")


def as_delimited(sheets: list[Sheet], suffix: str) -> bytes:
    """Write with the user's separator and line endings. Several sheets are stacked, under all their columns."""
    layout, path = sheets[0].layout, sheets[0].path
    delimiter = "\t" if suffix == ".tsv" else layout.delimiter or ","
    ending = "\n" if layout.text and "\r" not in layout.text.partition("\n")[0] else "\r\n"
    tables = [_guarded(sheet) for sheet in sheets]
    rows = tables[0] if len(sheets) == 1 else _stacked(sheets, tables)
    if len(sheets) == 1 and layout.header is None:
        rows = [list(sheets[0].names), *rows]
    lines = [_line(row, delimiter) for row in rows]
    if layout.delimiter == delimiter:  # a title, or Excel's "sep=", is no row of cells
        lines[: layout.header or 0] = re.split(r"\r\n|\r|\n", layout.text, maxsplit=layout.header or 1)[
            : layout.header or 0
        ]
    text = "".join(line + ending for line in lines)
    source = path.read_bytes() if path and layout.text else b""
    goes_bare = is_utf8(source) and not source.isascii()  # Excel needs a BOM, but the user's file has none
    marked = source.startswith(codecs.BOM_UTF8) or not (text.isascii() or goes_bare)
    return text.encode("utf-8-sig" if marked else "utf-8", "backslashreplace")


def _guarded(sheet: Sheet) -> list[list[Value]]:
    """The rows, with formula-like text escaped. Cells that came from the user's CSV file stay as they are."""
    rows = sheet.rows()
    for number, row in enumerate(rows):
        for column in sheet.changes.get(number, ()) if sheet.layout.delimiter else range(len(row)):
            is_ours = column in sheet.changes.get(number, ())
            if isinstance(text := row[column], str) and (is_ours or not _NUMBER.fullmatch(text)):
                guard = spreadsheet_name if column == sheet.images else spreadsheet_text
                row[column] = guard(text)
    return rows


def _stacked(sheets: list[Sheet], tables: list[list[list[Value]]]) -> list[list[Value]]:
    """Join sheets into one table. Image and caption columns go under the first sheet's, whatever their names."""
    first, records = sheets[0], []
    for sheet, rows in zip(sheets, tables, strict=True):
        roles = {sheet.images: first.names[first.images], sheet.captions: first.names[first.captions]}
        names = [roles.get(column, name) for column, name in enumerate(sheet.names)]
        start = 0 if sheet.layout.header is None else sheet.layout.header + 1
        records += [dict(zip(names, row, strict=False)) for row in rows[start:] if any(row)]
    header = list(dict.fromkeys([*first.names, *(name for record in records for name in record)]))
    return [list(map(spreadsheet_text, header)), *([record.get(name) for name in header] for record in records)]


def _line(row: Iterable[Value], delimiter: str) -> str:
    cells = ("" if value is None else str(value) for value in row)
    return delimiter.join(_quoted(cell) if delimiter in cell or _NEEDS_QUOTES.search(cell) else cell for cell in cells)


def _quoted(cell: str) -> str:
    return '"{}"'.format(cell.replace('"', '""'))
