"""`fewcap train` with its defaults and nothing cached, and training again after some edits."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.materials import Materials
from benchmarks.timing import Check, Row, duration, faster, now
from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts
from fewcap.data.collection.reading import Item
from fewcap.metrics.cider import CiderD
from fewcap.metrics.tokens import tokenize
from fewcap.model.parts import ModelParts

DESCRIBED, UNDESCRIBED, EDITS = 200, 600, 50


def whole_runs(materials: Materials) -> Iterator[Row]:
    """Each described image has one caption, as in a catalogue. Both later runs are given `--after` the first."""
    count, others = (max(materials.count(size), 6) for size in (DESCRIBED, UNDESCRIBED))
    items, edits = materials.items("train", count + others), min(materials.count(EDITS), count // 2)
    shown = [replace(item, captions=item.captions[: n < count]) for n, item in enumerate(items)]
    folder, first = materials.write_folder("whole", shown), materials.work / "first"

    def describe(item: Item, caption: str) -> None:
        (folder / item.name).with_suffix(".txt").write_text(caption, "utf-8")

    def again(stage: str, run: Path) -> Row:
        taken, _ = _train(materials, folder, run, "--after", first)
        return faster(stage, taken, seconds, _no_worse(run, first, items[count + edits :]))

    with materials.empty_cache():
        seconds, memory = _train(materials, folder, first)
        drafts, sources = len(read_drafts(first / CAPTIONS)), ModelParts.load(str(first)).captioners
        check = Check(f"{drafts} drafts, by {' and '.join(one.name for one in sources)}", drafts == len(items) - count)
        yield Row(f"A run on {count} described images", duration(seconds), "", f"{memory / 1e9:.1f} GB", check)
        for item in items[count : count + edits]:
            describe(item, item.captions[0])
        yield again(f"Training again after {edits} edits", materials.work / "second")
        describe(items[0], items[0].captions[1])
        yield again("The same, with one old caption changed too", materials.work / "third")


def _train(materials: Materials, folder: Path, out: Path, *options: Path | str) -> tuple[float, int]:
    """Run the command, and give its seconds and its peak resident bytes, which include mapped files."""
    (config := materials.work / "whole.json").write_text(json.dumps({"pool": {"captioner": materials.base}}))
    command = [sys.executable, "-m", "fewcap", "train", folder, "--out", out, "--config", config, *options]
    command += ["--backbone", materials.backbone, "--preset", materials.preset or "cpu"]
    started = now()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the training failed")
    return now() - started, 1024 * usage.ru_maxrss


def _no_worse(run: Path, first: Path, left: Sequence[Item]) -> Check:
    """Whether the drafts of the images that are still undescribed score as well as before, within noise."""
    old, new = (read_drafts(one / CAPTIONS) for one in (first, run))
    scorer = CiderD([list(map(tokenize, item.captions)) for item in left])
    before, after = (100 * scorer.scores([tokenize(drafts[i.name].caption) for i in left]) for drafts in (old, new))
    error = np.std(after - before, ddof=1) / len(left) ** 0.5
    finding = f"CIDEr-D of {len(left)} drafts goes from {before.mean():.1f} to {after.mean():.1f}, ± {error:.1f}"
    return Check(finding, len(new) == len(left) and after.mean() >= before.mean() - 2 * error)
