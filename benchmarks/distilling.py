"""What the guided captioner gains from the default's drafts of the undescribed images."""

from collections.abc import Iterator

import fewcap
from benchmarks.materials import Materials
from benchmarks.quality import paired_gain, scores_of
from benchmarks.timing import Check, Row
from benchmarks.whole_run import Catalogue

LEAST_GAIN = 0.01


def distilling(materials: Materials) -> Iterator[Row]:
    """The teacher is a whole run, or `--run` if that is of the same images. No model has seen those that are scored."""
    catalogue, teacher = Catalogue(materials, "distilled"), materials.run or materials.work / "teacher"
    if not materials.run:
        catalogue.train(teacher)
    options = {"captioner": "guided", "preset": materials.preset, "backbone": materials.backbone}
    options["config"] = {"write_captions": False}
    student, alone = (
        fewcap.train(catalogue.folder, out=materials.work / name, teacher=taught, **options)
        for name, taught in {"student": teacher, "alone": None}.items()
    )
    items = materials.unseen(materials.count(200))
    models, paths = (student, alone, fewcap.load(teacher)), materials.paths(items)
    taught, plain, best = (scores_of(model.caption(paths), items) for model in models)
    gain, error = paired_gain(taught, plain)
    check = Check(f"the default scores {best.mean():.1f}", best.mean() > plain.mean())
    stage, means = f"CIDEr-D of {len(items)} images: guided, with its drafts and without", (taught, plain)
    result = f"{gain:+.1%} ± {error:.1%}"
    yield Row(stage, *(f"{one.mean():.1f}" for one in means), result, f"{LEAST_GAIN:+.0%}", gain > LEAST_GAIN, check)
