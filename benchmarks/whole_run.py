"""`fewcap train` with its defaults, on a folder where each described image has one caption, as in a catalogue."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.materials import Materials
from benchmarks.timing import now
from fewcap.data.collection.reading import Item

DESCRIBED, UNDESCRIBED = 200, 600


class Catalogue:
    def __init__(self, materials: Materials, name: str) -> None:
        described, undescribed = (max(materials.count(count), 6) for count in (DESCRIBED, UNDESCRIBED))
        items = materials.items("train", described + undescribed)
        self.described, self.undescribed = items[:described], items[described:]  # each with all its true captions
        shown = [replace(item, captions=item.captions[: n < described]) for n, item in enumerate(items)]
        self.folder = materials.write_folder(name, shown)
        (config := materials.work / f"{name}.json").write_text(json.dumps({"pool": {"captioner": materials.base}}))
        self._options = ["--config", config, "--backbone", materials.backbone, "--preset", materials.preset or "cpu"]

    def describe(self, item: Item, caption: str) -> None:
        (self.folder / item.name).with_suffix(".txt").write_text(caption, "utf-8")

    def train(self, out: Path, *options: Path | str) -> tuple[float, int]:
        """Its seconds, and its resident peak in bytes, with the mapped files."""
        command = [sys.executable, "-m", "fewcap", "train", self.folder, "--out", out, *self._options, *options]
        started = now()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit("the training failed")
        return now() - started, 1024 * usage.ru_maxrss
