"""Writing a run's captions, with all its processes, and scoring them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torch import Tensor

from fewcap.data.authorship.drafts import Draft
from fewcap.data.collection.reading import Item
from fewcap.languages.generic import Language
from fewcap.metrics.scores import measure
from fewcap.model.parts import ModelParts
from fewcap.runs.quality import caption_quality
from fewcap.runtime import processes
from fewcap.runtime.batching import by_chunks
from fewcap.runtime.progress import progress
from fewcap.training.evaluation import SCORE
from fewcap.vision.cache import FeatureCache, Features


class Written(NamedTuple):
    drafts: dict[str, Draft]
    guesses: list[str]  # their captions, before any name or forbidden word was taken out


def write(model: ModelParts, items: Sequence[Item], features: Features, cache: FeatureCache) -> Written:
    def embed(texts: Sequence[str]) -> Tensor:
        with processes.alone():  # no other process has met these words
            return cache.texts(texts)

    model.drafter.captioner.prefetch(model.images(features))
    with progress("Captioning", len(processes.share(items))) as advance:

        def work(rows: Sequence[int]) -> list[tuple[Draft, Draft]]:
            free = model.drafter.draft(images := model.images(features.select(rows)))
            advance(len(rows))
            return list(zip(model.checker(images, free, embed), free, strict=True))

        pairs = processes.divide(by_chunks(work, model.drafter.chunk), range(len(items)))
    drafts = {item.name: checked for item, (checked, _) in zip(items, pairs, strict=True)}
    return Written(drafts, [free.caption for _, free in pairs])


def scores(
    part: str, drafts: Mapping[str, Draft], items: Sequence[Item], language: Language
) -> dict[str, dict[str, float]]:
    """The metrics' entries for the held-out or the test images."""
    written, references = {name: draft.caption for name, draft in drafts.items()}, {i.name: i.captions for i in items}
    return {
        part: {name: tally.score for name, tally in measure(written, references).items()},
        f"{part}_quality": caption_quality(list(written.values()), list(references.values()), language),
    }


def cider(texts: Sequence[str], items: Sequence[Item]) -> float:
    return measure(dict(enumerate(texts)), dict(enumerate(item.captions for item in items)))[SCORE].score
