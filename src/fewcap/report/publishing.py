"""The report's first section: whether the drafts can be published. It is written again as marks arrive."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fewcap.report.rendering import render

# Users' text is escaped, so it cannot hold these. A report with no such section gets one before its first.
SECTION = re.compile(r'<section id="publishing">.*?</section>\n?|(?=<h2>)', re.DOTALL)


@dataclass(frozen=True)
class Step:
    title: str
    reason: str
    command: str
    screen: str = ""  # where the review page does the same, as its address has it after "#"


@dataclass(frozen=True)
class Publishing:
    answers: Sequence[str]  # none while it is not known
    allowed: Mapping[str, str]  # by error rate
    steps: Sequence[Step]  # the best first
    has_drafts: bool

    def put_into(self, report: str, on_page: bool = False) -> str:
        """With `on_page`, the steps are buttons that lead to the review page's screens."""
        section = render("publishing.html", on_page=on_page, **vars(self))
        return SECTION.sub(lambda _: f"{section}\n", report, count=1)
