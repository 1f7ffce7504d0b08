"""JSON Lines: an object on each line, with an image and a caption or a list of captions."""

from collections.abc import Iterator
from typing import Any

from fewcap.data.formats.entries import CaptionFile, entry_from_record, load_json


def records(text: str) -> Iterator[tuple[str, Any]]:
    """Each line's place, for messages, and its value."""
    for number, line in enumerate(text.split("\n"), start=1):  # a caption may hold other line separators
        if line.strip():
            yield f"line {number}", load_json(line, number)


def read_json_lines(text: str) -> CaptionFile:
    return CaptionFile([entry_from_record(record, where) for where, record in records(text)])
