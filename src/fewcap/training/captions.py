"""The captions that a run writes, and what `review` and `export` need with them."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from fewcap.data.drafts import Draft
from fewcap.data.edits import NAME as EDITS
from fewcap.data.formats import json_lines
from fewcap.data.formats.columns import Columns
from fewcap.data.source import Source
from fewcap.data.text import read_own_text
from fewcap.errors import FewcapError, naming
from fewcap.storage import parse_versioned, write_atomically, write_json_lines

CAPTIONS, HELD_OUT_CAPTIONS, TEST_CAPTIONS = "captions.jsonl", "held_out_captions.jsonl", "test_captions.jsonl"
REVIEW, FORMAT_VERSION = "review.json", 2


def write_drafts(path: Path, drafts: Mapping[str, Draft]) -> None:
    write_json_lines(path, ({"image": name, **draft.record()} for name, draft in drafts.items()))


def read_drafts(path: Path) -> dict[str, Draft]:
    text, drafts = read_own_text(path) if path.exists() else "", {}
    with naming(path):
        for where, record in json_lines.records(text):
            try:
                drafts[str(record["image"])] = Draft.restore(record)
            except (KeyError, TypeError, ValueError, AttributeError):
                raise FewcapError(f"{where} is not as fewcap wrote it") from None
    return drafts


def write_for_review(out: Path, source: Source, drafts: Mapping[str, Draft]) -> None:
    alternatives = {name: draft.alternatives for name, draft in drafts.items()}
    content = {"format_version": FORMAT_VERSION, "source": source.record(), "alternatives": alternatives}
    write_atomically(out / REVIEW, json.dumps(content).encode())


def read_for_review(out: Path) -> tuple[Source | None, dict[str, Draft]]:
    """A run in a study has no source and no alternatives."""
    drafts, path = read_drafts(out / CAPTIONS), out / REVIEW
    if not path.exists():
        return None, drafts
    saved = parse_versioned(path.read_bytes(), path, FORMAT_VERSION)
    others = saved["alternatives"]
    drafts = {name: replace(draft, alternatives=tuple(others.get(name, ()))) for name, draft in drafts.items()}
    return Source.restore(saved["source"]), drafts


def find_source(
    folder: Path, images: Path | None, captions: Path | None, columns: Columns, edits: Path | None
) -> tuple[Source, dict[str, Draft]]:
    """Of a run or a folder of images. A run knows its source, and the arguments change that."""
    source, drafts = None, dict[str, Draft]()
    if (folder / "run.json").is_file():
        if not (folder / CAPTIONS).is_file():
            raise FewcapError(f"{folder}: this run has written no captions; finish it, or review the image folder")
        source, drafts = read_for_review(folder)
        if not (images or (source and source.folder.is_dir())):
            raise FewcapError(f"{folder}: cannot find this run's images; give --images, and any --captions")
    elif images:
        raise FewcapError(f"{folder}: is not a run, so it takes no --images")
    columns = source.columns.changed_by(columns) if source else columns
    if images or not source:
        moved = Source.of(images or folder, captions, columns, None)
        source = _moved(source, moved) if source else moved
    return replace(source, captions=captions or source.captions, columns=columns, edits=edits or source.edits), drafts


def _moved(old: Source, new: Source) -> Source:
    """Files that were in the image folder have moved with it, and the others are where they were."""

    def place(path: Path) -> Path:
        return new.folder / path.relative_to(old.folder) if path.is_relative_to(old.folder) else path

    edits = place(old.edits) if old.edits.name != EDITS and place(old.edits).exists() else new.edits
    return replace(new, captions=old.captions and place(old.captions), edits=edits)
