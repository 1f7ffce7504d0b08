"""Every change that fewcap has made to the edits, with what was there before. Lines are only ever added."""

import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewcap.data.authorship.edits import Edit, companion
from fewcap.data.authorship.journal import Journal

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
        self._journal = Journal(companion(edits, "history"), FORMAT_VERSION, edits)
        self._changes: dict[str, Change] = {}

    def changes(self) -> dict[str, Change]:
        """By id, with the latest last. Another process may have added some."""
        if self._journal.has_shrunk():
            self._changes = {}
        for line in self._journal.new_lines():
            with suppress(TypeError, KeyError):
                self._changes[line["id"]] = Change(**line)
        return self._changes

    def standing(self) -> Iterator[tuple[Change, bool]]:
        """From the latest back, each with whether it is in force, and not undone."""
        undone = set()
        for change in reversed(self.changes().values()):
            yield change, change.id not in undone
            if change.id not in undone:
                undone.add(change.undoes)

    def recording(
        self, label: str, images: Mapping[str, tuple[Edit | None, Edit | None]], undoes: str | None
    ) -> AbstractContextManager[None]:
        """The change is on disk before the edits are touched, and is taken back if they cannot be."""
        records = {name: [edit.record() if edit else None for edit in pair] for name, pair in images.items()}
        return self._journal.adding(vars(Change(secrets.token_hex(8), round(time.time()), label, undoes, records)))
