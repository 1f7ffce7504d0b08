"""The command that measures how often a run's drafts are wrong."""

from functools import cache
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fewcap.cli.options import MaxError, share
from fewcap.cli.output import printable
from fewcap.model.fields.schema import Schema, has_fields
from fewcap.runtime.progress import counted, log


def audit(
    run: Annotated[Path, Argument(metavar="RUN", help="A finished run's folder, or one field's.")],
    count: Annotated[int | None, Option(min=1, help="Bring the sample up to this many drafts. 100 at first.")] = None,
    max_error: MaxError = None,
) -> None:
    """Draw a random sample of drafts to mark, and say from the marks how many can be published unchecked."""
    if not has_fields(run):
        return _audit(run, count, max_error)
    for field in Schema.load(run).fields:
        print(printable(f"{field.name}:"))
        _audit(run / field.folder, count, max_error)


def _audit(run: Path, count: int | None, max_error: str | None) -> None:
    from fewcap.runs.auditing.audit import USUAL_COUNT, USUAL_ERROR, USUAL_ERRORS, Audit
    from fewcap.runs.auditing.chance import judgements
    from fewcap.runs.auditing.report_section import publishing, update_report
    from fewcap.runs.stored.draft_store import source_of
    from fewcap.runs.stored.updating import RunCollection

    found, rates = Audit(run), USUAL_ERRORS if max_error is None else [share(max_error)]
    source = source_of(run)  # whose files may have moved, and marking needs none of them
    is_there = source and source.folder.is_dir() and (not source.captions or source.captions.exists())
    collection = RunCollection(run, source) if source and is_there else None
    if any(draft.provisional for draft in found.drafts.values()):
        log.warning("%s has not finished, so its drafts are provisional. Marks of those that it replaces are lost", run)
    if collection and (outdated := collection.outdated()):
        log.info("Run `fewcap update` first, to audit %s too", counted(len(outdated), "new or changed image"))
    count = count or len(found.sample()) + min(len(found.later()), USUAL_COUNT)
    record = collection.catalogue.record if collection else None
    judged = judgements(found.drafts, record, record.edits.read()) if record else {}
    found.draw(count, rates[0] if max_error else USUAL_ERROR, record.is_rejected if record else None, judged)
    finding_at = cache(collection.finding if collection else found.finding)
    update_report(found, publishing(found, finding_at, source, found.chances(judged)))
    findings = list(map(finding_at, rates))
    if rate := findings[0].groups[0].rate():
        print(rate.strip())
    for finding in findings if findings[0].marked else findings[:1]:
        print(
            f"At an error rate of {100 * finding.max_error:g}%: " * bool(finding.marked)
            + str(finding).removeprefix(rate)
        )
    if findings[0].waiting:
        print(printable(f"Write right or wrong in the mark column of {found.file}, and run this again."))
        print("Or mark them in `fewcap review`.")
