"""The user's own workbook, patched in only the parts that must change."""

from dataclasses import replace
from pathlib import Path

from fewcap.data.collection.addresses import names_a_file
from fewcap.data.outputs.filling import Sheet
from fewcap.data.outputs.workbook.areas import place_of
from fewcap.data.outputs.workbook.grid import Changes, Grid
from fewcap.data.outputs.workbook.insertion import insert_rows
from fewcap.data.outputs.workbook.package import Element, Package, add_child
from fewcap.data.outputs.workbook.placement import (
    added_columns,
    first_free_row,
    real_changes,
    text_at,
    unmerge,
    with_free_columns,
)
from fewcap.data.outputs.workbook.results import drop_outdated_results
from fewcap.data.outputs.workbook.tables import area_of, grow, sortable_ranges, totals_rows


def own_workbook(path: Path, sheets: list[Sheet]) -> Package:
    package, filled, read = Package(path.read_bytes()), [], set()
    for sheet in sheets:
        grid = Grid(package, sheet.layout.sheet)
        read |= _read_formulas(grid, sheet)
        _fill(grid, with_free_columns(grid, sheet))
        filled.append(grid)
    _erase_unused_strings(package, {position for grid in filled for position in grid.replaced_strings})
    drop_outdated_results(package, filled, read)
    return package


def _read_formulas(grid: Grid, sheet: Sheet) -> set[Element]:
    """The cells with a formula that gives a column's name, an image, a caption or a split."""
    records = set(sheet.layout.rows)
    places = ((cell, *place_of(cell.get("r"))) for cell in (formula.getparent() for formula in grid.formula_elements()))
    return {
        cell for cell, row, column in places if row == sheet.layout.header or (row in records and column in sheet.read)
    }


def _fill(grid: Grid, sheet: Sheet) -> None:
    layout = sheet.layout
    end = max(number for number, row in enumerate(layout.cells) if any(row)) + 1
    changes = real_changes(sheet, {row: values for row, values in sheet.changes.items() if row < end})
    unmerge(grid, sheet, changes)
    grid.write(changes)

    added = [values for row, values in sorted(sheet.changes.items()) if row >= end and values]
    ranges, start = sortable_ranges(grid, sheet), first_free_row(grid, end)
    if ranges:
        # Added rows belong in the table, above its totals and any notes under it.
        below = _row_below_records(sheet, ranges[-1])
        if below < start or totals_rows(ranges[-1]):
            start = below
            if added:
                insert_rows(grid, start, len(added))
    new_rows: Changes = dict(enumerate(added, start))
    unmerge(grid, replace(sheet, layout=replace(layout, cells=[])), new_rows)
    grid.write(new_rows)
    lowest = area_of(ranges[-1]).top if ranges else 0
    for element in ranges:
        grow(grid, sheet, element, start + len(added) - 1 if area_of(element).bottom >= lowest else 0)

    if layout.header is None:
        insert_rows(grid, layout.rows[0], 1)
        grid.write({layout.rows[0]: dict(enumerate(sheet.names))})
    else:
        grid.copy_style(layout.header, sheet.captions, added_columns(sheet))


def _row_below_records(sheet: Sheet, element: Element) -> int:
    """People type records under a table or a filter too, so those count unless a totals row comes between."""
    bottom = area_of(element).bottom
    if totals_rows(element):
        return bottom + 1 - totals_rows(element)
    records = [row for row in sheet.layout.rows if names_a_file(text_at(sheet, row, sheet.images))]
    records = records or [row for row in sheet.layout.rows if any(sheet.changes.get(row, {}).values())]
    return max([bottom, *records]) + 1


def _erase_unused_strings(package: Package, replaced: set[int]) -> None:
    """A draft that was removed from its cell must not stay in the file."""
    for part in package.sheets.values() if replaced else ():
        replaced -= {int(value.text) for value in package.xml(part).iterfind(".//{*}c[@t='s']/{*}v") if value.text}
    for strings in package.related_xml(package.book, "sharedStrings") if replaced else ():
        for position, string in enumerate(strings.iterfind("{*}si")):
            if position in replaced:
                del string[:]
                add_child(string, "t")
