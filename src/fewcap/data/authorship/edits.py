"""The captions that `fewcap review` saves: JSON Lines, with a line for each image.

A draft that was accepted unchanged is under "accepted", not "caption", so no other reader takes it for a person's.
"""

import filecmp
import io
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from fewcap.data.checks.limits import MAX_CAPTION_CHARACTERS, check_limit
from fewcap.data.formats.text import load_json, read_own_text
from fewcap.runtime.errors import FewcapError, naming
from fewcap.runtime.storage import json_line, rewrite

FORMAT_VERSION = 2
NAME = "fewcap-edits.jsonl"
BYTE_ORDER_MARK = "\ufeff".encode()

_parsed: dict[str, tuple[str, "Edit"]] = {}  # by line, since each save reads the whole file again


@dataclass(frozen=True)
class Edit:
    caption: str  # empty if there are only corrections
    accepted: bool = False  # True if a model wrote it
    more: tuple[str, ...] = ()  # further captions by a person
    corrects: tuple[tuple[str, str], ...] = ()  # captions of the user's own files, each with what replaces it, or ""

    @property
    def added(self) -> list[str]:
        """The captions that join the image's others."""
        return [self.caption, *self.more] if self.caption or not self.corrects else list(self.more)

    @property
    def texts(self) -> list[str]:
        """All that it gives the image: the corrected captions, and then the added ones."""
        return list(dict.fromkeys(filter(None, [*(new for _, new in self.corrects), *self.added])))

    def record(self) -> dict[str, Any]:
        """With the oldest version that can say it."""
        first = {"accepted" if self.accepted else "caption": self.caption} if self.caption else {}
        rest = {"more": list(self.more), "corrects": dict(self.corrects)}
        rest = {key: value for key, value in rest.items() if value}
        return first | rest | {"format_version": FORMAT_VERSION if rest else 1}

    @classmethod
    def restore(cls, fields: Mapping[str, Any], where: str = "it") -> "Edit":
        later = fields if fields.get("format_version") != 1 else {}  # in version 1, such fields are the user's own
        more, corrects = later.get("more", []), later.get("corrects", {})
        if not isinstance(caption := fields.get("caption", fields.get("accepted", "" if corrects else None)), str):
            raise FewcapError(f'{where} needs an "image" and a "caption", both text')
        shaped = isinstance(more, list) and isinstance(corrects, dict)
        if not (shaped and all(isinstance(text, str) for text in [*more, *corrects.values()])):
            raise FewcapError(f'{where} needs a list of texts in "more", and an object of texts in "corrects"')
        longest = max(map(len, [caption, *more, *corrects.values()]))
        check_limit(longest, MAX_CAPTION_CHARACTERS, "characters in its caption", where)
        return cls(caption, "accepted" in fields and "caption" not in fields, tuple(more), tuple(corrects.items()))


def edits_file(images: Path, given: Path | None = None) -> Path:
    """By default it is with the images, where it outlives any run."""
    return given or (images.with_name(f"{images.stem}-{NAME}") if images.is_file() else images / NAME)


def field_edits(edits: Path, field: str) -> Path:
    """Each field has edits of its own, and so its own record and history."""
    return edits.with_name(f"{file_name_of(field)}.{edits.name}") if field else edits


def file_name_of(field: str) -> str:
    """A field's name as a file or folder can have it on any system."""
    return "".join(filter(str.isalnum, field.casefold()))[:30]


class EditsFile:
    """The edits of one folder's images. The file's names may be relative to a folder above or below that one."""

    def __init__(self, path: Path, folder: Path) -> None:
        self._path, self._folder = path, folder.resolve()

    def read(self) -> dict[str, Edit]:
        """By the images' names in the folder. Those of other folders are left out."""
        edits = read_edits(self._path)
        if not edits or self._root == self._folder:
            return edits
        return {name: edit for written, edit in edits.items() if (name := self.name_of(written))}

    def lock(self) -> FileLock:
        return FileLock(companion(self._path, "lock"))

    def write(self, changes: Mapping[str, Edit | None]) -> None:
        """Set or remove these images' lines, all or none. The caller holds the lock."""
        _write(self._path, {self.written_as(image): edit for image, edit in changes.items()})

    def written_as(self, image: str) -> str:
        """The file's name for one of the folder's."""
        root, folder = self._root, self._folder
        if root == folder or not (root.is_relative_to(folder) or folder.is_relative_to(root)):
            return image
        return Path(os.path.relpath(folder / image, root)).as_posix()

    @cached_property
    def _root(self) -> Path:
        """The folder that was reviewed: that in which most of the names are found, and by default the file's own."""
        home = self._path.parent.resolve()
        if home == self._folder:
            return home
        names, homes = list(read_edits(self._path)), [home] * (self._path.name == NAME)
        roots = (*homes, self._folder, *self._folder.parents)
        found = {root: sum(os.path.lexists(root / name) for name in names) for root in roots}
        if not any(found.values()):
            return home if homes and home in self._folder.parents else self._folder
        return max(found, key=found.__getitem__)

    def name_of(self, written: str) -> str | None:
        """The folder's name for one of the file's."""
        if self._root == self._folder:
            return written
        path = Path(os.path.normpath(self._root / written))
        if path.is_relative_to(self._folder):
            return path.relative_to(self._folder).as_posix()
        with suppress(OSError):  # the folder may be a copy of the one that was reviewed
            if not self._folder.is_relative_to(self._root) and filecmp.cmp(path, self._folder / written, shallow=False):
                return written
        return None


def read_edits(path: Path) -> dict[str, Edit]:
    """By image, with the latest last. There are none until the file exists."""
    return {image: edit for _, image, edit in _lines(path) if edit}


def companion(path: Path, ending: str) -> Path:
    """A hidden file that belongs with the edits."""
    real = path.resolve()
    return real.with_name(f".{real.name[:50]}.{ending}")


def _write(path: Path, changes: Mapping[str, Edit | None]) -> None:
    lines = [(line, name) for line, name, _ in _lines(path)]
    text = "".join(line for line, name in lines if name not in changes)
    ending = "\r\n" if lines and lines[0][0].endswith("\r\n") else "\n"
    if new := [json_line({"image": image, **edit.record()}) + ending for image, edit in changes.items() if edit]:
        text += ending * (text[-1:] not in "\r\n") + "".join(new)
    mark = BYTE_ORDER_MARK * bool(lines and path.read_bytes().startswith(BYTE_ORDER_MARK))
    rewrite(path, mark + text.encode())


def _lines(path: Path) -> Iterator[tuple[str, str, Edit | None]]:
    """Each line as it is, with its image and its edit unless it is blank."""
    text, seen = read_own_text(path) if path.exists() else "", set()
    with naming(path):
        for number, line in enumerate(io.StringIO(text, newline=""), start=1):
            if not line.strip():
                yield line, "", None
                continue
            if line not in _parsed:
                _parsed[line] = _parse(line, number)
            image, edit = _parsed[line]
            if image in seen:
                raise FewcapError(f"line {number} names {image} again; keep one of its lines")
            seen.add(image)
            yield line, image, edit


def _parse(line: str, number: int) -> tuple[str, Edit]:
    where, record = f"line {number}", load_json(line.strip(), number)
    fields = record if isinstance(record, dict) else {}
    if fields.get("format_version", 1) not in range(1, FORMAT_VERSION + 1):
        raise FewcapError(f"{where} was written by a newer fewcap; upgrade")
    if not isinstance(image := fields.get("image"), str):
        raise FewcapError(f'{where} needs an "image" and a "caption", both text')
    return image, Edit.restore(fields, where)
