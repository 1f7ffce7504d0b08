"""Converting the value of a cell or a JSON field to an image name, captions, a split or a known field."""

import ast
import json
import math
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fewcap.data.checks.limits import MAX_CAPTION_CHARACTERS, check_limit
from fewcap.data.collection.folder_splits import SPLITS
from fewcap.data.collection.folders import is_image_name
from fewcap.data.formats import chat
from fewcap.data.formats.tables.columns import USUAL
from fewcap.runtime.errors import FewcapError

MAX_LIST_CHARACTERS = 100 * MAX_CAPTION_CHARACTERS
# What spreadsheets in several languages, databases and data frames write for no value.
_NO_VALUE = re.compile(
    r"""\#(N/[ABD]|NV|\u041d/\u0414|GETTING_DATA|NOME?\?|(NAME|NAAM|\u00bfNOMBRE|\u0418\u041c\u042f)\?)
    | \#\u00a1?(VALUE|VALEUR|VALORE?|WERT|WAARDE|\u0417\u041d\u0410\u0427|REF|RIF|BEZUG
        |DIV/0|NUM|NULL|SPILL|CALC|ERROR)!
    | Err:\d{3} | nan | NaN | NAN | NaT | <NA> | NA | [Nn]/[Aa] | NULL | [Nn]ull | None | undefined | \\N""",
    re.VERBOSE,
)
_QUOTED = r"""(?:'(?>(?:[^'\\]|\\.)*)'|"(?>(?:[^"\\]|\\.)*)")"""
_TEXTS = re.compile(rf"\[\s*(?>(?:{_QUOTED}\s*,?\s*)*)\]", re.DOTALL)  # NumPy writes no commas
_OBJECTS = re.compile(r"""\[?\s*\{\s*['"].*\}\s*\]?""", re.DOTALL)


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_NO_VALUE.fullmatch(value.strip()))
    return value is None or (isinstance(value, float) and math.isnan(value))  # pandas writes NaN for an empty cell


def as_name(value: Any, where: str) -> str:
    """An image's name or id, or "" if there is none."""
    if isinstance(value, list) and len(value) < 2:  # as chat formats list a turn's images
        value = value[0] if value else None
    if isinstance(value, Mapping):  # Hugging Face's {"bytes": ..., "path": ...}
        value = value.get("path", value.get("url"))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if is_missing(value) and not isinstance(value, str):
        return ""
    if isinstance(value, list):
        raise FewcapError(f"{where} names several images, so its caption is no one image's")
    if type(value) not in (str, int):
        raise FewcapError(f"{where} names its image with neither text nor a whole number")
    name = str(value).strip()
    image, _, number = name.rpartition("#")  # a token file's "a.jpg#0", after a trip through a spreadsheet
    return image if number.isdecimal() and is_image_name(image) else name


def as_captions(value: Any, where: str) -> list[str]:
    """The captions in a value, which may be a text, a list of texts, a chat or empty. Blank texts are dropped."""
    if isinstance(value, str):
        value = _unpacked(value.strip())
    if chat.is_chat(value):
        value = chat.answer(value)
    captions = []
    for text in value if isinstance(value, list) else [value]:
        if isinstance(text, Mapping) and (names := USUAL.among(text, titles=False).captions or {"raw"} & text.keys()):
            captions += [caption for name in names for caption in as_captions(text[name], where)]
        elif is_missing(text):
            continue
        elif not isinstance(text, str):
            raise FewcapError(f"{where} has a caption that is not text")
        elif text := text.strip():
            check_limit(len(text), MAX_CAPTION_CHARACTERS, "characters in one caption", where)
            captions.append(text)
    return captions


def as_context(value: Any) -> str:
    """A known field's value, on one line."""
    if isinstance(value, list | tuple):
        return ", ".join(filter(None, map(as_context, value)))
    if isinstance(value, float) and value.is_integer():  # a year, in a column that has empty cells
        value = int(value)
    text = "" if is_missing(value) and value != "NA" else " ".join(str(value).split())  # NA is Namibia too
    check_limit(len(text), MAX_CAPTION_CHARACTERS, "characters", "a context field")
    return text


def as_split(value: Any, where: str) -> str | None:
    name = "" if is_missing(value) else str(value).strip().lower()
    if name and name not in SPLITS:
        raise FewcapError(f"{where} has the split {name[:40]!r}; use train, val or test")
    return SPLITS.get(name)


def _unpacked(text: str) -> Any:
    """Parse a cell that holds a list or an object, in JSON's or Python's notation. Other text is returned as it is."""
    if text[:1] in ("[", "{") and len(text) <= MAX_LIST_CHARACTERS:
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            if _TEXTS.fullmatch(text):
                return [_literal(part) for part in re.findall(_QUOTED, text, re.DOTALL)]
            if _OBJECTS.fullmatch(text):
                found = _literal(text)
                first = found[0] if isinstance(found, list) else found
                if chat.is_chat(found) or (isinstance(first, dict) and _holds_only_captions(first)):
                    return found
    return text


def _holds_only_captions(record: dict[Any, Any]) -> bool:
    names = [str(name) for name in record]
    return names == list(record) and len(USUAL.among(names, titles=False).captions) == len(names)


def _literal(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except ValueError:
        with warnings.catch_warnings(action="ignore"):  # of a backslash that escapes nothing
            return ast.literal_eval(text)
