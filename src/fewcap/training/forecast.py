"""The time and disk that a run should take, from counts of its work and a second's trial of each network here."""

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import torch

from fewcap import processes
from fewcap.captioners.base import Captioner
from fewcap.captioners.decoding import beam_search
from fewcap.captioners.inputs import Inputs
from fewcap.captioners.labels import LABELS
from fewcap.captioners.writer import CHUNK
from fewcap.data.cache_root import cache_root
from fewcap.data.splits import Split
from fewcap.graphs.evidence import PLACE
from fewcap.graphs.general import general_nodes
from fewcap.graphs.nodes import prompts
from fewcap.methods import METHODS, find_architecture
from fewcap.methods.losses import Targets, compute_terms
from fewcap.progress import log
from fewcap.text.vocabulary import Vocabulary
from fewcap.training.job import extractions
from fewcap.training.settings import Settings, read_corpus
from fewcap.vision.cache import FeatureCache
from fewcap.vision.pipeline import GPU_BATCH

TEXT_COST = 0.33  # of an image's, in the backbone
CHOOSING = 2.0  # the cost of a caption, with its image's graph and its candidates', as a multiple of its beam search's
FITTING = 250  # the cost of fitting the image parser, in training steps
TRIAL_CAPTIONS = 100_000  # that the trial's vocabulary is counted from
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
    general = general_nodes(settings.graphs.general_words, [settings.words])
    words, reading = cache.missing_texts(prompts(list(general))), 0.0
    at_once = torch.get_num_threads() if backbone.device.type == "cpu" else GPU_BATCH
    if views or words:
        trial = (paths[0][0] or paths[1][0])[:1] * at_once
        each_view = _seconds(lambda: list(backbone.embed_each_image(backbone.pixels, trial))) / at_once
        reading += each_view * (views + TEXT_COST * words)
    unfound = cache.missing_regions([path for group, _, _ in paths for path in group])
    if unfound and (source := cache.source):
        reading += _seconds(lambda: list(source.find(unfound[:1] * at_once))) / at_once * len(unfound)
    disk = cache.disk_bytes(views, words, len(unfound))

    corpus = read_corpus(settings)
    texts = [text for item in last.described for text in item.captions] or corpus
    tried = min(CHUNK, max(FEWEST_TRIED, round(TRIED_SHARE * len(last.undescribed))))
    step, caption = _try_captioner(texts, settings, cache, len(general), tried)
    schedule, uses_undescribed = settings.schedule, METHODS[settings.method].uses_undescribed
    steps, captions = 0.0, len(last.test) + settings.write_captions * len(last.undescribed + last.unseen)
    for split in splits:
        pairs = sum(len(item.captions) for item in split.described) or len(corpus)
        for stage in schedule.stages:
            count = schedule.steps(stage, pairs, len(split.undescribed))
            extra = min(len(split.undescribed), count * schedule.batch_size) * (stage.undescribed and uses_undescribed)
            steps += stage.rounds * stage.passes * count * (2 if extra else 1)
            captions += stage.rounds * (extra + len(split.held_out))
    training = step * (steps + FITTING * len(splits)) + CHOOSING * caption * captions / processes.count
    return Forecast(views, reading / processes.count, training, disk, len(unfound))


def _try_captioner(
    texts: list[str], settings: Settings, cache: FeatureCache, general: int, tried: int
) -> tuple[float, float]:
    """The seconds for a training step, and for one image's beam search, of a captioner of about the right size."""
    vocabulary = Vocabulary.build(texts[:TRIAL_CAPTIONS], settings.min_word_count)
    captions = [vocabulary.encode(text, settings.decoding.max_length) for text in texts[: settings.schedule.batch_size]]
    captions = (captions * settings.schedule.batch_size)[: settings.schedule.batch_size]
    architecture, words = find_architecture(settings.captioner), len(vocabulary) + general // 2
    shape = (PLACE + words,) if architecture.reads_graph else (settings.model.rows, cache.width)
    decoding = replace(settings.decoding, max_length=round(fmean(map(len, captions))) + 2)
    with torch.random.fork_rng([]):
        captioner: Captioner = architecture(settings.model, shape[-1], words).to(cache.backbone.device)
        inputs = _made_up(max(len(captions), tried), shape, words)

        def step() -> None:
            targets = Targets(inputs[: len(processes.share(captions))], processes.share(captions))
            loss = compute_terms(captioner, {"": targets}, 0.0)[""]
            loss.backward()
            loss.item()  # waits for a GPU

        search = _seconds(lambda: beam_search(captioner, inputs[:tried], decoding, decoding.candidates))
        return _seconds(step), search / tried


def _made_up(count: int, shape: tuple[int, ...], words: int) -> Inputs:
    rows, labels = shape[0] if len(shape) > 1 else 1, torch.randint(words, (count, LABELS))
    real, boxes = torch.ones(count, rows, dtype=torch.bool), torch.rand(count, rows, 4).sort().values
    return Inputs(torch.rand(count, *shape), boxes, real, labels, torch.rand(labels.shape), torch.zeros_like(labels))


def _seconds(work: Callable[[], object]) -> float:
    work()  # the first call loads and compiles
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * size:
            return f"about {round(seconds / size)} {unit}"
    return "a minute"


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
