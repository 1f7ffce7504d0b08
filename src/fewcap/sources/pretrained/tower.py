"""The base's frozen image tower, for the packed runner. It turns images into tokens, which are cached."""

from collections.abc import Generator, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fewcap.runtime.cache_root import cache_root
from fewcap.sources.images import ImageBatch
from fewcap.sources.pretrained.base import TEXT_INPUTS, Base
from fewcap.sources.pretrained.pictures import View, square
from fewcap.vision.cache import FORMAT_VERSION, Original, fill, image_keys
from fewcap.vision.kernels import quicken
from fewcap.vision.pipeline import in_full_batches, run_through
from fewcap.vision.store import ArrayStore

STORED_AT_ONCE = 8


class Tower:
    def __init__(self, base: Base) -> None:
        self.base = base
        self._latest: list[tuple[View, Tensor]] = []  # the last uncached images, which `transcribe` may need next

    def tokens(self, images: ImageBatch) -> Tensor:
        """[B, image tokens, width] in float16. Any image is looked up in the cache, but only a run's are added."""
        views = list(zip(images.originals, images.views, strict=True))
        keys = [_key(*view) for view in views]
        rows = self.store.find(keys)
        made = {n: tokens for n, view in enumerate(views) for old, tokens in self._latest if _same(view, old)}
        if new := [n for n in np.flatnonzero(rows < 0).tolist() if n not in made]:
            with closing(self._compute([views[n] for n in new])) as computed:
                made.update(zip(new, computed, strict=True))
            if kept := [n for n in new if views[n][0].cached]:
                self.store.append([keys[n] for n in kept], torch.stack([made[n] for n in kept]).numpy())
            self._latest = [(views[n], made[n]) for n in new if n not in kept]
        stored = self.store.array()
        return torch.stack([made[n] if row < 0 else torch.tensor(stored[row]) for n, row in enumerate(rows)])

    def prefetch(self, views: Sequence[View]) -> None:
        """Cache these images' tokens now, sharing the work among all threads and processes."""
        keys, label = [_key(*view) for view in views], "Reading images for the pretrained captioner"
        fill(self.store, keys, lambda some: self._compute([views[n] for n in some]), label, STORED_AT_ONCE)

    def missing(self, views: Sequence[View]) -> int:
        return int((self.store.find(list({_key(*view) for view in views})) < 0).sum())

    @cached_property
    def store(self) -> ArrayStore:
        base = self.base
        count = int((base.inputs("Caption.")["input_ids"] == base.config.image_token_id).sum())
        folder = cache_root() / f"features-v{FORMAT_VERSION}" / f"{base.id.fingerprint}-{base.id.precision}" / "tokens"
        return ArrayStore(folder, (count, base.config.get_text_config().hidden_size))

    @torch.no_grad()
    def embed(self, image: Image.Image) -> Tensor:
        """The tokens of an image that `square` has prepared."""
        inputs = self.base.inputs("Caption.", image).to(self.base.device, dtype=self.base.dtype)
        pixels = {name: value for name, value in inputs.items() if name not in TEXT_INPUTS}
        parts = self._model.get_image_features(**pixels, return_dict=True).pooler_output
        return torch.cat([part.flatten(0, -2) for part in parts]).half().cpu()

    def _compute(self, views: Sequence[View]) -> Generator[Tensor, None, None]:
        """Embed one image at a time, since its thousand patches are already a large batch.

        Only a CPU runs the model on several threads. MPS aborts if threads share it, and a new thread uses the first
        CUDA device whichever one this process was given.
        """

        def network(images: Sequence[Image.Image]) -> Tensor:
            return self.embed(images[0])[None]

        _ = self._model, self.base.processor  # load them before any thread needs them
        if self.base.device.type == "cpu":
            return run_through(network, square, views, self.base.device)
        return in_full_batches(network, square, views, 1)

    @cached_property
    def _model(self) -> Any:
        model = self.base.model
        if self.base.family.proven:
            quicken(model.get_encoder("image").encoder, self.base.id.precision)
        return model


def _same(first: View, second: View) -> bool:
    return first[0] is second[0] and first[1] == second[1]


def _key(original: Original, view: int) -> str:
    """The cache key, or "" for an image that does not come from a file."""
    return (
        image_keys([original.source], view + 1, original.strong, original.bands)[view]
        if isinstance(original.source, Path)
        else ""
    )
