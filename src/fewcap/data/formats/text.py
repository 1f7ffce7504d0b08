"""Decoding a file's bytes to text, and parsing JSON."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fewcap.data.checks.limits import MAX_CAPTION_BYTES, MAX_NESTING, check_limit
from fewcap.runtime.errors import FewcapError, naming
from fewcap.runtime.progress import log

# The encodings in common use. Given all that it knows, chardet mistakes short Western texts for rare encodings.
LATIN = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 mac-roman cp1250 cp1254".split()
OTHER_SCRIPTS = "cp1251 koi8-r cp1253 cp1255 cp1256 cp874 cp932 euc-jp gb18030 big5 cp949".split()
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{3}|(?:[\x81-\xfe][\x40-\xfe]){3}")  # accents do not come in such runs


def read_bytes(path: Path) -> bytes:
    try:
        check_limit(path.stat().st_size, MAX_CAPTION_BYTES, "bytes")
        return path.read_bytes()
    except OSError as error:
        raise FewcapError(error.strerror) from None


def is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def encoding_of(data: bytes, place: object) -> str:
    """Detect the encoding. Anything but UTF-8 is a guess, so the user is warned."""
    if is_utf8(data) and b"\0" not in data[:2]:
        return "utf-8"
    import chardet

    likely = LATIN + OTHER_SCRIPTS if _OTHER_SCRIPT.search(data) else LATIN
    found = chardet.detect(data, include_encodings=likely, max_bytes=len(data))["encoding"] or "cp1252"
    log.warning("%s: not UTF-8, so read as %s; if that is wrong, give --encoding", place, found)
    return found


def decode(data: bytes, encoding: str, advice: str = "give the file's encoding with --encoding") -> str:
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = len((data[: error.start] + b".").splitlines())
        raise FewcapError(f"line {line} is not {encoding} text; {advice}") from None


def check_encoding(name: str | None) -> None:
    try:
        b"\0\0\0\0".decode(name or "utf-8")
    except (LookupError, ValueError):
        raise FewcapError(f"unknown encoding {name!r}; give one such as utf-8, cp1251 or shift-jis") from None


def text_of(data: bytes, place: object, encoding: str | None = None) -> str:
    """Decode a user's file. A file that mixes two encodings is refused."""
    if not (encoding or is_utf8(data) or b"\0" in data):
        lines = {n: is_utf8(line) for n, line in enumerate(data.splitlines(), start=1) if not line.isascii()}
        if 10 * sum(lines.values()) >= len(lines):  # a short line of another encoding can pass for UTF-8
            sound, other = (next(n for n in lines if lines[n] is wanted) for wanted in (True, False))
            raise FewcapError(f"line {other} is not UTF-8, though line {sound} is; save the file in one encoding")
    return decode(data, encoding or encoding_of(data, place))


def read_text(path: Path, encoding: str | None = None) -> str:
    with naming(path):
        return text_of(read_bytes(path), path, encoding)


def read_own_text(path: Path) -> str:
    """Read a file that fewcap wrote, which must be UTF-8."""
    with naming(path):
        return decode(read_bytes(path), "UTF-8", "save the file as UTF-8")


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
    if text.count("[") + text.count("{") <= MAX_NESTING:
        return document
    level = [document]
    for _ in range(MAX_NESTING + 1):
        nested = [value.values() if type(value) is dict else value for value in level if type(value) in (dict, list)]
        if not nested:
            return document
        level = [value for values in nested for value in values]
    raise too_deep


@contextmanager
def silenced() -> Iterator[None]:
    """Hide the log messages from reading a file that is read a second time, or only checked."""

    def refuse(_: object) -> bool:
        return False

    log.addFilter(refuse)
    try:
        yield
    finally:
        log.removeFilter(refuse)
