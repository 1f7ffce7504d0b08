"""Opening a run or a folder of images for review, from a command's arguments."""

import os
from pathlib import Path

from fewcap.data.formats.tables.columns import Columns
from fewcap.model.fields.schema import Schema, has_fields, run_of_fields
from fewcap.review.runs import Runs
from fewcap.review.training import LargeModelOffer
from fewcap.review.trainings import Trainings
from fewcap.review.workbench import Workbench
from fewcap.runs.fields.options import Kinds
from fewcap.runs.fields.reading import listed_field
from fewcap.runs.stored.draft_store import find_source
from fewcap.runtime.errors import FewcapError


def open_bench(
    folder: Path,
    images: Path | None,
    captions: Path | None,
    columns: Columns,
    edits: Path | None,
    backbone: str | None,
    large: LargeModelOffer | None = None,
    kinds: Kinds | None = None,
) -> Workbench:
    """It opens with the latest run that the page trained from it, and that run's files.

    Each of several fields has a workbench. This gives the first, or the one whose folder was named.
    """
    named, folder = folder.resolve().name, run_of_fields(folder) or folder
    source, asked = (
        find_source(folder, images, captions, columns, edits, kinds or ()),
        folder if (folder / "run.json").is_file() else None,
    )
    if not os.access(home := source.edits.parent, os.W_OK):
        raise FewcapError(f"{home}: cannot save edits here; give --edits FILE, and the same to train")
    run = Runs(source).latest_after(asked) if asked else Runs(source).latest()
    trained = {field.name: field.kind for field in Schema.load(run).fields} if run and has_fields(run) else {}
    if (kinds and {name: kinds[name] or trained.get(name) for name in kinds} != trained) or (
        trained and columns.captions
    ):
        if asked:
            raise FewcapError(f"{folder}: this run has other fields; to change them, review the folder of images")
        run, trained = None, {}
    if is_later := bool(run and run != asked):
        assert run
        source = find_source(run, source.folder, captions, columns, source.edits)
    trainings = Trainings(source, trained or kinds or {}, backbone, large)
    for field in trainings.kinds if not run else ():
        listed_field(source.for_field(field))  # which refuses a table that does not say whose its cells are
    tabs = list[Workbench]()
    benches = [Workbench(source.for_field(field), run, trainings) for field in trainings.kinds]
    for bench in benches or [Workbench(source, run, trainings)]:
        bench.tabs = tabs
        tabs.append(bench)
        if run and is_later:
            since = f" after {asked.resolve().name}" if asked else ""
            bench.notices["run"] = f"These are the drafts of {run.name}, the last model trained on this page{since}."
    return next((bench for bench in benches if bench.run and bench.run.name == named), tabs[0])
