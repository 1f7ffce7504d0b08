"""Adjusting the changes for what only the sheet's XML shows: merged cells, and used cells that have no text."""

from dataclasses import replace

from fewcap.data.outputs.filling import Sheet, Value
from fewcap.data.outputs.workbook.areas import Area
from fewcap.data.outputs.workbook.grid import Changes, Grid, cells_of, is_changed
from fewcap.data.outputs.workbook.package import Element


def text_at(sheet: Sheet, row: int, column: int) -> str:
    cells = sheet.layout.cells
    return cells[row][column] if row < len(cells) and column < len(cells[row]) else ""


def added_columns(sheet: Sheet) -> list[int]:
    if sheet.layout.header is None:
        return [column for column, name in enumerate(sheet.names) if name and column not in sheet.read]
    return [column for column, name in sheet.changes.get(sheet.layout.header, {}).items() if name]


def with_free_columns(grid: Grid, sheet: Sheet) -> Sheet:
    """Move the added columns past any that have no header and hold only pictures, errors or empty results."""
    if not (added := added_columns(sheet)):
        return sheet
    first = min(added)
    rows = (row for number, row in grid.rows().items() if number >= (sheet.layout.header or 0))
    used = {column for row in rows for column, cell in cells_of(row).items() if column >= first and len(cell)}
    gap = 0
    while used.intersection(column + gap for column in added):
        gap += 1
    changes = {
        row: {column + gap * (column >= first): value for column, value in values.items()}
        for row, values in sheet.changes.items()
    }
    return replace(sheet, names=sheet.names[:first] + [""] * gap + sheet.names[first:], changes=changes)


def first_free_row(grid: Grid, start: int) -> int:
    """The first row, at or after `start`, from which the sheet is empty."""
    used = (number for number, row in grid.rows().items() if number >= start and any(map(_shows_something, row)))
    return max(used, default=start - 1) + 1


def real_changes(sheet: Sheet, changes: Changes) -> Changes:
    """The changes that differ from what their cells already show."""
    return {
        row: {column: value for column, value in values.items() if _text(value) != text_at(sheet, row, column)}
        for row, values in changes.items()
    }


def unmerge(grid: Grid, sheet: Sheet, changes: Changes) -> None:
    """Split merged cells whose parts now differ. Each row keeps the text that it had, which joins `changes`."""
    for merges in grid.root.findall("{*}mergeCells"):
        for merge in list(merges):
            if not is_changed(area := Area.of(merge.get("ref")), changes):
                continue
            rows = range(area.top, area.bottom + 1)
            values = {row: changes.get(row, {}).get(area.left, text_at(sheet, row, area.left)) for row in rows}
            if len(set(values.values())) == 1 and not is_changed(area._replace(left=area.left + 1), changes):
                for row in rows[1:]:
                    del changes[row][area.left]
                continue
            merges.remove(merge)
            merges.set("count", str(len(merges)))
            for row in rows[1:]:
                changes.setdefault(row, {})[area.left] = values[row]
        if not len(merges):  # Excel reports an empty list as damage
            grid.root.remove(merges)


def _text(value: Value) -> str:
    return "" if value is None else str(value)


def _shows_something(cell: Element) -> bool:
    """Whether a cell holds a value or a formula. Text cells are left out, because the layout already has them."""
    return len(cell) > 0 and cell.get("t") not in ("s", "str", "inlineStr")
