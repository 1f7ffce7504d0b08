"""The time and disk that a run should take, from counts of its work and a second's trial of each network here."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import torch

from fewcap import processes
from fewcap.captioners.pretrained.timing import Costs, costs
from fewcap.captioners.protocol import Trial
from fewcap.data.cache_root import cache_root
from fewcap.data.splits import Split
from fewcap.graphs.nodes import prompts
from fewcap.progress import log, seconds_for
from fewcap.selection.writer import CHUNK
from fewcap.training.job import extractions, general_nodes
from fewcap.training.pooling import more_folds, pretrained_settings
from fewcap.training.registry import find_captioner, find_method, is_pretrained
from fewcap.training.settings import Settings, read_corpus
from fewcap.vision.cache import FeatureCache, Original
from fewcap.vision.pipeline import GPU_BATCH

TEXT_COST = 0.33  # of an image's, in the backbone
CHOOSING = 2.0  # the cost of a caption, with its image's graph and its candidates', as a multiple of its beam search's
FITTING = 250  # the cost of fitting the image parser, in training steps
# A search has a fixed cost, which a few images overstate. So a larger collection is worth a longer trial.
FEWEST_TRIED, TRIED_SHARE = 16, 0.0005


@dataclass(frozen=True)
class Forecast:
    views: int  # that the cache lacks
    reading_seconds: float
    training_seconds: float  # with no stage stopped early, and with the captions written
    disk_bytes: int
    regions: int = 0  # images whose regions the cache lacks

    def announce(self) -> None:
        work = [f"read {self.views:,} new images and views"] if self.views else []
        work += [f"find the regions of {self.regions:,} images"] if self.regions else []
        if work:
            reading = f"{_duration(self.reading_seconds)} to {' and '.join(work)}"
            growth = f"The feature cache will grow by {_size(self.disk_bytes)}"
            log.info(
                "Expect %s, and up to %s to train and caption. %s", reading, _duration(self.training_seconds), growth
            )
        else:
            seconds = self.training_seconds + self.reading_seconds
            log.info("The images' features are cached. Expect up to %s to train and caption", _duration(seconds))
        cache = cache_root().absolute()
        free = shutil.disk_usage(next(folder for folder in (cache, *cache.parents) if folder.exists())).free
        if free < self.disk_bytes:
            log.warning("%s has only %s free; FEWCAP_CACHE can name another folder", cache, _size(free))


def forecast(images: Path, splits: Sequence[Split], settings: Settings, cache: FeatureCache) -> Forecast:
    """For a fit on each split in turn."""
    last, backbone = splits[-1], cache.backbone
    wanted = [*extractions(last, settings), (last.test + last.unseen, 0, False)]
    paths = [([images / item.name for item in items], views, strong) for items, views, strong in wanted]
    views = sum(cache.missing(*group) for group in paths)
    general = general_nodes(settings)
    words, reading = cache.missing_texts(prompts(list(general))), 0.0
    at_once = torch.get_num_threads() if backbone.device.type == "cpu" else GPU_BATCH
    if views or words:
        trial = (paths[0][0] or paths[1][0])[:1] * at_once
        each_view = seconds_for(lambda: list(backbone.embed_each_image(backbone.pixels, trial))) / at_once
        reading += each_view * (views + TEXT_COST * words)
    unfound = cache.missing_regions([path for group, _, _ in paths for path in group])
    if unfound and (source := cache.source):
        reading += seconds_for(lambda: list(source.find(unfound[:1] * at_once))) / at_once * len(unfound)
    disk = cache.disk_bytes(views, words, len(unfound))

    corpus = read_corpus(settings)
    texts = [text for item in last.described for text in item.captions] or corpus
    tried = min(CHUNK, max(FEWEST_TRIED, round(TRIED_SHARE * len(last.undescribed))))
    schedule, uses_undescribed = settings.schedule, find_method(settings.method).uses_undescribed
    share = len(processes.share(range(schedule.batch_size)))
    sizes = Trial(texts, len(general), share, tried, settings.decoding.candidates, cache)
    step, caption = find_captioner(settings.captioner).trial_seconds(settings.recipe, sizes)
    steps, captions = 0.0, len(last.test) + settings.write_captions * len(last.undescribed + last.unseen)
    for split in splits:
        pairs = sum(len(item.captions) for item in split.described) or len(corpus)
        for stage in schedule.stages:
            count = schedule.steps(stage, pairs, len(split.undescribed))
            extra = min(len(split.undescribed), count * schedule.batch_size) * (stage.undescribed and uses_undescribed)
            steps += stage.rounds * stage.passes * count * (2 if extra else 1)
            captions += stage.rounds * (extra + len(split.held_out))
    training = step * (steps + FITTING * len(splits)) + CHOOSING * caption * captions / processes.count
    if settings.pool.captioner or is_pretrained(settings.captioner):
        more = _pretrained_costs(images, splits, settings)
        views, reading, disk = max(views, more.missing), reading + more.reading, disk + more.disk_bytes
        training += (more.training + more.proposing) / processes.count
    return Forecast(views, reading / processes.count, training, disk, len(unfound))


def _pretrained_costs(images: Path, splits: Sequence[Split], settings: Settings) -> Costs:
    """With `training` and `proposing` for the whole run."""
    last, pooled = splits[-1], bool(settings.pool.captioner)
    own = pretrained_settings(settings) if pooled else settings
    fits = [*splits, *more_folds(splits[0], last, settings)] if pooled else splits
    written = last.test + settings.write_captions * (last.undescribed + last.unseen)
    schedule, learned, proposed = own.schedule, 0, len(written) + sum(len(split.held_out) for split in fits)
    for split, stage in product(fits, schedule.stages[:1] if pooled else schedule.stages):
        count = stage.rounds * schedule.batch_size * schedule.steps(stage, len(split.described), len(split.undescribed))
        extra = stage.undescribed and find_method(own.method).uses_undescribed
        learned += stage.passes * count * (1 + extra)
        proposed += extra * min(count, len(split.undescribed))
    originals = [
        Original(images / item.name, bands=settings.bands) for item in last.described + last.held_out + written
    ]
    each = costs(own.recipe, [item.captions for item in last.described], own.decoding.candidates, originals)
    return each._replace(training=learned * each.training, proposing=proposed * each.proposing)


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * size:
            return f"about {round(seconds / size)} {unit}"
    return "a minute"


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
