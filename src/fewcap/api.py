"""`train` and `load`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from fewcap import model
from fewcap.data.collection import Item, load_collection
from fewcap.data.images import check_images
from fewcap.data.splits import Split, make_split
from fewcap.methods import METHODS
from fewcap.metrics.scores import score
from fewcap.model import Model, ModelParts
from fewcap.progress import log
from fewcap.storage import write_json, write_json_lines
from fewcap.training import run_folder as run
from fewcap.training.job import caption_features, prepare
from fewcap.training.settings import Settings, resolve
from fewcap.vision.backbone import Backbone, best_device
from fewcap.vision.cache import FeatureCache

PathLike = str | os.PathLike[str]
OUTPUTS = [*model.FILES, run.CHECKPOINT, run.CAPTIONS, run.HELD_OUT_CAPTIONS, run.TEST_CAPTIONS, run.METRICS]


def train(
    images: PathLike,
    captions: PathLike,
    out: PathLike,
    *,
    method: str | None = None,
    captioner: str | None = None,
    preset: str | None = None,
    seed: int | None = None,
    described: int | float | None = None,
    validation: str | None = None,
    backbone: PathLike | None = None,
    config: PathLike | Mapping[str, Any] | None = None,
) -> Model:
    """Learn to caption the folder `images` from the file `captions`, and write the run into the folder `out`.

    The arguments are the flags of `fewcap train`; `config` may also be a nested dict of settings. Called again
    with the same arguments, it resumes an unfinished run, or returns a finished run's model.
    """
    images, out = Path(images), Path(out)
    flags = {
        "method": method,
        "captioner": captioner,
        "seed": seed,
        "described": described,
        "validation": validation,
    }
    settings = resolve(
        preset or ("cpu" if best_device().type == "cpu" else "gpu"),
        config if config is None or isinstance(config, Mapping) else Path(config),
        {**flags, "backbone": backbone and os.fspath(backbone)},
    )
    items = load_collection(images, Path(captions))
    split = make_split(items, settings.described, settings.validation == "split", settings.seed)
    check_images(images / item.name for item in items)
    data = run.data_digest(images, split)
    with run.claim(out, settings, data, OUTPUTS), torch.random.fork_rng(), torch.enable_grad():
        if (out / run.METRICS).exists():
            log.info("The run in %s has already finished", out)
        else:
            _run(images, split, settings, out, data)
        return load(out)


def load(model: PathLike, *, backbone: PathLike | None = None) -> Model:
    """The model in a run's folder or on the Hugging Face Hub. `backbone` says where its backbone has moved."""
    return Model(ModelParts.load(os.fspath(model)), None if backbone is None else os.fspath(backbone))


def _run(images: Path, split: Split, settings: Settings, out: Path, data: str) -> None:
    counts = {name: len(getattr(split, name)) for name in ("described", "undescribed", "held_out", "test")}
    log.info("%d described images to learn from, %d undescribed, %d held out and %d to test on", *counts.values())
    if METHODS[settings.method].uses_undescribed and not split.undescribed:
        log.warning("Every image is described, so training will be supervised")
    cache = FeatureCache(Backbone(settings.backbone, device=best_device()))
    job = prepare(images, split, settings, cache)
    run.record_run(out, settings, data)
    if (out / run.CHECKPOINT).exists():
        job.state.load(out / run.CHECKPOINT)
        log.info("Resuming after %d rounds", len(job.state.history))
    job.trainer.fit(job.state, out / run.CHECKPOINT)
    best = job.state.best
    ModelParts(settings.captioner, best, job.vocabulary, settings.decoding, job.matcher, cache.backbone.id).save(out)

    def write_captions(items: list[Item], file: str) -> dict[str, str]:
        features = cache.images([images / item.name for item in items])
        written = caption_features(best, job.vocabulary, features, settings.decoding)
        found = {item.name: caption for item, caption in zip(items, written, strict=True)}
        write_json_lines(out / file, ({"image": name, "caption": text} for name, text in found.items()))
        return found

    write_captions(split.undescribed + split.unseen, run.CAPTIONS)
    metrics: dict[str, Any] = {
        "format_version": run.FORMAT_VERSION,
        "method": settings.method,
        "images": counts,
    }
    for name, items, file in (
        ("held_out", split.held_out, run.HELD_OUT_CAPTIONS),
        ("test", split.test, run.TEST_CAPTIONS),
    ):
        if items:
            metrics[name] = score(write_captions(items, file), {item.name: item.captions for item in items})
    write_json(out / run.METRICS, {**metrics, "history": job.state.history})
    (out / run.CHECKPOINT).unlink()
