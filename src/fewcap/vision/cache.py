"""The feature cache: each view of each image, and each text, goes through a backbone once."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fewcap.data.images.decoding import ImageSource
from fewcap.runtime import processes
from fewcap.runtime.batching import chunks
from fewcap.runtime.cache_root import cache_root
from fewcap.runtime.devices import best_device
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import progress
from fewcap.runtime.storage import write_atomically
from fewcap.vision.backbone import GRID, Backbone, pool_cells
from fewcap.vision.detections import FACTS, Detections, RegionSource
from fewcap.vision.keys import image_keys
from fewcap.vision.pipeline import GPU_BATCH
from fewcap.vision.precision import PRECISIONS
from fewcap.vision.shipped_texts import shipped_for
from fewcap.vision.store import ArrayStore
from fewcap.vision.views import strong_view, weak_view

FORMAT_VERSION = 1
CPU_BATCH = 16  # rows stored at a time, which is the most that is lost if the process is killed
READ_AT_ONCE = 4  # images; more would not fit the CPU's cache

Rows = Generator[Tensor, None, None]


class Original(NamedTuple):
    """An image's file and known fields, for a captioner that encodes images itself."""

    source: ImageSource
    context: Mapping[str, str] = {}
    strong: bool = False  # whether its views are strong augmentations
    cached: bool = False  # whether its features should be stored in the cache
    bands: str = ""  # for `open_image` and `image_keys`


@dataclass(frozen=True)
class Features:
    """Some images' features. They stay on disk until a batch is read."""

    array: np.ndarray  # [stored rows, 1 + GRID², D]
    rows: np.ndarray  # [images, views], into `array`
    detections: Detections | None = None
    originals: Sequence[Original] = ()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def views(self) -> int:
        """How many views each image has, counting the image itself."""
        return int(self.rows.shape[1])

    def select(self, images: Sequence[int]) -> "Features":
        found, originals = self.detections, [self.originals[image] for image in images if self.originals]
        return Features(self.array, self.rows[images], found and Detections(found.array, found.rows[images]), originals)

    def with_context(self, context: Sequence[Mapping[str, str]]) -> "Features":
        pairs = zip(self.originals, context, strict=True)
        return replace(self, originals=[original._replace(context=fields) for original, fields in pairs])

    def regions(self, images: Sequence[int], grid: int, views: int | Sequence[int] = 0) -> Tensor:
        """[B, 1 + grid², D]: the pooled vector and the cells of one view of each image."""
        rows, pool = self.rows[list(images), views], partial(pool_cells, grid=grid)
        if 1 < grid < GRID:  # Where cells overlap, a matrix product is twice as fast as pooling.
            pool = partial(torch.matmul, pool(torch.eye(1 + GRID**2)[None])[0])
        found = torch.empty(len(rows), 1 + grid**2, self.array.shape[2])
        for start in range(0, len(rows), READ_AT_ONCE):
            part = slice(start, start + READ_AT_ONCE)
            found[part] = pool(torch.from_numpy(self.array[rows[part]]).float())
        return found

    def summaries(self, images: Sequence[int], views: int | Sequence[int] = 0) -> Tensor:
        """[B, 2, D]: the pooled vector and the mean cell of one view of each image."""
        return self.regions(images, 1, views)


