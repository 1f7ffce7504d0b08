"""Problems in a collection that do not stop a run, but that the user should be told about."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from fewcap.runtime.progress import log, some


class Kind(StrEnum):
    """Each value is the heading under which such problems are counted."""

    BAD_IMAGE = "Images that cannot be read, skipped"
    NO_IMAGE = "Captions with no image, skipped"
    NO_WORDS = "Captions with no word in them, skipped"
    UNREAD = "Text that is not read as captions"
    BOILERPLATE = "Text from a camera or a program, skipped"
    SAME = "Captions that are nearly all the same"
    FLAT = "Images that show nothing"
    MASK = "Images that seem to be masks, kept"
    COPY = "Copies of another image"


@dataclass(frozen=True)
class Problem:
    kind: Kind
    path: str
    reason: str


def by_kind(problems: Iterable[Problem]) -> dict[Kind, list[Problem]]:
    groups = defaultdict(list)
    for problem in problems:
        groups[problem.kind].append(problem)
    return groups


def warn_of(problems: Iterable[Problem]) -> None:
    """One warning for each kind, with its count and its first few cases."""
    for kind, group in by_kind(problems).items():
        log.warning("%s (%d): %s", kind, len(group), some([f"{p.path} ({p.reason})" for p in group]))
