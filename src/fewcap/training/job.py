"""A whole run: from a split and its settings to a trained captioner."""

from dataclasses import dataclass
from pathlib import Path

import torch

from fewcap.batching import chunks
from fewcap.captioners import CAPTIONERS
from fewcap.captioners.base import Captioner
from fewcap.captioners.decoding import DecodingConfig, beam_search
from fewcap.data.collection import Item
from fewcap.data.splits import Split
from fewcap.graphs.matcher import GraphMatcher
from fewcap.methods import METHODS
from fewcap.methods.base import CHUNK, Context
from fewcap.metrics.cider import CiderD
from fewcap.progress import log
from fewcap.text.ptb import tokenize
from fewcap.text.vocabulary import Caption, Vocabulary
from fewcap.training.loop import Trainer, reseed
from fewcap.training.settings import Settings
from fewcap.training.state import TrainingState
from fewcap.vision.cache import FeatureCache, Features

CALIBRATION_IMAGES, COLLECTION_SAMPLE = 500, 5000


@dataclass(frozen=True)
class Job:
    trainer: Trainer
    state: TrainingState
    vocabulary: Vocabulary
    matcher: GraphMatcher


def prepare(images: Path, split: Split, settings: Settings, cache: FeatureCache) -> Job:
    """Extract features, fit the image parser, and build an untrained captioner with its trainer."""

    def features(items: list[Item], views: int, label: str) -> Features:
        return cache.images([images / item.name for item in items], views, f"Reading {label} images")

    method = METHODS[settings.method]
    described = features(split.described, settings.views, "described")
    undescribed = features(split.undescribed, settings.views if method.uses_undescribed else 0, "undescribed")
    held_out = features(split.held_out, 0, "held-out")
    texts = [item.captions for item in split.described]

    reseed(settings.seed, "image parser")
    pooled = described.pooled(range(len(described)))
    collection = torch.cat([pooled, undescribed.pooled(_some_of(undescribed, COLLECTION_SAMPLE))])
    matcher = GraphMatcher.fit(pooled, texts, collection, cache.texts, settings.graphs)
    cache.backbone.unload()

    reseed(settings.seed, "captioner")
    vocabulary = Vocabulary.build([text for group in texts for text in group], settings.min_word_count)
    captioner = CAPTIONERS[settings.captioner](settings.model, cache.backbone.width, len(vocabulary))
    captioner.calibrate(
        described.regions(_some_of(described, CALIBRATION_IMAGES), settings.model.grid), vocabulary.is_content
    )
    scorer = CiderD([[tokenize(text) for text in item.captions] for item in split.held_out])

    def evaluate(candidate: Captioner) -> float:
        written = caption_features(candidate, vocabulary, held_out, settings.decoding)
        return 100 * scorer.mean([tokenize(text) for text in written])

    context = Context(
        undescribed=undescribed,
        vocabulary=vocabulary,
        matcher=matcher,
        decoding=settings.decoding,
        wgm=settings.wgm,
        seed=settings.seed,
    )
    captions = [[vocabulary.encode(text) for text in group] for group in texts]
    _warn_of_long_captions([caption for group in captions for caption in group], settings.decoding.max_length)
    trainer = Trainer(settings.schedule, method(context), described, captions, evaluate)
    state = TrainingState(captioner.to(cache.backbone.device), settings.schedule.weight_decay)
    return Job(trainer, state, vocabulary, matcher)


def caption_features(
    captioner: Captioner, vocabulary: Vocabulary, features: Features, decoding: DecodingConfig
) -> list[str]:
    batches = (features.regions(chunk, captioner.config.grid) for chunk in chunks(range(len(features)), CHUNK))
    return [vocabulary.decode(c) for regions in batches for c in beam_search(captioner, regions, decoding).captions]


def _warn_of_long_captions(captions: list[Caption], limit: int) -> None:
    cut = sum(len(caption) > limit for caption in captions)
    if 10 * cut > len(captions):
        advice = "so new captions may stop short; raise decoding.max_length in a --config file"
        log.warning("%d of %d captions have over %d words and are cut, %s", cut, len(captions), limit - 1, advice)


def _some_of(features: Features, count: int) -> list[int]:
    return torch.randperm(len(features))[:count].tolist()
