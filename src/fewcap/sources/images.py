"""Images as captioners, signals and methods see them: their features, and the image parser's reading."""

import os
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from tempfile import SpooledTemporaryFile

import numpy as np
import torch
from torch import Tensor

from fewcap.graphs.evidence import PLACE
from fewcap.graphs.image_parser import ImageParser, Reading
from fewcap.runtime.batching import chunks
from fewcap.runtime.cache_root import cache_root
from fewcap.runtime.errors import FewcapError
from fewcap.vision.cache import Features, Original
from fewcap.vision.detections import Found

BLOCK = 32  # images are always read in the same blocks, so that rounding does not depend on who asks first
MEMORY = 256 << 20  # bytes of readings that are kept in memory; more go to a temporary file in the cache's folder


class Images:
    """A set of images, such as the undescribed ones."""

    def __init__(self, features: Features, parser: ImageParser | None, examples: Tensor | None = None) -> None:
        """`examples` lists the images that are the parser's examples. Each is read as if it were not."""
        self.features, self._parser, self.views = features, parser, features.views
        self.examples: list[int] = [] if examples is None else examples.tolist()
        self._own = torch.full((len(features),), -1)
        if examples is not None:
            self._own[examples] = torch.arange(len(examples))
        self._widths = [len(parser.evidence.kinds), len(parser.evidence.examples), PLACE] if parser else []
        self._file = SpooledTemporaryFile(MEMORY, dir=str(cache_root()))  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets: dict[tuple[int, int], int] = {}  # of each block and view that has been read

    def __len__(self) -> int:
        return len(self.features)

    def batch(self, images: Sequence[int], views: int | Sequence[int] = 0) -> "ImageBatch":
        return ImageBatch(self, list(images), np.broadcast_to(views, len(images)).tolist())

    def any_view(self, images: Sequence[int]) -> "ImageBatch":
        """A view of each image, drawn at random."""
        return self.batch(images, torch.randint(self.views, (len(images),)).tolist())

    def reading(self, images: Sequence[int], views: int | Sequence[int] = 0) -> Reading:
        rows = torch.empty(len(images), sum(self._widths))
        for row, image, view in zip(rows.numpy(), images, np.broadcast_to(views, len(images)).tolist(), strict=True):
            self._file.seek(self._offset(image // BLOCK, view) + image % BLOCK * row.nbytes)
            self._file.readinto(row.data)
        return Reading(*(part.contiguous() for part in rows.split(self._widths, dim=1)))

    def _offset(self, block: int, view: int) -> int:
        if (block, view) not in self._offsets:
            assert self._parser
            images = range(len(self))[block * BLOCK : (block + 1) * BLOCK]
            reading = self._parser.read(self.features.summaries(images, view), self._own[images])
            offset = self._file.seek(0, os.SEEK_END)
            try:
                self._file.write(torch.cat(reading, dim=1).numpy().tobytes())
                self._file.flush()
            except OSError as error:
                raise FewcapError(f"{cache_root()}: cannot keep the images' graphs here ({error.strerror})") from None
            self._offsets[block, view] = offset
        return self._offsets[block, view]


@dataclass(frozen=True)
class ImageBatch:
    """One view each of some images. Nothing is read until it is asked for."""

    source: Images
    rows: list[int]
    views: list[int]

    def __len__(self) -> int:
        return len(self.rows)

    def chunks(self, size: int) -> list["ImageBatch"]:
        return [
            self.source.batch(*part) for part in zip(chunks(self.rows, size), chunks(self.views, size), strict=True)
        ]

    def each_view(self) -> "ImageBatch":
        """All the views of the first image, then of the second, and so on."""
        views = self.source.views
        return self.source.batch(np.repeat(self.rows, views).tolist(), list(range(views)) * len(self))

    @property
    def originals(self) -> list[Original]:
        """Each one's file, and its known fields."""
        return [self.source.features.originals[row] for row in self.rows]

    @property
    def examples(self) -> list[int]:
        """Each one's number among the image parser's examples, or -1."""
        return self.source._own[self.rows].tolist()

    def summaries(self) -> Tensor:
        """[B, 2, D]: the backbone's pooled vector and its mean cell."""
        return self.source.features.summaries(self.rows, self.views)

    def cells(self, grid: int) -> Tensor:
        """[B, 1 + grid², D]: the pooled vector and the cells."""
        return self.source.features.regions(self.rows, grid, self.views)

    def regions(self) -> Found | None:
        """A detector's, if the run has one."""
        found = self.source.features.detections
        return None if found is None else found.read(self.rows, self.views)

    @cached_property
    def reading(self) -> Reading:
        """The image parser's, from which the images' graphs come."""
        return self.source.reading(self.rows, self.views)
