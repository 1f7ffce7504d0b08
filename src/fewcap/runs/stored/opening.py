"""Opening a finished run, of one caption or of several fields, from a command's arguments."""

import os
from pathlib import Path

from fewcap.data.formats.tables.columns import Columns
from fewcap.model.fields.schema import run_of_fields
from fewcap.runs.fields.collection import FieldsCollection
from fewcap.runs.stored.draft_store import find_source
from fewcap.runs.stored.updating import PathLike, RunCollection, Update
from fewcap.runtime.errors import FewcapError
from fewcap.sources.large_model import LargeModel, open_large_model


def open_run(
    run: Path,
    images: Path | None,
    captions: Path | None,
    columns: Columns,
    edits: Path | None,
    backbone: str | None = None,
    base: str | None = None,
    large: LargeModel | None = None,
) -> RunCollection | FieldsCollection:
    """From a command's arguments, which change what the run knows of its collection.

    One field's folder gives that field alone.
    """
    if not (((whole := run_of_fields(run)) or run) / "run.json").is_file():
        raise FewcapError(f"{run}: is not a run's folder, as `fewcap train --out` makes")
    if edits and not edits.is_file():
        raise FewcapError(f"{edits}: no such file")
    if whole:
        source, only = find_source(whole, images, captions, columns, edits), "" if whole == run else run.resolve().name
        return FieldsCollection(whole, source, backbone, base, large, only)
    return RunCollection(run, find_source(run, images, captions, columns, edits), backbone, base, large)


def update(
    run: PathLike,
    *,
    images: PathLike | None = None,
    captions: PathLike | None = None,
    edits: PathLike | None = None,
    backbone: PathLike | None = None,
    base: PathLike | None = None,
    endpoint: str | None = None,
    endpoint_model: str | None = None,
    drafts: PathLike | None = None,
    requests: int | None = None,
) -> Update:
    """Caption the new and replaced images of a run's collection, and keep those drafts in the run.

    The last four arguments are those of `train`. The others say where something has moved since it was trained.
    """
    folder, file, saved = (None if path is None else Path(path) for path in (images, captions, edits))
    places = (None if place is None else os.fspath(place) for place in (backbone, base))
    large = open_large_model(endpoint, endpoint_model, None if drafts is None else Path(drafts), requests)
    moved_backbone, moved_base = places
    return open_run(Path(run), folder, file, Columns(), saved, moved_backbone, moved_base, large).update()
