"""A run's last step: its report."""

from collections.abc import Mapping, Sequence
from typing import Any

from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts
from fewcap.data.collection.items import Item
from fewcap.languages.names.words import find_run, keys_of
from fewcap.report.summary import RunSummary
from fewcap.runs.auditing.audit import Audit
from fewcap.runs.auditing.report_section import publishing
from fewcap.runs.inputs import RunInputs
from fewcap.runs.messages import notices
from fewcap.runs.stored import draft_store, folder
from fewcap.runs.trial.results import Validation
from fewcap.runs.trial.typicality import look_suggested
from fewcap.runtime import processes
from fewcap.runtime.storage import write_atomically
from fewcap.selection.checks.slots import fit_slots
from fewcap.training import curves


def write_report(run: RunInputs, found: Validation, metrics: dict[str, Any]) -> None:
    """It also notes in `metrics` if the held-out images look suggested, so that nothing else shows their score."""
    if not (page := run.options.report):
        return
    drafts, described = read_drafts(run.out / CAPTIONS), run.split.described + run.split.held_out
    drafted = [item for item in run.to_caption if item.name in drafts]
    scored = run.split.held_out if any(item.split != "train" for item in run.split.held_out) else described
    with processes.alone():
        if not run.split.taught and look_suggested([i for i in scored if not i.accepted], drafted, run.features):
            metrics["suggested"] = True
    summary = RunSummary(
        out=run.out,
        images=run.images,
        metrics=metrics,
        curves=curves.points(found.history),
        held_out=read_drafts(run.out / draft_store.HELD_OUT_CAPTIONS),
        references={item.name: item.captions for item in described},
        drafts=drafts,
        omitted=omitted_fields(described, [(item.context, drafts[item.name].caption) for item in drafted]),
        bands=run.settings.bands,
        problems=run.options.problems,
        notices=[*notices.warnings(run), *notices.after_training(run, found)],
    )
    audit = Audit(run.out, drafts)  # a large model's first drafts may have marks already
    section = publishing(audit, audit.finding, run.options.source, None, metrics)
    write_atomically(run.out / folder.REPORT, section.put_into(page(summary)).encode())


def omitted_fields(described: Sequence[Item], drafts: Sequence[tuple[Mapping[str, str], str]]) -> dict[str, int]:
    """For each field that the captions usually state, how many drafts lack it. Each comes after its image's fields."""

    def lacks(text: str, value: str) -> bool:
        return bool(keys := keys_of(value)) and find_run(keys, keys_of(text)) is None

    usual = fit_slots([(item.context, item.captions) for item in described])
    return {field: sum(lacks(text, fields.get(field, "")) for fields, text in drafts) for field in usual}
