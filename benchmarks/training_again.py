"""Training again after some edits. The alternative is the first run, with nothing cached."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.calling import Program
from benchmarks.materials import Materials
from benchmarks.timing import Check, Row, faster
from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts
from fewcap.data.collection.reading import Item
from fewcap.metrics.cider import CiderD
from fewcap.metrics.tokens import tokenize

DESCRIBED, UNDESCRIBED, EDITS = 200, 600, 50


def training_again(materials: Materials) -> Iterator[Row]:
    """Each described image has one caption, as in a catalogue. Both later runs are given `--after` the first."""
    count, others = (max(materials.count(size), 6) for size in (DESCRIBED, UNDESCRIBED))
    items, edits = materials.items("train", count + others), min(materials.count(EDITS), count // 2)
    shown = [replace(item, captions=item.captions[: n < count]) for n, item in enumerate(items)]
    folder, first = materials.write_folder("whole", shown), materials.work / "first"
    program = Program.new(materials)

    def describe(item: Item, caption: str) -> None:
        (folder / item.name).with_suffix(".txt").write_text(caption, "utf-8")

    def again(stage: str, run: Path) -> Row:
        taken = program.train(folder, run, "--after", first).seconds
        return faster(stage, taken, seconds, _no_worse(run, first, items[count + edits :]))

    seconds = program.train(folder, first).seconds
    for item in items[count : count + edits]:
        describe(item, item.captions[0])
    yield again(f"Training again after {edits} edits", materials.work / "second")
    describe(items[0], items[0].captions[1])
    yield again("The same, with one old caption changed too", materials.work / "third")


def _no_worse(run: Path, first: Path, left: Sequence[Item]) -> Check:
    """Whether the drafts of the images that are still undescribed score as well as before, within noise."""
    old, new = (read_drafts(one / CAPTIONS) for one in (first, run))
    scorer = CiderD([list(map(tokenize, item.captions)) for item in left])
    before, after = (100 * scorer.scores([tokenize(drafts[i.name].caption) for i in left]) for drafts in (old, new))
    error = np.std(after - before, ddof=1) / len(left) ** 0.5
    finding = f"CIDEr-D of {len(left)} drafts goes from {before.mean():.1f} to {after.mean():.1f}, ± {error:.1f}"
    return Check(finding, len(new) == len(left) and after.mean() >= before.mean() - 2 * error)
