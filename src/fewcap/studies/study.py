"""A whole study, from its name to its tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewcap.data.collection.reading import load_collection
from fewcap.data.collection.unpacking import image_folder
from fewcap.data.formats.tables.columns import Columns
from fewcap.runtime.errors import FewcapError
from fewcap.studies import suite
from fewcap.studies.plan import find_study, place_trials, read_plan
from fewcap.studies.runner import run_trials
from fewcap.studies.tables import write_results


def run_study(
    name: str,
    images: Path,
    captions: Path | None,
    columns: Columns,
    out: Path,
    *,
    preset: str | None,
    changes: Mapping[str, Any],
    seeds: Sequence[int],
    only: Sequence[str],
    jobs: int | None,
) -> str:
    """Give the Markdown table. Whatever stops the study, its files then show the runs that had finished."""
    if name == suite.NAME:
        if captions or columns != Columns() or len(seeds) > 1 or "context" in changes:
            raise FewcapError("the suite takes a folder of collections, with their own caption files, and one seed")
        flags = {key: value for key, value in {"preset": preset, "seed": next(iter(seeds), None)}.items() if value}
        return suite.run_suite(images, out, {**changes, **flags}, only, jobs)
    path, runs = find_study(name), out / "runs"
    trials = read_plan(path, preset, changes, seeds, only)
    results = [out / f"{path.stem}{ending}" for ending in (".md", ".csv", "-runs.csv", "-samples.md", ".png")]
    if not runs.is_dir() and (taken := [file for file in results if file.exists()]):
        raise FewcapError(f"{taken[0]}: the study would replace this file; choose another --out")
    if len(contexts := {trial.settings.context for trial in trials}) > 1:
        raise FewcapError(f"{path}: all of a study's runs must have the same context columns")
    columns = replace(columns, context=contexts.pop())
    images = image_folder(images, columns)
    items, finished, table = load_collection(images, captions, columns), set(), ""
    trials = place_trials(trials, items, runs)
    try:
        for trial in run_trials(trials, images, items, runs, jobs):
            finished.add(trial)
    finally:
        if finished:
            table = write_results(path.stem, [trial for trial in trials if trial in finished], runs, out)
    return table
