"""A trained model, as users hold it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fewcap.batching import chunks
from fewcap.data.drafts import Draft
from fewcap.data.formats.columns import Columns
from fewcap.data.formats.entries import context_of
from fewcap.data.images import ImageSource, check_images
from fewcap.data.limits import MAX_CAPTION_CHARACTERS, check_limit
from fewcap.errors import FewcapError
from fewcap.graphs.comparison import compare
from fewcap.graphs.judgement import Judgement, judgements
from fewcap.progress import progress, some
from fewcap.publishing import Publishable
from fewcap.report.explanation import Explanation
from fewcap.report.rendering import embedded
from fewcap.reward import GraphReward
from fewcap.training.parts import ModelParts
from fewcap.training.registry import open_regions
from fewcap.vision.backbone import Backbone, best_device, pool_cells
from fewcap.vision.cache import FeatureCache, Features, Original
from fewcap.vision.detections import Detections, RegionSource

AnyImage = str | os.PathLike[str] | Image.Image
Record = Mapping[str, Any]
PICTURE_SIDE = 640


class Model(Publishable):
    """What `fewcap.train` and `fewcap.load` return."""

    def __init__(
        self,
        parts: ModelParts,
        backbone: str | None = None,
        regions: str | None = None,
        *,
        hub: Mapping[str, Any] | None = None,
    ) -> None:
        """`hub` holds the options with which its backbone and detector are fetched."""
        if regions and not parts.regions:
            raise FewcapError("this model reads the backbone's grid, and no regions")
        self._parts, self._backbone_name, self._regions_name = parts, backbone, regions
        self._hub = hub

    @property
    def context_columns(self) -> tuple[str, ...]:
        """The known fields that it was trained with."""
        return self._parts.context

    @property
    def bands(self) -> str:
        """Those of a raster that it looks at, as "4,3,2"; empty for the first."""
        return self._parts.backbone.bands

    def caption(self, images: Iterable[AnyImage], context: Iterable[Record] | None = None) -> list[str]:
        """A caption for each image, given as a path or as a PIL image. `context` has each one's known fields."""
        return [draft.caption for draft in self.draft(images, context)]

    def draft(self, images: Iterable[AnyImage], context: Iterable[Record] | None = None) -> list[Draft]:
        """`caption`, with each one's confidence and alternatives."""
        sources, drafts = _sources(images), list[Draft]()
        known = [{}] * len(sources) if context is None else [self._known(record) for record in context]
        if len(known) != len(sources):
            raise FewcapError("context needs a dict for each image; give {} where nothing is known")
        originals = [Original(*pair, bands=self.bands) for pair in zip(sources, known, strict=True)]
        for batch in self._embed(sources, "Captioning"):
            features = self._features(batch, originals[len(drafts) : len(drafts) + len(batch)])
            drafts += self._parts.draft(features, self._cache.texts)
        return drafts

    def explain(self, image: AnyImage, caption: str | None = None, context: Record | None = None) -> Explanation:
        """How a caption, by default the model's own, compares with the image."""
        [source], parts, matcher = _sources([image]), self._parts, self._parts.matcher
        check_limit(len(caption or ""), MAX_CAPTION_CHARACTERS, "characters", "the caption")
        [batch], embed = self._embed([source], "Reading the image"), self._cache.texts
        features = self._features(batch, [Original(source, self._known(context or {}), bands=self.bands)])
        caption, images = (
            parts.draft(features, embed)[0].caption if caption is None else caption,
            parts.images(features),
        )
        [doubts] = parts.checker.doubts(images, [caption], embed)
        compared = compare(matcher, images.reading, caption, doubts, embed)
        return Explanation(caption, compared.distance, doubts, embedded(source, PICTURE_SIDE, self.bands), compared)

    def match(self, images: Iterable[AnyImage], captions: Sequence[str]) -> list[float]:
        """The graph distance between each image and its caption, from 0 (alike) to 4."""
        distinct, numbers = _paired(images, captions)
        return (-self.reward(distinct)(captions, numbers)).tolist()

    def judge(self, images: Iterable[AnyImage], captions: Sequence[str]) -> list[Judgement]:
        """`match`'s distance, and a score that agrees better with people. Each caption goes through the backbone."""
        (distinct, numbers), matcher, embed = _paired(images, captions), self._parts.matcher, self._cache.texts
        batches = [pool_cells(batch.float(), 1) for batch in self._embed(distinct, "Reading images")]
        graphs = [graph for batch in batches for graph in matcher.broad_graphs(batch)]
        distances = (-GraphReward(matcher, graphs, embed)(captions, numbers)).tolist()
        return judgements(matcher, torch.cat(batches)[numbers], captions, distances, embed) if numbers else []

    def reward(self, images: Iterable[AnyImage]) -> GraphReward:
        """A function that rewards batches of these images' captions, for your own training loop. It reads them once."""
        matcher, batches = self._parts.matcher, self._embed(_sources(images), "Reading images")
        graphs = [graph for batch in batches for graph in matcher.broad_graphs(pool_cells(batch.float(), 1))]
        return GraphReward(matcher, graphs, self._cache.texts)

    @cached_property
    def _backbone(self) -> Backbone:
        return Backbone.from_id(self._parts.backbone, best_device(), self._backbone_name, self._hub)

    @property
    def _cache(self) -> FeatureCache:
        return FeatureCache(self._backbone)

    @cached_property
    def _regions(self) -> RegionSource | None:
        if not (wanted := self._parts.regions):
            return None
        name, revision = (self._regions_name, None) if self._regions_name else (wanted.name, wanted.revision)
        source = open_regions(name, self._parts.region_count, revision, self._hub)
        if source and source.id.fingerprint != wanted.fingerprint:
            raise FewcapError(f"{name} does not give the kind of regions that this model was trained on")
        return source

    def _known(self, record: Record) -> dict[str, str]:
        """A record may be a whole row, with other fields too."""
        if not isinstance(record, Mapping):
            raise FewcapError("context needs a dict for each image; give {} where nothing is known")
        known = context_of({str(name): value for name, value in record.items()}, Columns(context=self.context_columns))
        if record and not known:
            raise FewcapError(
                f"this model reads {some(self.context_columns) or 'no context'}, not {some(list(record))}"
            )
        return {column: value for column, value in known.items() if value}

    def _features(self, batch: Tensor, originals: Sequence[Original]) -> Features:
        rows, sources = np.arange(len(batch)), [original.source for original in originals]
        found = Detections(np.stack(list(self._regions.find(sources, self.bands))), rows) if self._regions else None
        return Features(batch.numpy(), rows[:, None], found, originals)

    def _embed(self, sources: list[ImageSource], label: str) -> Iterator[Tensor]:
        """In batches. The backbone works ahead, on other threads, while one is being used."""
        with progress(label, len(sources)) as advance, closing(self._cache.stream(sources)) as rows:
            for chunk in chunks(sources, self._parts.drafter.chunk):
                yield torch.stack(list(islice(rows, len(chunk))))
                advance(len(chunk))


def _paired(images: Iterable[AnyImage], captions: Sequence[str]) -> tuple[list[ImageSource], list[int]]:
    """The distinct images, and the number of each caption's."""
    sources = _sources(images)
    if isinstance(captions, str) or len(sources) != len(captions):
        raise FewcapError("match needs a list of captions, with one for each image")
    keys = [source if isinstance(source, Path) else id(source) for source in sources]
    distinct = dict(zip(keys, sources, strict=True))
    numbers = {key: number for number, key in enumerate(distinct)}
    return list(distinct.values()), [numbers[key] for key in keys]


def _sources(images: Iterable[AnyImage]) -> list[ImageSource]:
    if isinstance(images, str | os.PathLike | Image.Image):
        raise FewcapError("give a list of images, even for one")
    sources = [image if isinstance(image, Image.Image) else Path(image) for image in images]
    check_images({source: None for source in sources if isinstance(source, Path)})
    return sources
