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
from benchmarks.quality import paired_gain, scores_of
from benchmarks.timing import Check, Row, duration, faster, now
from fewcap.data.collection import Item
from fewcap.training.captions import CAPTIONS, read_drafts

DESCRIBED, UNDESCRIBED, EDITS = 200, 600, 50
MOST_SECONDS, MOST_BYTES = 45 * 60, 6e9


def whole_runs(materials: Materials) -> Iterator[Row]:
    """Each image has one caption, as in a catalogue. Memory is the resident peak, with the mapped files."""
    items, described, options = _collection(materials)
    folder, edits = _folder(materials, "whole"), min(materials.count(EDITS), described // 2)
    first, second = materials.work / "first", materials.work / "second"
    with materials.empty_cache():
        seconds, memory = _train(folder, "--out", first, *options)
        for item in items[described:][:edits]:
            (folder / item.name).with_suffix(".txt").write_text(item.captions[0], "utf-8")
        again, _ = _train(folder, "--out", second, "--after", first, *options)
    old, new = (read_drafts(run / CAPTIONS) for run in (first, second))
    pooled = "with" if json.loads((first / "model.json").read_bytes())["pool"] else "without"
    check = Check(f"{len(old)} drafts, {pooled} the pretrained captioner", len(old) == len(items) - described)
    met = seconds <= MOST_SECONDS and memory <= MOST_BYTES
    stage, target = f"A run on {described} described images", f"{duration(MOST_SECONDS)}, {MOST_BYTES / 1e9:g} GB"
    yield Row(stage, duration(seconds), "", f"{memory / 1e9:.1f} GB", target, met, check)
    left = items[described + edits :]
    before, after = (scores_of([drafts[item.name].caption for item in left], left) for drafts in (old, new))
    gain, error = paired_gain(after, before)
    finding = f"CIDEr-D of {len(left)} drafts goes from {before.mean():.1f} to {after.mean():.1f}, ± {error:.1%}"
    check = Check(finding, len(new) == len(old) - edits and gain >= -2 * error)
    yield faster(f"Training again after {edits} edits", again, seconds, 4, check)


def distilling(materials: Materials) -> Iterator[Row]:
    """The teacher is `--run`, if that is of the same images, or else a run like the first of `whole_runs`."""
    folder, teacher = _folder(materials, "distilled"), materials.run or materials.work / "teacher"
    if not materials.run:
        _train(folder, "--out", teacher, *_collection(materials)[2])
    yield distilled(materials, folder, teacher)


def _collection(materials: Materials) -> tuple[list[Item], int, list[Path | str]]:
    """The items, how many of them are described, and the options of a run."""
    described, undescribed = (max(materials.count(count), 6) for count in (DESCRIBED, UNDESCRIBED))
    (config := materials.work / "whole.json").write_text(json.dumps({"pool": {"captioner": materials.base}}))
    options = ["--config", config, "--backbone", materials.backbone, "--preset", materials.preset or "cpu"]
    return materials.items("train", described + undescribed), described, options


def _folder(materials: Materials, name: str) -> Path:
    items, described, _ = _collection(materials)
    return materials.write_folder(name, [replace(i, captions=i.captions[: n < described]) for n, i in enumerate(items)])


def _train(*arguments: Path | str) -> tuple[float, int]:
    started = now()
    with subprocess.Popen([sys.executable, "-m", "fewcap", "train", *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the training failed")
    return now() - started, 1024 * usage.ru_maxrss
