"""A JSON file for each image, as Google Takeout and img2dataset write them."""

import re
from collections.abc import Iterable
from posixpath import split
from typing import Any

from fewcap.data.formats.sidecars import pair_sidecars

TAKEOUT_ENDING = "supplemental-metadata"
TAKEOUT_LONGEST = 46  # characters of a name before ".json"; Takeout cuts off the rest


def pair_json(files: Iterable[str], images: list[str]) -> dict[str, list[str]]:
    """Map each JSON file that describes an image to its images."""
    names = [name for name in files if name.lower().endswith(".json")]
    if not names:
        return {}
    plain, meant = pair_sidecars(names, images), {name: _takeout_name(name) for name in names}
    renamed = pair_sidecars(meant.values(), images)
    cut: dict[str, list[str]] = {}
    for image in images:
        folder, leaf = split(image)
        if len(leaf) > TAKEOUT_LONGEST:
            cut.setdefault(f"{folder}/{leaf[:TAKEOUT_LONGEST]}.json".lstrip("/"), []).append(image)
    only = {name: group for name, group in cut.items() if len(group) == 1}
    return {name: found for name in names if (found := plain[name] or renamed[meant[name]] or only.get(name))}


def with_nested(record: dict[str, Any]) -> dict[str, Any]:
    """The fields, and those of the objects in it under names such as "scene.background"."""
    inner = ((name, with_nested(value)) for name, value in record.items() if isinstance(value, dict))
    return record | {f"{name}.{key}": value for name, fields in inner for key, value in fields.items()}


def _takeout_name(name: str) -> str:
    """From "a.jpg.supplemental-meta(1).json" to "a(1).jpg.json"."""
    parts = re.fullmatch(r"(.*?)(\(\d+\))?", name[:-5], re.DOTALL)
    assert parts
    image, dot, ending = parts[1].rpartition(".")
    stem, _, suffix = (image if dot and TAKEOUT_ENDING.startswith(ending) else parts[1]).rpartition(".")
    return f"{stem}{parts[2] or ''}.{suffix}.json"
