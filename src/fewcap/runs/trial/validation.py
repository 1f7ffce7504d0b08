"""A run's first step: train without the held-out images, and measure on them what the model should be."""

from functools import partial

from fewcap.data.authorship.draft_files import write_drafts
from fewcap.metrics.tokens import by_character
from fewcap.runs import drafting, fitting
from fewcap.runs.inputs import RunInputs
from fewcap.runs.job import Job, nearest_captions
from fewcap.runs.messages import notices
from fewcap.runs.previews import write_previews
from fewcap.runs.stored import folder
from fewcap.runs.stored.draft_store import HELD_OUT_CAPTIONS
from fewcap.runs.trial.cross_validation import cross_validate
from fewcap.runs.trial.results import Validation, kept_rounds
from fewcap.runtime import processes
from fewcap.runtime.progress import log
from fewcap.settings.registry import paper_report
from fewcap.sources.images import Images
from fewcap.training import curves, history
from fewcap.training.evaluation import PER_IMAGE, SCORE, HeldOut


def validate(run: RunInputs) -> tuple[Validation, Job]:
    """Give what was found, and the trial's best captioner."""
    run.announce("trial")
    split, settings = run.split, run.settings
    job = best = fitting.start(run, split, run.out / folder.CHECKPOINT)
    held_out = Images(run.features(split.held_out), job.reranking.image_parser)
    _fit(run, job, HeldOut(held_out, [item.captions for item in split.held_out]))
    rounds = job.state.history
    without = history.best_round(history.warm_up(rounds))[SCORE]
    if fell_back := settings.fallback and history.undescribed_lowered_score(rounds):
        scores = history.best_round(rounds)[SCORE], without
        log.warning("Training on the undescribed images did harm (%.1f against %.1f), so it is undone", *scores)
        best = fitting.repeat(run, split, history.warm_up(rounds), run.out / folder.FALLBACK_CHECKPOINT)
    report = nearest = pool = is_plain = None
    if settings.full_report:
        report = processes.on_first(
            paper_report, job, run.images, split.test or split.held_out, run.cache, settings.views
        )
    if best.reranking.matcher:
        nearest = drafting.cider(nearest_captions(best, held_out.batch(range(len(held_out)))), split.held_out)
    if settings.pool.captioner:
        write_previews(run, best)
        run.announce("pool")
        pool, drafts = cross_validate(run, best, kept_rounds(rounds, fell_back))
        log.info("%s", pool)
    if not (pool and pool.used):
        if is_plain := settings.captioner == "guided" and best.reranking.has_free_captions and not settings.large_model:
            log.warning("%s", notices.of_plain_drafts(settings))
        drafts = drafting.write(run, fitting.model_alone(run, best), split.held_out).drafts
    processes.on_first(write_drafts, run.out / HELD_OUT_CAPTIONS, drafts)
    scored = drafting.scores(drafts, split.held_out, settings.recipe.language)
    found = Validation(
        method=settings.method,
        images=split.counts,
        by_character=by_character(text for item in split.held_out for text in item.captions),
        final_described=len(run.final.described),
        warm_up={SCORE: without},
        undescribed_gain=history.undescribed_gain(rounds),
        fell_back=fell_back,
        graph_weight=history.graph_weight(best.state.history),
        history=[{key: value for key, value in record.items() if key != PER_IMAGE} for record in rounds],
        held_out=scored.scores,
        held_out_quality=scored.quality,
        names=best.checker.policy if best.checker.names and not best.checker.names.rare else None,
        nearest=nearest,
        report=report,
        pool=pool,
        plain=is_plain or None,
    )
    return found, best


def _fit(run: RunInputs, job: Job, held_out: HeldOut) -> None:
    with curves.open_curves(run.out, None if processes.rank else run.options.tracker) as lines:
        draw = partial(processes.on_first, lines.update)
        job.trainer.fit(job.state, run.out / folder.CHECKPOINT, held_out.evaluate, draw)
        draw(job.state.history)  # in case a stop came after the last round's checkpoint
