"""Scoring each field by its own measure, and the run's report."""

from collections.abc import Mapping
from typing import Any

from fewcap.data.authorship.draft_files import read_drafts
from fewcap.data.authorship.drafts import Draft
from fewcap.model.fields.field import Field
from fewcap.report.fields_page import fields_page
from fewcap.runs.drafting import cider
from fewcap.runs.fields.inputs import FieldsInputs
from fewcap.runs.fields.labelling import overlap
from fewcap.runs.stored.draft_store import HELD_OUT_CAPTIONS, TEST_CAPTIONS
from fewcap.runs.stored.folder import REPORT, read_metrics
from fewcap.runtime.storage import write_atomically
from fewcap.training.evaluation import SCORE

MEASURES = {"choice": "% right", "tags": "F1", "text": SCORE}


def write_report(run: FieldsInputs, drafts: Mapping[str, Mapping[str, Draft]]) -> dict[str, Any]:
    """Give each field's metrics."""
    metrics = {field.name: _metrics(run, field) for field in run.schema.fields}
    page = fields_page(run.out, run.source.folder, run.settings.bands, metrics, drafts, run.given, run.table.problems)
    write_atomically(run.out / REPORT, page.encode())
    return metrics


def _metrics(run: FieldsInputs, field: Field) -> dict[str, Any]:
    out, items = run.out / field.folder, {item.name: item for item in run.table.columns[field.name] if item.captions}
    found: dict[str, Any] = {"kind": field.kind, "holds": field.describe(), "folder": field.folder}
    found |= {"described": len(run.table.cells(field.name)), "measure": MEASURES[field.kind]}
    for part, file in (("held_out", HELD_OUT_CAPTIONS), ("test", TEST_CAPTIONS)):
        texts = {name: draft.caption for name, draft in read_drafts(out / file).items() if name in items}
        if field.kind != "text":  # whose held-out score is that of the left-out guesses, as `nearest` is
            texts = {name: text for name, text in texts.items() if items[name].split != "validation"}
        if texts and field.kind == "text":
            found[part] = {"score": cider(list(texts.values()), [items[name] for name in texts]), "images": len(texts)}
        elif texts:
            truth = {name: field.cell(items[name].captions) for name in texts}
            found[part] = {"score": overlap(field, texts, truth), "images": len(texts)}
    return found | {"nearest": read_metrics(out).get("nearest")}
