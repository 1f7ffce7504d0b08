"""The default's pretrained captioner: fine-tuning it, and cross-validating what it adds to the run's own."""

import json
import random
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from fewcap.data.authorship.drafts import Draft
from fewcap.data.collection.reading import Item
from fewcap.data.collection.splits import Split
from fewcap.methods.base import Method
from fewcap.methods.schedule import WARM_UP, Schedule
from fewcap.metrics.cider import CiderD
from fewcap.metrics.tokens import tokenize
from fewcap.runs import warm_start
from fewcap.runs.job import Job, recipe_for
from fewcap.runtime import processes
from fewcap.runtime.config import override
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.fitting import reseed
from fewcap.runtime.progress import log, progress
from fewcap.runtime.storage import write_json
from fewcap.selection.candidates import Candidates
from fewcap.selection.pool import pool_of
from fewcap.selection.selector import Selector
from fewcap.selection.weights import WeightFitter
from fewcap.selection.writer import SLOW_CHUNK, Writer
from fewcap.settings.registry import find_captioner, is_pretrained
from fewcap.settings.run_settings import Settings
from fewcap.sources.images import ImageBatch
from fewcap.sources.pretrained.base import Base
from fewcap.sources.protocol import Captioner
from fewcap.training.evaluation import GRAPH_WEIGHT, SCORE
from fewcap.training.loop import Trainer
from fewcap.training.state import TrainingState

WORK = "pool-work"  # a folder in the run's, until the run has finished
LARGEST_FOLD, SMALLEST_FOLD = 0.4, 0.1  # of the described images; of those to be judged
LEAST_GAIN, ENOUGH = 0.01, 30  # with less gain on at least so many images, the pretrained captioner is left out
HOPELESS = 0.75  # of the run's own captioner's score; below that, and with no gain, no more folds are tried
AMPLE = 600  # captions, from which one pass shows what a fold's pretrained captioner is worth


class Fit(NamedTuple):
    """The run's own captioner, trained on some split."""

    job: Job
    writer: Writer


def pretrained_settings(settings: Settings) -> Settings:
    """Those of the pool's captioner, which no setting of the run's own captioner reaches."""
    pool, kind = settings.pool, find_captioner(settings.pool.captioner)
    plain = {"captioner": pool.captioner, "schedule": asdict(Schedule()), "decoding": {"max_length": 0}}
    asked = {
        "schedule": {"warm_up_passes": pool.passes, "rate": pool.rate},
        "decoding": {"candidates": pool.candidates},
    }
    return override(settings, plain, kind.defaults(), kind.preset(settings.preset), asked)


def build_pretrained(job: Job, settings: Settings) -> Captioner:
    """On the job's described images. `settings` are the pretrained captioner's own."""
    reseed(settings.seed, "pretrained captioner")
    captioner = find_captioner(settings.captioner).build(
        recipe_for(settings, job.reranking), job.trainer.method.context
    )
    captioner.network.load_state_dict(
        processes.first_one({n: w.cpu() for n, w in captioner.network.state_dict().items()})
    )
    return captioner


def fine_tune(
    captioner: Captioner, job: Job, settings: Settings, checkpoint: Path, only: Sequence[int] = ()
) -> Captioner:
    """One round of supervised training, in the one loop, on `only` these described images or on all."""
    context = replace(job.trainer.method.context, schedule=settings.schedule)
    state = TrainingState(Writer(captioner, Selector({}, {}), 1), settings.schedule.weight_decay)
    if checkpoint.exists():
        state.load(checkpoint)
    else:
        log.info("Fine-tuning the pretrained captioner on %d described images", len(only or context.described.images))
    rounds = [{"stage": WARM_UP, "undescribed": False, SCORE: 0.0, GRAPH_WEIGHT: 0.0}]
    Trainer(settings.schedule, Method(context, captioner), only).repeat(state, checkpoint, rounds)
    return state.best.captioner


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


