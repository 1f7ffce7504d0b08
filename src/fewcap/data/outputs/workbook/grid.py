"""Reading and writing the cells of one sheet's XML. Rows and columns count from 0."""

import math
import re
from collections.abc import Iterator, Mapping

from openpyxl.formula.translate import Translator

from fewcap.data.outputs.filling import Value
from fewcap.data.outputs.workbook.areas import MAX_COLUMNS, MAX_ROWS, Area, address, place_of
from fewcap.data.outputs.workbook.package import Element, Package, add_child
from fewcap.runtime.errors import CannotKeep, FewcapError

Changes = dict[int, dict[int, Value]]  # by row, then column
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_WITHIN_AN_ESCAPE = re.compile(r"(?<=_x)(?=[\dA-Fa-f]{4}_)")
_SPACE = "{http://www.w3.org/XML/1998/namespace}space"


class Grid:
    def __init__(self, package: Package, title: str) -> None:
        self.package, self.title, self.part = package, title, package.sheets[title]
        self.root = package.xml(self.part)
        self.data = self.root.find("{*}sheetData")
        self.written: list[Element] = []  # the cells
        self.replaced_strings: set[int] = set()  # positions in the workbook's shared strings
        self._column_styles = [
            (range(int(columns.get("min")) - 1, int(columns.get("max"))), columns.get("style"))
            for columns in self.root.iterfind("{*}cols/{*}col[@style]")
        ]
        if self.data.xpath("boolean(*[not(@r) or *[not(@r)]])"):
            self._add_addresses()

    def rows(self) -> dict[int, Element]:
        return {int(float(row.get("r"))) - 1: row for row in self.data.iterchildren("{*}row")}

    def formula_elements(self) -> list[Element]:
        return list(self.data.iter("{*}f"))

    def arrays(self) -> list[Area]:
        """The ranges of several cells that one formula fills."""
        formulas = (formula for formula in self.formula_elements() if formula.get("t") in ("array", "dataTable"))
        areas = (Area.of(formula.get("ref") or formula.getparent().get("r")) for formula in formulas)
        return [area for area in areas if (area.top, area.left) != (area.bottom, area.right)]

    def write(self, changes: Changes) -> None:
        """None and "" blank a cell. A cell keeps its style."""
        if not (changes := {row: values for row, values in changes.items() if values}):
            return
        bottom, right = max(changes), max(map(max, changes.values()))
        if bottom >= MAX_ROWS or right >= MAX_COLUMNS:
            raise FewcapError(f"a sheet holds at most {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns; export a CSV file")
        for area in self.arrays():
            if is_changed(area, changes):
                raise CannotKeep(f"one array formula fills {area} of the sheet {self.title!r}, where text must go")
        rows = self.rows()
        for number, values in changes.items():
            if number not in rows:
                rows[number] = add_child(self.data, "row", r=str(number + 1))
            self._write_row(rows[number], number, values)
        _put_in_order(self.data, rows)
        for dimension in self.root.iterfind("{*}dimension"):
            dimension.set("ref", str(Area.of(dimension.get("ref")).grown(bottom, right)))

    def copy_style(self, row: int, source: int, columns: list[int]) -> None:
        cells = cells_of(self.rows()[row])
        if source in cells and (style := cells[source].get("s")):
            for column in cells.keys() & columns:
                cells[column].set("s", style)

    def formulas(self) -> Iterator[tuple[Element, str]]:
        """Each cell that has a formula, with its text. A shared formula's text is only in the first of its cells."""
        formulas = self.formula_elements()
        firsts = {
            f.get("si"): Translator(f"={f.text}", f.getparent().get("r")) for f in formulas if f.text and f.get("si")
        }
        for formula in formulas:
            cell, first = formula.getparent(), firsts.get(formula.get("si"))
            yield cell, formula.text or (first.translate_formula(cell.get("r"))[1:] if first else "")

    def unshare_formulas(self) -> None:
        for cell, text in self.formulas():
            if (formula := cell.find("{*}f")).get("t") == "shared":
                formula.text = text
                _drop_attributes(formula, "t", "si", "ref")

    def _write_row(self, row: Element, number: int, values: Mapping[int, Value]) -> None:
        cells = cells_of(row)
        for column, value in values.items():
            if column in cells:
                self._clear(cells[column])
            elif value is None or value == "":
                continue
            else:
                cells[column] = add_child(row, "c", r=address(number, column))
                if style := self._style_of_empty_cell(row, column):
                    cells[column].set("s", style)
            _put(cells[column], value)
            self.written.append(cells[column])
        _put_in_order(row, cells)
        _drop_attributes(row, "spans")

    def _style_of_empty_cell(self, row: Element, column: int) -> str | None:
        if row.get("customFormat") in ("1", "true"):
            return row.get("s")
        return next((style for columns, style in self._column_styles if column in columns), None)

    def _clear(self, cell: Element) -> None:
        if (formula := cell.find("{*}f")) is not None:
            self.package.drop_calculation_order()
            if formula.get("t") == "shared":
                self.unshare_formulas()
        elif cell.get("vm"):
            raise CannotKeep(f"a picture is in {cell.get('r')} of the sheet {self.title!r}, where text must go")
        elif cell.get("t") == "s" and (position := cell.findtext("{*}v")):
            self.replaced_strings.add(int(position))
        del cell[:]
        _drop_attributes(cell, "t", "cm", "vm")

    def _add_addresses(self) -> None:
        """A row or a cell with no address follows the one before it."""
        number = -1
        for row in self.data.iterchildren("{*}row"):
            number, column = int(float(row.get("r", number + 2))) - 1, -1
            row.set("r", str(number + 1))
            for cell in row.iterchildren("{*}c"):
                column = place_of(cell.get("r"))[1] if cell.get("r") else column + 1
                cell.set("r", address(number, column))


def cells_of(row: Element) -> dict[int, Element]:
    return {place_of(cell.get("r"))[1]: cell for cell in row.iterchildren("{*}c")}


def is_changed(area: Area, changes: Changes) -> bool:
    rows = range(area.top, area.bottom + 1)
    return any(area.left <= column <= area.right for row in rows for column in changes.get(row, ()))


def _put(cell: Element, value: Value) -> None:
    """Text stays text, whatever it begins with. So does a number with more digits than a spreadsheet keeps."""
    if (type(value) is int and abs(value) < 10**15) or (isinstance(value, float) and math.isfinite(value)):
        add_child(cell, "v").text = str(value)
    elif value is not None and value != "":
        cell.set("t", "inlineStr")
        string = add_child(cell, "is")
        # Excel takes "_x1024_" for an escaped character, unless it is spread over two runs of text.
        runs = _WITHIN_AN_ESCAPE.split(_NOT_IN_XML.sub(" ", str(value).encode(errors="backslashreplace").decode()))
        for run in runs:
            text = add_child(add_child(string, "r") if len(runs) > 1 else string, "t")
            text.text = run
            if run != run.strip():
                text.set(_SPACE, "preserve")


def _put_in_order(parent: Element, children: dict[int, Element]) -> None:
    """Excel needs rows and cells in order. `children` lists them as they are now."""
    if list(children) != (order := sorted(children)):
        parent.extend(children[key] for key in order)
    parent.extend(list(parent.iterchildren("{*}extLst")))


def _drop_attributes(element: Element, *names: str) -> None:
    for name in names:
        element.attrib.pop(name, None)
