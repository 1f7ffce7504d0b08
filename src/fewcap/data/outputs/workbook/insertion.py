"""Inserting empty rows as a spreadsheet program does: whatever refers to a cell or lies over it follows the cell."""

import itertools
import re

from fewcap.data.outputs.workbook.areas import Area
from fewcap.data.outputs.workbook.grid import Grid
from fewcap.data.outputs.workbook.package import Element
from fewcap.data.outputs.workbook.references import Insertion
from fewcap.runtime.errors import CannotKeep

# The elements and attributes that hold formulas or ranges, in sheets, tables, charts, comments and controls.
_ELEMENTS = "f formula formula1 formula2 sqref definedName calculatedColumnFormula totalsRowFormula".split()
_ATTRIBUTES = """ref sqref location activeCell r1 r2 textlink fmlaLink fmlaRange fmlaGroup fmlaTxbx linkedCell
    listFillRange""".split()
_WITHOUT_REFERENCES = re.compile("customXml|externalLink|sharedStrings|pivotCacheRecords|richData|theme/|docProps")
_VML_VALUE = re.compile(r"(<\w+:(Row|Anchor|Fmla\w+)>)([^<]+)")


def insert_rows(grid: Grid, at: int, count: int) -> None:
    package, insertion = grid.package, Insertion(grid.title, at, count)
    for area in [*grid.arrays(), *pivot_tables(grid)]:
        if area.top < at <= area.bottom:
            raise CannotKeep(f"new rows would split the array formula or pivot table in {area} of {grid.title!r}")
    package.drop_calculation_order()
    for title, part in package.sheets.items():
        # Cells that share a formula may no longer be alike once some of the cells that they refer to have moved.
        if part == grid.part or any("!" in (f.text or "") for f in package.xml(part).iter("{*}f")):
            Grid(package, title).unshare_formulas()
    local = {grid.part, *package.related(grid.part).values()}
    for name in package.parts:
        if name.endswith(".vml"):
            package.parts[name] = _moved_vml(package.parts[name], insertion, name in local)
        elif name.endswith((".xml", ".rels")) and not _WITHOUT_REFERENCES.search(name):
            _move_references(package.xml(name), insertion, name in local)
    for drawing in [grid.root, *package.related_xml(grid.part, "drawing")]:
        for row in [*drawing.iterfind(".//{*}from/{*}row"), *drawing.iterfind(".//{*}to/{*}row")]:
            row.text = str(insertion.row(int(row.text)))
    _move_cells(grid.root, insertion)


def pivot_tables(grid: Grid) -> list[Area]:
    return [
        Area.of(pivot.find("{*}location").get("ref")) for pivot in grid.package.related_xml(grid.part, "pivotTable")
    ]


def _move_cells(sheet: Element, insertion: Insertion) -> None:
    for element in sheet.iter("{*}row", "{*}c", "{*}cellWatch", "{*}inputCells"):
        if place := element.get("r"):
            element.set("r", insertion.cells(place))
    for page_break in sheet.iterfind(".//{*}rowBreaks/{*}brk[@id]"):
        page_break.set("id", insertion.cells(page_break.get("id")))
    for pane in sheet.iterfind(".//{*}pane[@ySplit][@state]"):
        if pane.get("state").startswith("frozen"):
            pane.attrib.update(
                {key: insertion.cells(pane.get(key)) for key in ("ySplit", "topLeftCell") if key in pane.attrib}
            )


def _move_references(root: Element, insertion: Insertion, is_local: bool) -> None:
    for element in root.iter(*(f"{{*}}{name}" for name in _ELEMENTS)):
        # A name such as Photos!$B1 means the row of the formula that uses it, wherever that is.
        if element.text and (not element.tag.endswith("definedName") or re.search(r'\$\d|"', element.text)):
            element.text = insertion.formula(element.text, is_local)
    branches = (child.iter("{*}f" if child.tag.endswith("sheetData") else "*") for child in root.iterchildren("*"))
    for element in itertools.chain([root], *branches):
        is_pivot_source = element.get("sheet") == insertion.title and not element.xpath("@*[local-name()='id']")
        for name, value in element.items():
            is_link, is_threshold = name == "Target" and value.startswith("#"), element.tag.endswith("cfvo")
            if name in _ATTRIBUTES or is_link or (is_threshold and name == "val"):
                element.set(name, insertion.formula(value, is_local or is_pivot_source))


def _moved_vml(data: bytes, insertion: Insertion, is_local: bool) -> bytes:
    """The boxes of notes and of controls. Excel does not always write this part as well-formed XML."""

    def moved(match: re.Match[str]) -> str:
        tag, name, value = match.groups()
        if name.startswith("Fmla"):
            return tag + insertion.formula(value, is_local)
        numbers = value.split(",")
        for place in ((0,) if name == "Row" else (2, 6)) if is_local else ():
            numbers[place] = str(insertion.row(int(numbers[place])))
        return tag + ",".join(numbers)

    return _VML_VALUE.sub(moved, data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
