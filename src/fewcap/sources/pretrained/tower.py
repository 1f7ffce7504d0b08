"""The base's frozen tower and connector, whose image tokens go in the feature cache."""

from collections.abc import Generator, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fewcap.data.images.decoding import open_image
from fewcap.runtime.cache_root import cache_root
from fewcap.sources.images import ImageBatch
from fewcap.sources.pretrained.base import SIDE, Base
from fewcap.vision.cache import FORMAT_VERSION, Original, fill, image_keys
from fewcap.vision.kernels import quicken
from fewcap.vision.pipeline import in_full_batches, run_through
from fewcap.vision.store import ArrayStore
from fewcap.vision.views import strong_view, weak_view

STORED_AT_ONCE = 8
TEXT_INPUTS = {"input_ids", "attention_mask", "token_type_ids", "mm_token_type_ids"}

View = tuple[Original, int]


class Tower:
    def __init__(self, base: Base) -> None:
        self.base = base
        self._latest: list[tuple[View, Tensor]] = []  # of the last batch that was not stored, to be transcribed

    def tokens(self, images: ImageBatch) -> Tensor:
        """[B, image tokens, width] in float16. A run's own images are stored, and others only looked for."""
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
        """Store their tokens now, with all the threads and processes sharing the work."""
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
        """Of one that is `SIDE` square."""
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
            return run_through(network, _square, views, self.base.device)
        return in_full_batches(network, _square, views, 1)

    @cached_property
    def _model(self) -> Any:
        model = self.base.model
        if self.base.family.measured:
            quicken(model.get_encoder("image").encoder, self.base.id.precision)
        return model


def _same(first: View, second: View) -> bool:
    return first[0] is second[0] and first[1] == second[1]


def _square(view: View) -> Image.Image:
    original, number = view
    image = open_image(original.source, 2 * SIDE, original.bands).resize((SIDE, SIDE), Image.Resampling.LANCZOS)
    return Image.fromarray((strong_view if original.strong else weak_view)(np.asarray(image), number))


def _key(original: Original, view: int) -> str:
    """An image that is in no file has none."""
    return (
        image_keys([original.source], view + 1, original.strong, original.bands)[view]
        if isinstance(original.source, Path)
        else ""
    )
