"""The backbone against `transformers`' own pipeline, and all that is built on its speed."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor

import fewcap
from benchmarks.materials import Materials
from benchmarks.quality import scores_of
from benchmarks.timing import Check, Row, faster, overhead, race, timed, within
from fewcap.graphs.nodes import embed_nodes
from fewcap.languages.english.general import general_nodes
from fewcap.runtime.batching import chunks
from fewcap.runtime.devices import best_device
from fewcap.vision.backbone import Backbone
from fewcap.vision.cache import FeatureCache
from fewcap.vision.precision import EXACT, VARIABLE

LEAST_COSINE, MOST_LOST = 0.98, 0.5


def features(materials: Materials) -> Iterator[Row]:
    """Ours includes hashing each file and storing its features."""
    device = best_device()
    backbone, batch = Backbone(materials.backbone, device=device), 16 if device.type == "cpu" else 128
    processor = transformers.SiglipImageProcessorPil.from_pretrained(materials.backbone)
    tower = transformers.SiglipVisionModel.from_pretrained(materials.backbone, dtype=torch.float32).to(device).eval()

    def ours(paths: list[Path]) -> Tensor:
        with materials.empty_cache():
            return FeatureCache(backbone).images(paths).summaries(range(len(paths)))[:, 0]

    @torch.inference_mode()
    def peer(paths: list[Path]) -> Tensor:
        inputs = (processor([Image.open(path) for path in some], return_tensors="pt") for some in chunks(paths, batch))
        return torch.cat([tower(**pixels.to(device)).pooler_output.cpu() for pixels in inputs])

    small = materials.paths(materials.items("train", materials.count(3 * batch)))
    large = [_enlarge(path, materials) for path in small[: materials.count(batch)]]
    for kind, paths, target in (("small files", small, 1.5), ("12-megapixel JPEGs", large, 2)):
        quick, exact = race([partial(ours, paths), partial(peer, paths)], 2)
        cosine = torch.cosine_similarity(quick.result, exact.result).min().item()
        check = Check(f"the least cosine is {cosine:.3f}", cosine >= LEAST_COSINE)
        stage = f"Features in {backbone.id.precision}, {kind}, an image"
        yield faster(stage, quick.seconds / len(paths), exact.seconds / len(paths), target, check)


def _enlarge(path: Path, materials: Materials) -> Path:
    """With a sensor's grain, so that the file is of a photograph's size."""
    size = materials.count(4000), materials.count(3000)
    pixels = np.asarray(Image.open(path).convert("RGB").resize(size, Image.Resampling.BICUBIC), np.int16)
    grainy = pixels + np.random.default_rng(0).integers(-6, 7, (*pixels.shape[:2], 1), np.int16)
    Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(file := materials.work / f"{path.stem}.jpg", quality=92)
    return file


def precision(materials: Materials) -> Iterator[Row]:
    """One model captions the validation images from the quick features, and from the exact ones. Both are cached."""
    if not (items := materials.items("validation", materials.count(1000))) or not materials.backbone_name:
        return
    _, paths, scores = materials.model, materials.paths(items), []
    for name in (quick := Backbone(materials.backbone, device=best_device()).id.precision, EXACT):
        with patch.dict(os.environ, {VARIABLE: name}):
            FeatureCache(Backbone(materials.backbone, device=best_device())).images(paths)
            captions = fewcap.load(materials.work / "model").caption(paths)
        scores.append(scores_of(captions, items))
    lost = scores[1] - scores[0]
    error = lost.std(ddof=1) / len(lost) ** 0.5
    check = Check(f"{(lost == 0).mean():.0%} of the captions score the same", abs(lost.mean()) <= MOST_LOST + 3 * error)
    means, result = (f"{each.mean():.1f}" for each in scores), f"{lost.mean():.2f} ± {error:.2f} lost"
    yield Row(f"CIDEr-D from features in {quick}", *means, result, f"{MOST_LOST}", lost.mean() < MOST_LOST, check)


def texts(materials: Materials) -> Iterator[Row]:
    """Each run starts from the backbone's name."""
    names = list(general_nodes(True, []))
    names = names[: materials.count(len(names))]

    def run() -> Tensor:
        return embed_nodes(names, FeatureCache(Backbone(name, device=best_device())).texts)

    name = materials.backbone
    with materials.empty_cache():
        first, second = timed(run), timed(run)
    check = within("embeddings", (first.result - second.result).abs().max().item(), 0)
    yield faster("Text embedding of nodes, a second run", second.seconds, first.seconds, 20, check)


def captioning(materials: Materials) -> Iterator[Row]:
    """The backbone alone is given pixels that are decoded already."""
    model, backbone = materials.model, Backbone(materials.backbone, device=best_device())
    paths = materials.paths(materials.training[-materials.count(256) :])
    pixels, cached = [backbone.pixels(path) for path in paths], model.caption(paths)

    def caption() -> list[str]:
        model._parts.matcher._located.clear()  # or no lap but the first would parse
        return model.caption(paths)

    with materials.empty_cache():
        ours, alone = race([caption, lambda: [*backbone.embed_each_image(np.asarray, pixels)]], 3)
    check = Check("captions equal those from cached features", ours.result == cached)
    yield overhead("Captioning a folder, features not cached", ours.seconds, alone.seconds, 0.10, check)
