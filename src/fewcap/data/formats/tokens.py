"""Flickr8k's and Flickr30k's token files: "name#0", a tab and a caption, with no quoting."""

import io
import re
from itertools import islice

from fewcap.data.formats.entries import CaptionFile, Entry
from fewcap.data.formats.tables.cells import as_captions
from fewcap.data.formats.tables.rows import MAX_TITLE_ROWS
from fewcap.runtime.errors import FewcapError

_LINE = re.compile(r"([^\t]+?)#\d{1,4}(?:[\t ](.*))?")
_OPENING = re.compile(r"[^\t,;|]{1,1000}\.\w{3,4}#\d{1,4}[\t ]")
_REQUOTED = re.compile(r'"(?>(?:[^"]|"")*)"')  # as a spreadsheet saves a caption that has a quote in it


def first_token_line(text: str, found: CaptionFile) -> int | None:
    """The number of the line where the captions begin, or None if this is another kind of file."""
    for number, line in enumerate(islice(io.StringIO(text, newline=None), MAX_TITLE_ROWS), start=1):
        if _OPENING.match(line):
            return number
        if found.columns.are_among(line[:1000].split("\t")):  # a table with a header
            break
    return None


def read_tokens(text: str, first: int, found: CaptionFile) -> None:
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if number >= first and (line := line.strip()):
            if not (parts := _LINE.fullmatch(line)):
                raise FewcapError(f'line {number} does not begin as a token file\'s do, with "name.jpg#0" and a tab')
            caption = (parts[2] or "").strip()
            if '""' in caption[1:-1] and _REQUOTED.fullmatch(caption):
                caption = caption[1:-1].replace('""', '"')
            elif "\t" in caption:
                raise FewcapError(f"line {number} has a second tab; for more columns, add a header")
            found.entries.append(Entry(parts[1], as_captions(caption, f"line {number}")))
