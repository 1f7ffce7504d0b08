"""A trained model, as users hold it."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fewcap.data.authorship.drafts import Draft
from fewcap.data.checks.limits import MAX_CAPTION_CHARACTERS, check_limit
from fewcap.data.formats.entries import context_of
from fewcap.data.formats.tables.columns import Columns
from fewcap.data.images.decoding import BadImage, ImageSource
from fewcap.data.images.inputs import AnyImage, checked_sources, fault_of, sources_of
from fewcap.graphs.comparison import compare
from fewcap.graphs.judgement import Judgement, judgements
from fewcap.model.asking import Asker
from fewcap.model.fields.parts import RowParts
from fewcap.model.parts import ModelParts
from fewcap.model.publishing import Publishable
from fewcap.model.reward import GraphReward
from fewcap.report.explanation import Explanation
from fewcap.report.rendering import embedded
from fewcap.runtime.batching import chunks
from fewcap.runtime.cache_root import cache_root
from fewcap.runtime.devices import best_device
from fewcap.runtime.errors import FewcapError, choose
from fewcap.runtime.progress import progress, some
from fewcap.settings.registry import open_regions
from fewcap.sources.protocol import CHUNK
from fewcap.vision.backbone import Backbone, pool_cells
from fewcap.vision.cache import FeatureCache, Features, Original, Rows
from fewcap.vision.detections import Detections, RegionSource

Record = Mapping[str, Any]
Images = Iterable[AnyImage]
Records = Iterable[Record] | None
Errors = Literal["raise", "return"]
PICTURE_SIDE = 640

# Calls from several threads take turns. Each uses every core, and sets torch's count of threads for the whole process.
TURN = threading.RLock()


class Model(Publishable):
    """What `fewcap.train` and `fewcap.load` return."""

    def __init__(
        self,
        parts: ModelParts | RowParts,
        backbone: str | None = None,
        regions: str | None = None,
        *,
        hub: Mapping[str, Any] | None = None,
    ) -> None:
        """`hub` holds the options with which its backbone and detector are fetched."""
        if regions and (isinstance(parts, RowParts) or not parts.regions):
            raise FewcapError("this model reads the backbone's grid, and no regions")
        self._whole, self._backbone_name, self._regions_name = parts, backbone, regions
        self._hub, self._caches = hub, dict[Path, FeatureCache]()
        self._asker: Asker | None = None  # only `load` sets it, so a saved model never holds an address
        self._wording: object = None  # what `load` was told of names and forbidden words

    @property
    def context_columns(self) -> tuple[str, ...]:
        """The known fields that it was trained with, and then any `fields`, since a cell that is given is kept."""
        return self._whole.context

    @property
    def fields(self) -> tuple[str, ...]:
        """Those that it fills, if it was trained with `field`. `Draft.fields` has a draft for each."""
        return self._whole.schema.names if isinstance(self._whole, RowParts) else ()

    @property
    def bands(self) -> str:
        """Those of a raster that it looks at, as "4,3,2"; empty for the first."""
        return self._whole.backbone.bands

    @overload
    def caption(self, images: Images, context: Records = None, *, errors: Literal["raise"] = ...) -> list[str]: ...
    @overload
    def caption(self, images: Images, context: Records = None, *, errors: Errors) -> list[str | BadImage]: ...

    def caption(self, images: Images, context: Records = None, *, errors: Errors = "raise") -> list[Any]:
        """A caption for each image: a path, bytes, an open file or a PIL image. `context` has each one's known fields.

        With `errors="return"`, an image that cannot be read gets a `BadImage` in place of its caption.
        """
        return [one.caption if isinstance(one, Draft) else one for one in self.draft(images, context, errors=errors)]

    @overload
    def draft(self, images: Images, context: Records = None, *, errors: Literal["raise"] = ...) -> list[Draft]: ...
    @overload
    def draft(self, images: Images, context: Records = None, *, errors: Errors) -> list[Draft | BadImage]: ...

    def draft(self, images: Images, context: Records = None, *, errors: Errors = "raise") -> list[Any]:
        """`caption`, with each one's confidence, alternatives and flags."""
        forgiving = choose("errors", errors, {"raise": False, "return": True})
        sources, drafts = sources_of(images) if forgiving else checked_sources(images), list[Draft]()
        known = [{}] * len(sources) if context is None else [self._known(record) for record in context]
        if len(known) != len(sources):
            raise FewcapError("context needs a dict for each image; give {} where nothing is known")
        with TURN:
            faults = [fault_of(source, self.bands) if forgiving else None for source in sources]
            each = zip(sources, known, faults, strict=True)
            originals = [Original(source, fields, bands=self.bands) for source, fields, fault in each if not fault]
            for batch in self._embed([original.source for original in originals], "Captioning"):
                features = self._features(batch, originals[len(drafts) : len(drafts) + len(batch)])
                drafts += self._draft(features, self._asker)
        written = iter(drafts)
        return [fault or next(written) for fault in faults]

    def warm_up(self) -> None:
        """Load and compile now all that the first caption would."""
        with TURN:
            list(self._backbone.embed_each_text(["a photo"]))
            if not (self._regions and self._regions.by_name):
                [batch] = self._embed([image := Image.radial_gradient("L")], "Captioning")
                self._draft(self._features(batch, [Original(image, bands=self.bands)]), None)

    def explain(self, image: AnyImage, caption: str | None = None, context: Record | None = None) -> Explanation:
        """How a caption, by default the model's own, compares with the image."""
        [source], parts, matcher = checked_sources([image]), self._parts, self._parts.matcher
        check_limit(len(caption or ""), MAX_CAPTION_CHARACTERS, "characters", "the caption")
        with TURN:
            [batch], embed = self._embed([source], "Reading the image"), self._cache.texts
            features = self._features(batch, [Original(source, self._known(context or {}), bands=self.bands)])
            if caption is None:
                [draft] = self._draft(features, None)
                caption = next((draft.fields[name] for name in self._texts if name), draft).caption
            doubts = parts.drafter.doubts(images := parts.images(features), caption, embed)
            compared = compare(matcher, images.reading, caption, doubts, embed)
        return Explanation(caption, compared.distance, doubts, embedded(source, PICTURE_SIDE, self.bands), compared)

    def match(self, images: Images, captions: Sequence[str]) -> list[float]:
        """The graph distance between each image and its caption, from 0 (alike) to 4."""
        distinct, numbers = _paired(images, captions)
        with TURN:
            return (-self._reward(self._summaries(distinct))(captions, numbers)).tolist()

    def judge(self, images: Images, captions: Sequence[str]) -> list[Judgement]:
        """`match`'s distance, and a score that agrees better with people. Each caption goes through the backbone."""
        (distinct, numbers), matcher = _paired(images, captions), self._parts.matcher
        with TURN:
            batches = list(self._summaries(distinct))
            distances, embed = (-self._reward(batches)(captions, numbers)).tolist(), self._cache.texts
            return judgements(matcher, torch.cat(batches)[numbers], captions, distances, embed) if numbers else []

    def reward(self, images: Images) -> GraphReward:
        """A function that rewards batches of these images' captions, for your own training loop. It reads them once."""
        with TURN:
            return self._reward(self._summaries(checked_sources(images)))

    def _draft(self, features: Features, asker: Asker | None) -> list[Draft]:
        answers = asker.answers(features, lambda: self._confidence(features)) if asker else ()
        return self._whole.draft(features, self._cache.texts, answers)

    def _confidence(self, features: Features) -> list[float]:
        """That of drafts which are quick to write."""
        parts = self._whole
        if isinstance(parts, RowParts) and parts.labels:
            return parts.label_confidence(features)
        return self._parts.quick_confidence(self._parts.images(features))

    @property
    def _chunk(self) -> int:
        """A good number of images to draft at once."""
        return min((parts.drafter.chunk for parts in self._texts.values()), default=CHUNK)

    def _reward(self, summaries: Iterable[Tensor]) -> GraphReward:
        matcher = self._parts.matcher
        return GraphReward(matcher, [g for batch in summaries for g in matcher.broad_graphs(batch)], self._cache.texts)

    def _summaries(self, sources: list[ImageSource]) -> Iterator[Tensor]:
        return (pool_cells(batch.float(), 1) for batch in self._embed(sources, "Reading images"))

    @cached_property
    def _backbone(self) -> Backbone:
        return Backbone.from_id(self._whole.backbone, best_device(), self._backbone_name, self._hub)

    @property
    def _cache(self) -> FeatureCache:
        """Kept, since a new one would read the stores' whole indices again."""
        if (root := cache_root()) not in self._caches:
            self._caches = {root: FeatureCache(self._backbone)}
        return self._caches[root]

    @cached_property
    def _regions(self) -> RegionSource | None:
        if isinstance(self._whole, RowParts) or not (wanted := self._whole.regions):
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

    def _cell(self, field: str, texts: Sequence[str]) -> str:
        assert isinstance(self._whole, RowParts)
        return self._whole.schema.fields[self.fields.index(field)].cell(texts)

    def _features(self, batch: Tensor, originals: Sequence[Original]) -> Features:
        rows, sources = np.arange(len(batch)), [original.source for original in originals]
        found = Detections(np.stack(list(self._regions.find(sources, self.bands))), rows) if self._regions else None
        return Features(batch.numpy(), rows[:, None], found, originals)

    def _embed(self, sources: list[ImageSource], label: str) -> Iterator[Tensor]:
        with progress(label, len(sources)) as advance, closing(self._rows(sources)) as rows:
            for chunk in chunks(sources, self._chunk):
                yield torch.stack(list(islice(rows, len(chunk))))
                advance(len(chunk))

    def _rows(self, sources: list[ImageSource]) -> Rows:
        """The backbone works ahead on other threads, unless a pretrained captioner is to have them all in its turn."""
        if not any(one.captioner.shares_prompt for parts in self._texts.values() for one in parts.captioners):
            yield from self._cache.stream(sources)
            return
        for chunk in chunks(sources, self._chunk):
            yield from list(self._cache.stream(chunk))


def _paired(images: Images, captions: Sequence[str]) -> tuple[list[ImageSource], list[int]]:
    """The distinct images, and the number of each caption's."""
    sources = checked_sources(images)
    if isinstance(captions, str) or len(sources) != len(captions):
        raise FewcapError("match needs a list of captions, with one for each image")
    keys = [source if isinstance(source, Path) else id(source) for source in sources]
    distinct = dict(zip(keys, sources, strict=True))
    numbers = {key: number for number, key in enumerate(distinct)}
    return list(distinct.values()), [numbers[key] for key in keys]
