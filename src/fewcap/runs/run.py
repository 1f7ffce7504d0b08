"""A whole run. A trial fit is judged on the held-out images; the final fit repeats it with them included."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts, write_drafts
from fewcap.data.authorship.drafts import Draft
from fewcap.data.checks.problems import Problem
from fewcap.data.checks.split_warnings import outlook
from fewcap.data.collection.reading import Item
from fewcap.data.collection.source import Source
from fewcap.data.collection.splits import Split
from fewcap.languages.table import GENERIC
from fewcap.metrics.tokens import by_character
from fewcap.model import parts
from fewcap.model.parts import ModelParts
from fewcap.paper.stage_scores import full_report
from fewcap.report.summary import RunSummary
from fewcap.runs import cross_validation, distillation, draft_store, drafting, folder, reuse_trial, warm_start
from fewcap.runs.job import Job, extract, nearest_captions, prepare, read_features
from fewcap.runs.workload import workload
from fewcap.runtime import processes
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log
from fewcap.runtime.storage import write_atomically, write_json
from fewcap.settings.registry import open_regions
from fewcap.settings.run_settings import Settings, read_corpus
from fewcap.sources.images import Images
from fewcap.training import curves, history
from fewcap.training.evaluation import PER_IMAGE, SCORE, HeldOut
from fewcap.vision.cache import FeatureCache, Features


@dataclass(frozen=True)
class RunOptions:
    """What a run tells of, and to whom. Only `after` and `teacher` can change the model."""

    source: Source | None = None
    problems: Sequence[Problem] = ()
    tracker: str | None = None
    asked: Sequence[str] = ()  # the names of the settings that the user gave
    report: Callable[[RunSummary], str] | None = None  # gives report.html
    after: Path | None = None  # a run whose trial may stand for this one's
    teacher: Path | None = None  # a run whose drafts the final fit learns from too


def train_into(
    out: Path, images: Path, items: list[Item], settings: Settings, extras: RunOptions | None = None
) -> bool:
    """Begin or resume the run in the folder `out`. Say whether any work was left."""
    split = settings.split(items)
    schedule = settings.schedule
    if processes.count > (smallest := schedule.rewarded_batch_size if schedule.rl_rounds else schedule.batch_size):
        raise FewcapError(f"{processes.count} processes cannot share a batch of {smallest}; raise schedule.batch_size")
    extras = extras or RunOptions()
    lessons = partial(distillation.lessons, images=images, split=split, settings=settings, source=extras.source)
    taught = processes.on_first(lessons, extras.teacher) if extras.teacher else {}
    data = processes.on_first(folder.data_digest, images, split, [*read_corpus(settings), *taught.values()])
    gpus = [torch.cuda.current_device()] if torch.cuda.is_available() else []  # or it would start up every one
    with ExitStack() as held, torch.random.fork_rng(gpus), torch.enable_grad():
        processes.on_first(
            held.enter_context, folder.claim(out, settings, data, [*parts.FILES, *folder.FILES, cross_validation.WORK])
        )
        if unfinished := not (out / folder.METRICS).exists():
            Run(images, split, settings, out, data, extras, taught).finish()
        processes.on_first(folder.tidy, out)
        processes.on_first(cross_validation.tidy, out)
    return unfinished


class Run:
    """Each step ends by writing a file, and is skipped if that file is there."""

    def __init__(
        self,
        images: Path,
        split: Split,
        settings: Settings,
        out: Path,
        data: str,
        extras: RunOptions,
        taught: Mapping[str, str],
    ) -> None:
        self.extras, self.taught = extras, taught
        self.images, self.split, self.settings, self.out, self.data = images, split, settings, out, data
        self.final = split.with_held_out_described() if settings.refit else split
        self.refits, self.inherits = bool(taught) or len(self.final.described) > len(split.described), False
        backbone = folder.backbone_of(
            out, settings.backbone, [images / i.name for i in split.described or split.undescribed], settings.bands
        )
        self.cache = FeatureCache(backbone, source=open_regions(settings.regions, settings.model.regions))

    def finish(self) -> None:
        """Do whatever is left, and write the model, the captions and, last, the metrics."""
        split, out, counts = self.split, self.out, self.split.counts
        test = f"; {len(split.test)} to test on" if split.test else ""
        log.info("%d described images to learn from, %d undescribed and %d held out%s", *[*counts.values()][:3], test)
        if self.settings.language == GENERIC.name:
            log.info("The captions are not English, so their graphs are of words alone")
        for notice in [*outlook(split), *self._cut_captions()]:
            log.warning("%s", notice)
        if not (out / folder.TRIAL).exists():
            workload(self.images, self.final, self.settings, self.cache).announce()
            processes.on_first(write_json, out / folder.TRIAL, self._inherit() or self._try())
        metrics = folder.read_metrics(out, folder.TRIAL)
        self.inherits = reuse_trial.AFTER in metrics
        final, rounds = self.final, _kept(metrics)
        if self.extras.teacher:
            final, rounds = final.with_drafts(self.taught), history.warm_up(rounds)
            metrics[distillation.TEACHER] = {"run": self.extras.teacher.resolve().name, "drafts": len(self.taught)}
        if not (out / parts.DESCRIPTION).exists():
            self._begin("final")
            job = self._repeat(final, rounds, out / folder.FINAL_CHECKPOINT)
            processes.on_first(self._model(job, metrics, "final").save, out)

        model = ModelParts.load(str(out))
        if self.settings.write_captions and not (out / CAPTIONS).exists():
            self._begin("captions")
            left = [item for item in split.undescribed + split.unseen if (self.images / item.name).exists()]
            drafts = self._write(model, sorted(left, key=lambda item: item.name)).drafts
            processes.on_first(draft_store.hand_out, out, self.extras.source, drafts)
        if split.test:
            self._begin("test")
            drafts, guesses = self._write(model, split.test)
            metrics.update(self._score(drafts, "test", draft_store.TEST_CAPTIONS))
            metrics["test_guessing"] = {SCORE: drafting.cider(guesses, split.test)}
        processes.on_first(self._write_page, metrics)
        processes.on_first(write_json, out / folder.METRICS, metrics)

    def _begin(self, part: str) -> None:
        every = {
            "trial": ("reading the images, and training a trial model", not self.inherits),
            "pool": ("cross-validating the pretrained captioner", self.settings.pool.captioner and not self.inherits),
            "final": (
                f"training again, on all {len(self.final.described)} described images",
                self.refits or self.inherits,
            ),
            "captions": ("writing the captions", self.settings.write_captions),
            "test": ("captioning the test images", self.split.test),
        }
        names = [name for name, (_, wanted) in every.items() if wanted]
        log.info("Part %d of %d: %s", names.index(part) + 1, len(names), every[part][0])

    def _write_page(self, metrics: dict[str, Any]) -> None:
        if not self.extras.report:
            return
        summary = RunSummary(
            out=self.out,
            images=self.images,
            caption_file=self.extras.source.captions if self.extras.source else None,
            metrics=metrics,
            curves=curves.points(metrics["history"]),
            held_out=read_drafts(self.out / draft_store.HELD_OUT_CAPTIONS),
            references={item.name: item.captions for item in self.split.described + self.split.held_out},
            drafts=read_drafts(self.out / CAPTIONS),
            bands=self.settings.bands,
            problems=self.extras.problems,
            notices=[*outlook(self.split), *self._cut_captions(), *_after_training(metrics)],
        )
        write_atomically(self.out / folder.REPORT, self.extras.report(summary).encode())

    def _inherit(self) -> dict[str, Any] | None:
        if not (earlier := self.extras.after):
            return None
        self._record()
        metrics = processes.on_first(reuse_trial.inherited, earlier, self.out, self.settings, self.split, self.final)
        if metrics and _pooled(metrics):
            file = cross_validation.carried_file(self.out)
            metrics[warm_start.CARRIED] = processes.on_first(warm_start.carry, earlier, self.images, self.final, file)
        return metrics

    def _try(self) -> dict[str, Any]:
        """Fit without the held-out images, and give the metrics so far. Saves the model, unless a refit will."""
        self._begin("trial")
        split = self.split
        job = self._resume(split, self.out / folder.CHECKPOINT)
        seen = Images(self._features(split.held_out), job.reranking.image_parser)
        held_out = HeldOut(seen, [item.captions for item in split.held_out])
        with curves.open_curves(self.out, None if processes.rank else self.extras.tracker) as lines:
            draw = partial(processes.on_first, lines.update)
            job.trainer.fit(job.state, self.out / folder.CHECKPOINT, held_out.evaluate, draw)
            draw(job.state.history)  # in case a stop came after the last round's checkpoint
        rounds, best = job.state.history, job
        without = history.best_round(history.warm_up(rounds))[SCORE]
        if fell_back := self.settings.fallback and history.did_harm(rounds):
            scores = history.best_round(rounds)[SCORE], without
            log.warning("Training on the undescribed images did harm (%.1f against %.1f), so it is undone", *scores)
            best = self._repeat(split, history.warm_up(rounds), self.out / folder.FALLBACK_CHECKPOINT)
        metrics: dict[str, Any] = {
            "format_version": folder.FORMAT_VERSION,
            "method": self.settings.method,
            "images": split.counts,
            "by_character": by_character(text for item in split.held_out for text in item.captions),
            "final_described": len(self.final.described),
            "warm_up": {SCORE: without},
            "undescribed_gain": history.undescribed_gain(rounds),
            "fell_back": fell_back,
            "graph_weight": history.graph_weight(best.state.history),
            **({"report": self._report(job)} if self.settings.full_report else {}),
            "history": [{key: value for key, value in record.items() if key != PER_IMAGE} for record in rounds],
        }
        if best.reranking.matcher:
            texts = nearest_captions(best, seen.batch(range(len(seen))))
            metrics["nearest"] = drafting.cider(texts, split.held_out)
        metrics["names"] = best.checker.policy if best.checker.names and not best.checker.names.rare else None
        drafts: dict[str, Draft] = {}
        if self.settings.pool.captioner:
            self._begin("pool")
            metrics["pool"], drafts = self._pooling(metrics).judge(_fit(best), split, self.final)
            metrics["notes"] = [cross_validation.tell(metrics["pool"])]
            log.info("%s", *metrics["notes"])
        if not _pooled(metrics):
            drafts = self._write(self._model(best, metrics, ""), split.held_out).drafts
        metrics |= self._score(drafts, "held_out", draft_store.HELD_OUT_CAPTIONS)
        if not self.refits:
            processes.on_first(self._model(best, metrics, "0").save, self.out)
        return metrics

    def _report(self, job: Job) -> dict[str, Any]:
        items = self.split.test or self.split.held_out
        return processes.on_first(full_report, job, self.images, items, self.cache, self.settings.views)

    def _resume(self, split: Split, checkpoint: Path) -> Job:
        job = prepare(extract(self.images, split, self.settings, self.cache), split, self.settings, self.cache)
        self._record()
        if checkpoint.exists():
            job.state.load(checkpoint)
            log.info("Resuming after %d rounds", len(job.state.history))
        return job

    def _record(self) -> None:
        began = self.settings, self.extras.asked, self.data, self.cache.backbone.id, (self.images, self.final)
        processes.on_first(folder.record_run, self.out, *began)
        processes.on_first(cross_validation.hold_base, self.out, self.settings)

    def _repeat(self, split: Split, rounds: list[history.Record], checkpoint: Path) -> Job:
        job = self._resume(split, checkpoint)
        job.trainer.repeat(job.state, checkpoint, history.path_to_best(rounds))
        return job

    def _pooling(self, metrics: dict[str, Any]) -> cross_validation.Pooling:
        return cross_validation.Pooling(
            self.settings,
            self.out,
            lambda split, checkpoint: _fit(self._repeat(split, _kept(metrics), checkpoint)),
            lambda job, items: Images(self._features(items), job.reranking.image_parser).batch(range(len(items))),
            metrics.get(warm_start.CARRIED, False),
        )

    def _model(self, job: Job, metrics: dict[str, Any], fold: str) -> ModelParts:
        """`fold` names the checkpoint of any pretrained captioner that joins the job's own."""
        fit, regions = _fit(job), self.cache.source.id if self.cache.source else None
        score = metrics["held_out"][SCORE] if _pooled(metrics) else history.best_round(job.state.history)[SCORE]
        return ModelParts(
            captioner_name=self.settings.captioner,
            language=self.settings.recipe.language,
            writer=fit.writer,
            pool=self._pooling(metrics).writer(fit, fold, metrics["pool"]["weights"]) if _pooled(metrics) else None,
            reranking=job.reranking,
            checker=job.checker,
            graph_weight=history.graph_weight(job.state.history),
            backbone=self.cache.backbone.id,
            regions=regions,
            region_count=self.settings.model.regions,
            held_out={SCORE: score, "images": metrics["images"]["held_out"]},
            context=self.settings.context,
        )

    def _features(self, items: list[Item]) -> Features:
        return read_features(self.images, items, self.cache)

    def _write(self, model: ModelParts, items: list[Item]) -> drafting.Written:
        return drafting.write(model, items, self._features(items), self.cache)

    def _score(self, drafts: dict[str, Draft], part: str, file: str) -> dict[str, dict[str, float]]:
        processes.on_first(write_drafts, self.out / file, drafts)
        return drafting.scores(part, drafts, getattr(self.split, part), self.settings.recipe.language)

    def _cut_captions(self) -> list[str]:
        """A notice, if a length limit that was asked for is too short."""
        most, words = self.settings.decoding.max_length - 1, self.settings.recipe.language.words
        lengths = [len(words(text)) for item in self.split.described for text in item.captions]
        if most < 0 or 10 * (cut := sum(length > most for length in lengths)) <= len(lengths):
            return []
        advice = "so new captions may stop short; set decoding.max_length to 0 to follow the captions"
        return [f"{cut} of {len(lengths)} captions have over {most} words and are cut, {advice}"]


def _fit(job: Job) -> cross_validation.Fit:
    best, weight = job.state.best, history.graph_weight(job.state.history)
    return cross_validation.Fit(job, replace(best, selector=best.selector.weighted(graph=weight)))


def _after_training(metrics: dict[str, Any]) -> list[str]:
    notices = ["Training on the undescribed images did harm, so it was undone"] * metrics["fell_back"]
    notices += [distillation.tell(taught) for taught in [metrics.get(distillation.TEACHER)] if taught]
    names = {
        "supported": "Names that nothing supports are left out, which lowers the score. "
        "--context-column gives them from your records",
        "guess": "Names are guessed, so a caption may give another image's place, person, brand or code",
    }
    return notices + [names[policy] for policy in [metrics.get("names")] if policy]


def _kept(metrics: dict[str, Any]) -> list[history.Record]:
    """The trial's rounds that a later fit repeats."""
    return history.warm_up(metrics["history"]) if metrics["fell_back"] else list(metrics["history"])


def _pooled(metrics: dict[str, Any]) -> bool:
    return bool(metrics.get("pool", {}).get("used"))
