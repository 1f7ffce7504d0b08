"""CSV and TSV."""

import csv
import io
import re

from fewcap.data.checks.limits import MAX_CAPTION_CHARACTERS
from fewcap.data.checks.problems import Kind
from fewcap.data.collection.folders import is_image_name
from fewcap.data.formats.entries import CaptionFile, Layout
from fewcap.data.formats.tables.rows import IMPLIED_HEADER, MAX_TITLE_ROWS, add_rows, find_header, trimmed
from fewcap.runtime.errors import FewcapError

DELIMITERS = ",;\t|"
OFTEN_UNQUOTED = "\t|"  # in a file with one of these, a quote that opens a caption may be a part of it
MAX_HEADER_CHARACTERS = 20_000


def read_delimited(text: str, found: CaptionFile) -> None:
    lines = io.StringIO(text, newline=None).readlines()
    top = [line[:MAX_HEADER_CHARACTERS] for line in lines[:MAX_TITLE_ROWS]]
    readings = [
        [trimmed(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))) for line in top]
        for delimiter in DELIMITERS
    ]
    choice, start, header = find_header(found, readings)
    delimiter = DELIMITERS[choice]
    try:
        rows = _rows(lines, start, delimiter, quoted=True)
    except FewcapError:
        if delimiter not in OFTEN_UNQUOTED:
            raise
        rows = _rows(lines, start, delimiter, quoted=False)

    fields = found.columns.among(header)
    first_caption = min(map(header.index, fields.captions), default=0)
    for where, cells in rows:
        if 1 < len(cells) <= first_caption and " " in cells[-1].strip() and header[len(cells) - 1] not in fields.image:
            found.note(Kind.UNREAD, f"{where} ends before its caption; it may lack a {delimiter!r}")
        if any(map(str.strip, cells[len(header) :])):
            raise FewcapError(f"{where} has more cells than the header; quote a caption that holds {delimiter!r}")
    above = [next(csv.reader([line], delimiter=delimiter), []) for line in top[:start]]
    grid = above + [cells for _, cells in rows]
    layout = Layout(grid, None if header is IMPLIED_HEADER else start - 1, [], delimiter=delimiter, text=text)
    add_rows(found, header, ((where, number) for number, (where, _) in enumerate(rows, start)), layout)


def _rows(lines: list[str], start: int, delimiter: str, quoted: bool) -> list[tuple[str, list[str]]]:
    if not quoted:
        return [
            (f"line {n}", line.removesuffix("\n").split(delimiter)) for n, line in enumerate(lines[start:], start + 1)
        ]
    # Typed files have spaces after a closing quote, which the strict reader takes for a stray one.
    ends = (re.sub(r'" {1,80}$', '"', line) for line in lines[start:])
    reader = csv.reader(ends, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], start + 1
    try:
        for cells in reader:
            if any(_holds_rows(cell, delimiter) for cell in cells if "\n" in cell):
                raise csv.Error("its cell takes in the next rows")
            rows.append((f"line {line}", _with_spaces(cells, lines[line - 1 : start + reader.line_num], delimiter)))
            line = start + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"or a cell far over the limit for a caption, {MAX_CAPTION_CHARACTERS:,} characters"
            raise FewcapError(f"line {line} has a stray quote, {cause}") from None
        raise FewcapError(f"line {line} has a stray quote ({error}); double each quote in a quoted cell") from None
    return rows


def _with_spaces(cells: list[str], lines: list[str], delimiter: str) -> list[str]:
    """Restore the cells' leading spaces, so that an export keeps them. Spaces before a quote are dropped."""
    if not any(line.startswith(" ") or f"{delimiter} " in line for line in lines):
        return cells
    spaced = next(csv.reader(lines, delimiter=delimiter))
    return spaced if trimmed(spaced) == trimmed(cells) else cells


def _holds_rows(cell: str, delimiter: str) -> bool:
    later_lines = cell.split("\n")[1:]
    return any(is_image_name(part.strip()) for line in later_lines for part in line.split(delimiter)[:-1])
