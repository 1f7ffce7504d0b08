"""The command that measures how often a run's drafts are wrong."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fewcap.cli.options import MaxError, share
from fewcap.cli.output import printable

USUAL_COUNT, USUAL_ERRORS = 100, (0.05, 0.1, 0.2)


def audit(
    run: Annotated[Path, Argument(metavar="RUN", help="A finished run's folder.")],
    count: Annotated[int | None, Option(min=1, help="Bring the sample up to this many drafts. 100 at first.")] = None,
    max_error: MaxError = None,
) -> None:
    """Draw a random sample of drafts to mark, and say from the marks how many can be published unchecked."""
    from fewcap.auditing.audit import Audit

    found, rates = Audit(run), USUAL_ERRORS if max_error is None else [share(max_error)]
    found.draw(count or len(found.sample()) or USUAL_COUNT)
    findings = [found.finding(rate) for rate in rates]
    for finding in findings if findings[0].marked else findings[:1]:
        print(f"At an error rate of {100 * finding.max_error:g}%: " * bool(finding.marked) + str(finding))
    if findings[0].waiting:
        print(printable(f"Write right or wrong in the mark column of {found.file}, or mark them in `fewcap review`."))
