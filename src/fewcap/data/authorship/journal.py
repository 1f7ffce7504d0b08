"""A file of JSON lines that is only ever added to, and that other processes may add to as well."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from fewcap.runtime.errors import FewcapError


class Journal:
    def __init__(self, path: Path, version: int, like: Path) -> None:
        """The file holds captions, so it is as private as the file `like`, if that exists."""
        self.path, self._version, self._like, self._end = path, version, like, 0

    def has_shrunk(self) -> bool:
        """Whether it was deleted or cut since it was last read. If so, `new_lines` begins again."""
        if shrunk := self._size() < self._end:
            self._end = 0
        return shrunk

    def new_lines(self) -> list[dict[str, Any]]:
        """Those added since the last call. A line that a crash cut short is passed over."""
        if self._size() <= self._end:
            return []
        with self.path.open("rb") as file:
            file.seek(self._end)
            whole = b"".join(file.read().rpartition(b"\n")[:2])
        lines = [line for line in map(self._parse, whole.splitlines()) if line is not None]
        self._end += len(whole)
        return lines

    @contextmanager
    def adding(self, content: Mapping[str, Any]) -> Iterator[None]:
        """The line is on disk before the block runs, and is taken back if the block fails. The caller holds a lock."""
        line = json.dumps({"format_version": self._version, **content}).encode() + b"\n"
        mode = self._like.stat().st_mode & 0o666 if self._like.exists() else 0o666
        with open(self.path, "a+b", buffering=0, opener=partial(os.open, mode=mode)) as file:
            with suppress(OSError):
                if self._like.exists():
                    self.path.chmod(mode | 0o600)
            file.seek(max((size := file.seek(0, os.SEEK_END)) - 1, 0))
            line = b"\n" * (file.read(1) not in b"\n") + line
            try:
                if file.write(line) != len(line):
                    raise FewcapError(f"{self.path}: the disk is full")
                os.fsync(file.fileno())
                yield
            except (FewcapError, OSError):
                file.truncate(size)
                raise

    def _size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def _parse(self, line: bytes) -> dict[str, Any] | None:
        try:
            content = json.loads(line)
            if content.pop("format_version") <= self._version:
                return dict(content)
        except (ValueError, TypeError, KeyError, AttributeError):
            return None
        raise FewcapError(f"{self.path}: written by a newer fewcap; upgrade")