class FeatureCache:
    def __init__(self, backbone: Backbone, precision: str | None = None, source: RegionSource | None = None) -> None:
        """Give `precision` only to inspect what was stored in a precision other than the backbone's."""
        self.backbone, self.source = backbone, source
        name = f"{backbone.id.fingerprint}-{precision or backbone.id.precision}"
        self._folder, self._bands = cache_root() / f"features-v{FORMAT_VERSION}" / name, backbone.id.bands
        self._images = ArrayStore(self._folder / f"images{backbone.pixels_version}", (1 + GRID**2, backbone.width))
        if source:
            folder = cache_root() / f"regions-v{FORMAT_VERSION}" / f"{source.id.fingerprint}-{source.count}"
            self._regions = ArrayStore(folder, (source.count, FACTS + source.width))

    @cached_property
    def _texts(self) -> ArrayStore:
        """The store of text vectors. Each tokeniser has its own.

        An older store does not record its tokeniser. It is assigned to the first one whose files are pinned to a Hub
        commit or have not changed since the store was written.
        """
        wanted, unnamed = self.backbone.id, self._folder / "texts"
        owner, index = unnamed / "tokeniser", unnamed / "index.bin"
        if index.exists() and not owner.exists():
            changed = max((path.stat().st_mtime for path in self.backbone.tokeniser_files), default=0)
            if wanted.tokeniser and (wanted.revision or changed <= index.stat().st_mtime):
                with suppress(FewcapError):  # a cache may be read-only
                    write_atomically(owner, wanted.tokeniser.encode())
        is_owner = owner.exists() and owner.read_bytes() == wanted.tokeniser.encode()
        return ArrayStore(unnamed if is_owner else self._folder / f"texts-{wanted.tokeniser}", (self.backbone.width,))

    @property
    def width(self) -> int:
        """The size of each region vector that a captioner reads."""
        return (self.source or self.backbone).width

    def images(
        self, paths: Sequence[Path], extra_views: int = 0, label: str = "Reading images", strong: bool = False
    ) -> Features:
        """Features of each image and of its first `extra_views` views, computing only what is missing."""
        views, make_view = 1 + extra_views, strong_view if strong else weak_view
        pixels = lru_cache(maxsize=16)(self.backbone.pixels)

        def compute(positions: Sequence[int]) -> Rows:
            return self.backbone.embed_each_image(lambda p: make_view(pixels(paths[p // views]), p % views), positions)

        keys = image_keys(paths, views, strong, self._bands)
        rows = self._fill(self._images, keys, compute, label).reshape(len(paths), views)
        found = self._detections(self.source, paths) if self.source else None
        originals = [Original(path, {}, strong, True, self._bands) for path in paths]
        return Features(self._images.array(), rows, found, originals)

    def _detections(self, source: RegionSource, paths: Sequence[Path]) -> Detections:
        def compute(positions: Sequence[int]) -> Rows:
            return source.find([paths[position] for position in positions], self._bands)

        rows = self._fill(self._regions, source.keys(paths, self._bands), compute, "Finding regions")
        return Detections(self._regions.array(), rows)

    def missing(self, paths: Sequence[Path], extra_views: int = 0, strong: bool = False) -> int:
        """How many views `images` would compute."""
        return int((self._images.find(list(set(image_keys(paths, 1 + extra_views, strong, self._bands)))) < 0).sum())

    def missing_regions(self, paths: Sequence[Path]) -> list[Path]:
        """The images whose regions `images` would find."""
        if not self.source:
            return []
        distinct = dict(zip(self.source.keys(paths, self._bands), paths, strict=True))
        return [
            path for path, row in zip(distinct.values(), self._regions.find(list(distinct)), strict=True) if row < 0
        ]

    def missing_texts(self, texts: Sequence[str]) -> int:
        shipped = shipped_for(self.backbone.id)
        return int((self._texts.find([text for text in texts if text not in shipped]) < 0).sum())

    def disk_bytes(self, views: int, texts: int, regions: int) -> int:
        """The disk space needed for this many views, texts and images with regions."""
        size = views * self._images.row_bytes + texts * self._texts.row_bytes
        return size + regions * self._regions.row_bytes if self.source else size

    def stream(self, sources: Sequence[ImageSource]) -> Rows:
        """Each image's features in turn, from the cache if they are there. It adds nothing to the cache."""
        rows, stored = np.full(len(sources), -1), self._images.array()
        if len(stored) and (files := {n: source for n, source in enumerate(sources) if isinstance(source, Path)}):
            keys = image_keys(list(files.values()), bands=self._bands)
            rows[list(files)], stored = self._images.find(keys), self._images.array()
        new = [source for source, row in zip(sources, rows, strict=True) if row < 0]
        with closing(self.backbone.embed_each_image(self.backbone.pixels, new)) as computed:
            for row in rows:
                yield next(computed) if row < 0 else torch.tensor(stored[row])

    def texts(self, texts: Sequence[str], *, keep: bool = True) -> Tensor:
        """[texts, D] embeddings of the texts in lower case, which is all that these backbones were trained on."""
        texts, shipped = [text.lower() for text in texts], shipped_for(self.backbone.id)
        if not keep:
            distinct = list(dict.fromkeys(texts))
            found = dict(zip(distinct, self.backbone.embed_each_text(distinct), strict=True))
            return torch.stack([found[text] for text in texts]).float()
        others = [text for text in texts if text not in shipped]

        def compute(positions: Sequence[int]) -> Rows:
            return self.backbone.embed_each_text([others[position] for position in positions])

        rows = self._fill(self._texts, others, compute, "Embedding words")
        stored = iter(self._texts.array()[rows])
        vectors = np.array([shipped[text] if text in shipped else next(stored) for text in texts], np.float32)
        return torch.from_numpy(vectors).view(len(texts), self.backbone.width)

    def _fill(
        self, store: ArrayStore, keys: Sequence[str], compute: Callable[[Sequence[int]], Rows], label: str
    ) -> np.ndarray:
        return fill(store, keys, compute, label, CPU_BATCH if self.backbone.device.type == "cpu" else GPU_BATCH)


def fill(
    store: ArrayStore, keys: Sequence[str], compute: Callable[[Sequence[int]], Rows], label: str, size: int
) -> np.ndarray:
    """Return each key's row in the store. Missing rows are split among the processes and stored `size` at a time."""
    positions = {key: position for position, key in enumerate(keys)}
    rows = dict(zip(positions, store.find(list(positions)).tolist(), strict=True))

    def add(missing: Sequence[str]) -> None:
        with progress(label, len(missing)) as advance, closing(compute([positions[k] for k in missing])) as found:
            for batch in chunks(missing, size):
                arrays = torch.stack(list(islice(found, len(batch)))).numpy()
                # Identical files have equal keys. Use the key of the file that was read, which knows if it changed.
                stored = [keys[positions[key]] for key in batch]
                rows.update(zip(batch, store.append(stored, arrays).tolist(), strict=True))
                advance(len(batch))

    if missing := processes.broadcast([key for key, row in rows.items() if row < 0]):
        add(processes.share(missing))
        processes.gather(None)
    # Other processes computed the rest, but their cache may be on another machine.
    if theirs := [key for key, row in rows.items() if row < 0]:
        rows.update(zip(theirs, store.find(theirs).tolist(), strict=True))
        add([key for key in theirs if rows[key] < 0])
    return np.array([rows[key] for key in keys], dtype=np.int64)


def backbone_for(name: str, images: Sequence[Path], bands: str = "") -> Backbone:
    """Open a backbone in the device's usual precision, or in another in which most of these images are cached."""
    backbone = Backbone(name, device=best_device(), bands=bands)
    missing = {one: FeatureCache(backbone, one).missing(images) for one in (backbone.id.precision, *PRECISIONS)}
    fullest = min(missing, key=missing.__getitem__)
    precision = processes.broadcast(fullest if 2 * missing[fullest] < len(images) else backbone.id.precision)
    if precision == backbone.id.precision:
        return backbone
    return Backbone(name, backbone.id.revision, backbone.device, precision, bands=bands)
