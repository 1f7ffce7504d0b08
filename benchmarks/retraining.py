"""A whole run of the default with nothing cached, and training again after some edits."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.materials import Materials
from benchmarks.quality import paired_gain, scores_of
from benchmarks.timing import Check, Row, duration, faster
from benchmarks.whole_run import Catalogue
from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts
from fewcap.data.collection.reading import Item

EDITS, MOST_SECONDS, MOST_BYTES, LEAST_RATIO = 50, 45 * 60, 6e9, 4


def whole_runs(materials: Materials) -> Iterator[Row]:
    """Both later runs follow the first. In the last, a caption that the adapter learned from has changed too."""
    catalogue, first = Catalogue(materials, "whole"), materials.work / "first"
    edits = min(materials.count(EDITS), len(catalogue.described) // 2)
    with materials.empty_cache():
        seconds, memory = catalogue.train(first)
        drafts = len(read_drafts(first / CAPTIONS))
        pooled = "with" if json.loads((first / "model.json").read_bytes())["pool"] else "without"
        check = Check(f"{drafts} drafts, {pooled} the pretrained captioner", drafts == len(catalogue.undescribed))
        stage, met = f"A run on {len(catalogue.described)} described images", seconds <= MOST_SECONDS
        target = f"{duration(MOST_SECONDS)}, {MOST_BYTES / 1e9:g} GB"
        yield Row(stage, duration(seconds), "", f"{memory / 1e9:.1f} GB", target, met and memory <= MOST_BYTES, check)

        def again(stage: str, run: Path) -> Row:
            taken, _ = catalogue.train(run, "--after", first)
            return faster(stage, taken, seconds, LEAST_RATIO, _no_worse(run, first, catalogue.undescribed[edits:]))

        for item in catalogue.undescribed[:edits]:
            catalogue.describe(item, item.captions[0])
        yield again(f"Training again after {edits} edits", materials.work / "second")
        catalogue.describe(changed := catalogue.described[0], changed.captions[1])
        yield again("The same, with one old caption changed too", materials.work / "third")


def _no_worse(run: Path, first: Path, left: Sequence[Item]) -> Check:
    old, new = (read_drafts(one / CAPTIONS) for one in (first, run))
    before, after = (scores_of([drafts[item.name].caption for item in left], left) for drafts in (old, new))
    gain, error = paired_gain(after, before)
    finding = f"CIDEr-D of {len(left)} drafts goes from {before.mean():.1f} to {after.mean():.1f}, ± {error:.1%}"
    return Check(finding, len(new) == len(left) and gain >= -2 * error)
