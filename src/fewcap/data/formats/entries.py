"""What every reader gives, and the field names that they share."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from fewcap.errors import FewcapError

# Field names, best first, as `plain` spells them.
IMAGE_FIELDS = (
    "filename imagefilename imagepath imagefile imagename image filepath file path photo img imageid id".split()
)
CAPTION_FIELDS = "caption description text sentence alttext comment".split()
SPLITS = {
    **dict.fromkeys(("", "train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Entry:
    image: str  # as the file writes it
    captions: list[str]  # empty for an undescribed image
    split: str = "train"
    id: str | None = None  # COCO's number for the image, which results files use in place of its name


@dataclass(frozen=True)
class CaptionFile:
    entries: list[Entry]
    complete: bool = False  # True if images that it does not list are no part of the collection


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise FewcapError(f"{path}: {error.strerror}") from None
    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def load_json(text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise FewcapError(f"line {first_line + error.lineno - 1} is not valid JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise FewcapError("its JSON is nested too deeply, or holds a number that is too long") from None


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def image_field(names: Iterable[str]) -> str | None:
    found = {plain(name): name for name in names}
    return next((found[field] for field in IMAGE_FIELDS if field in found), None)


def caption_fields(names: Iterable[str]) -> list[str]:
    """The fields that hold captions: "caption", say, or "Caption 1" to "Caption 5"."""
    stems = {name: re.sub(r"s?\d*$", "", plain(name)) for name in names}
    best = next((field for field in CAPTION_FIELDS if field in stems.values()), None)
    return [name for name, stem in stems.items() if stem == best]


def entry_from_record(record: Any, where: str) -> Entry:
    """An entry from a table's row or a JSON object."""
    if not isinstance(record, Mapping) or (field := image_field(record)) is None:
        raise FewcapError(f'{where} has no "image" field')
    captions = [text for name in caption_fields(record) for text in as_captions(record[name], where)]
    split = next((value for name, value in record.items() if plain(name) == "split"), None)
    return Entry(as_name(record[field], where), captions, as_split(split, where))


def as_name(value: Any, where: str) -> str:
    if type(value) not in (str, int) or not str(value).strip():
        raise FewcapError(f"{where} names no image")
    return str(value).strip()


def as_captions(value: Any, where: str) -> list[str]:
    """A caption, a list of them or nothing. Blank ones are no captions."""
    texts = [text for text in (value if isinstance(value, list) else [value]) if text is not None]
    if not all(isinstance(text, str) for text in texts):
        raise FewcapError(f"{where} has a caption that is not text")
    return [text.strip() for text in texts if text.strip()]


def as_split(value: Any, where: str) -> str:
    name = "" if value is None else str(value).strip().lower()
    if name not in SPLITS:
        raise FewcapError(f"{where} has the split {value!r}; use train, val or test")
    return SPLITS[name]
