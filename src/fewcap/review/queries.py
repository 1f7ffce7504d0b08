"""Filtering and sorting the rows."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Literal, get_args

from fewcap.review.edit_session import EditSession
from fewcap.review.rows import WAITING, Origin, Row

SPACING = 20  # places by which a draft is put back, for each earlier image that has the same one
RANKS = {origin: rank for rank, origin in enumerate(get_args(Origin))}
GROUPS = {"waiting": WAITING, "own": ("own", "corrected")}


@dataclass(frozen=True)
class Query:
    search: str = ""
    source: Origin | Literal["", "waiting", "saved"] = ""
    flag: Literal[
        "", "any", "none", "unfamiliar", "copied", "unsure", "unanswered", "disagrees", "wrong", "changed"
    ] = ""
    least: float | None = None  # confidence
    most: float | None = None
    sort: Literal["name", "queue", "doubtful", "confident", "source", "flags", "caption", "recent"] = "name"
    like: str = ""  # an image's id. The most alike come first, whatever `sort` says


class Finder:
    def __init__(self, session: EditSession, suggested: dict[str, None]) -> None:
        self._session, self._by_name = session, list(session.rows.values())
        self.suggested = suggested

    def reorder(self) -> None:
        """For new confidences or suggestions. The orders are made again when they are next asked for."""
        for order in ("_doubtful", "_queue"):
            vars(self).pop(order, None)

    @cached_property
    def _doubtful(self) -> list[Row]:
        rows = list(self._by_name)
        random.Random(0).shuffle(rows)  # neighbours in a folder are often alike
        return sorted(rows, key=attrgetter("rating"))

    @cached_property
    def _queue(self) -> list[Row]:
        first = [self._session.rows[name] for name in self.suggested]
        return first + [row for row in _spaced(self._doubtful) if row.name not in self.suggested]

    def find(self, query: Query, order: Sequence[Row] | None = None) -> Sequence[Row]:
        """`order` takes the place of the query's."""
        is_rated = query.sort in ("doubtful", "confident")
        start = order or (self._queue if query.sort == "queue" else self._doubtful if is_rated else self._by_name)
        rows = _filtered(start, query)
        match "" if order else query.sort:
            case "doubtful" | "confident":
                rated = [row for row in rows if row.confidence is not None]
                return rated[:: 1 if query.sort == "doubtful" else -1] + [row for row in rows if row.confidence is None]
            case "source":
                return sorted(rows, key=lambda row: RANKS[row.source])
            case "flags":
                return sorted(rows, key=lambda row: -len(row.flags))
            case "caption":
                written = sorted((row for row in rows if row.texts), key=lambda row: row.texts[0].casefold())
                return written + [row for row in rows if not row.texts]
            case "recent":
                saved = _filtered([self._session.rows[name] for name in reversed(self._session.edits)], query)
                return [*saved, *(row for row in rows if not row.edit)]
        return rows


def _filtered(rows: Sequence[Row], query: Query) -> Sequence[Row]:
    for phrase, word in re.findall(r'"([^"]+)"?|([^\s"]+)', query.search.casefold()):
        wanted = phrase or word
        rows = [row for row in rows if wanted in row.haystack]
    if query.source == "saved":
        rows = list(filter(attrgetter("edit"), rows))
    elif query.source:
        sources = GROUPS.get(query.source, (query.source,))
        rows = [row for row in rows if row.source in sources]
    if query.flag == "changed":
        rows = [row for row in rows if row.earlier is not None and row.source == "draft"]
    elif query.flag in ("any", "none"):
        rows = [row for row in rows if bool(row.flags) == (query.flag == "any")]
    elif query.flag:
        rows = [row for row in rows if query.flag in row.flags]
    if query.least is not None or query.most is not None:
        least, most = query.least or 0, 1 if query.most is None else query.most
        rows = [row for row in rows if row.confidence is not None and least <= row.confidence <= most]
    return rows


def _spaced(rows: list[Row]) -> list[Row]:
    """Like images get one draft and one confidence, and a run of them wastes the reviewer's first corrections."""
    places, met = list(range(len(rows))), dict[str, int]()
    for place, row in enumerate(rows):
        if row.draft:
            met[row.draft.caption] = earlier = met.get(row.draft.caption, -1) + 1
            places[place] += SPACING * earlier
    return [rows[place] for place in sorted(range(len(rows)), key=places.__getitem__)]
