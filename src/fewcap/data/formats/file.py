"""Choosing the reader for one caption file."""

from fewcap.data.checks.limits import MAX_CELLS, check_limit
from fewcap.data.formats.entries import CaptionFile
from fewcap.data.formats.json_document import read_json
from fewcap.data.formats.tables.choice import NoColumns
from fewcap.data.formats.tables.delimited import read_delimited
from fewcap.data.formats.text import read_bytes, silenced, text_of
from fewcap.data.formats.tokens import first_token_line, read_tokens
from fewcap.runtime.errors import FewcapError


def read_file(found: CaptionFile, titles: bool = True) -> None:
    """Fill `found` from its path. The caller names the file in any error.

    With `titles`, a file that has no caption column is read again for its titles.
    """
    if not found.path.exists():
        raise FewcapError("no such file")
    if (suffix := found.path.suffix.lower()) not in READERS:
        raise FewcapError(f"a caption file's name must end in one of {', '.join(READERS)}")
    try:
        READERS[suffix](found)
    except NoColumns:
        if not titles or found.columns.captions:
            raise
        found.titles, found.entries, found.tables, found.problems = True, [], [], []
        with silenced():  # any warning has been given
            read_file(found, titles=False)
    except MemoryError:
        raise FewcapError("there is not enough memory to read it") from None


def _content(found: CaptionFile) -> str:
    text = text_of(read_bytes(found.path), found.path, found.columns.encoding)
    check_limit(max(text.count("\n"), text.count("\r")), MAX_CELLS, "lines")
    return text


def _text(found: CaptionFile) -> None:
    text = _content(found)
    if first := first_token_line(text, found):
        read_tokens(text, first, found)
    else:
        read_delimited(text, found)


def _json(found: CaptionFile) -> None:
    read_json(_content(found), found)


def _workbook(found: CaptionFile) -> None:
    from fewcap.data.formats.tables.workbook import (
        read_workbook,  # on use, since openpyxl and pyarrow are slow to import
    )

    read_workbook(read_bytes(found.path), found)


def _parquet(found: CaptionFile) -> None:
    from fewcap.data.formats.tables.parquet import read_parquet

    read_parquet(found)


READERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".token"), _text),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), _json),
    **dict.fromkeys((".xlsx", ".xlsm"), _workbook),
    ".parquet": _parquet,
}
