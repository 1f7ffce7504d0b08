"""What every reader gives, and how a row or an object becomes a part of it."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from fewcap.data.folders import is_image_name
from fewcap.data.formats.columns import USUAL, Columns, Fields, plain
from fewcap.data.limits import MAX_CAPTION_BYTES, MAX_CAPTION_CHARACTERS, MAX_NESTING, check_limit
from fewcap.data.problems import Kind, Problem
from fewcap.errors import FewcapError, naming

SPLITS = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class NoColumns(FewcapError):
    """A table or a list has no column for the image, or none for the caption."""

    def __init__(self, names: list[str], columns: Columns) -> None:
        fields = columns.among(names)
        found = ", ".join(repr(name[:40]) for name in names[:12] if name)
        image, captions = columns.image or "image", ",".join(columns.captions) or "caption"
        parts = {
            "image": fields.image,
            "caption": fields.captions or not columns.with_captions,
            "split": fields.split or not columns.split,
            "context": all(fields.context),
        }
        flags = " and ".join(f"--{part}-column" for part, present in parts.items() if not present)
        header = ",".join(filter(None, (image, captions * columns.with_captions, columns.split, *columns.context)))
        advice = f"; it has {found}, so give {flags}" if found and flags else ""
        super().__init__(f'no usable row: it needs a header or fields that name the columns, as "{header}"{advice}')


@dataclass(frozen=True)
class Entry:
    image: str  # as the file writes it
    captions: list[str]  # empty for an undescribed image
    split: str | None = None
    id: str | int | None = None  # COCO's number for the image, which results files use in place of its name
    context: dict[str, str] = field(default_factory=dict)  # those of `Columns.context` that it has, even if empty


@dataclass
class CaptionFile:
    """A reader fills one of these."""

    path: Path
    columns: Columns = USUAL
    entries: list[Entry] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    complete: bool = False  # True if images that it does not list are no part of the collection
    generated: int = 0  # sidecars left out because fewcap wrote them
    _unread: set[str] = field(default_factory=set)

    def add(self, record: Any, where: str) -> None:
        """Add a table's row or a JSON object."""
        if not isinstance(record, Mapping):
            raise FewcapError(f'{where} is not an object, as {{"image": "a.jpg", "caption": "A dog."}} is')
        fields = self.columns.among(record)
        captions = [text for name in fields.captions for text in as_captions(record[name], where)]
        for name in fields.unread:
            if record[name] and name not in self._unread:
                self._unread.add(name)
                self.note(Kind.UNREAD, f"it has text under {name!r} too; to read that, give --caption-column")
        if image := image_name(record, fields, where):
            number = next((record[name] for name in fields.image if plain(name) in ("imageid", "cocoid")), None)
            split = as_split(record[fields.split], where) if fields.split else None
            number = number if type(number) in (str, int) else None
            self.entries.append(Entry(image, captions, split, number, context_of(record, self.columns)))
        elif captions:
            self.note(Kind.NO_IMAGE, f"{where} has a caption, but names no image")

    def add_all(self, records: list[tuple[str, Any]]) -> None:
        """Add objects, each with its place. Some of them must have the fields that are needed."""
        names = list(dict.fromkeys(name for _, record in records if isinstance(record, Mapping) for name in record))
        if names and not self.can_read(names):
            raise NoColumns(names, self.columns)
        for where, record in records:
            self.add(record, where)

    def can_read(self, names: list[str]) -> bool:
        fields = self.columns.among(names)
        captions = fields.captions or not self.columns.with_captions
        return bool(fields.image and captions and (fields.split or not self.columns.split) and all(fields.context))

    def note(self, kind: Kind, reason: str) -> None:
        self.problems.append(Problem(kind, str(self.path), reason))


def read_bytes(path: Path) -> bytes:
    try:
        check_limit(path.stat().st_size, MAX_CAPTION_BYTES, "bytes")
        return path.read_bytes()
    except OSError as error:
        raise FewcapError(error.strerror) from None


def decode(data: bytes) -> str:
    return (data and UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup) or ""


def read_text(path: Path) -> str:
    with naming(path):
        return decode(read_bytes(path))


def load_json(text: str, first_line: int = 1, objects: Callable[[list[tuple[str, Any]]], Any] | None = None) -> Any:
    too_deep = FewcapError(f"its JSON is nested over {MAX_NESTING} deep, which is the limit")
    try:
        document = json.loads(text, object_pairs_hook=objects, strict=False)
    except json.JSONDecodeError as error:
        raise FewcapError(f"line {first_line + error.lineno - 1} is not valid JSON ({error.msg})") from None
    except RecursionError:
        raise too_deep from None
    except ValueError:
        raise FewcapError("its JSON holds a number that is too long") from None
    level = [document]
    for _ in range(MAX_NESTING + 1):
        nested = [value.values() if type(value) is dict else value for value in level if type(value) in (dict, list)]
        if not nested:
            return document
        level = [value for values in nested for value in values]
    raise too_deep


def image_name(record: Mapping[str, Any], fields: Fields, where: str) -> str:
    """The value of the best field that holds a file's name, or else of the best field."""
    values = [record[name] for name in fields.image]
    files = (value for value in values if isinstance(value, str) and is_image_name(value.strip()))
    return as_name(next(files, values[0] if values else None), where)


def as_name(value: Any, where: str) -> str:
    """An image's name or id, or "" if there is none."""
    if isinstance(value, Mapping):  # Hugging Face's {"bytes": ..., "path": ...}
        value = value.get("path")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if _is_missing(value):
        return ""
    if type(value) not in (str, int):
        raise FewcapError(f"{where} names its image with neither text nor a whole number")
    name = str(value).strip()
    image, _, number = name.rpartition("#")  # a token file's "a.jpg#0", after a trip through a spreadsheet
    return image if number.isdecimal() and is_image_name(image) else name


def as_captions(value: Any, where: str) -> list[str]:
    """A caption, a list of them or nothing. Blank ones are no captions."""
    captions = []
    for text in value if isinstance(value, list) else [value]:
        if isinstance(text, Mapping) and (names := USUAL.among(text).captions or {"raw"} & text.keys()):
            captions += [caption for name in names for caption in as_captions(text[name], where)]
        elif isinstance(text, str):
            if text := text.strip():
                check_limit(len(text), MAX_CAPTION_CHARACTERS, "characters in one caption", where)
                captions.append(text)
        elif not _is_missing(text):
            raise FewcapError(f"{where} has a caption that is not text")
    return captions


def context_of(record: Mapping[str, Any], columns: Columns) -> dict[str, str]:
    """The known fields that the record has, by the names that were asked for."""
    named = zip(columns.context, columns.among(record).context, strict=True)
    return {wanted: as_context(record[name]) for wanted, name in named if name}


def as_context(value: Any) -> str:
    """A known field's value, on one line."""
    if isinstance(value, list | tuple):
        return ", ".join(filter(None, map(as_context, value)))
    if isinstance(value, float) and value.is_integer():  # a year, in a column that has empty cells
        value = int(value)
    text = "" if _is_missing(value) else " ".join(str(value).split())
    check_limit(len(text), MAX_CAPTION_CHARACTERS, "characters", "a context field")
    return text


def as_split(value: Any, where: str) -> str | None:
    name = "" if _is_missing(value) else str(value).strip().lower()
    if name and name not in SPLITS:
        raise FewcapError(f"{where} has the split {name[:40]!r}; use train, val or test")
    return SPLITS.get(name)


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))  # pandas writes NaN for an empty cell
