"""Writing a run's captions, with all its processes, and scoring them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from torch import Tensor

from fewcap.data.authorship.drafts import Draft
from fewcap.data.collection.items import Item
from fewcap.languages.generic import Language
from fewcap.metrics.scores import measure
from fewcap.model.parts import ModelParts
from fewcap.runs.inputs import RunInputs
from fewcap.runs.trial.quality import caption_quality
from fewcap.runtime import processes
from fewcap.runtime.batching import by_chunks
from fewcap.runtime.progress import progress
from fewcap.sources.endpoint.client import Answer
from fewcap.sources.protocol import CHUNK
from fewcap.training.evaluation import SCORE


class Written(NamedTuple):
    drafts: dict[str, Draft]
    guesses: list[str]  # the captions that would be chosen with every name kept, if those were asked for


class Scored(NamedTuple):
    scores: dict[str, float]
    quality: dict[str, float]


def write_answered(
    run: RunInputs, model: ModelParts, items: list[Item], answers: Mapping[str, Answer], local: Mapping[str, Draft]
) -> dict[str, Draft]:
    """From a large model's answers. `local` has the draft of each image that has no answer."""
    answered = [item for item in items if item.name in answers and answers[item.name].captions]
    features, embed = run.features(answered), partial(_embed, run)
    with progress("Checking the answers", len(processes.share(answered))) as advance:

        def work(rows: Sequence[int]) -> list[Draft]:
            advance(len(rows))
            return model.draft(features.select(rows), embed, [answers[answered[row].name] for row in rows])

        drafts = processes.divide(by_chunks(work, CHUNK), range(len(answered))) if answered else []
    failed = {name for name, answer in answers.items() if answer.has_failed}
    found = {item.name: draft for item, draft in zip(answered, drafts, strict=True)}
    return {i.name: found.get(i.name) or replace(local[i.name], unanswered=i.name in failed) for i in items}


def write(run: RunInputs, model: ModelParts, items: list[Item], with_guesses: bool = False) -> Written:
    if not items:
        return Written({}, [])
    features, drafter, embed = run.features(items), model.drafter, partial(_embed, run)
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


def with_copies(run: RunInputs, model: ModelParts, drafts: Mapping[str, Draft]) -> dict[str, Draft]:
    """A copy of a described image gets that image's caption if the rules allow it, and keeps its own as a choice."""
    rules, found = model.drafter.checker.rules, dict(drafts)
    for name, copy in run.split.copied_drafts().items():
        text = rules.without_affixes(copy.caption)
        if name in drafts and rules.allows(text) and not model.checker.has_forbidden(text):
            caption, own = rules.with_affixes(text), (drafts[name].caption, *drafts[name].alternatives)
            found[name] = replace(copy, caption=caption, alternatives=tuple(t for t in own if t != caption))
    return found


def scores(drafts: Mapping[str, Draft], items: Sequence[Item], language: Language) -> Scored:
    written, references = {name: draft.caption for name, draft in drafts.items()}, {i.name: i.captions for i in items}
    return Scored(
        {name: tally.score for name, tally in measure(written, references).items()},
        caption_quality(list(written.values()), list(references.values()), language),
    )


def cider(texts: Sequence[str], items: Sequence[Item]) -> float:
    return measure(dict(enumerate(texts)), dict(enumerate(item.captions for item in items)))[SCORE].score


def _embed(run: RunInputs, texts: Sequence[str], *, keep: bool = True) -> Tensor:
    with processes.alone():  # no other process has met these words
        return run.cache.texts(texts, keep=keep)
