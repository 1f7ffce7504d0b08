"""Every change that the page has made to the edits, with what was there before. Lines are only ever added."""

import json
import os
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from fewcap.data.edits import Edit, companion
from fewcap.errors import FewcapError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Change:
    id: str
    time: float
    label: str
    undoes: str | None
    images: dict[str, list[dict[str, Any] | None]]  # by the edits file's name for each: its record before, and after

    def edits(self) -> Iterator[tuple[str, Edit | None, Edit | None]]:
        for name, (before, after) in self.images.items():
            yield name, Edit.restore(before) if before else None, Edit.restore(after) if after else None


class History:
    def __init__(self, edits: Path) -> None:
        self._edits, self._path, self._end = edits, companion(edits, "history"), 0
        self._changes: dict[str, Change] = {}

    def changes(self) -> dict[str, Change]:
        """By id, with the latest last. Another server may have added some."""
        size = self._path.stat().st_size if self._path.exists() else 0
        if size < self._end:
            self._changes, self._end = {}, 0
        if size > self._end:
            with self._path.open("rb") as file:
                file.seek(self._end)
                whole = b"".join(file.read().rpartition(b"\n")[:2])
            self._changes |= {change.id: change for change in map(self._parse, whole.splitlines()) if change}
            self._end += len(whole)
        return self._changes

    def standing(self) -> Iterator[tuple[Change, bool]]:
        """From the latest back, each with whether it is in force, and not undone."""
        undone = set()
        for change in reversed(self.changes().values()):
            yield change, change.id not in undone
            if change.id not in undone:
                undone.add(change.undoes)

    def last(self) -> Change | None:
        """What Undo takes back."""
        return next((change for change, stands in self.standing() if stands and not change.undoes), None)

    @contextmanager
    def recording(
        self, label: str, images: Mapping[str, tuple[Edit | None, Edit | None]], undoes: str | None
    ) -> Iterator[None]:
        """The change is on disk before the edits are touched, and is taken back if they cannot be."""
        records = {name: [edit.record() if edit else None for edit in pair] for name, pair in images.items()}
        change = Change(secrets.token_hex(8), round(time.time()), label, undoes, records)
        line = json.dumps({"format_version": FORMAT_VERSION, **vars(change)}).encode() + b"\n"
        mode = self._edits.stat().st_mode & 0o666 if self._edits.exists() else 0o666
        with open(self._path, "a+b", buffering=0, opener=partial(os.open, mode=mode)) as file:
            with suppress(OSError):  # it holds the same captions, so it is as private as the edits
                if self._edits.exists():
                    self._path.chmod(mode | 0o600)
            file.seek(max((size := file.seek(0, os.SEEK_END)) - 1, 0))
            line = b"\n" * (file.read(1) not in b"\n") + line
            try:
                if file.write(line) != len(line):
                    raise FewcapError(f"{self._path}: the disk is full")
                os.fsync(file.fileno())
                yield
            except (FewcapError, OSError):
                file.truncate(size)
                raise

    def _parse(self, line: bytes) -> Change | None:
        """None for a line that a crash cut short, whose change was never made."""
        try:
            record = json.loads(line)
            if record.pop("format_version") <= FORMAT_VERSION:
                return Change(**record)
        except (ValueError, TypeError, KeyError, AttributeError):
            return None
        raise FewcapError(f"{self._path}: written by a newer fewcap; upgrade")
