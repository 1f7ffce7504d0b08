"""What the guided captioner gains from the default's drafts of the undescribed images."""

from pathlib import Path

import fewcap
from benchmarks.materials import Materials
from benchmarks.quality import paired_gain, scores_of
from benchmarks.timing import Check, Row

LEAST_GAIN = 0.01


def distilled(materials: Materials, folder: Path, teacher: Path) -> Row:
    """`teacher` is the default's run on the folder. No model has seen the images that are scored."""
    options = {"captioner": "guided", "preset": materials.preset, "backbone": materials.backbone}
    student, alone = (
        fewcap.train(folder, out=materials.work / name, teacher=taught, config={"write_captions": False}, **options)
        for name, taught in {"student": teacher, "alone": None}.items()
    )
    items = materials.items("validation", materials.count(200))
    models, paths = (student, alone, fewcap.load(teacher)), materials.paths(items)
    taught, plain, best = (scores_of(model.caption(paths), items) for model in models)
    gain, error = paired_gain(taught, plain)
    check = Check(f"the default scores {best.mean():.1f}", best.mean() > plain.mean())
    stage, means = f"CIDEr-D of {len(items)} images: guided, with its drafts and without", (taught, plain)
    result = f"{gain:+.1%} ± {error:.1%}"
    return Row(stage, *(f"{one.mean():.1f}" for one in means), result, f"{LEAST_GAIN:+.0%}", gain > LEAST_GAIN, check)
