"""Rows of cells, as CSV files and workbooks hold them: perhaps a title, then a header, then the captions."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from fewcap.data.checks.problems import Kind
from fewcap.data.collection.addresses import names_a_file
from fewcap.data.formats.entries import CaptionFile, Layout
from fewcap.data.formats.tables.cells import as_name
from fewcap.data.formats.tables.choice import NoColumns, sample

MAX_TITLE_ROWS = 100
IMPLIED_HEADER = ["image", "caption"]


def trimmed(row: Iterable[str]) -> list[str]:
    """The cells without the space around them, and without the empty ones at the end."""
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def find_header(found: CaptionFile, readings: list[list[list[str]]]) -> tuple[int, int, list[str]]:
    """Find the header, given the first rows as each delimiter would split them.

    Return the index of the right reading, the number of the first data row, and the header. A table of two columns
    needs no header if its first column holds image names.
    """
    columns = found.columns
    rows = [(number, choice, cells) for choice, reading in enumerate(readings) for number, cells in enumerate(reading)]
    rows = sorted(row for row in rows if row[2])
    for number, choice, cells in rows:
        if columns.are_among(cells, titles=found.titles) and not any(map(names_a_file, cells)):
            return choice, number + 1, cells
    for number, choice, cells in rows:
        opens = number == rows[0][0] and len(cells) <= len(IMPLIED_HEADER) and names_a_file(as_name(cells[0], ""))
        if opens and not columns.are_named and max(map(len, readings[choice])) > 1:
            return choice, number, IMPLIED_HEADER
    for number, choice, cells in rows:
        if len(cells) > 1 and not columns.image and columns.are_among(cells, image=False, titles=found.titles):
            return choice, number + 1, cells
    number, choice, header = max(rows[: 5 * len(readings)], key=lambda row: len(row[2]), default=(0, 0, []))
    below = (dict(zip(header, cells, strict=False)) for cells in readings[choice][number + 1 :])
    raise NoColumns(header, columns, sample(below))


def add_rows(found: CaptionFile, header: list[str], rows: Iterable[tuple[str, int]], layout: Layout) -> None:
    """Each row comes as its place, for messages, and its number in the layout."""
    seen: Counter[str] = Counter()
    names, records, numbers = [], [], []
    for name in header:  # columns of one name, as two called "caption", are all kept
        names.append(name + " " * seen[name])
        seen[name] += 1
    for where, number in rows:
        if len(cells := trimmed(layout.cells[number])) > len(header):
            found.note(Kind.UNREAD, f"{where} has text in a column with no name")
        if cells and cells != header:
            records.append((where, dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))))
            numbers.append(number)
    found.add_all(records, names, replace(layout, rows=numbers))
