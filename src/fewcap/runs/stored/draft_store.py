"""The captions that a run writes, and what `review` and `export` need with them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts, write_drafts
from fewcap.data.authorship.drafts import Draft
from fewcap.data.authorship.edits import NAME as EDITS
from fewcap.data.collection.source import Source
from fewcap.data.formats.tables.columns import Columns
from fewcap.model.fields.schema import has_fields
from fewcap.runs.auditing.audit import Audit
from fewcap.runs.stored.pictures import Pictures
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.storage import parse_versioned, write_atomically

HELD_OUT_CAPTIONS, TEST_CAPTIONS = "held_out_captions.jsonl", "test_captions.jsonl"
FIRST_DRAFTS = ".first-drafts"  # an empty file, which is there while the captions are only those
REVIEW, FORMAT_VERSION = "review.json", 2


def hand_out(out: Path, source: Source | None, drafts: Mapping[str, Draft], is_first: bool = False) -> None:
    """Write a run's captions, without any that a person has rejected, and put them on the collection's record.

    First drafts are flagged as provisional, and the run replaces them when it ends.
    """
    if is_first:
        (out / FIRST_DRAFTS).touch()
        drafts = {name: replace(draft, provisional=True) for name, draft in drafts.items()}
    if (out / CAPTIONS).exists():
        earlier = read_drafts(out / CAPTIONS)
        Audit(out).retire([n for n, draft in earlier.items() if n not in drafts or drafts[n].caption != draft.caption])
    if source:
        record, pictures = source.open_record(), Pictures(out, source.folder)
        drafts = {name: record.allowed(name, draft) for name, draft in drafts.items()}
        record.add_drafts(drafts, out)
        for name in drafts:
            pictures.has_changed(name)  # which notes each file that is as it was when the run began
        pictures.save()
        write_for_review(out, source, drafts)
    write_drafts(out / CAPTIONS, drafts)
    if not is_first:
        (out / FIRST_DRAFTS).unlink(missing_ok=True)


def write_for_review(out: Path, source: Source, drafts: Mapping[str, Draft]) -> None:
    alternatives = {name: draft.alternatives for name, draft in drafts.items()}
    content = {"format_version": FORMAT_VERSION, "source": source.record(), "alternatives": alternatives}
    write_atomically(out / REVIEW, json.dumps(content).encode())


def read_for_review(out: Path) -> tuple[Source | None, dict[str, Draft]]:
    """A run in a study has no source and no alternatives."""
    source, others = _read_review(out)
    drafts = read_drafts(out / CAPTIONS)
    return source, {name: replace(draft, alternatives=tuple(others.get(name, ()))) for name, draft in drafts.items()}


def source_of(out: Path) -> Source | None:
    return _read_review(out)[0]


def _read_review(out: Path) -> tuple[Source | None, dict[str, list[str]]]:
    if not (path := out / REVIEW).exists():
        return None, {}
    saved = parse_versioned(path.read_bytes(), path, FORMAT_VERSION)
    return Source.restore(saved["source"]), saved["alternatives"]


def find_source(
    folder: Path,
    images: Path | None,
    captions: Path | None,
    columns: Columns,
    edits: Path | None,
    fields: Iterable[str] = (),
) -> Source:
    """Of a run or a folder of images. A run knows its source, and the arguments change that."""
    source = None
    if (folder / "run.json").is_file():
        if not ((folder / CAPTIONS).is_file() or has_fields(folder)):
            raise FewcapError(f"{folder}: this run has written no captions; finish it, or review the image folder")
        source = source_of(folder)
        if not (images or (source and source.folder.is_dir())):
            raise FewcapError(f"{folder}: cannot find this run's images; give --images, and any --captions")
    elif images:
        raise FewcapError(f"{folder}: is not a run, so it takes no --images")
    columns = source.columns.changed_by(columns) if source else columns
    if images or not source:
        moved = Source.of(images or folder, captions, columns, None, fields)
        source = _moved(source, moved) if source else moved
    return replace(source, captions=captions or source.captions, columns=columns, edits=edits or source.edits)


def _moved(old: Source, new: Source) -> Source:
    """Files that were in the image folder have moved with it, and the others are where they were."""

    def place(path: Path) -> Path:
        return new.folder / path.relative_to(old.folder) if path.is_relative_to(old.folder) else path

    edits = place(old.edits) if old.edits.name != EDITS and place(old.edits).exists() else new.edits
    return replace(new, captions=old.captions and place(old.captions), edits=edits)
