"""What the guided captioner gains from the default's drafts of the undescribed images."""

from pathlib import Path

import fewcap
from benchmarks.materials import Materials
from benchmarks.timing import Check, Row
from fewcap.metrics.cider import CiderD
from fewcap.metrics.tokens import tokenize

LEAST_GAIN = 0.01


def distilled(materials: Materials, folder: Path, teacher: Path) -> Row:
    """`teacher` is the default's run on the folder. No model has seen the images that are scored."""
    options = {"captioner": "guided", "preset": materials.preset, "backbone": materials.backbone}
    student, alone = (
        fewcap.train(folder, out=materials.work / name, teacher=taught, config={"write_captions": False}, **options)
        for name, taught in {"student": teacher, "alone": None}.items()
    )
    items = materials.items("validation", materials.count(200))
    scorer, paths = CiderD([[tokenize(text) for text in item.captions] for item in items]), materials.paths(items)
    taught, plain, best = (
        100 * scorer.scores(list(map(tokenize, model.caption(paths))))
        for model in (student, alone, fewcap.load(teacher))
    )
    gain, error = (
        (taught - plain).mean() / plain.mean(),
        (taught - plain).std(ddof=1) / len(items) ** 0.5 / plain.mean(),
    )
    check = Check(f"the default scores {best.mean():.1f}", best.mean() > plain.mean())
    stage, means = f"CIDEr-D of {len(items)} images: guided, with its drafts and without", (taught, plain)
    result = f"{gain:+.1%} ± {error:.1%}"
    return Row(stage, *(f"{one.mean():.1f}" for one in means), result, f"{LEAST_GAIN:+.0%}", gain > LEAST_GAIN, check)
