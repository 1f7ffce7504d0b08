"""The captions that a run writes, and what `fewcap review` needs with them."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from fewcap.data.drafts import Draft
from fewcap.data.formats import json_lines
from fewcap.data.formats.entries import read_text
from fewcap.data.source import Source
from fewcap.errors import FewcapError, naming
from fewcap.storage import parse_versioned, write_atomically, write_json_lines

CAPTIONS, HELD_OUT_CAPTIONS, TEST_CAPTIONS = "captions.jsonl", "held_out_captions.jsonl", "test_captions.jsonl"
REVIEW, FORMAT_VERSION = "review.json", 1


def write_drafts(path: Path, drafts: Mapping[str, Draft]) -> None:
    write_json_lines(path, ({"image": name, **draft.record()} for name, draft in drafts.items()))


def read_drafts(path: Path) -> dict[str, Draft]:
    text, drafts = read_text(path) if path.exists() else "", {}
    with naming(path):
        for where, record in json_lines.records(text):
            try:
                drafts[str(record["image"])] = Draft(str(record["caption"]), float(record["confidence"]))
            except (KeyError, TypeError, ValueError):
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
