"""`fewcap study suite`: the default beside what a user could do in its place, on eight collections."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from fewcap.data.collection.reading import Item, load_collection
from fewcap.data.formats.tables.columns import Columns
from fewcap.runs.stored.folder import read_metrics
from fewcap.runtime.config import merge
from fewcap.runtime.errors import FewcapError, choose
from fewcap.runtime.progress import log
from fewcap.runtime.storage import write_atomically
from fewcap.settings.request import Request
from fewcap.studies import large_model
from fewcap.studies.alternatives import NEAREST, PEER, PROMPTED, score_alternative
from fewcap.studies.markdown import table
from fewcap.studies.plan import Trial, place_trials
from fewcap.studies.runner import run_trials
from fewcap.studies.tables import write_csv
from fewcap.training.evaluation import SCORE

NAME, MOST_TEST = "suite", 400
GUIDED, DEFAULT = "Guided", "Default"
COLUMNS = [NEAREST, GUIDED, PROMPTED, PEER, DEFAULT]
CHECKED = {column: f"{column}, names checked" for column in (GUIDED, DEFAULT)}
SHOWN = [*COLUMNS, *CHECKED.values()]
SETTINGS = {"validation": "described", "undescribed": 600, "write_captions": False}


@dataclass(frozen=True)
class Row:
    file: str  # whose folder has the images, in `images`
    described: int
    columns: Columns = Columns()  # noqa: RUF009


ROWS = {
    "Flickr8k, 60": Row("flickr8k/bench.json", 60),
    "Flickr8k, 300": Row("flickr8k/bench.json", 300),
    "German": Row("flickr8k/bench-de.json", 300),
    "Chinese": Row("flickr8k/bench-zh.json", 300),
    "UCM": Row("ucm/dataset.json", 84),
    "Textures": Row("textures/dataset.json", 100),
    "Fashion": Row("fashion/records.csv", 200, Columns(captions=("title",), context=("brand",))),
    "Archive": Row("archive/records.csv", 200, Columns(captions=("title",), context=("place",))),
}


def run_suite(data: Path, out: Path, changes: Mapping[str, Any], only: Sequence[str], jobs: int | None) -> str:
    """Give the Markdown table. `only` may name rows and columns. The files always show what has finished."""
    for name in only:
        choose("row or column", name, ROWS | dict.fromkeys([*large_model.ROWS, *COLUMNS]))
    rows, columns = ([name for name in names if name in only] or names for names in (list(ROWS), COLUMNS))
    answered = [
        name for name in large_model.ROWS if name in only or (not only and (data / large_model.FOLDER).is_dir())
    ]
    rows = [name for name in rows if name in only] if only and answered else rows
    if lacking := [ROWS[name].file for name in rows if not (data / ROWS[name].file).is_file()]:
        raise FewcapError(f"{data}: the suite needs {lacking[0]} here; --only ROW leaves the other rows out")
    files = [out / f"{NAME}.md", out / f"{NAME}.csv"]
    if not (out / "runs").is_dir() and (taken := [file for file in files if file.exists()]):
        raise FewcapError(f"{taken[0]}: the study would replace this file; choose another --out")
    scores: dict[str, dict[str, float]] = {}
    for name in rows:
        row, runs = ROWS[name], runs_of(name, out)
        images = (data / row.file).parent / "images"
        items = with_fewer_tests(load_collection(images, data / row.file, row.columns))
        asked = merge({**SETTINGS, "described": row.described, "context": list(row.columns.context)}, changes)
        default = Request.of(asked)
        guided = Request.of(merge(asked, {"captioner": "guided", "instruction": "", "pool": {"captioner": ""}}))
        found = scores.setdefault(name, {})
        for column in columns:
            log.info("%s: %s", name, column)
            if request := {GUIDED: guided, DEFAULT: default}.get(column):
                trials = place_trials([Trial(column, request.settings(), column, request)], items, runs)
                [trial] = run_trials(trials, images, items, runs, jobs)
                metrics = read_metrics(runs / trial.folder)
                found[column], found[CHECKED[column]] = metrics["test_guessing"][SCORE], metrics["test"][SCORE]
            else:
                # With the default's pretrained model, even in a language for which the default does not try it.
                peer = Request.of(merge(asked, {"pool": {"captioner": default.settings().pool.captioner}}))
                found[column] = score_alternative(
                    column, images, items, peer.for_collection(items), runs / "alternatives"
                )
            write_atomically(files[0], markdown(scores).encode())
            write_csv(files[1], [{"row": row, **dict.fromkeys(SHOWN), **each} for row, each in scores.items()])
    text = markdown(scores) if scores else ""
    if answered:
        text += "\n" * bool(text) + large_model.run_rows(answered, data, out / "runs", changes)
        write_atomically(files[0], text.encode())
    return text


def runs_of(row: str, out: Path) -> Path:
    return out / "runs" / row.lower().replace(", ", "-")


def with_fewer_tests(items: list[Item]) -> list[Item]:
    """By a hash of their names, so that the same images are tested in each language and on each seed."""
    test = [item.name for item in items if item.split == "test"]
    dropped = set(sorted(test, key=lambda name: hashlib.sha256(name.encode()).digest())[MOST_TEST:])
    return [item for item in items if item.name not in dropped]


def markdown(scores: Mapping[str, Mapping[str, float]]) -> str:
    ratios = {
        row: found[DEFAULT] / best
        for row, found in scores.items()
        if found.keys() >= {GUIDED, PEER, DEFAULT} and found[DEFAULT] and (best := max(found[GUIDED], found[PEER]))
    }
    lines = [
        [
            row,
            *(f"{found[c]:.1f}" if c in found else "" for c in SHOWN),
            f"{ratios[row] - 1:+.1%}" if row in ratios else "",
        ]
        for row, found in scores.items()
    ]
    text = "Test CIDEr-D. The gain is the default's over the better of the fine-tuned model and guided. "
    text += "All may guess names, as with --names guess, except where they are checked, as they are by default.\n\n"
    text += table(["Collection", *SHOWN, "Gain"], lines)
    if ratios:
        gain = geometric_mean(ratios.values()) - 1
        text += f"\nThe geometric mean of the gain, over {len(ratios)} rows, is {gain:+.1%}.\n"
    return text
