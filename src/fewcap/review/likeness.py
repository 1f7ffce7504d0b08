"""Which images look like one. The backbone is loaded on first use, and reads only what the cache lacks."""

import threading
from collections.abc import Sequence

import numpy as np

from fewcap.data.collection.source import Source
from fewcap.data.images.validation import look_at
from fewcap.runtime.batching import chunks
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import watching

AT_ONCE = 4096  # images whose features are in memory at full precision


class Likeness:
    def __init__(self, source: Source, names: Sequence[str], backbone: str | None) -> None:
        self._source, self._names, self._backbone = source, list(names), backbone
        self._vectors: np.ndarray | None = None  # [images, 2D], of length 1
        self._thread: threading.Thread | None = None
        self._failure = self.doing = ""

    def ranking(self, name: str) -> list[str] | None:
        """The most alike first. None while the images are being read, which `doing` tells of."""
        if self._failure:
            failure, self._failure, self._thread = self._failure, "", None
            raise FewcapError(f"the images cannot be compared: {failure}")
        if self._vectors is None:
            if not self._thread:
                self._thread, self.doing = threading.Thread(target=self._read, daemon=True), "Loading the backbone"
                self._thread.start()
            return None
        if name not in self._names:
            raise FewcapError(f"{name} cannot be read, so nothing is like it")
        alike = self._vectors @ self._vectors[place := self._names.index(name)]
        alike[place] = np.inf
        return [self._names[other] for other in np.argsort(-alike, kind="stable").tolist()]

    def _read(self) -> None:
        try:
            with watching(lambda label, done, total: setattr(self, "doing", f"{label}: {done:,} of {total:,}")):
                self._vectors = self._embed()
        except Exception as error:  # the page is waiting, whatever the cause
            self._failure = str(error) or repr(error)

    def _embed(self) -> np.ndarray:
        import torch
        from torch.nn.functional import normalize

        from fewcap.vision.backbone import DEFAULT_BACKBONE
        from fewcap.vision.cache import FeatureCache, backbone_for

        folder, bands = self._source.folder, self._source.columns.bands
        self._names = list(look_at({name: folder / name for name in self._names}, bands)[0])
        paths = [folder / name for name in self._names]
        features = FeatureCache(backbone_for(self._backbone or DEFAULT_BACKBONE, paths, bands)).images(paths)
        unit = torch.cat([normalize(features.summaries(rows), dim=2) for rows in chunks(range(len(paths)), AT_ONCE)])
        unit -= unit.mean(0)  # what all the images share says nothing
        return normalize(normalize(unit, dim=2).flatten(1), dim=1).numpy()
