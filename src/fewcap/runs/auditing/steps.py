"""What a person can do next with a run's drafts, and which of those is best by the marks so far."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fewcap.data.collection.source import Source
from fewcap.report.publishing import Step
from fewcap.runs.auditing.audit import CHECK, Audit
from fewcap.runs.auditing.finding import Finding
from fewcap.runs.stored.draft_store import source_of
from fewcap.runs.stored.run_json import record_of
from fewcap.runtime.progress import counted

FEW_DRAFTS = 50  # so few are corrected in about the time that another run and its check would take
FEW_DESCRIBED, MANY_DESCRIBED = 60, 300
MOSTLY_RIGHT = 0.7  # above this share, another model has little left to gain


def steps(audit: Audit, finding: Finding, source: Source | None, metrics: Mapping[str, Any]) -> list[Step]:
    """The best first."""
    run, rate, left = audit.run, f"{finding.max_error:.0%}", finding.left
    settings, described = record_of(run, "run.json").get("settings", {}), metrics.get("final_described", 0)
    is_local, share = "large_model" not in metrics, finding.groups[0].share
    is_quick = settings.get("captioner") == "guided" and not settings.get("pool", {}).get("captioner")
    count, more = len(audit.sample()) + (finding.to_draw or 0), finding.more or 0
    whole = _whole(run, source)
    trained_on = source_of(whole) if source and source.field else source
    collection = record_of(whole, "run.json").get("fields", []) + (
        source_arguments(trained_on) if trained_on else ["IMAGES"]
    )
    captions = [f"--captions={source.captions}"] if source and source.captions else []
    captions += [f"--caption-column={name}" for name in source.columns.captions] if source else []

    check = Step(
        f"Check {min(CHECK, len(audit.drafts))} random drafts",
        "It takes a few minutes, and gives the share that is right.",
        _command("audit", run, "--count", CHECK),
        f"audit?draw={CHECK}",
    )
    publish = Step(
        "Export what the audit allows",
        f"At {rate} wrong. The others stay blank until you correct them.",
        _command("export", whole, "--out", "catalogue.csv", "--max-error", rate),
        f"export?rate={finding.max_error}",
    )
    mark = Step(
        f"Mark about {more} more",
        f"If they are as good, that shows at most {rate} wrong.",
        _command("audit", run, "--count", count),
        f"audit?draw={count}&rate={finding.max_error}",
    )
    correct = Step(
        "Correct them by hand", f"Unchecked so far: {counted(left, 'draft')}.", _command("review", run), "caption"
    )
    default = Step(
        "Train the default model",
        "These drafts are by the quick guided captioner. The default takes longer, and writes better sentences.",
        _command("train", "--out", "NEW_RUN", *collection),
        "train?kind=thorough",
    )
    describe = Step(
        "Describe more images",
        f"The model had {described:,}, so each new one counts. Corrections count too. Then train again.",
        _command("suggest", source.folder if source else "IMAGES", *captions),
        "caption",
    )
    large = Step(
        "Use a large model",
        "It gets far more drafts right than a local one. Your images are sent to its server.",
        _command("train", "--out", "NEW_RUN", "--endpoint", "URL", "--endpoint-model", "NAME", *collection),
        "train?kind=large",
    )
    can_use_default = is_local and is_quick and settings.get("language") != "generic"
    can_describe = is_local and described < MANY_DESCRIBED
    # In order of preference: each with whether it is offered, and whether it is the best if no earlier one is.
    choices = [
        (check, share is None and len(audit.drafts) > finding.marked, True),
        (publish, bool(finding.unchecked), 2 * len(finding.unchecked) >= left),
        (mark, share is not None and more > 0, (share or 0) >= 1 - finding.max_error and 2 * more <= left),
        (correct, left <= FEW_DRAFTS, True),
        (default, can_use_default, True),
        (describe, can_describe, described < FEW_DESCRIBED),
        (large, is_local, (share or 0) < MOSTLY_RIGHT),
        (describe, can_describe, True),
        (correct, True, True),
    ]
    offered = [(step, is_best) for step, is_offered, is_best in choices if is_offered and audit.drafts]
    best = [step for step, is_best in offered if is_best][:1]
    return [*dict.fromkeys([*best, *(step for step, _ in offered)]), *_always(audit, source)]


def _always(audit: Audit, source: Source | None) -> list[Step]:
    run, drafts = _whole(audit.run, source), audit.drafts
    others = Step("Caption other images", "", _command("caption", run, "FOLDER", "--out", "captions.csv"))
    if not drafts:
        return [others]
    weakest = min(drafts, key=lambda name: drafts[name].confidence)
    why = _command("explain", run, source.folder / weakest if source else weakest, "--out", "why.html")
    return [
        Step("Export every draft", "Wrong ones too.", _command("export", run, "--out", "catalogue.csv"), "export"),
        Step("See what the weakest draft gets wrong", "", why, "caption"),
        others,
    ]


def _whole(run: Path, source: Source | None) -> Path:
    """Most commands take the run that a field's folder is in."""
    return run.resolve().parent if source and source.field else run


def _command(*words: str | int | Path) -> str:
    return shlex.join(["fewcap", *map(str, words)])


def source_arguments(source: Source) -> list[str]:
    """Those of `fewcap train` that name this collection. They come last."""
    columns = source.columns
    flags: dict[str, Any] = {
        "captions": [source.captions],
        "edits": [source.edits] * source.edits.is_file(),
        "image-column": [columns.image],
        "caption-column": columns.captions,
        "split-column": [columns.split],
        "context-column": columns.context,
        "encoding": [columns.encoding],
        "exclude": columns.exclude,
        "bands": [columns.bands],
    }
    given = [f"--{flag}={value}" for flag, values in flags.items() for value in values if value]
    return [*given, "--", str(source.folder)]
