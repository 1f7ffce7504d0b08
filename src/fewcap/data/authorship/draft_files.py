"""The file in which a run keeps its drafts."""

from collections.abc import Mapping
from pathlib import Path

from fewcap.data.authorship.drafts import Draft
from fewcap.data.formats import json_lines
from fewcap.data.formats.text import read_own_text
from fewcap.runtime.errors import FewcapError, naming
from fewcap.runtime.storage import write_json_lines

CAPTIONS = "captions.jsonl"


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
