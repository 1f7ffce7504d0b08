"""The runs that the page has trained, so that it opens on the latest and can go on with an unfinished one."""

import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from fewcap.data.authorship.edits import companion
from fewcap.data.collection.source import Source
from fewcap.runs.stored.run_json import record_of
from fewcap.runtime.config import flatten, validated
from fewcap.runtime.storage import parse_versioned, write_json

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Entry:
    """Paths are relative to the edits' folder, so that all can move together."""

    run: str
    images: str
    after: str | None  # the run that the page showed before
    asked: dict[str, Any]  # the user's settings, by flat names, before the choice of captioner changed any
    inputs: str  # a digest of what it began from


class Runs:
    def __init__(self, source: Source) -> None:
        self._source, self._path = source, companion(source.edits, "runs")

    def latest(self) -> Path | None:
        return next((run for entry in self._ours() if is_finished(run := self._place(entry.run))), None)

    def latest_after(self, run: Path) -> Path:
        """The last finished run that the page trained from this one, or from those. With none, the run itself."""
        line, latest = {run.resolve()}, run
        for entry in reversed(self._ours()):
            if entry.after and self._place(entry.after) in line:
                line.add(later := self._place(entry.run))
                latest = later if is_finished(later) and _is_newer(later, run) else latest
        return latest

    def before(self, run: Path) -> Path | None:
        entry = self._entry(run)
        return self._place(entry.after) if entry and entry.after else None

    def asked(self, run: Path | None) -> dict[str, Any]:
        """The settings that the user gave a run, by their flat names."""
        if not run:
            return {}
        if entry := self._entry(run):
            return entry.asked
        from fewcap.model.migrations import current_run  # on use, since it imports torch

        saved = current_run(record_of(run, "run.json"))
        return {name: value for name, value in flatten(saved.get("settings", {})).items() if name in saved["asked"]}

    def begin(self, after: Path | None, asked: Mapping[str, Any], inputs: str, resume: bool) -> Path:
        """The folder for a run: an unfinished one with the same inputs, or else a new one."""
        with FileLock(companion(self._source.edits, "runs.lock")):
            same = (self._place(entry.run) for entry in self._ours() if resume and entry.inputs == inputs)
            if run := next((run for run in same if run.is_dir() and not is_finished(run)), None):
                return run
            run = self._new_folder(after)
            names = self._name(run), self._name(self._source.folder), self._name(after) if after else None
            entries = [entry for entry in self._read() if entry.run != names[0]] + [Entry(*names, dict(asked), inputs)]
            write_json(self._path, {"format_version": FORMAT_VERSION, "runs": list(map(asdict, entries))})
            return run

    def _new_folder(self, after: Path | None) -> Path:
        """Beside the last run, or the images, or the edits. Among the images it is hidden, and so never read."""
        images, home = self._source.folder.resolve(), self._source.edits.resolve().parent
        places = [(after.resolve().parent, re.sub(r"-\d{1,3}$", "", after.resolve().name))] if after else []
        places += [(images.parent, f"{images.name}-run")] * home.is_relative_to(images)
        places += [(home, ".fewcap-run" if home.is_relative_to(images) else "fewcap-run")]
        parent, stem = next((place for place in places if os.access(place[0], os.W_OK)), places[-1])
        run = next(run for n in count(2 if after else 1) if not os.path.lexists(run := parent / f"{stem}-{n}"))
        run.mkdir(mode=images.stat().st_mode & 0o777 | 0o700)  # it holds captions and small copies of images
        return run

    def _entry(self, run: Path) -> Entry | None:
        return next((entry for entry in self._ours() if self._place(entry.run) == run.resolve()), None)

    def _ours(self) -> list[Entry]:
        """The latest first. One edits file can serve several folders."""
        return [entry for entry in reversed(self._read()) if self._place(entry.images) == self._source.folder.resolve()]

    def _read(self) -> list[Entry]:
        if not self._path.exists():
            return []
        saved = parse_versioned(self._path.read_bytes(), self._path, FORMAT_VERSION)
        return [validated(Entry, entry) for entry in saved.get("runs", [])]

    def _name(self, path: Path) -> str:
        same_drive = path.resolve().anchor == self._path.anchor
        return os.path.relpath(path.resolve(), self._path.parent) if same_drive else str(path.resolve())

    def _place(self, name: str) -> Path:
        return (self._path.parent / name).resolve()


def is_finished(run: Path) -> bool:
    return (run / "metrics.json").is_file() and (run / "captions.jsonl").is_file()


def _is_newer(run: Path, other: Path) -> bool:
    """A folder may have been deleted and trained into again since the page's runs followed it."""
    return (run / "run.json").stat().st_mtime_ns >= (other / "run.json").stat().st_mtime_ns
