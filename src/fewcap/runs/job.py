"""Setting up one fit: from a split and its settings to an untrained captioner and its trainer."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from fewcap.data.collection.reading import Item
from fewcap.data.collection.splits import Split
from fewcap.graphs.matcher import GraphMatcher, choose_examples
from fewcap.graphs.nodes import embed_nodes
from fewcap.languages.english.usage import Usage
from fewcap.languages.graph import GeneralNode
from fewcap.methods.base import Context
from fewcap.runtime import processes
from fewcap.runtime.fitting import reseed, some_of
from fewcap.selection.checks.checker import Checker, digest
from fewcap.selection.checks.familiarity import Familiarity
from fewcap.selection.checks.names import Names
from fewcap.selection.checks.slots import fit_slots
from fewcap.selection.reranking import Reranking
from fewcap.selection.signals.fields import KnownFields
from fewcap.settings.registry import METHODS, find_captioner, find_method
from fewcap.settings.run_settings import Settings, read_corpus
from fewcap.sources.config import Recipe
from fewcap.sources.images import ImageBatch, Images
from fewcap.sources.pairs import Pairs
from fewcap.training.loop import Trainer
from fewcap.training.state import TrainingState
from fewcap.vision.cache import FeatureCache, Features

COLLECTION_SAMPLE = 5000


@dataclass(frozen=True)
class Job:
    trainer: Trainer
    state: TrainingState
    reranking: Reranking
    checker: Checker


class SplitFeatures(NamedTuple):
    described: Features
    undescribed: Features
    held_out: Features


def extractions(split: Split, settings: Settings) -> list[tuple[list[Item], int, bool]]:
    """For each of `SplitFeatures`: the images, how many extra views they need, and whether those are strong."""
    views = settings.views if find_method(settings.method).uses_undescribed else 0
    return [
        (split.described, settings.views, False),
        (split.undescribed, views, settings.strong_views),
        (split.held_out, 0, False),
    ]


def general_nodes(settings: Settings) -> dict[str, GeneralNode]:
    return settings.recipe.language.general_nodes(settings.graphs.general_words, settings.words)


def read_features(folder: Path, items: list[Item], cache: FeatureCache, *how: Any) -> Features:
    """`FeatureCache.images`, with the items' context."""
    return cache.images([folder / item.name for item in items], *how).with_context([item.context for item in items])


def extract(images: Path, split: Split, settings: Settings, cache: FeatureCache) -> SplitFeatures:
    """The backbone's part in a fit, which the cache keeps."""
    found = [
        read_features(images, items, cache, views, f"Reading {name.replace('_', '-')} images", strong)
        for name, (items, views, strong) in zip(SplitFeatures._fields, extractions(split, settings), strict=True)
    ]
    if general := general_nodes(settings):
        embed_nodes(list(general), cache.texts)
    return SplitFeatures(*found)


def prepare(features: SplitFeatures, split: Split, settings: Settings, cache: FeatureCache) -> Job:
    """Fit the image parser and the signals, and build the captioner. Held-out captions reach none of them."""
    context, reranking = _fit_context(features, split, settings, cache)
    reseed(settings.seed, "captioner")
    captioner = find_captioner(settings.captioner).build(recipe_for(settings, reranking), context)
    method = find_method(settings.method, settings.wgm.is_control)(context, captioner)
    cache.backbone.unload()
    writer = reranking.writer(captioner)
    writer.load_weights(processes.broadcast({name: value.cpu() for name, value in writer.weights().items()}))
    state = TrainingState(writer, settings.schedule.weight_decay)
    checker = _fit_checker(context, reranking, split, settings)
    return Job(Trainer(settings.schedule, method), state, reranking, checker)


def _fit_checker(context: Context, reranking: Reranking, split: Split, settings: Settings) -> Checker:
    names, familiarity, described = None, None, context.described.images
    written = [item for item in split.described if item.name not in split.taught]
    if reranking.matcher:
        drafted = {n for n, image in enumerate(described.examples) if split.described[image].name in split.taught}
        records = [split.described[image].context for image in described.examples]
        similarity = described.reading(described.examples).similarity
        names = Names.fit(context.language, context.examples, similarity, drafted, records)
        familiarity = Familiarity.fit(context.collection)
    return Checker(
        language=context.language,
        reranking=reranking,
        policy=settings.names,
        forbidden=settings.forbid,
        names=names,
        rules=settings.rules,
        familiarity=familiarity,
        slots=fit_slots([(item.context, item.captions) for item in written]),
        written={digest(text): item.name for item in reversed(written) for text in item.captions},
    )


def nearest_captions(job: Job, images: ImageBatch) -> list[str]:
    """A baseline: the most typical caption of the described image that is most like each."""
    captions = job.reranking.examples.captions or job.trainer.method.context.examples
    return [captions[example][0] for example in images.reading.similarity.argmax(1).tolist()]


def recipe_for(settings: Settings, reranking: Reranking) -> Recipe:
    """Where retrieval is trusted, a word-level captioner needs rare words, or it could not write what is retrieved.

    Where it is not, retrieved captions would only mislead a pretrained one, and slow it.
    """
    recipe = settings.recipe
    if not reranking.trusts_retrieval:
        return replace(recipe, pretrained=replace(recipe.pretrained, retrieved=0))
    as_in_papers = settings.tokens == "treebank" and not reranking.has_formulas
    return replace(recipe, min_word_count=1) if settings.rare_formula_words and not as_in_papers else recipe


def _fit_context(
    features: SplitFeatures, split: Split, settings: Settings, cache: FeatureCache
) -> tuple[Context, Reranking]:
    texts, corpus = [item.captions for item in split.described], read_corpus(settings)
    language, general, config = settings.recipe.language, general_nodes(settings), settings.decoding
    reseed(settings.seed, "image parser")
    summaries = features.described.summaries(range(len(texts)))
    others, examples = some_of(len(features.undescribed), COLLECTION_SAMPLE), choose_examples(len(texts))
    collection = torch.cat([summaries[examples], features.undescribed.summaries(others)])
    known = [texts[image] for image in examples.tolist()]

    matcher, reranking = None, Reranking(config, None)
    if METHODS[settings.method].paired:
        matcher = GraphMatcher.fit(
            summaries, texts, examples, collection, general, cache.texts, settings.graphs, language
        )
        refined = find_method(settings.method).refine(matcher, summaries[examples], features.undescribed)
        matcher = processes.broadcast(refined)
    described = Images(features.described, matcher.image_parser if matcher else None, examples)
    if matcher:
        own = described.batch(examples.tolist())
        words = [word for node in general.values() for word in node.words]
        usage = Usage.fit([text for group in texts for text in group] + corpus, words) if config.usage_cost else None
        reranking = Reranking.fit(config, matcher, known, own, usage)
        if settings.context:
            pairs = [(item.context, item.captions) for item in split.described]
            fields = KnownFields.fit(language, pairs, [item.context for item in split.undescribed])
            reranking = replace(reranking, fields=fields)
    undescribed = Images(features.undescribed, reranking.image_parser)
    return Context(
        described=Pairs(described, texts),
        undescribed=undescribed,
        corpus=corpus,
        matcher=reranking.matcher,
        general=general,
        collection=collection,
        sample=undescribed.batch(others) if others else described.batch(examples.tolist()),
        cache=cache,
        examples=known,
        language=language,
        schedule=settings.schedule,
        wgm=settings.wgm,
        seed=settings.seed,
    ), reranking
