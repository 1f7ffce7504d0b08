"""Training a run's captioners on a split, and putting them together as a model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from fewcap.data.collection.splits import Split
from fewcap.methods.base import Method
from fewcap.methods.schedule import WARM_UP, Schedule
from fewcap.model.parts import ModelParts
from fewcap.model.sources import Trained
from fewcap.runs.inputs import RunInputs
from fewcap.runs.job import Job, extract, prepare, recipe_for
from fewcap.runs.stored import folder
from fewcap.runs.trial.warm_start import CARRIED, WarmStart, made_for
from fewcap.runtime import processes
from fewcap.runtime.config import override
from fewcap.runtime.fitting import reseed
from fewcap.runtime.progress import log
from fewcap.selection.selector import Selector
from fewcap.selection.signals.fluency import LanguageModel
from fewcap.selection.writer import Writer
from fewcap.settings.registry import find_captioner
from fewcap.settings.run_settings import Settings
from fewcap.sources.pretrained.captioner import PretrainedCaptioner
from fewcap.sources.protocol import Captioner
from fewcap.sources.words.captioner import WordCaptioner
from fewcap.training import history
from fewcap.training.evaluation import GRAPH_WEIGHT, SCORE
from fewcap.training.loop import Trainer
from fewcap.training.state import TrainingState

TRIAL_ADAPTER = "trial-adapter.safetensors"
LATER_RATE = 2 / 3  # of the trial's, for the passes that follow it


def start(run: RunInputs, split: Split, checkpoint: Path) -> Job:
    """The run's own captioner: untrained, or as far as the checkpoint has come."""
    job = prepare(extract(run.images, split, run.settings, run.cache), split, run.settings, run.cache)
    run.claim_folder()
    if checkpoint.exists():
        job.state.load(checkpoint)
        log.info("Resuming after %d rounds", len(job.state.history))
    return job


def repeat(run: RunInputs, split: Split, rounds: Sequence[history.Record], checkpoint: Path) -> Job:
    """The run's own captioner, trained for the rounds that led to the trial's best model."""
    job = start(run, split, checkpoint)
    job.trainer.repeat(job.state, checkpoint, history.path_to_best(rounds))
    return job


def model_of(
    run: RunInputs, job: Job, pretrained: Trained | None = None, weights: Mapping[str, float] | None = None
) -> ModelParts:
    """`weights` are those of the signals, for a model that has a pretrained captioner beside the job's own."""
    settings = run.settings
    own = Trained(settings.captioner, job.state.best.captioner, settings.decoding.candidates, reranked=True)
    return ModelParts(
        captioners=[pretrained, own] if pretrained else [own],
        weights=weights,
        checker=job.checker,
        graph_weight=history.graph_weight(job.state.history),
        backbone=run.cache.backbone.id,
        regions=run.cache.source.id if run.cache.source else None,
        region_count=settings.model.regions,
        context=settings.context,
        instruction=settings.instruction,
    )


def model_alone(run: RunInputs, job: Job, is_preview: bool = False) -> ModelParts:
    """With the job's own captioner only, and with help for its grammar where captions are freely written.

    A preview and a teacher's student go without the language model, since they are meant to be quick.
    """
    model, config = model_of(run, job), run.settings.decoding
    if not job.reranking.has_free_captions:
        return model
    [own], is_judged = model.captioners, config.language_model and not (run.taught or is_preview)
    which = run.language_model if is_judged else None
    is_helped = which and run.settings.model.phrasing  # in English these two leave known phrases nothing to add
    if config.new_phrase_cost and not is_helped and isinstance(own.captioner, WordCaptioner):
        own = own._replace(captioner=own.captioner.preferring_phrases_of(job.trainer.method.context.texts))
    return replace(model, captioners=[own], language_model=LanguageModel(which) if which else None)


def train_pretrained(run: RunInputs, job: Job, name: str, is_kept: bool = True, is_warm: bool = False) -> Trained:
    """The pretrained captioner, fine-tuned on the job's described images. `name` is that of its checkpoint.

    One that is not kept serves only for cross-validation, and makes half of the passes. The final one goes on from the
    trial's for the other half. A warm one may go on from an earlier run's adapter.
    """
    settings, checkpoint = pretrained_settings(run.settings), folder.work_folder(run.out) / f"{name}.safetensors"
    if not run.settings.pool.passes:
        prompted = PretrainedCaptioner.prompted(recipe_for(settings, job.reranking), job.trainer.method.context)
        return Trained(settings.captioner, prompted, settings.decoding.candidates, reranked=False)
    captioner, passes = build_pretrained(job, settings), settings.schedule.warm_up_passes
    earlier = WarmStart.load(checkpoint.with_name(CARRIED)) if is_warm else None
    kind, trials = made_for(captioner.export()[0]), checkpoint.with_name(TRIAL_ADAPTER)
    if not is_kept:
        halved = override(settings, {"schedule": {"warm_up_passes": max(passes // 2, 1)}})
        captioner = fine_tune(captioner, job, halved, checkpoint)
        if name == "0":
            processes.on_first(WarmStart(captioner.export()[1], kind, []).save, trials)
    elif trials.exists() and (trial := WarmStart.load(trials)).made_for == kind:
        captioner.network.load_state_dict(trial.adapter)
        rest = {"warm_up_passes": passes - passes // 2, "rate": LATER_RATE * settings.schedule.rate}
        captioner = fine_tune(captioner, job, override(settings, {"schedule": rest}), checkpoint)
    elif earlier and earlier.made_for == kind:
        log.info("Only described images were added, so the pretrained captioner goes on from the earlier run's")
        captioner.network.load_state_dict(earlier.adapter)
        if earlier.images:
            gentler = override(settings, earlier.schedule(settings.schedule.rate))
            captioner = fine_tune(captioner, job, gentler, checkpoint, earlier.images)
    else:
        captioner = fine_tune(captioner, job, settings, checkpoint)
    return Trained(settings.captioner, captioner, settings.decoding.candidates, reranked=False)


def pretrained_settings(settings: Settings) -> Settings:
    """Those of the pool's captioner, which no setting of the run's own captioner reaches."""
    pool, kind = settings.pool, find_captioner(settings.pool.captioner)
    plain = {"captioner": pool.captioner, "schedule": asdict(Schedule()), "decoding": {"max_length": 0}}
    asked = {
        "schedule": {"warm_up_passes": max(pool.passes, 1), "rate": pool.rate},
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
        processes.broadcast({n: w.cpu() for n, w in captioner.network.state_dict().items()})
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
