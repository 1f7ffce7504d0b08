"""Running fewcap as a user does, in a process of its own."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp
from typing import NamedTuple

from benchmarks.materials import Materials
from benchmarks.timing import now
from fewcap.data.authorship.draft_files import CAPTIONS
from fewcap.selection.config import USUAL_PARTNER

POLL = 0.02  # seconds


class Call(NamedTuple):
    seconds: float
    memory: int  # its peak resident bytes, which include mapped files
    output: str
    until_written: float  # the seconds before the file that was watched appeared


@dataclass(frozen=True)
class Program:
    """This checkout's fewcap or another's, with a cache of its own that starts empty."""

    materials: Materials
    folder: Path
    environment: dict[str, str]

    @classmethod
    def new(cls, materials: Materials, checkout: Path | None = None) -> "Program":
        folder = Path(mkdtemp(dir=materials.work))
        source = {"PYTHONPATH": str(checkout.resolve() / "src")} if checkout else {}
        return cls(materials, folder, os.environ | source | {"FEWCAP_CACHE": str(folder / "cache")})

    @property
    def options(self) -> list[str]:
        """Those of `train` and `demo`."""
        return ["--backbone", self.materials.backbone, "--preset", self.materials.preset or "cpu"]

    def train(self, images: Path, out: Path, *options: Path | str) -> Call:
        """With the checkout's own default pretrained captioner, unless the benchmark was given another."""
        base, config = self.materials.base, self.folder / "config.json"
        config.write_text(json.dumps({} if base == USUAL_PARTNER else {"pool": {"captioner": base}}))
        arguments = "train", images, "--out", out, "--config", config, *self.options, *options
        return self.python("-m", "fewcap", *arguments, watched=out / CAPTIONS)

    def fewcap(self, *arguments: Path | str) -> Call:
        return self.python("-m", "fewcap", *arguments)

    def python(self, *arguments: Path | str, watched: Path | None = None) -> Call:
        started, written = now(), 0.0
        with TemporaryFile("w+") as output:
            with subprocess.Popen([sys.executable, *arguments], stdout=output, env=self.environment) as process:
                while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
                    written = written or (now() - started if watched and watched.exists() else 0.0)
                    time.sleep(POLL)
            seconds, (_, status, usage) = now() - started, ended
            if status:
                raise SystemExit(f"this failed: {' '.join(map(str, arguments))}")
            output.seek(0)
            return Call(seconds, 1024 * usage.ru_maxrss, output.read(), written or seconds)
