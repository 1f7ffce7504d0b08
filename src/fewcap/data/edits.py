"""The captions that `fewcap review` saves: JSON Lines, with a line for each image.

A draft that was accepted unchanged is under "accepted", not "caption", so no other reader takes it for a person's.
"""

import filecmp
import io
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from fewcap.data.limits import MAX_CAPTION_CHARACTERS, check_limit
from fewcap.data.text import load_json, read_own_text
from fewcap.errors import FewcapError, naming
from fewcap.storage import json_line, rewrite

FORMAT_VERSION = 1
NAME = "fewcap-edits.jsonl"
BYTE_ORDER_MARK = "\ufeff".encode()


@dataclass(frozen=True)
class Edit:
    caption: str
    accepted: bool = False  # True if a model wrote it


def edits_file(images: Path, given: Path | None = None) -> Path:
    """By default it is with the images, where it outlives any run."""
    return given or (images.with_name(f"{images.stem}-{NAME}") if images.is_file() else images / NAME)


class EditsFile:
    """The edits of one folder's images. The file's names may be relative to a folder above or below that one."""

    def __init__(self, path: Path, folder: Path) -> None:
        self._path, self._folder = path, folder.resolve()

    def read(self) -> dict[str, Edit]:
        """By the images' names in the folder. Those of other folders are left out."""
        edits = read_edits(self._path)
        if not edits or self._root == self._folder:
            return edits
        return {name: edit for written, edit in edits.items() if (name := self._name(written))}

    def save(self, image: str, edit: Edit | None) -> None:
        related = self._root.is_relative_to(self._folder) or self._folder.is_relative_to(self._root)
        save_edit(
            self._path, Path(os.path.relpath(self._folder / image, self._root)).as_posix() if related else image, edit
        )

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

    def _name(self, written: str) -> str | None:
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


def save_edit(path: Path, image: str, edit: Edit | None) -> None:
    """Set or remove an image's line. It is on disk when this returns, and other lines are as they were."""
    real = path.resolve()
    with FileLock(real.with_name(f".{real.name[:50]}.lock")):
        lines = [(line, name) for line, name, _ in _lines(path)]
        text = "".join(line for line, name in lines if name != image)
        ending = "\r\n" if lines and lines[0][0].endswith("\r\n") else "\n"
        if edit:
            record = {"image": image, "accepted" if edit.accepted else "caption": edit.caption}
            text += ending * (text[-1:] not in "\r\n") + json_line(record | {"format_version": FORMAT_VERSION}) + ending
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
            where, record = f"line {number}", load_json(line.strip(), number)
            fields = record if isinstance(record, dict) else {}
            if fields.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
                raise FewcapError(f"{where} was written by a newer fewcap; upgrade")
            image, caption = fields.get("image"), fields.get("caption", fields.get("accepted"))
            if not (isinstance(image, str) and isinstance(caption, str)):
                raise FewcapError(f'{where} needs an "image" and a "caption", both text')
            if image in seen:
                raise FewcapError(f"{where} names {image} again; keep one of its lines")
            check_limit(len(caption), MAX_CAPTION_CHARACTERS, "characters in its caption", where)
            seen.add(image)
            yield line, image, Edit(caption, "caption" not in fields)