@dataclass(frozen=True)
class Pooling:
    settings: Settings
    out: Path
    fit: Callable[[Split, Path], Fit]  # trains the run's own captioner again, with this checkpoint
    read: Callable[[Job, list[Item]], ImageBatch]
    goes_on: bool = False  # from the adapter in `carried_file`

    def writer(self, own: Fit, name: str, weights: dict[str, float], kept: bool = True) -> Writer:
        """The pool, with a pretrained captioner that has learned from the same images as `own`."""
        settings, work = pretrained_settings(self.settings), _work(self.out)
        if not kept and len(own.job.trainer.method.context.described) >= AMPLE:
            settings = override(settings, {"schedule": {"warm_up_passes": 1}})
        captioner, checkpoint = build_pretrained(own.job, settings), work / f"{name}.safetensors"
        carried = warm_start.Carried.load(carried_file(self.out)) if self.goes_on else None
        if carried and carried.made_for == warm_start.made_for(captioner.export()[0]):
            log.info("Only described images were added, so the pretrained captioner goes on from the earlier run's")
            captioner.network.load_state_dict(carried.adapter)
            if carried.images:
                settings = override(settings, carried.schedule(settings.schedule.rate))
                captioner = fine_tune(captioner, own.job, settings, checkpoint, carried.images)
        else:
            captioner = fine_tune(captioner, own.job, settings, checkpoint)
        return pool_of(captioner, settings.decoding.candidates, own.writer, own.job.reranking.examples, weights)

    def judge(self, own: Fit, trial: Split, final: Split) -> tuple[dict[str, Any], dict[str, Draft]]:
        """What the cross-validation found, and the pool's drafts for the trial's held-out images, if it is used."""
        parts, items, refits = [], list[Item](), len(final.described) > len(trial.described)
        for number, split in enumerate(folds := [trial, *more_folds(trial, final, self.settings)]):
            if not (file := _work(self.out) / f"fold-{number}.json").exists():
                log.info("Cross-validation, fold %d of %d", number + 1, len(folds))
                fit = self.fit(split, file.with_name(f"own-{number}.safetensors")) if number else own
                self._keep_candidates(fit, split, str(number), not (number or refits), file)
            parts.append(Candidates.restore(json.loads(file.read_bytes())))
            candidates, items = Candidates.join(parts), items + split.held_out
            judged = WeightFitter(
                candidates, candidate_scores(candidates, items, final.described), self.settings.pool.candidates
            )
            order = processes.first_one(judged.order())
            verdict = processes.first_one(self._verdict(judged, order))
            if not verdict["used"] and verdict[SCORE]["pretrained"] < HOPELESS * verdict[SCORE]["own"]:
                break
        if not verdict["used"]:
            return verdict, {}
        images, embed = self.read(own.job, trial.held_out), own.job.trainer.method.context.cache.texts
        reader = build_pretrained(own.job, pretrained_settings(self.settings))
        chosen = own.writer.describe(images, parts[0].take(order[: len(images)]))
        drafts = replace(own.job.checker, transcribe=reader.transcribe)(images, chosen, embed)
        return verdict, {item.name: draft for item, draft in zip(trial.held_out, drafts, strict=True)}

    def _keep_candidates(self, fit: Fit, split: Split, name: str, kept: bool, file: Path) -> None:
        candidates = propose(self.writer(fit, name, {}, kept), self.read(fit.job, split.held_out))
        processes.on_first(write_json, file, candidates.record())

    def _verdict(self, judged: WeightFitter, order: torch.Tensor) -> dict[str, Any]:
        settings, first = self.settings, order[:, :1]
        columns = {"pool": first, "own": torch.full_like(first, judged.partner), "pretrained": 0 * first}
        scores = {name: judged.scores.gather(1, column).mean().item() for name, column in columns.items()}
        wanted = settings.context or settings.instruction or not settings.pool.optional
        used = bool(wanted) or len(order) < ENOUGH or scores["pool"] > (1 + LEAST_GAIN) * scores["own"]
        return {"used": used, "images": len(order), SCORE: scores, "weights": judged.weights()}


def tell(verdict: dict[str, Any]) -> str:
    """For the user."""
    scores = verdict[SCORE]
    found = (
        f"In cross-validation on {verdict['images']} described images, CIDEr-D was {scores['pool']:.1f} "
        f"with the pretrained captioner and {scores['own']:.1f} without it"
    )
    return f"{found}." if verdict["used"] else f"{found}. So it is left out, which also makes the model far quicker."


def hold_base(out: Path, settings: Settings) -> None:
    """A run that resumes must find the base that its checkpoints' adapters were trained on."""
    if not is_pretrained(name := settings.pool.captioner or settings.captioner):
        return
    base, file = Base(name).id, _work(out) / "base.json"
    if not file.exists():
        write_json(file, asdict(base))
    elif json.loads(file.read_bytes())["fingerprint"] != base.fingerprint:
        raise FewcapError(f"{out}: {base.name} has changed since this run began; choose another --out")


def carried_file(out: Path) -> Path:
    return _work(out) / "carried.safetensors"


def tidy(out: Path) -> None:
    shutil.rmtree(out / WORK, ignore_errors=True)


def _work(out: Path) -> Path:
    (work := out / WORK).mkdir(exist_ok=True)
    return work


def propose(pool: Writer, images: ImageBatch) -> Candidates:
    pool.captioner.prefetch(images)
    with progress("Proposing captions", len(processes.share(images.rows))) as advance:

        def work(rows: Sequence[int]) -> list[Candidates]:
            parts = []
            for some in images.source.batch(rows).chunks(SLOW_CHUNK):
                parts.append(pool.selector.score(some, pool.selector.propose(pool.captioner, some, pool.candidates)))
                advance(len(some))
            return parts

        return Candidates.join(processes.divide(work, images.rows))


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
