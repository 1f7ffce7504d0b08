"""Provisional drafts from the quick captioner, to look at while the pretrained one trains."""

from fewcap.runs import drafting, fitting
from fewcap.runs.inputs import RunInputs
from fewcap.runs.job import Job
from fewcap.runs.stored import draft_store
from fewcap.runtime import processes
from fewcap.runtime.progress import log

MOST, SHOWN = 256, 3  # images


def write_previews(run: RunInputs, trial: Job) -> None:
    """A large model's first drafts are better, and stay."""
    if not (run.settings.write_captions and run.to_caption) or run.settings.large_model:
        return
    drafts = drafting.write(run, fitting.model_alone(run, trial, is_preview=True), run.to_caption[:MOST]).drafts
    processes.on_first(draft_store.hand_out, run.out, run.options.source, drafts, True)
    log.info("Provisional drafts are in %s, until better ones replace them:", run.out / draft_store.CAPTIONS)
    for name, draft in list(drafts.items())[:SHOWN]:
        log.info("  %s: %s", name, draft.caption)
