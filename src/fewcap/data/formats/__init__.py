"""Caption files, one reader a format."""

from collections.abc import Callable
from pathlib import Path

from fewcap.data.formats.delimited import read_delimited
from fewcap.data.formats.entries import CaptionFile, read_text
from fewcap.data.formats.json_document import read_json
from fewcap.data.formats.json_lines import read_json_lines
from fewcap.errors import FewcapError, naming

READERS: dict[str, Callable[[str], CaptionFile]] = {
    ".json": read_json,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".csv": read_delimited,
    ".tsv": read_delimited,
}


def read_captions(path: Path) -> CaptionFile:
    """Read a caption file that holds at least one caption."""
    if path.suffix.lower() not in READERS and path.exists():
        raise FewcapError(f"{path}: a caption file's name must end in one of {', '.join(READERS)}")
    text = read_text(path)
    with naming(path):
        found = READERS[path.suffix.lower()](text)
    if not any(entry.captions for entry in found.entries):
        raise FewcapError(f"{path}: no usable row; each needs an image's name and a caption")
    return found
