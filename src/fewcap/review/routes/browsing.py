"""Looking at the collection."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from flask import Blueprint, Response

from fewcap.data.images.decoding import open_image, preview
from fewcap.review.queries import Query
from fewcap.review.routes import body
from fewcap.review.rows import Row
from fewcap.review.workbench import Workbench
from fewcap.runtime.config import Natural

SIDES = {"small": 360, "large": 1400}  # pixels
JPEG_SIDE, RECENT = 65_500, 500  # the most that the format holds; saved images that Back goes through


@dataclass(frozen=True)
class Listing:
    query: Query
    limit: Natural = 60
    without: frozenset[str] = frozenset()  # the ids that the page has already


def matching(bench: Workbench, query: Query) -> Sequence[Row] | None:
    """None while the images are being read for a comparison."""
    if not query.like:
        return bench.finder.find(query)
    names = bench.likeness.ranking(bench.session.find(query.like).name)
    return None if names is None else bench.finder.find(query, [bench.session.rows[name] for name in names])


def add_routes(routes: Blueprint, bench: Workbench) -> None:
    routes.get("/state")(bench.state)

    def card(row: Row) -> dict[str, Any]:
        return row.card() | {"suggested": row.name in bench.finder.suggested, "context": bench.context_of(row.name)}

    @routes.post("/list")
    def listing() -> dict[str, Any]:
        asked = body(Listing)
        with bench.editing() as session:
            if (rows := matching(bench, asked.query)) is None:
                return {"pending": bench.likeness.doing}
            new = islice((row for row in rows if row.id not in asked.without), asked.limit)
            return {"cards": list(map(card, new)), "total": len(rows), "version": session.version}

    @routes.post("/stamps")
    def stamps() -> dict[str, int]:
        query = body(Query)
        with bench.editing():
            return {row.id: row.stamp for row in matching(bench, query) or ()}

    @routes.get("/recent")
    def recent() -> list[str]:
        with bench.editing() as session:
            return [session.rows[name].id for name in list(session.edits)[-RECENT:]]

    @routes.get("/cards/<id>")
    def one(id: str) -> dict[str, Any]:
        with bench.editing() as session:
            return card(session.find(id))

    @routes.get("/images/<id>/<any(small, large, full):size>")
    def image(id: str, size: str) -> Response:
        path, bands = bench.source.folder / bench.session.find(id).name, bench.source.columns.bands
        if size in SIDES:
            data = preview(path, SIDES[size], bands)
        else:
            whole, file = open_image(path, bands=bands), io.BytesIO()
            whole.thumbnail((JPEG_SIDE, JPEG_SIDE))
            whole.info.clear()
            whole.save(file, "JPEG", quality=95, subsampling=0)
            data = file.getvalue()
        return Response(data, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=300"})
