"""How many images a run must read, and how much disk space their features will take."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from fewcap.data.collection.splits import Split
from fewcap.graphs.nodes import prompts
from fewcap.runs.job import extractions, general_nodes
from fewcap.runtime.cache_root import cache_root
from fewcap.runtime.progress import log
from fewcap.settings.registry import is_pretrained
from fewcap.settings.run_settings import Settings
from fewcap.sources.pretrained.base import Base
from fewcap.sources.pretrained.bridge import MOST_IMAGES
from fewcap.sources.pretrained.tower import Tower
from fewcap.vision.cache import FeatureCache, Original


@dataclass(frozen=True)
class Workload:
    """It counts only what the cache does not hold yet."""

    views: int
    regions: int  # images whose regions are to be found
    pretrained: int  # images for a pretrained captioner's tower
    disk_bytes: int

    def announce(self) -> None:
        counts = {
            "new images and views for the backbone": self.views,
            "images' regions": self.regions,
            "images for the pretrained captioner": self.pretrained,
        }
        if work := [f"{count:,} {what}" for what, count in counts.items() if count]:
            log.info("To read: %s. The feature cache will grow by %s", ", and ".join(work), _size(self.disk_bytes))
        else:
            log.info("The images' features are cached")
        cache = cache_root().absolute()
        free = shutil.disk_usage(next(folder for folder in (cache, *cache.parents) if folder.exists())).free
        if free < self.disk_bytes:
            log.warning("%s has only %s free; FEWCAP_CACHE can name another folder", cache, _size(free))


def workload(images: Path, final: Split, settings: Settings, cache: FeatureCache) -> Workload:
    wanted = [*extractions(final, settings), (final.test + final.unseen * settings.write_captions, 0, False)]
    paths = [([images / item.name for item in items], views, strong) for items, views, strong in wanted]
    views = sum(cache.missing(*group) for group in paths)
    regions = len(cache.missing_regions([path for group, _, _ in paths for path in group]))
    disk, unread = cache.disk_bytes(views, cache.missing_texts(prompts(list(general_nodes(settings)))), regions), 0
    if is_pretrained(name := settings.pool.captioner or settings.captioner):
        _ = (base := Base(name)).processor  # if it cannot be loaded, say so before any training
        if base.family.proven and (settings.pool.passes or not settings.pool.captioner):  # no other is cached
            drafted = settings.write_captions * (final.undescribed + final.unseen)
            items, tower = final.described + final.held_out + final.test + drafted, Tower(base)
            unread = tower.missing([(Original(images / item.name, bands=settings.bands), 0) for item in items])
            unread = min(unread, MOST_IMAGES) if settings.pretrained.grid else unread
            disk += unread * tower.store.row_bytes
    return Workload(views, regions, unread, disk)


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
