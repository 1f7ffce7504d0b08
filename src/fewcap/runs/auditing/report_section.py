"""Keeping the first section of a run's report in step with its audit."""

import os
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

from fewcap.data.collection.source import Source
from fewcap.report.publishing import Publishing
from fewcap.runs.auditing.audit import USUAL_ERROR, USUAL_ERRORS, Audit
from fewcap.runs.auditing.chance import Chances
from fewcap.runs.auditing.finding import Finding
from fewcap.runs.auditing.steps import steps
from fewcap.runs.stored.run_json import record_of
from fewcap.runtime.progress import counted
from fewcap.runtime.storage import rewrite

REPORT = "report.html"


def publishing(
    audit: Audit,
    finding: Callable[[float], Finding],
    source: Source | None,
    chances: Chances | None = None,
    metrics: Mapping[str, Any] | None = None,
) -> Publishing:
    """`metrics` are the run's, if it has not stored them yet."""
    findings = {rate: finding(rate) for rate in USUAL_ERRORS}
    usual, answers = findings[USUAL_ERROR], []
    first, *later = usual.groups
    if first.share is not None:
        answers = [first.rate().strip()]
        answers += [f"For {counted(g.drafts, 'later draft')}: {g.rate() or 'not known yet.'}".strip() for g in later]
        if chances and chances.is_calibrated:
            ordered = sorted(chances.of.values())
            low, high = fmean(ordered[: len(ordered) // 5]), fmean(ordered[-(len(ordered) // 5) :])
            answers.append(
                f"Refitted to your marks, the chance of being right is about {high:.0%} for the most confident fifth, "
                f"and {low:.0%} for the least. The review page shows it for each draft."
            )
    elif first.marked and not usual.left:
        answers = [f"You marked {first.right} of {counted(first.marked, 'draft')} right, and none is left to check."]
    allowed = {f"{rate:.0%}": _allowed(found) for rate, found in findings.items() if answers and usual.left}
    advice = steps(audit, usual, source, metrics or record_of(audit.run, "metrics.json"))
    return Publishing(answers, allowed, advice, bool(audit.drafts))


def update_report(audit: Audit, section: Publishing) -> None:
    """Unless the run has no report, or is read-only."""
    if (path := audit.run / REPORT).is_file() and os.access(audit.run, os.W_OK) and os.access(path, os.W_OK):
        before = path.read_bytes().decode(errors="replace")
        if (after := section.put_into(before)) != before:
            rewrite(path, after.encode())


def _allowed(finding: Finding) -> str:
    if unchecked := len(finding.unchecked):
        return f"{unchecked:,} of the {finding.left:,} that are left"
    return f"None yet. About {counted(more, 'more mark')} might allow some" if (more := finding.more) else "None"
