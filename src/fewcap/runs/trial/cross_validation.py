"""Cross-validation: what the pretrained captioner adds on this collection, and how to weigh the signals."""

import json
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from fewcap.data.authorship.drafts import Draft
from fewcap.data.collection.items import Item
from fewcap.data.collection.splits import Split
from fewcap.languages.table import ENGLISH
from fewcap.metrics.cider import CiderD
from fewcap.metrics.tokens import tokenize
from fewcap.runs import fitting
from fewcap.runs.inputs import RunInputs
from fewcap.runs.job import Job
from fewcap.runs.stored import folder
from fewcap.runs.trial.results import CrossValidation
from fewcap.runtime import processes
from fewcap.runtime.progress import log, progress
from fewcap.runtime.storage import write_json
from fewcap.selection.candidates import Candidates
from fewcap.selection.config import USUAL_PARTNER
from fewcap.selection.weights import WeightFitter
from fewcap.settings.run_settings import Settings
from fewcap.training import history
from fewcap.training.evaluation import clearly_better

LARGEST_FOLD, SMALLEST_FOLD = 0.4, 0.1  # of the described images; of those to be held out
LEAST_GAIN, ENOUGH = 0.01, 30  # with less gain on at least so many images, the pretrained captioner is left out
HOPELESS = 0.75  # of the run's own captioner's score; below that, and with no gain, no more folds are tried


class Fold(NamedTuple):
    """What a model proposed for the images that it had not learned from."""

    candidates: Candidates  # edited, and with every signal's costs
    writings: list[str]  # what it read in each picture


def cross_validate(
    run: RunInputs, trial: Job, rounds: Sequence[history.Record]
) -> tuple[CrossValidation, dict[str, Draft]]:
    """Give the finding and, if the pretrained captioner is used, the drafts for the trial's held-out images."""
    splits, folds, items = [run.split, *more_folds(run.split, run.final, run.settings)], list[Fold](), list[Item]()
    for number, split in enumerate(splits):
        if not (file := folder.work_folder(run.out) / f"fold-{number}.json").exists():
            if number:
                log.info("It is not clear yet that the pretrained model helps, so it is tested on other images too")
            job = fitting.repeat(run, split, rounds, file.with_name(f"own-{number}.safetensors")) if number else trial
            processes.on_first(write_json, file, _propose(run, job, number, split.held_out))
        saved, items = json.loads(file.read_bytes()), items + split.held_out
        folds.append(Fold(Candidates.restore(saved), saved["writings"]))
        candidates = Candidates.join([fold.candidates for fold in folds])
        fitter = WeightFitter(candidates, candidate_scores(candidates, items, run.final.described), "pretrained")
        order = processes.broadcast(fitter.order())
        found = processes.broadcast(_finding(fitter, order, trial, run.settings))
        can_tell = sum(len(one.held_out) for one in splits) >= ENOUGH
        if not (can_tell and processes.broadcast(_is_in_doubt(fitter, found, trial, run.settings))):
            break
    if not found.used:
        return found, {}
    model, held_out = fitting.model_of(run, trial), run.split.held_out
    images = model.images(run.features(held_out))
    known = [
        one._replace(writing=text) for one, text in zip(model.checker.known(images), folds[0].writings, strict=True)
    ]
    drafts = model.drafter.describe(images, folds[0].candidates.take(order[: len(images)]), known, run.cache.texts)
    return found, {item.name: draft for item, draft in zip(held_out, drafts, strict=True)}


def _propose(run: RunInputs, job: Job, number: int, held_out: list[Item]) -> dict[str, Any]:
    """A fold, as it is stored."""
    pretrained = fitting.train_pretrained(run, job, str(number), is_kept=not (number or run.refits))
    images = (model := fitting.model_of(run, job, pretrained, {})).images(run.features(held_out))
    (drafter := model.drafter).prefetch(images)
    with progress("Proposing captions", len(processes.share(images.rows))) as advance:

        def work(rows: Sequence[int]) -> list[Fold]:
            parts = []
            for some in images.source.batch(rows).chunks(drafter.chunk):
                candidates, known = drafter.edited_candidates(some)
                parts.append(Fold(drafter.selector.score(some, candidates), [one.writing for one in known]))
                advance(len(some))
            return parts

        parts = processes.divide(work, images.rows)
    writings = [text for part in parts for text in part.writings]
    return Candidates.join([part.candidates for part in parts]).record() | {"writings": writings}


def _is_wanted(settings: Settings, trial: Job) -> bool:
    """On freely written English, the usual model's drafts are true far more often than the guided captioner's."""
    is_free_english = settings.language == ENGLISH.name and trial.reranking.has_free_captions
    is_proven = is_free_english and settings.pool.captioner == USUAL_PARTNER
    return bool(is_proven or settings.context or settings.instruction or not settings.pool.optional)


def _is_in_doubt(fitter: WeightFitter, found: CrossValidation, trial: Job, settings: Settings) -> bool:
    """Whether more folds could change the choice to use the pretrained captioner or not."""
    if _is_wanted(settings, trial) or clearly_better(*map(fitter.first_scores, ("pretrained", settings.captioner))):
        return False
    return found.used or found.scores["pretrained"] >= HOPELESS * found.scores["own"]


def _finding(fitter: WeightFitter, order: torch.Tensor, trial: Job, settings: Settings) -> CrossValidation:
    pool, own = fitter.scores.gather(1, order[:, :1]).mean().item(), fitter.score_of(settings.captioner)
    used = _is_wanted(settings, trial) or len(order) < ENOUGH or pool > (1 + LEAST_GAIN) * own
    scores = {"pool": pool, "own": own, "pretrained": fitter.score_of("pretrained")}
    return CrossValidation(used, len(order), scores, fitter.weights())


def more_folds(trial: Split, final: Split, settings: Settings) -> list[Split]:
    """Splits that hold out other described images in turn, until `pool.judged` have been held out in all."""
    pictures = list(dict.fromkeys(item.picture for item in trial.described if not item.accepted))
    random.Random(settings.seed).shuffle(pictures)
    judged, folds = settings.pool.judged, []
    pictures = pictures[: max(judged - len(trial.held_out), 0)]
    size = int(LARGEST_FOLD * len({item.picture for item in final.described}))
    if len(pictures) < min(SMALLEST_FOLD * judged, len(trial.held_out)) or not size:
        return []
    count = -(-len(pictures) // size)
    for some in (set(pictures[start::count]) for start in range(count)):
        held_out = [item for item in final.described if item.picture in some and not item.accepted]
        described = [item for item in final.described if item.picture not in some]
        folds.append(replace(final, described=described, held_out=held_out))
    return folds


def candidate_scores(candidates: Candidates, judged: list[Item], described: list[Item]) -> torch.Tensor:
    """[judged, n]. All the described captions say which words are rare."""
    items = list({item.name: item for item in judged + described}.values())
    scorer = CiderD([[tokenize(text) for text in item.captions] for item in items])
    owners = torch.arange(len(judged)).repeat_interleave(candidates.finished.shape[1]).numpy()
    return (
        torch.from_numpy(100 * scorer.scores(list(map(tokenize, candidates.texts)), owners))
        .float()
        .view(len(judged), -1)
    )
