"""JSON Lines: an object on each line, with an image and a caption or a list of captions."""

import io
from collections.abc import Callable, Iterator
from typing import Any

from fewcap.data.formats.text import load_json


def records(text: str, objects: Callable[[list[tuple[str, Any]]], Any] | None = None) -> Iterator[tuple[str, Any]]:
    """Each line's place, for messages, and its value."""
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if line.strip():
            yield f"line {number}", load_json(line.strip(), number, objects)
