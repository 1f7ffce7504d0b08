"""A whole run of the default with nothing cached, and what can follow it: distilling, and training after some edits."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.distilling import distilled
from benchmarks.materials import Materials
from benchmarks.timing import Check, Row, duration, faster, now
from fewcap.training.captions import CAPTIONS, read_drafts

DESCRIBED, UNDESCRIBED, EDITS = 200, 600, 50
MOST_SECONDS, MOST_BYTES = 45 * 60, 6e9


def whole_runs(materials: Materials) -> Iterator[Row]:
    """Each image has one caption, as in a catalogue. Memory is the resident peak, with the mapped files."""
    described, undescribed, edits = (max(materials.count(n), 6) for n in (DESCRIBED, UNDESCRIBED, EDITS))
    items = materials.items("train", described + undescribed)
    folder = materials.write_folder(
        "whole", [replace(item, captions=item.captions[: n < described]) for n, item in enumerate(items)]
    )
    (config := materials.work / "whole.json").write_text(json.dumps({"pool": {"captioner": materials.base}}))
    options = ["--config", config, "--backbone", materials.backbone, "--preset", materials.preset or "cpu"]
    first, second = materials.work / "first", materials.work / "second"
    with materials.empty_cache():
        seconds, memory = _train(folder, "--out", first, *options)
        student = distilled(materials, folder, first)
        for item in items[described:][: (edits := min(edits, described // 2))]:
            (folder / item.name).with_suffix(".txt").write_text(item.captions[0], "utf-8")
        again, _ = _train(folder, "--out", second, "--after", first, *options)
    old, new = (len(read_drafts(run / CAPTIONS)) for run in (first, second))
    pooled = "with" if json.loads((first / "model.json").read_bytes())["pool"] else "without"
    check = Check(f"{old} drafts, {pooled} the pretrained captioner", old == undescribed)
    met = seconds <= MOST_SECONDS and memory <= MOST_BYTES
    stage, target = f"A run on {described} described images", f"{duration(MOST_SECONDS)}, {MOST_BYTES / 1e9:g} GB"
    yield Row(stage, duration(seconds), "", f"{memory / 1e9:.1f} GB", target, met, check)
    yield faster(f"Training again after {edits} edits", again, seconds, 4, Check(f"{new} drafts", new == old - edits))
    yield student


def _train(*arguments: Path | str) -> tuple[float, int]:
    started = now()
    with subprocess.Popen([sys.executable, "-m", "fewcap", "train", *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the training failed")
    return now() - started, 1024 * usage.ru_maxrss
