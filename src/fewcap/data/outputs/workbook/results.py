"""Removing the saved results of formulas that depend on a changed cell. Every other formula keeps its result.

LibreOffice would show the outdated result, which might even repeat a draft that was taken out.
"""

import re
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator

from fewcap.data.outputs.workbook.areas import Area, place_of
from fewcap.data.outputs.workbook.grid import Grid
from fewcap.data.outputs.workbook.package import Element, Package, add_child
from fewcap.data.outputs.workbook.references import TOKEN, sheet_of

MAX_PASSES = 20  # a pass follows dependencies on earlier formulas to any depth, and on later ones by one step
_BEFORE_CALCULATION = ("{*}sheets", "{*}functionGroups", "{*}externalReferences", "{*}definedNames")
_BRACKETS = re.compile(r"\[\[.*?\]\]|\[.*?\]")
Range = tuple[str, Area]  # with its sheet's title, in lower case


def drop_outdated_results(package: Package, filled: list[Grid], read: set[Element]) -> None:
    """`read` has the cells that fewcap reads, whose results stay so that it can read them again."""
    _recalculate_on_opening(package.xml(package.book))
    names = _Names(package)
    formulas = [
        (title, cell, list(names.ranges(text, title.casefold())))
        for title in package.sheets
        for cell, text in Grid(package, title).formulas()
        if not cell.get("vm") and cell not in read
    ]
    changed = _Cells()
    for grid in filled if formulas else ():
        changed.add(grid.title, grid.written)
    for _ in range(MAX_PASSES):
        current = []
        for title, cell, ranges in formulas:
            if any(map(changed.has_any, ranges)):
                changed.add(title, [cell])
                cell[:] = cell.findall("{*}f")
                cell.attrib.pop("t", None)
            else:
                current.append((title, cell, ranges))
        if len(current) == len(formulas):
            break
        formulas = current


class _Cells:
    def __init__(self) -> None:
        self._rows = defaultdict[str, dict[int, list[int]]](dict)  # in order, by sheet and column

    def add(self, title: str, cells: Iterable[Element]) -> None:
        for row, column in sorted(place_of(cell.get("r")) for cell in cells):
            insort(self._rows[title.casefold()].setdefault(column, []), row)

    def has_any(self, cells: Range) -> bool:
        title, area = cells
        columns = (rows for column, rows in self._rows[title].items() if area.left <= column <= area.right)
        return any(bisect_left(rows, area.top) < bisect_left(rows, area.bottom + 1) for rows in columns)


class _Names:
    """The workbook's defined names and tables."""

    def __init__(self, package: Package) -> None:
        self._defined = defaultdict[str, str](str)  # several sheets may each define a name
        for name in package.xml(package.book).iter("{*}definedName"):
            self._defined[name.get("name").casefold()] += f" {name.text or ''}"
        self._tables = {
            table.get("displayName").casefold(): (title.casefold(), Area.of(table.get("ref")), _column_names(table))
            for title, part in package.sheets.items()
            for table in package.related_xml(part, "/table")
        }

    def ranges(self, formula: str, title: str, within: tuple[str, ...] = ()) -> Iterator[Range]:
        """The ranges that a formula in this sheet may read. `within` has the names being resolved, to stop cycles."""
        for token in TOKEN.finditer(formula):
            name = token[0].rpartition("!")[2].casefold()
            if token["cells"]:
                yield sheet_of(token).casefold() or title, Area.of(token["cells"])
            elif name in self._defined and name not in within:
                yield from self.ranges(self._defined[name], title, (*within, name))
            elif name in self._tables:
                yield _columns_in(formula[token.end() :], *self._tables[name])
            elif name.startswith("[") and formula[: token.start()][-1:] in "(, +-*/&=<>":  # within the table itself
                yield from (_columns_in(name, *table) for table in self._tables.values() if table[0] == title)


def _columns_in(text: str, title: str, area: Area, names: list[str]) -> Range:
    """The columns of a table that the brackets at the start of `text` name, or else all of them."""
    brackets = _BRACKETS.match(text.casefold())
    named = [area.left + n for n, name in enumerate(names) if brackets and f"[{name}]" in brackets[0]]
    return title, area._replace(left=min(named, default=area.left), right=max(named, default=area.right))


def _column_names(table: Element) -> list[str]:
    return [column.get("name").casefold() for column in table.iter("{*}tableColumn")]


def _recalculate_on_opening(book: Element) -> None:
    if (settings := book.find("{*}calcPr")) is None:
        *_, previous = book.iterchildren(*_BEFORE_CALCULATION)
        previous.addnext(settings := add_child(book, "calcPr"))
    settings.set("fullCalcOnLoad", "1")
