"""A whole run: ask, validate, fit, draft, test and report. A step is skipped if its file exists."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import torch

from fewcap.data.authorship.draft_files import CAPTIONS, write_drafts
from fewcap.data.collection.items import Item
from fewcap.model import parts
from fewcap.model.parts import ModelParts
from fewcap.runs import consulting, distillation, drafting, fitting
from fewcap.runs.asking import Answers, first_drafts
from fewcap.runs.inputs import RunInputs, RunOptions
from fewcap.runs.job import Job
from fewcap.runs.messages import notices, reporting
from fewcap.runs.stored import draft_store, folder
from fewcap.runs.trial.results import Validation, kept_rounds
from fewcap.runs.trial.reuse import reused_validation
from fewcap.runs.trial.validation import validate
from fewcap.runtime import processes
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import no_estimate, whole_job
from fewcap.runtime.storage import write_json
from fewcap.settings.run_settings import Settings, read_corpus
from fewcap.sources.pretrained.loaded import loading_once
from fewcap.training import history
from fewcap.training.evaluation import SCORE

T = TypeVar("T")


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
    with ExitStack() as held, torch.random.fork_rng(gpus), torch.enable_grad(), loading_once():
        processes.on_first(held.enter_context, folder.claim(out, settings, data))
        held.callback(whole_job.reset, whole_job.set(no_estimate))
        if unfinished := not (out / folder.METRICS).exists():
            _finish(RunInputs(images, split, settings, out, data, options, taught))
        processes.on_first(folder.tidy, out)
    return unfinished


def _finish(run: RunInputs) -> None:
    out, large, answers = run.out, run.options.large_model, None
    if run.settings.large_model and not large:
        raise FewcapError(f"{out}: this run asks {run.settings.large_model}; give the same --endpoint or --drafts")
    notices.announce_start(run)
    if large:
        answers = processes.on_first(_alone, consulting.ask_first, run, large)
        run = run if run.split.held_out else consulting.with_answers_as_examples(run, answers or {})
    if not (out / folder.TRIAL).exists():
        processes.on_first(write_json, out / folder.TRIAL, _versioned(_validate(run).record()))
    found = Validation.restore(folder.read_metrics(out, folder.TRIAL), run.settings.captioner)
    run.estimate.has_pretrained = not found.pool or found.pool.used
    if large and answers is None:
        answers = processes.on_first(
            _alone, consulting.ask_where_unsure, run, large, consulting.trial_model(run, found)
        )
    if not (out / parts.DESCRIPTION).exists():
        _fit(run, found, answers or {})
    model, metrics = ModelParts.load(str(out)), _versioned(found.record())
    if run.settings.write_captions and (not (out / CAPTIONS).exists() or (out / draft_store.FIRST_DRAFTS).exists()):
        _draft(run, model, found, answers or {})
    if run.split.test:
        metrics |= _test(run, model, found, answers or {})
    if teacher := run.options.teacher:
        metrics["teacher"] = {"run": teacher.resolve().name, "drafts": len(run.taught)}
    if large:
        answered = sum(bool(answers[item.name].captions) for item in run.to_caption if answers and item.name in answers)
        metrics["large_model"] = {"name": large.model, "answered": answered}
        metrics["notes"] = [*metrics.get("notes", ()), notices.of_answers(run, large.model, answered)]
    processes.on_first(reporting.write_report, run, found, metrics)
    processes.on_first(write_json, out / folder.METRICS, metrics)


def _alone(step: Callable[..., T], *arguments: Any) -> T:
    """Only the first process asks, so it reads the images' features without the others."""
    with processes.alone():
        return step(*arguments)


def _validate(run: RunInputs) -> Validation:
    """Where nothing more is to be learned, the validated model is the one that is saved."""
    run.workload.announce()
    if reused := reused_validation(run):
        return reused
    found, job = validate(run)
    if not run.refits:
        _save(run, job, found, "0")
    return found


def _fit(run: RunInputs, found: Validation, answers: Answers) -> None:
    """The model learns from a teacher's drafts or a large model's answers too, and by WGM from the images left over."""
    run.announce("final", bool(found.after))
    rounds = kept_rounds(found.history, found.fell_back)
    record, answered = run.options.source.open_record() if answers and run.options.source else None, {}
    # All of an image's answers are learned, which teaches 5 to 16% better on validation images than the first alone.
    for name, draft in first_drafts(run, run.final.undescribed, answers).items():
        if texts := [t for t in (draft.caption, *draft.alternatives) if not (record and record.is_rejected(name, t))]:
            answered[name] = texts
    split = run.final.with_drafts({name: [text] for name, text in run.taught.items()} | answered)
    rounds = history.warm_up(rounds) if run.taught or (answered and not split.undescribed) else rounds
    _save(run, fitting.repeat(run, split, rounds, run.out / folder.FINAL_CHECKPOINT), found, "final")


def _save(run: RunInputs, job: Job, found: Validation, checkpoint: str) -> None:
    """`checkpoint` names that of any pretrained captioner that joins the job's own."""
    is_warm = bool(found.carried) and not run.settings.large_model
    pretrained = fitting.train_pretrained(run, job, checkpoint, is_warm=is_warm) if found.weights else None
    held_out = {SCORE: found.held_out[SCORE], "images": found.images["held_out"]}
    model = fitting.model_of(run, job, pretrained, found.weights) if pretrained else fitting.model_alone(run, job)
    processes.on_first(replace(model, held_out=held_out).save, run.out)


def _draft(run: RunInputs, model: ModelParts, found: Validation, answers: Answers) -> None:
    run.announce("captions", bool(found.after))
    items = [item for item in run.to_caption if (run.images / item.name).exists()]
    local = drafting.write(
        run, model, [i for i in items if i.name not in answers or not answers[i.name].captions]
    ).drafts
    drafts = drafting.write_answered(run, model, items, answers, local) if answers else local
    drafts = drafting.with_copies(run, model, drafts)
    processes.on_first(draft_store.hand_out, run.out, run.options.source, drafts)


def _test(run: RunInputs, model: ModelParts, found: Validation, answers: Answers) -> dict[str, Any]:
    run.announce("test", bool(found.after))
    drafts, guesses = drafting.write(run, model, items := run.split.test, with_guesses=True)
    others = {"test_guessing": {SCORE: drafting.cider(guesses, items)}}
    if answers:
        others["test_alone"] = {SCORE: drafting.cider([draft.caption for draft in drafts.values()], items)}
        drafts = drafting.write_answered(run, model, items, answers, drafts)
    processes.on_first(write_drafts, run.out / draft_store.TEST_CAPTIONS, drafts)
    scores, quality = drafting.scores(drafts, items, model.language)
    return {"test": scores, "test_quality": quality, **others}


def _versioned(record: dict[str, Any]) -> dict[str, Any]:
    return {"format_version": folder.FORMAT_VERSION, **record}
