"""Writing a run's captions, with all its processes, and scoring them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torch import Tensor

from fewcap.data.authorship.drafts import Draft
from fewcap.data.collection.items import Item
from fewcap.languages.generic import Language
from fewcap.metrics.scores import measure
from fewcap.model.parts import ModelParts
from fewcap.runs.inputs import RunInputs
from fewcap.runs.quality import caption_quality
from fewcap.runtime import processes
from fewcap.runtime.batching import by_chunks
from fewcap.runtime.progress import progress
from fewcap.training.evaluation import SCORE


class Written(NamedTuple):
    drafts: dict[str, Draft]
    guesses: list[str]  # the captions that would be chosen with every name kept, if those were asked for


class Scored(NamedTuple):
    scores: dict[str, float]
    quality: dict[str, float]


def write(run: RunInputs, model: ModelParts, items: list[Item], with_guesses: bool = False) -> Written:
    def embed(texts: Sequence[str]) -> Tensor:
        with processes.alone():  # no other process has met these words
            return run.cache.texts(texts)

    features, drafter = run.features(items), model.drafter
    drafter.prefetch(model.images(features))
    with progress("Captioning", len(processes.share(items))) as advance:

        def work(rows: Sequence[int]) -> list[tuple[Draft, str]]:
            edited, known = drafter.edited_candidates(images := model.images(features.select(rows)))
            ranked = drafter.selector.rerank(images, edited)
            guesses = drafter.guesses(images, ranked, edited) if with_guesses else [""] * len(rows)
            advance(len(rows))
            return list(zip(drafter.describe(images, ranked, known, embed), guesses, strict=True))

        pairs = processes.divide(by_chunks(work, drafter.chunk), range(len(items)))
    return Written({item.name: draft for item, (draft, _) in zip(items, pairs, strict=True)}, [g for _, g in pairs])


def scores(drafts: Mapping[str, Draft], items: Sequence[Item], language: Language) -> Scored:
    written, references = {name: draft.caption for name, draft in drafts.items()}, {i.name: i.captions for i in items}
    return Scored(
        {name: tally.score for name, tally in measure(written, references).items()},
        caption_quality(list(written.values()), list(references.values()), language),
    )


def cider(texts: Sequence[str], items: Sequence[Item]) -> float:
    return measure(dict(enumerate(texts)), dict(enumerate(item.captions for item in items)))[SCORE].score
