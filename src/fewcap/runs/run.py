"""A whole run: validate, fit, draft, test and report. A step is skipped if its file is there."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts, write_drafts
from fewcap.data.collection.items import Item
from fewcap.model import parts
from fewcap.model.parts import ModelParts
from fewcap.report.summary import RunSummary
from fewcap.runs import distillation, draft_store, drafting, fitting, folder, notices
from fewcap.runs.inputs import RunInputs, RunOptions
from fewcap.runs.job import Job
from fewcap.runs.results import Validation, kept_rounds
from fewcap.runs.reuse_trial import reused_validation
from fewcap.runs.validation import validate
from fewcap.runs.workload import workload
from fewcap.runtime import processes
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.storage import write_atomically, write_json
from fewcap.settings.run_settings import Settings, read_corpus
from fewcap.training import curves, history
from fewcap.training.evaluation import SCORE


def train_into(
    out: Path, images: Path, items: list[Item], settings: Settings, options: RunOptions | None = None
) -> bool:
    """Begin or resume the run in the folder `out`. Say whether any work was left."""
    split, schedule, options = settings.split(items), settings.schedule, options or RunOptions()
    if processes.count > (smallest := schedule.rewarded_batch_size if schedule.rl_rounds else schedule.batch_size):
        raise FewcapError(f"{processes.count} processes cannot share a batch of {smallest}; raise schedule.batch_size")
    teaching = options.teacher, images, split, settings, options.source
    taught = processes.on_first(distillation.teachers_drafts, *teaching) if options.teacher else {}
    data = processes.on_first(folder.data_digest, images, split, [*read_corpus(settings), *taught.values()])
    gpus = [torch.cuda.current_device()] if torch.cuda.is_available() else []  # or it would start up every one
    with ExitStack() as held, torch.random.fork_rng(gpus), torch.enable_grad():
        processes.on_first(held.enter_context, folder.claim(out, settings, data))
        if unfinished := not (out / folder.METRICS).exists():
            _finish(RunInputs(images, split, settings, out, data, options, taught))
        processes.on_first(folder.tidy, out)
    return unfinished


def _finish(run: RunInputs) -> None:
    out = run.out
    notices.announce_start(run)
    if not (out / folder.TRIAL).exists():
        processes.on_first(write_json, out / folder.TRIAL, _versioned(_validate(run).record()))
    found = Validation.restore(folder.read_metrics(out, folder.TRIAL), run.settings.captioner)
    if not (out / parts.DESCRIPTION).exists():
        _fit(run, found)
    model, metrics = ModelParts.load(str(out)), _versioned(found.record())
    if run.settings.write_captions and not (out / CAPTIONS).exists():
        _draft(run, model, found)
    if run.split.test:
        metrics |= _test(run, model, found)
    if teacher := run.options.teacher:
        metrics["teacher"] = {"run": teacher.resolve().name, "drafts": len(run.taught)}
    processes.on_first(_report, run, found, metrics)
    processes.on_first(write_json, out / folder.METRICS, metrics)


def _validate(run: RunInputs) -> Validation:
    """Where nothing more is to be learned, the validated model is the one that is saved."""
    workload(run.images, run.final, run.settings, run.cache).announce()
    if reused := reused_validation(run):
        return reused
    found, job = validate(run)
    if not run.refits:
        _save(run, job, found, "0")
    return found


def _fit(run: RunInputs, found: Validation) -> None:
    run.announce("final", bool(found.after))
    split, rounds = run.final, kept_rounds(found.history, found.fell_back)
    if run.taught:
        split, rounds = split.with_drafts(run.taught), history.warm_up(rounds)
    _save(run, fitting.repeat(run, split, rounds, run.out / folder.FINAL_CHECKPOINT), found, "final")


def _save(run: RunInputs, job: Job, found: Validation, checkpoint: str) -> None:
    """`checkpoint` names that of any pretrained captioner that joins the job's own."""
    pretrained = fitting.train_pretrained(run, job, checkpoint, is_warm=bool(found.carried)) if found.weights else None
    held_out = {SCORE: found.held_out[SCORE], "images": found.images["held_out"]}
    processes.on_first(replace(fitting.model_of(run, job, pretrained, found.weights), held_out=held_out).save, run.out)


def _draft(run: RunInputs, model: ModelParts, found: Validation) -> None:
    run.announce("captions", bool(found.after))
    left = [item for item in run.split.undescribed + run.split.unseen if (run.images / item.name).exists()]
    drafts = drafting.write(run, model, sorted(left, key=lambda item: item.name)).drafts
    processes.on_first(draft_store.hand_out, run.out, run.options.source, drafts)


def _test(run: RunInputs, model: ModelParts, found: Validation) -> dict[str, Any]:
    run.announce("test", bool(found.after))
    drafts, guesses = drafting.write(run, model, items := run.split.test, with_guesses=True)
    processes.on_first(write_drafts, run.out / draft_store.TEST_CAPTIONS, drafts)
    scores, quality = drafting.scores(drafts, items, model.language)
    return {"test": scores, "test_quality": quality, "test_guessing": {SCORE: drafting.cider(guesses, items)}}


def _report(run: RunInputs, found: Validation, metrics: dict[str, Any]) -> None:
    if not (page := run.options.report):
        return
    summary = RunSummary(
        out=run.out,
        images=run.images,
        caption_file=run.options.source.captions if run.options.source else None,
        metrics=metrics,
        curves=curves.points(found.history),
        held_out=read_drafts(run.out / draft_store.HELD_OUT_CAPTIONS),
        references={item.name: item.captions for item in run.split.described + run.split.held_out},
        drafts=read_drafts(run.out / CAPTIONS),
        bands=run.settings.bands,
        problems=run.options.problems,
        notices=[*notices.warnings(run), *notices.after_training(run, found)],
    )
    write_atomically(run.out / folder.REPORT, page(summary).encode())


def _versioned(record: dict[str, Any]) -> dict[str, Any]:
    return {"format_version": folder.FORMAT_VERSION, **record}
