"""Which file each of a run's drafts was written for, so that a replaced image is noticed."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fewcap.data.images.digests import content_of, stamp_of
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.storage import parse_versioned, write_atomically

PICTURES, FORMAT_VERSION = "pictures.json", 1


class Pictures:
    """For each image, a digest of its bytes and then its file's stamp, which saves reading it again."""

    def __init__(self, run: Path, folder: Path) -> None:
        self._path, self._folder, self._is_changed = run / PICTURES, folder, False
        self._known: dict[str, list[Any]] = {}
        if self._path.exists():
            self._known = parse_versioned(self._path.read_bytes(), self._path, FORMAT_VERSION)["images"]
        else:  # a run that lacks this file has the digests among its settings
            with suppress(OSError, ValueError):
                images = json.loads((run / "run.json").read_bytes()).get("undescribed", {})
                self._known = {name: facts["content"][:1] for name, facts in images.items()}

    def __contains__(self, name: str) -> bool:
        return name in self._known

    def is_untouched(self, name: str) -> bool:
        return name in self._known and tuple(self._known[name][1:]) == stamp_of(self._folder / name)

    def has_changed(self, name: str) -> bool:
        """Whether the file holds other bytes now. One that is not known is taken to be the same."""
        if self.is_untouched(name):
            return False
        now = self.look_at(name)
        if name in self._known and self._known[name][0] != now[0]:
            return True
        self.set(name, now)
        return False

    def look_at(self, name: str) -> list[Any]:
        stamp = stamp_of(self._folder / name) or ()  # before the digest, so that a change meanwhile is seen later
        with suppress(FewcapError):
            return [content_of(self._folder / name).digest, *stamp]
        return [None]

    def set(self, name: str, facts: list[Any]) -> None:
        self._known[name], self._is_changed = facts, True

    def note(self, names: Iterable[str]) -> None:
        """These files, as they are now, are those that the drafts are of."""
        for name in names:
            self.set(name, self.look_at(name))

    def save(self) -> None:
        if self._is_changed and os.access(self._path.parent, os.W_OK):
            write_atomically(self._path, json.dumps({"format_version": FORMAT_VERSION, "images": self._known}).encode())
            self._is_changed = False
