"""Changing captions, one or many, and taking changes back."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

from flask import Blueprint, abort, request

from fewcap.data.authorship.edits import Edit
from fewcap.data.authorship.history import Change
from fewcap.review.queries import Query
from fewcap.review.replacing import Replacement, digest
from fewcap.review.routes import body
from fewcap.review.routes.browsing import matching
from fewcap.review.rows import Row
from fewcap.review.workbench import Workbench

PREVIEWED, EXAMPLES = 500, 3  # rows of a replacement, and of a change in the history


@dataclass(frozen=True)
class Saving:
    texts: list[str]
    stamp: int
    basis: str | None = None


@dataclass(frozen=True)
class Selection:
    stamps: dict[str, int]  # by id


@dataclass(frozen=True)
class Replacing:
    replacement: Replacement
    query: Query
    only: frozenset[str] = frozenset()  # ids, in place of the query
    without: frozenset[str] = frozenset()
    digest: str = ""


def add_routes(routes: Blueprint, bench: Workbench) -> None:
    def plan_of(asked: Replacing) -> dict[Row, list[str]]:
        rows = map(bench.session.find, sorted(asked.only)) if asked.only else matching(bench, asked.query) or ()
        return asked.replacement.plan(rows)

    @routes.put("/cards/<id>")
    def save(id: str) -> dict[str, Any]:
        asked = body(Saving)
        with bench.editing() as session:
            session.save(row := session.find(id), asked.texts, asked.basis, asked.stamp)
            return row.card()

    @routes.post("/accept")
    def accept() -> dict[str, int]:
        stamps = body(Selection).stamps
        with bench.editing() as session:
            drafts = [row for row in map(session.find, stamps) if row.source == "draft"]
            wanted = {row: (stamps[row.id], Edit(row.texts[0], accepted=True)) for row in drafts}
            return {"changed": session.change_many("Accepted {}", wanted)}

    @routes.post("/replace/preview")
    def preview() -> dict[str, Any]:
        asked = body(Replacing)
        with bench.editing():
            plan, rows = plan_of(asked), []
            for row, texts in islice(plan.items(), PREVIEWED):
                pairs = [(asked.replacement.pieces(a), b) for a, b in zip(row.texts, texts, strict=True) if a != b]
                rows.append({"id": row.id, "name": row.name, "source": row.source, "changes": pairs})
            return {"rows": rows, "total": len(plan), "digest": digest(plan)}

    @routes.post("/replace")
    def replace() -> dict[str, int]:
        asked = body(Replacing)
        with bench.editing() as session:
            if digest(plan := plan_of(asked)) != asked.digest:
                abort(409, "the captions have changed since the preview, so nothing was replaced; look at it again")
            wanted = {  # nobody wrote a draft in which a word was swapped, so it must not judge a model
                row: (row.stamp, row.edit_for(texts, accepted=row.source in ("draft", "accepted")))
                for row, texts in plan.items()
                if row.id not in asked.without
            }
            label = f"In {{}}, replaced “{asked.replacement.find}” with “{asked.replacement.to}”"
            return {"changed": session.change_many(label, wanted)}

    @routes.post("/undo/<id>")
    def undo(id: str) -> dict[str, Any]:
        with bench.editing() as session:
            change, rows, left = session.undo(id)
            return {"label": change.label, "count": len(rows), "left": left, "id": rows[0].id if rows else None}

    @routes.get("/history")
    def history() -> list[dict[str, Any]]:
        with bench.editing() as session:
            latest = islice(session.history.standing(), max(request.args.get("limit", 100, int), 0))
            return [entry(change) | {"stands": stands} for change, stands in latest]

    def entry(change: Change) -> dict[str, Any]:
        examples = []
        for written, before, after in islice(change.edits(), EXAMPLES):
            row = bench.session.rows.get(bench.session.file.name_of(written) or "")
            texts = {"before": _texts(before, after), "after": _texts(after, before)}
            examples.append({"id": row and row.id, "name": written, **texts})
        facts = {"id": change.id, "time": change.time, "label": change.label, "undoes": change.undoes}
        return facts | {"count": len(change.images), "examples": examples}


def _texts(edit: Edit | None, other: Edit | None) -> list[str]:
    """What an edit gives the captions that either touches."""
    originals = {old: old for old, _ in other.corrects} if other else {}
    return list(filter(None, [*(originals | dict(edit.corrects)).values(), *edit.added] if edit else originals))
