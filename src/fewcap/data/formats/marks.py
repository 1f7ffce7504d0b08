"""Telling who wrote a row's caption, in a file that fewcap wrote."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from fewcap.data.authorship.authors import Author
from fewcap.data.formats.tables.columns import plain

SOURCE, CONFIDENCE, FLAGS = "source", "confidence", "flags"
OWN = "fewcap_"  # a prefix for those names, in a table that already has such a column
# The first columns of a file that `fewcap caption` wrote. A user may have added columns after these.
DRAFTS = (["image", "caption", CONFIDENCE], ["imageid", "filename", "caption", CONFIDENCE])
FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")  # what a spreadsheet would run
_AUTHORS = {author.value: author for author in Author}


def named_for(field: str, row: Mapping[str, Any]) -> dict[str, Any]:
    """A caption and its marks, as they are named beside other fields: `title`, `title_source` and so on."""
    return {field if key == "caption" else f"{field}_{key}": row[key] for key in row} if field else dict(row)


@lru_cache(maxsize=1024)
def mark_column(names: tuple[str, ...], field: str, mark: str) -> str | None:
    spelt = {plain(name): name for name in names}
    return spelt.get(plain(OWN + field + mark)) or spelt.get(plain(field + mark))


def marks_for(record: Mapping[str, Any], columns: Iterable[str]) -> Mapping[str, Any]:
    """The marks of the first of these caption columns that has its own, or else the whole row's."""
    names = tuple(record)
    for column in (column for column in columns if mark_column(names, column, SOURCE)):
        return {mark: record.get(mark_column(names, column, mark) or "") for mark in (SOURCE, CONFIDENCE)}
    return record


def author_of(record: Mapping[str, Any]) -> Author | None:
    """The row's author, or None if the row does not say."""
    source, _, are_drafts = mark_fields(tuple(record))
    if source:
        return _AUTHORS.get(str(record[source]).strip().lower())
    confidence = confidence_of(record) if are_drafts else None
    return Author.MODEL if confidence is not None and 0 <= confidence < 1 else None  # a person's caption has 1


def confidence_of(record: Mapping[str, Any]) -> float | None:
    with suppress(ValueError):
        if field := mark_fields(tuple(record))[1]:
            return float(str(record[field]).replace(",", "."))
    return None


@lru_cache(maxsize=256)
def mark_fields(names: tuple[str, ...]) -> tuple[str | None, str | None, bool]:
    """The author's and the confidence's column names, and whether the file is one of `fewcap caption`'s."""
    spelt = {plain(name): name for name in names}
    source = spelt.get(plain(OWN + SOURCE)) or spelt.get(SOURCE)
    named = list(filter(None, spelt))
    are_drafts = any(set(named[: len(start)]) == set(start) for start in DRAFTS)
    return source, spelt.get(plain(OWN + CONFIDENCE)) or spelt.get(CONFIDENCE), are_drafts


def spreadsheet_text(text: str) -> str:
    """Escape a text that a spreadsheet would run as a formula."""
    return f"'{text}" if FORMULA.match(text) else text


def spreadsheet_name(name: str) -> str:
    return f"./{name}" if FORMULA.match(name) else name


def unguarded(text: str) -> str:
    """Undo `spreadsheet_text`."""
    return text[1:] if text.startswith("'") and FORMULA.match(text[1:]) else text
