"""A frozen OWL-ViT, which finds regions and names them from a fixed list of objects."""

import hashlib
from collections.abc import Generator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewcap.data.images.decoding import ImageSource, content_digest, open_image
from fewcap.runtime.batching import chunks
from fewcap.runtime.devices import best_device
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.hub import find_folder, load_pretrained, load_tokenizer
from fewcap.vision.detections import RegionsId, RegionSource
from fewcap.vision.keys import keys_of
from fewcap.vision.pipeline import run_through
from fewcap.vision.preprocessing import configuration_files, normalise, read_configuration

OVERLAP = 0.6  # the intersection over union above which the less confident of two boxes is dropped
LEAST = 0.1  # the confidence that a region needs to give a label


class Detector(RegionSource):
    def __init__(
        self, name: str, revision: str | None, count: int, classes: Sequence[str], hub: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(count)
        patterns = ["*.json", "*.safetensors", "merges.txt"]
        self._folder, revision = find_folder(name, "detector", patterns, revision, **hub or {})
        files = [*configuration_files(self._folder), self._folder / "model.safetensors"]
        fingerprint = hashlib.sha256(repr([*map(content_digest, files), *classes]).encode()).hexdigest()[:24]
        self.id, self.classes = (
            RegionsId(name if revision else str(self._folder.resolve()), revision, fingerprint),
            classes,
        )
        config, self._preprocessing = read_configuration(self._folder, name, "detector")
        if config.get("model_type") != "owlvit":
            raise FewcapError(f"{name}: a detector must be an OWL-ViT model, not {config.get('model_type')!r}")
        self.width = config["vision_config"].get("hidden_size", 768)

    def keys(self, images: Sequence[ImageSource], bands: str = "") -> list[str]:
        return [key for path in images if isinstance(path, Path) for key in keys_of(path, [""], bands)]

    def find(self, images: Sequence[ImageSource], bands: str = "") -> Generator[Tensor, None, None]:
        if images:
            _ = self._queries  # made before the threads want them
            yield from run_through(self._detect, partial(self._pixels, bands=bands), images, best_device())

    def _pixels(self, source: ImageSource, bands: str = "") -> np.ndarray:
        side = self._model.config.vision_config.image_size
        return np.asarray(open_image(source, bands=bands).resize((side, side), self._preprocessing.get("resample", 3)))

    @torch.no_grad()
    def _detect(self, pixels: Sequence[np.ndarray]) -> Tensor:
        grid = self._model.image_embedder(normalise(pixels, self._preprocessing, self._model.device))[0]
        features = grid.flatten(1, 2)
        centres, sizes = self._model.box_predictor(features, grid).chunk(2, dim=2)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=2)
        confidence, classes = self._model.class_predictor(features, self._queries)[0].sigmoid().max(2)
        found = []
        for parts in zip(boxes, classes, confidence, features, strict=True):
            kept = suppress(parts[0].cpu(), parts[2].cpu(), self.count)
            box, kind, sure, vector = (part[kept] for part in parts)
            found.append(self.pack(box, kind, sure * (sure >= LEAST), vector))
        return torch.stack(found)

    @cached_property
    def _model(self) -> Any:
        return load_pretrained("OwlViTForObjectDetection", self._folder, self.id.name, "detector").to(best_device())

    @cached_property
    @torch.no_grad()
    def _queries(self) -> Tensor:
        tokenizer = load_tokenizer(self._folder, self.id.name, "detector")
        length, found = self._model.config.text_config.max_position_embeddings, []
        for names in chunks([f"a photo of a {name}" for name in self.classes], 128):
            tokens = tokenizer(names, padding=True, truncation=True, max_length=length, return_tensors="pt")
            ids, mask = (tokens[key].to(self._model.device) for key in ("input_ids", "attention_mask"))
            found.append(self._model.owlvit.get_text_features(ids, mask).pooler_output)
        return torch.cat(found)[None]


def suppress(boxes: Tensor, confidence: Tensor, count: int) -> list[int]:
    """Up to `count` boxes, surest first, of which no two overlap much."""
    sides = torch.minimum(boxes[:, None, 2:], boxes[:, 2:]) - torch.maximum(boxes[:, None, :2], boxes[:, :2])
    shared = sides.clamp_min(0).prod(2)
    clashes = (shared > OVERLAP * (shared.diagonal()[:, None] + shared.diagonal() - shared)).numpy()
    kept: list[int] = []
    for box in confidence.argsort(descending=True, stable=True).tolist():
        if len(kept) < count and not clashes[box, kept].any():
            kept.append(box)
    return kept
