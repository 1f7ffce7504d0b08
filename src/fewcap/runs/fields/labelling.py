"""Learning a field of choices or tags, and scoring it."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

from torch.nn import functional as F

from fewcap.data.authorship.draft_files import write_drafts
from fewcap.data.authorship.drafts import Draft
from fewcap.data.collection.splits import Split
from fewcap.model.fields.field import Field, key_of
from fewcap.model.fields.labels import Labeller
from fewcap.runs.fields.inputs import FieldsInputs
from fewcap.runs.stored.draft_store import HELD_OUT_CAPTIONS, TEST_CAPTIONS, hand_out
from fewcap.runs.stored.folder import FORMAT_VERSION, METRICS
from fewcap.runtime.batching import chunks
from fewcap.runtime.progress import progress
from fewcap.runtime.storage import write_json
from fewcap.selection.checks.familiarity import MOST_MEMBERS, Familiarity
from fewcap.sources.endpoint.replies import NOT_ASKED, Answer

AT_ONCE = 512  # images


def learn_labels(run: FieldsInputs, field: Field, answers: Mapping[str, Answer]) -> None:
    """Write the field's folder. The classifier learns from a large model's `answers` too, and so works without it."""
    out, source, items = run.out / field.folder, run.source.for_field(field.name), run.table.columns[field.name]
    rows = {name: row for name, row in run.schema.rows.items() if field.numbers(row.get(field.name, ""))}
    written, record = list(rows), source.open_record()
    for item in (item for item in items if item.split == "train" and not item.captions):
        for text in answers.get(item.name, NOT_ASKED).captions:
            if field.numbers(text) and not record.is_rejected(item.name, text):
                rows[item.name] = {field.name: text}
    sample = [item.name for item in items if item.split == "train"]
    familiarity = Familiarity.fit(run.pooled(sample[:: 1 + len(sample) // MOST_MEMBERS])[:, None])
    pooled, backbone = run.pooled(list(rows)), run.cache.backbone.id
    model, logits = Labeller.fit(
        field, list(rows.values()), pooled, familiarity, backbone, run.cache.texts, len(written)
    )

    wanted, drafts = [name for name, given in run.given.items() if field.name not in given], dict[str, Draft]()
    with progress(f"Filling {field.name}", len(wanted)) as advance:
        for some in chunks(wanted, AT_ONCE):
            features = run.features(some).with_context([run.given[name] for name in some])
            said = [answers.get(name, NOT_ASKED) for name in some if answers]
            drafts.update(zip(some, model.draft(field, features, said), strict=True))
            advance(len(some))
    described = [item for item in items if item.captions and item.name in rows]
    for name, copy in Split(described, [i for i in items if not i.captions], [], [], []).copied_drafts().items():
        if text := field.written(field.parts(rows[str(copy.copied_from)][field.name])):
            drafts[name] = replace(copy, caption=text)

    truth = {item.name: field.cell(item.captions) for item in items if item.captions and not item.accepted}
    guesses = [
        field.separator.join(field.values[n] for n in best)
        for best in logits.topk(min(field.count, len(field.values))).indices.tolist()
    ]
    held_out = {name: Draft(guess, 0.0) for name, guess in zip(written, guesses, strict=True) if name in truth}
    unit = F.normalize(pooled[: len(written)], dim=1)
    nearest = (unit @ unit.T).fill_diagonal_(-1).argmax(1).tolist()
    copied = {
        name: rows[written[other]][field.name] for name, other in zip(written, nearest, strict=True) if name in truth
    }
    out.mkdir(exist_ok=True)
    model.save(out)
    write_drafts(
        out / HELD_OUT_CAPTIONS,
        held_out | {i.name: drafts[i.name] for i in items if i.captions and i.split == "validation"},
    )
    write_drafts(out / TEST_CAPTIONS, {i.name: drafts[i.name] for i in items if i.captions and i.split == "test"})
    hand_out(out, source, {item.name: drafts[item.name] for item in items if not item.captions})
    metrics: dict[str, Any] = {"final_described": len(written), "nearest": overlap(field, copied, truth)}
    metrics |= {"large_model": {"answered": len(rows) - len(written)}} if answers else {}
    write_json(out / METRICS, {"format_version": FORMAT_VERSION, **metrics})


def overlap(field: Field, drafts: Mapping[str, str], truth: Mapping[str, str]) -> float:
    """The mean F1 of the drafts' values and people's, times 100. For a choice, that is the share that are right."""
    pairs = (({*map(key_of, field.parts(text))} for text in (draft, truth[name])) for name, draft in drafts.items())
    return 100 * fmean([2 * len(ours & theirs) / max(len(ours) + len(theirs), 1) for ours, theirs in pairs] or [0])
