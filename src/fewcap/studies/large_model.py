"""The suite's rows for a large model, measured from its recorded answers on four collections."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fewcap.data.collection.items import Item
from fewcap.data.collection.reading import list_collection
from fewcap.data.formats import read_captions
from fewcap.data.formats.tables.columns import Columns
from fewcap.metrics.scores import measure
from fewcap.runs.inputs import RunOptions
from fewcap.runs.run import train_into
from fewcap.runs.stored.folder import read_metrics
from fewcap.runtime.config import merge
from fewcap.runtime.progress import log
from fewcap.settings.request import Request
from fewcap.sources.file import DraftsFile
from fewcap.studies.markdown import table
from fewcap.training.evaluation import SCORE

FOLDER = "large_model"
# For each row: its folder of answers, the collection that has its images, and its known fields.
ROWS = {
    "Flickr8k, answered": ("flickr8k", "flickr8k", ()),
    "German, answered": ("german", "flickr8k", ()),
    "UCM, answered": ("ucm", "ucm", ()),
    "Fashion, answered": ("fashion", "fashion", ("brand",)),
}
SHARES = {"Every answer": 1.0, "Half": 0.5, "No answers": 0.0}  # of the undescribed and test images
COLUMNS = ["Pasted examples", "First answer", *SHARES, "Taught, alone"]


def run_rows(names: Sequence[str], data: Path, runs: Path, changes: Mapping[str, Any]) -> str:
    """Give the Markdown table."""
    rows = [[name, *(f"{score:.1f}" for score in _scores(name, data, runs, changes))] for name in names]
    text = (
        "Test CIDEr-D with a large model's recorded answers. The last column is the saved model, with no requests.\n\n"
    )
    return text + table(["Collection", *COLUMNS], rows)


def _scores(name: str, data: Path, runs: Path, changes: Mapping[str, Any]) -> list[float]:
    folder, collection, context = ROWS[name]
    files, images = data / FOLDER / folder, data / collection / "images"
    listed = list_collection(images, files / "captions.csv", Columns(context=context))
    named = set(listed.images.values())  # the folder holds other images too
    items = [item for item in listed.items if item.name in named]
    wanted = sum(item.split == "test" or not item.captions for item in items)
    metrics = []
    for column, share in SHARES.items():
        log.info("%s: %s", name, column)
        large = DraftsFile(files / "retrieved.jsonl", round(share * wanted)) if share else None
        asked = {"context": list(context), "write_captions": False, "large_model": large.model if large else ""}
        if large:
            large.match({item.name: images / item.name for item in items})
        settings, out = Request.of(merge(asked, changes)).for_collection(items), runs / f"{folder}-answered-{share:g}"
        train_into(out, images, items, settings, RunOptions(large_model=large))
        metrics.append(read_metrics(out))
    firsts = [_first_answers(files / file, items) for file in ("pasted.jsonl", "retrieved.jsonl")]
    return [*firsts, *(one["test"][SCORE] for one in metrics), metrics[0]["test_alone"][SCORE]]


def _first_answers(file: Path, items: list[Item]) -> float:
    answers = {entry.image: entry.captions[0] for entry in reversed(read_captions(file).entries)}
    references = {item.name: item.captions for item in items if item.split == "test"}
    return measure({name: answers[name] for name in references}, references)[SCORE].score
