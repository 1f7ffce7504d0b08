"""CSV and TSV, with a header that names an image column and a caption column."""

import csv
import io
from collections import Counter

from fewcap.data.formats.entries import CaptionFile, caption_fields, entry_from_record, image_field, plain
from fewcap.errors import FewcapError

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 30


def read_delimited(text: str) -> CaptionFile:
    lines = io.StringIO(text, newline=None).readlines()
    start, delimiter, header = _find_header(lines)
    # A tab-separated file is often written with no quoting, so a caption there may begin with a quote.
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE):
        reader = csv.reader(lines[start:], delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
        rows: list[tuple[int, list[str]]] = []
        try:
            rows.extend((start + reader.line_num, row) for row in reader)
            break
        except csv.Error as error:
            if delimiter != "\t" or quoting == csv.QUOTE_NONE:
                line = rows[-1][0] + 1 if rows else start + 1
                raise FewcapError(f"line {line} has a stray quote or an overlong cell ({error})") from None

    seen: Counter[str] = Counter()
    fields = []
    for name in header:  # columns of one name, as two called "caption", are all kept
        fields.append(f"{name} {seen[name]}" if seen[name] else name)
        seen[name] += 1
    entries = []
    for line, row in rows:
        cells = [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            raise FewcapError(f"line {line} has more cells than the header; quote a caption that holds {delimiter!r}")
        if any(cells) and cells[: len(header)] != header:
            entries.append(
                entry_from_record(dict(zip(fields, cells + [""] * len(fields), strict=False)), f"line {line}")
            )
    return CaptionFile(entries)


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The number of lines up to and including the header, its delimiter and its names."""
    for number, line in enumerate(lines[:MAX_TITLE_LINES], start=1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
            names = [cell.strip() for cell in cells]
            if image_field(names) and caption_fields(names):
                while not plain(names[-1]):
                    names.pop()
                return number, delimiter, names
    raise FewcapError('no usable row: it needs a header that names the columns, as "image,caption"')
