"""`fewcap train` in a process of its own, and how far it has come."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from fewcap.data.collection.source import Source
from fewcap.review.runs import is_finished
from fewcap.runs.auditing.steps import source_arguments
from fewcap.runtime.config import merge
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import EVERY_SECOND
from fewcap.sources.large_model import open_large_model

Kind = Literal["quick", "thorough", "same", "large"]

STEP = re.compile(r"(.+): (\d+) of (\d+), (?:(\d+) days?, )?(\d+):(\d\d):(\d\d) left")
PART, FIELD = (re.compile(rf"{word} \d+ of \d+: .+") for word in ("Part", "Field"))
SENT = re.compile(r"Sent ([\d,]+) requests? ")
SECONDS = 86_400, 3600, 60, 1


@dataclass
class LargeModelOffer:
    """The large model that `review` was given. The page sends nothing to it until a person chooses it."""

    endpoint: str
    model: str
    host: str
    requests: int | None  # how many may still be sent
    instruction: str | None

    @classmethod
    def of(
        cls, endpoint: str | None, model: str | None, requests: int | None, instruction: str | None
    ) -> "LargeModelOffer | None":
        if not (large := open_large_model(endpoint, model, None, requests)):
            if instruction:
                raise FewcapError("here --instruction is for a large model, so give --endpoint too")
            return None
        return cls(str(endpoint), large.model, large.host, requests, instruction)

    def arguments(self) -> list[str]:
        flags = {"endpoint": self.endpoint, "endpoint-model": self.model, "requests": self.requests}
        return [f"--{flag}={value}" for flag, value in flags.items() if value is not None]


def settings_for(kind: Kind, asked: Mapping[str, Any]) -> dict[str, Any]:
    """By flat names. `described` is for experiments, and would hide what the person has just written."""
    pool = "pool.", "pretrained."
    left_out = {"quick": ("instruction", *pool), "thorough": ("captioner",), "same": (), "large": pool}[kind]
    kept = {
        name: value for name, value in asked.items() if not name.startswith(("described", "large_model", *left_out))
    }
    return kept | ({"captioner": "guided"} if kind in ("quick", "large") else {})


def inputs_digest(source: Source, settings: Mapping[str, Any]) -> str:
    files = [path.read_bytes() for path in (source.edits, source.captions) if path and path.is_file()]
    return hashlib.sha256(b"\0".join([json.dumps([source.record(), settings]).encode(), *files])).hexdigest()


class Training:
    def __init__(
        self,
        source: Source,
        out: Path,
        after: Path | None,
        settings: Mapping[str, Any],
        then: Callable[[Path], None],
        large: LargeModelOffer | None = None,
        fields: Sequence[str] = (),
    ) -> None:
        """It starts at once, and calls `then` with the finished run. `fields` has the flags for any."""
        self.out, self.status, self._then = out, "running", then
        self._lines, self._parts = list[str](), list[str]()
        self._step: dict[str, Any] | None = None
        self._began, self._cancelled = time.monotonic(), False
        self._work = TemporaryDirectory()
        (config := Path(self._work.name) / "settings.json").write_text(json.dumps(_nested(settings)))
        places = [f"--out={out}", f"--config={config}", *[f"--after={after}"] * bool(after and is_finished(after))]
        self.large, self._allowed = large, large.requests if large else None
        places += large.arguments() if large else []
        if large and large.requests is not None:
            large.requests = 0  # until the run says how many it sent, since a killed one may have sent them all
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "fewcap", "train", *places, *fields, *source_arguments(source)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {EVERY_SECOND: "1", "PYTHONIOENCODING": "utf-8"},
        )
        self._reader = threading.Thread(target=self._follow, daemon=True)
        self._reader.start()

    def cancel(self) -> None:
        """A run survives a kill at any moment."""
        self._cancelled = True
        self._process.kill()
        self._process.wait()

    def state(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "out": self.out.name,
            "step": self._step,
            "elapsed": round(time.monotonic() - self._began),
            "part": ". ".join(self._parts) or None,
            "lines": self._lines[-40:],
        }

    def _follow(self) -> None:
        with self._work, self._process:
            for line in filter(None, map(str.strip, self._process.stderr or ())):
                self._hear(line)
        code = self._process.returncode
        try:
            if code == 0:
                self._then(self.out)
            elif code < 0 and not self._cancelled:
                raise FewcapError(f"the system stopped it with signal {-code}, as it does when memory runs out")
        except (FewcapError, OSError) as error:
            code, self._lines = 1, [*self._lines, str(error)]
        self.status = "finished" if code == 0 else "cancelled" if self._cancelled else "failed"

    def _hear(self, line: str) -> None:
        if step := STEP.fullmatch(line):
            left = sum(int(count or 0) * size for count, size in zip(step.groups()[3:], SECONDS, strict=True))
            self._step = {"label": step[1], "done": int(step[2]), "total": int(step[3]), "left": left}
            return
        if self.large and self._allowed is not None and (sent := SENT.match(line)):
            self.large.requests = max(self._allowed - int(sent[1].replace(",", "")), 0)
        if FIELD.fullmatch(line) or PART.fullmatch(line):
            self._parts = [*filter(FIELD.fullmatch, self._parts if PART.fullmatch(line) else ()), line]
        self._step = None
        self._lines.append(line)


def _nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    tables = (reduce(lambda inner, key: {key: inner}, reversed(name.split(".")), flat[name]) for name in flat)
    return reduce(merge, tables, {})
