"""The backbone against `transformers`' own pipeline."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor

from benchmarks.materials import Materials
from benchmarks.timing import Check, Row, faster, race
from fewcap.runtime.batching import chunks
from fewcap.runtime.devices import best_device
from fewcap.vision.backbone import Backbone
from fewcap.vision.cache import FeatureCache

LEAST_COSINE = 0.98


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
    for kind, paths in (("small files", small), ("12-megapixel JPEGs", large)):
        quick, exact = race([partial(ours, paths), partial(peer, paths)], 2)
        cosine = torch.cosine_similarity(quick.result, exact.result).min().item()
        check = Check(f"the least cosine is {cosine:.3f}", cosine >= LEAST_COSINE)
        stage = f"Features in {backbone.id.precision}, {kind}, an image"
        yield faster(stage, quick.seconds / len(paths), exact.seconds / len(paths), check)


def _enlarge(path: Path, materials: Materials) -> Path:
    """A 12-megapixel copy, with noise added so that the file is as large as a photograph's."""
    size = materials.count(4000), materials.count(3000)
    pixels = np.asarray(Image.open(path).convert("RGB").resize(size, Image.Resampling.BICUBIC), np.int16)
    grainy = pixels + np.random.default_rng(0).integers(-6, 7, (*pixels.shape[:2], 1), np.int16)
    Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(file := materials.work / f"{path.stem}.jpg", quality=92)
    return file
