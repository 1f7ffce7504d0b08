"""A run's last step: its report."""

from typing import Any

from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts
from fewcap.report.summary import RunSummary
from fewcap.runs import draft_store, folder, notices
from fewcap.runs.inputs import RunInputs
from fewcap.runs.results import Validation
from fewcap.runtime.storage import write_atomically
from fewcap.training import curves


def write_report(run: RunInputs, found: Validation, metrics: dict[str, Any]) -> None:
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
