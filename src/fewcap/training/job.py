"""Setting up one fit: from a split and its settings to an untrained captioner and its trainer."""

from dataclasses import dataclass, replace
from functools import cache as once
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from fewcap import processes
from fewcap.captioners.base import Captioner
from fewcap.captioners.images import Images
from fewcap.captioners.labels import Labeller, general_objects, word_shares
from fewcap.captioners.pairs import Pairs
from fewcap.captioners.precedents import FORMULAS, Precedents
from fewcap.captioners.word_table import WordTable, needed_words
from fewcap.captioners.writer import Writer
from fewcap.data.collection import Item
from fewcap.data.splits import Split
from fewcap.fitting import reseed, some_of
from fewcap.graphs.evidence import PLACE
from fewcap.graphs.general import general_nodes
from fewcap.graphs.matcher import GraphMatcher, choose_examples
from fewcap.graphs.nodes import embed_nodes
from fewcap.methods import METHODS, find_architecture
from fewcap.methods.base import Context, Method
from fewcap.text.usage import Usage
from fewcap.text.vocabulary import Caption, Vocabulary
from fewcap.training.loop import Trainer
from fewcap.training.settings import Settings, read_corpus
from fewcap.training.state import TrainingState
from fewcap.vision.cache import FeatureCache, Features

CALIBRATION_IMAGES, COLLECTION_SAMPLE = 500, 5000


@dataclass(frozen=True)
class Job:
    trainer: Trainer
    state: TrainingState
    writer: Writer


class SplitFeatures(NamedTuple):
    described: Features
    undescribed: Features
    held_out: Features


def extractions(split: Split, settings: Settings) -> list[tuple[list[Item], int, bool]]:
    """For each of `SplitFeatures`: the images, how many extra views they need, and whether those are strong."""
    views = settings.views if METHODS[settings.method].uses_undescribed else 0
    return [
        (split.described, settings.views, False),
        (split.undescribed, views, settings.strong_views),
        (split.held_out, 0, False),
    ]


def extract(images: Path, split: Split, settings: Settings, cache: FeatureCache) -> SplitFeatures:
    """The backbone's part in a fit, which the cache keeps."""
    found = [
        cache.images([images / item.name for item in items], views, f"Reading {name.replace('_', '-')} images", strong)
        for name, (items, views, strong) in zip(SplitFeatures._fields, extractions(split, settings), strict=True)
    ]
    if general := general_nodes(settings.graphs.general_words, [settings.words]):
        embed_nodes(list(general), cache.texts)
    return SplitFeatures(*found)


def prepare(features: SplitFeatures, split: Split, settings: Settings, cache: FeatureCache) -> Job:
    """Fit the image parser, choose the words, and build the captioner. Held-out captions reach none of them."""
    kind, architecture = METHODS[settings.method], find_architecture(settings.captioner)
    texts, corpus = [item.captions for item in split.described], read_corpus(settings)
    written = [text for group in texts for text in group] + corpus
    general = general_nodes(settings.graphs.general_words, [settings.words])

    reseed(settings.seed, "image parser")
    summaries = features.described.summaries(range(len(texts)))
    others = some_of(len(features.undescribed), COLLECTION_SAMPLE)
    examples = choose_examples(len(texts))
    collection, matcher = torch.cat([summaries[examples], features.undescribed.summaries(others)]), None
    if kind.paired:
        matcher = GraphMatcher.fit(summaries, texts, examples, collection, general, cache.texts, settings.graphs)
        matcher = processes.first_one(kind.refine(matcher, summaries[examples], features.undescribed))
    parser = matcher.image_parser if matcher else None
    described = Images(features.described, parser, examples=examples)
    undescribed = Images(features.undescribed, parser)

    reseed(settings.seed, "captioner")
    needed = general_objects() if architecture.reads_labels and kind.paired else {}
    shown = undescribed if others else described
    words = set(needed)
    if architecture.reads_graph and general and matcher:
        sample = shown.reading(others or examples.tolist())
        words = processes.first_one(needed_words(sample.probabilities, written, matcher, general))
    vocabulary = Vocabulary.build(written, settings.min_word_count, words, settings.words)

    known, precedents = [texts[image] for image in examples.tolist()], None
    if settings.decoding.precedent and matcher:
        reading = described.reading(examples.tolist())
        precedents = Precedents.fit(_encode(known, vocabulary), reading.likeness)
        formulas = processes.first_one(precedents.trust >= FORMULAS)
        if formulas and settings.rare_formula_words:  # such a word may be the only name that its kind of image has
            vocabulary = Vocabulary.build(written, 1, words, settings.words)
            precedents = Precedents.fit(_encode(known, vocabulary), reading.likeness)
        judge = partial(matcher.judge, reading)
        precedents = precedents.balanced(
            reading.likeness, lambda some: judge(list(map(vocabulary.decode, some))).values
        )
        if formulas and settings.graphs.caption_match:
            matcher = processes.first_one(matcher.for_formulas(precedents.kin, known, collection, cache.texts))
            precedents, undescribed = precedents.for_formulas(), Images(features.undescribed, matcher.image_parser)
        precedents = replace(precedents, by_consensus=formulas and settings.decoding.consensus)

    labeller = None
    if architecture.reads_labels or kind.reads_labels:
        classes = cache.source.classes if cache.source else ()
        labeller = Labeller.fit(needed | word_shares(written), vocabulary, collection, cache.texts, classes)
        described.labeller = undescribed.labeller = labeller = processes.first_one(labeller)
    cache.backbone.unload()

    captions = _encode(texts, vocabulary)
    usage = Usage.fit(written, vocabulary.words) if settings.decoding.usage_cost else None
    writer = Writer(vocabulary, matcher, settings.decoding, precedents, usage, labeller)
    context = Context(
        described=Pairs(described, captions, vocabulary, settings.decoding.max_length),
        undescribed=undescribed,
        corpus=corpus,
        writer=writer,
        examples=[captions[image] for image in examples.tolist()],
        words=once(lambda: WordTable.build(vocabulary, texts, writer.matcher, general)),
        embed_texts=cache.texts,
        model=settings.model,
        schedule=settings.schedule,
        wgm=settings.wgm,
        seed=settings.seed,
    )
    method = kind(context)
    state = TrainingState(_untrained(architecture, method, cache), settings.schedule.weight_decay)
    return Job(Trainer(settings.schedule, method), state, writer)


def _encode(texts: list[list[str]], vocabulary: Vocabulary) -> list[list[Caption]]:
    return [[vocabulary.encode(text) for text in group] for group in texts]


def _untrained(architecture: type[Captioner], method: Method, cache: FeatureCache) -> Captioner:
    """A captioner as the first round should find it, alike in every process."""
    context, pairs = method.context, method.context.described
    width = PLACE + len(context.writer.matcher.space.names) if architecture.reads_graph else cache.width
    captioner = architecture.build(context.model, width, len(pairs.vocabulary), context.words)
    context.writer.equip(captioner)
    seen = pairs.images if len(pairs) else context.undescribed
    captioner.calibrate(seen.inputs(captioner, some_of(len(seen), CALIBRATION_IMAGES)), pairs.vocabulary.is_content)
    captioner.to(cache.backbone.device).pretrain(pairs, context.schedule.side_steps)
    method.pretrain(captioner)
    captioner.load_state_dict(
        processes.first_one({name: value.cpu() for name, value in captioner.state_dict().items()})
    )
    return captioner
