"""`fewcap serve` under load, and `fewcap caption` on a large collection."""

import json
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.materials import TOKENISER, Materials
from benchmarks.timing import Check, Row, duration

SECONDS, CONNECTIONS, LEVEL = 600, 16, 1.05
COUNTS = 10_000, 100_000

# Each request has the next of the images.
SCRIPT = """
local bodies, turn = {}, 0
function init(paths)
  for n, path in ipairs(paths) do local file = io.open(path, "rb"); bodies[n] = file:read("*a"); file:close() end
end
function request() turn = turn % #bodies + 1; return wrk.format("POST", "/caption", nil, bodies[turn]) end
"""


def serving(materials: Materials) -> Iterator[Row]:
    """The default model, loaded by `wrk`. Memory is the most that it owned, in the last third and the second."""
    if not shutil.which("wrk"):
        raise SystemExit("this stage needs the program wrk")
    (script := materials.work / "post.lua").write_text(SCRIPT)
    paths, seconds = materials.paths(materials.items("train", 500)), materials.count(SECONDS)
    command = [sys.executable, "-m", "fewcap", "serve", materials.default, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            load = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", f"--timeout={seconds}s", "-s", script]
            with subprocess.Popen(
                [*load, server.stdout.readline().strip(), "--", *paths], stdout=subprocess.PIPE
            ) as wrk:
                sizes, said = _watch(server, wrk), wrk.stdout.read().decode()
        finally:
            server.terminate()
    count, errors = int(re.search(r"(\d+) requests in", said)[1]), re.findall(r"Socket errors.*|Non-2xx.*", said)
    check = Check("; ".join(errors) or f"{count:,} requests, with no error", bool(count) and not errors)
    _, middle, last = (part.max() for part in np.array_split(sizes, 3))
    yield _level(f"Serving for {duration(seconds)}: memory at the end, and in the middle", last, middle, check)


def streaming(materials: Materials) -> Iterator[Row]:
    """A debug model with the tests' backbone, on tiny images. The larger is killed on its way, and resumed."""
    small = Materials(materials.work, None, str(TOKENISER), 0.1, "debug")
    _, peaks, times = small.model, [], []
    for count in map(materials.count, COUNTS):
        (folder := materials.work / f"streamed-{count}").mkdir()
        for number in range(count):
            Image.fromarray(np.random.default_rng(number).integers(0, 256, (4, 4, 3), np.uint8)).save(
                folder / f"{number}.png"
            )
        out, started, sizes = folder.with_suffix(".jsonl"), time.perf_counter(), []
        command = [sys.executable, "-m", "fewcap", "caption", materials.work / "model", folder, "--out", out]
        for patience in [3 * times[0], None] if times else [None]:
            with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
                sizes += _watch(process, process, patience)
                process.kill()
        times.append(time.perf_counter() - started)
        peaks.append(max(sizes))
    names = {json.loads(line)["image"] for line in out.read_text().splitlines()}
    check = Check(f"{len(names):,} images were captioned, in {duration(times[1])}", len(names) == count)
    yield _level(f"Captioning {count:,} images: memory, and with a tenth as many", peaks[1], peaks[0], check)


def _level(stage: str, late: int, early: int, check: Check) -> Row:
    sizes = (f"{size / 1e9:.2f} GB" for size in (late, early))
    return Row(stage, *sizes, f"{late / early - 1:+.1%}", f"{LEVEL - 1:+.0%}", late <= LEVEL * early, check)


def _watch(owner: subprocess.Popen, until: subprocess.Popen, patience: float | None = None) -> list[int]:
    """The bytes that a process owns, five times a second."""
    sizes, started = [], time.perf_counter()
    while until.poll() is None and not (patience and time.perf_counter() - started > patience):
        if owned := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{owner.pid}/status").read_text()):
            sizes.append(1024 * int(owned[1]))
        time.sleep(0.2)
    return sizes
