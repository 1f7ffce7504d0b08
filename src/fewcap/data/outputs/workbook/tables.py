"""Growing a sheet's tables and filters, so that a sort keeps each caption with its image and its source."""

import itertools
import re

from openpyxl.utils import absolute_coordinate

from fewcap.data.formats.marks import CONFIDENCE, FLAGS, OWN, SOURCE
from fewcap.data.formats.tables.columns import plain
from fewcap.data.outputs.filling import Sheet
from fewcap.data.outputs.workbook.areas import Area
from fewcap.data.outputs.workbook.grid import Grid
from fewcap.data.outputs.workbook.insertion import pivot_tables
from fewcap.data.outputs.workbook.package import Element, add_child
from fewcap.data.outputs.workbook.placement import text_at
from fewcap.runtime.errors import CannotKeep

_MARKS = {plain(prefix + name) for prefix in ("", OWN) for name in (SOURCE, CONFIDENCE, FLAGS)}
_FILTER_NAMES = ("_FilterDatabase", ".wvu.FilterData")  # the hidden names that repeat a filter's range


def sortable_ranges(grid: Grid, sheet: Sheet) -> list[Element]:
    """The tables and filters that cover the images' or the captions' column, from the top down."""
    first = sheet.layout.rows[0] if sheet.layout.header is None else sheet.layout.header
    last = max(sheet.layout.rows, default=first)
    columns = [Area(first, column, last, column) for column in (sheet.images, sheet.captions)]
    ranges = [*grid.package.related_xml(grid.part, "/table"), *grid.root.iterfind(".//{*}autoFilter[@ref]")]
    return sorted((found for found in ranges if any(map(area_of(found).overlaps, columns))), key=area_of)


def area_of(element: Element) -> Area:
    return Area.of(element.get("ref"))


def totals_rows(element: Element) -> int:
    return int(element.get("totalsRowCount", 0))


def grow(grid: Grid, sheet: Sheet, element: Element, last_row: int) -> None:
    """Extend a table or a filter to cover the caption columns and fewcap's added columns, down to `last_row`."""
    old, marks = area_of(element), [column for column, name in enumerate(sheet.names) if plain(name) in _MARKS]
    new = old.grown(last_row + totals_rows(element), max(sheet.images, sheet.captions, *marks))
    if new == old:
        return
    if element.tag.endswith("table"):
        _check_room(grid, element, new)
        _add_columns(grid, sheet, element, new)
    else:
        _grow_filter_names(grid, old, new)
    element.set("ref", str(new))
    for inner in [*element.iter("{*}autoFilter", "{*}sortState"), *grid.root.iterfind("{*}sortState")]:
        if area_of(inner).overlaps(old):
            inner.set("ref", str(area_of(inner).grown(new.bottom - totals_rows(element), new.right)))


def _check_room(grid: Grid, table: Element, new: Area) -> None:
    """Refuse to grow a table over another object, which Excel would report as damage."""
    subject = f"the table {table.get('displayName')!r} must grow to {new}"
    if table.get("tableType", "worksheet") != "worksheet":
        raise CannotKeep(f"{subject}, but it is filled from an outside data source")
    others = [other for other in grid.package.related_xml(grid.part, "/table") if other is not table]
    obstacles = {
        "another table": map(area_of, others),
        "a filter": map(area_of, grid.root.iterfind("{*}autoFilter[@ref]")),
        "merged cells": map(area_of, grid.root.iterfind("{*}mergeCells/{*}mergeCell")),
        "an array formula": grid.arrays(),
        "a pivot table": pivot_tables(grid),
    }
    for kind, areas in obstacles.items():
        for area in areas:
            if area.overlaps(new) and not area.overlaps(area_of(table)):
                raise CannotKeep(f"{subject}, which would overlap {kind} in {area}")


def _add_columns(grid: Grid, sheet: Sheet, table: Element, new: Area) -> None:
    """Each column needs a name of its own, and its header cell must hold that name as text."""
    columns, has_header = table.find("{*}tableColumns"), table.get("headerRowCount") != "0"
    taken, names = {column.get("name").casefold() for column in columns}, {}
    for column in range(area_of(table).right + 1, new.right + 1):
        wanted = (has_header and text_at(sheet, new.top, column)) or sheet.names[column] or "Column"
        options = itertools.chain([wanted], (f"{wanted}{number}" for number in itertools.count(2)))
        names[column] = name = next(option for option in options if option.casefold() not in taken)
        taken.add(name.casefold())
        escaped = re.sub(r"[\t\n\r]|_(?=x[\dA-Fa-f]{4}_)", lambda match: f"_x{ord(match[0]):04x}_", name)
        add_child(columns, "tableColumn", id=str(max(int(other.get("id")) for other in columns) + 1), name=escaped)
    columns.set("count", str(len(columns)))
    if has_header:
        grid.write({new.top: dict(names)})


def _grow_filter_names(grid: Grid, old: Area, new: Area) -> None:
    position = grid.package.titles.index(grid.title)
    for name in grid.package.xml(grid.package.book).iterfind(f".//{{*}}definedName[@localSheetId='{position}']"):
        title, _, cells = (name.text or "").rpartition("!")
        if name.get("name").endswith(_FILTER_NAMES) and cells.startswith("$") and Area.of(cells).overlaps(old):
            name.text = f"{title}!{absolute_coordinate(str(new))}"
