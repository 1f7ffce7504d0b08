"""Some images as the captioners and methods see them: their features, labels and the image parser's reading."""

import os
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from tempfile import SpooledTemporaryFile

import numpy as np
import torch
from torch import Tensor

from fewcap.batching import chunks
from fewcap.captioners.base import Captioner, CaptionerConfig
from fewcap.captioners.inputs import Inputs
from fewcap.captioners.labels import Labeller
from fewcap.data.cache_root import cache_root
from fewcap.errors import FewcapError
from fewcap.graphs.evidence import PLACE
from fewcap.graphs.image_parser import ImageParser, Reading
from fewcap.vision.cache import Features

BLOCK = 32  # images are always read in the same blocks, so that rounding does not depend on who asks first
MEMORY = 256 << 20  # bytes of readings that are kept in memory; more go to a temporary file in the cache's folder


class Images:
    def __init__(
        self,
        features: Features,
        parser: ImageParser | None,
        labeller: Labeller | None = None,
        examples: Tensor | None = None,
    ) -> None:
        """`examples` lists the images that are the parser's examples. Each is read as if it were not."""
        self.features, self._parser, self.labeller, self.views = features, parser, labeller, features.views
        self._own = torch.full((len(features),), -1)
        if examples is not None:
            self._own[examples] = torch.arange(len(examples))
        self._widths = [len(parser.evidence.kinds), len(parser.evidence.examples), PLACE] if parser else []
        self._file = SpooledTemporaryFile(MEMORY, dir=str(cache_root()))  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets: dict[tuple[int, int], int] = {}  # of each block and view that has been read

    def __len__(self) -> int:
        return len(self.features)

    def reading(self, images: Sequence[int], views: int | Sequence[int] = 0) -> Reading:
        rows = torch.empty(len(images), sum(self._widths))
        for row, image, view in zip(rows.numpy(), images, np.broadcast_to(views, len(images)).tolist(), strict=True):
            self._file.seek(self._offset(image // BLOCK, view) + image % BLOCK * row.nbytes)
            self._file.readinto(row.data)
        return Reading(*(part.contiguous() for part in rows.split(self._widths, dim=1)))

    def positions(self, images: Sequence[int], views: int | Sequence[int] = 0) -> Tensor:
        """[B, P]: where each lies in the collection, by its own looks. The parser must have a neighbourhood."""
        assert self._parser and self._parser.evidence.neighbourhood
        return self._each_block(self._parser.evidence.neighbourhood.own_position, images, views)

    def caption_scores(self, images: Sequence[int]) -> Tensor:
        """[B, E], where captions are formulas."""
        assert self._parser
        return self._each_block(self._parser.evidence.caption_scores, images, 0)

    def inputs(self, captioner: Captioner, images: Sequence[int], views: int | Sequence[int] = 0) -> Inputs:
        """What this captioner's `look` takes, for one view of each image."""
        if not captioner.reads_graph:
            return self.regions(captioner.config, images, views)
        reading = self.reading(images, views)
        return Inputs.of(torch.cat([reading.place, reading.probabilities], dim=1))

    def regions(self, config: CaptionerConfig, images: Sequence[int], views: int | Sequence[int] = 0) -> Inputs:
        if self.features.detections is None:
            inputs = Inputs.of(self.features.regions(images, config.grid, views))
            return self.labeller.tag(inputs, inputs.features[:, 0]) if self.labeller else inputs
        found = self.features.detections.read(images, views)
        inputs = replace(Inputs.of(found.features[:, 0]), features=found.features, boxes=found.boxes, real=found.real)
        if not self.labeller:
            return inputs
        if len(self.labeller.classes):
            return self.labeller.name(inputs, found.classes, found.confidence)
        return self.labeller.tag(inputs, self.features.summaries(images, views)[:, 0])

    def any_view(self, captioner: Captioner, images: Sequence[int]) -> Inputs:
        """`inputs` of a view of each image, drawn at random."""
        return self.inputs(captioner, images, torch.randint(self.views, (len(images),)).tolist())

    def _each_block(
        self, work: Callable[[Tensor], Tensor], images: Sequence[int], views: int | Sequence[int]
    ) -> Tensor:
        each = np.broadcast_to(views, len(images)).tolist()
        blocks = zip(chunks(images, BLOCK), chunks(each, BLOCK), strict=True)
        return torch.cat([work(self.features.summaries(*block)) for block in blocks])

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
