"""From the files that commands are given to the values that the library takes."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from fewcap.data.formats import json_lines, read_captions
from fewcap.data.formats.entries import read_text
from fewcap.data.images import find_images
from fewcap.data.names import NameIndex
from fewcap.errors import FewcapError, naming


def named_images(paths: list[Path]) -> dict[str, Path]:
    """Each image by its name in the output: as it was given, or relative to the folder that it is in."""
    images: dict[str, Path] = {}
    for path in paths:
        found = {name: path / name for name in find_images(path)} if path.is_dir() else {str(path): path}
        for name, file in found.items():
            if not file.exists():
                raise FewcapError(f"{file}: no such file or folder")
            if images.setdefault(name, file) != file:
                raise FewcapError(f"{images[name]} and {file} would have one name; give their common folder")
    return images


def check_output(path: Path) -> None:
    """Refuse, before any work, a file that cannot be written or that may hold someone's captions."""
    if path.suffix.lower() != ".jsonl":
        raise FewcapError(f"{path}: captions are written as JSON Lines, so the name must end in .jsonl")
    if not path.parent.is_dir():
        raise FewcapError(f"{path.parent}: no such folder")
    if path.exists() and path.stat().st_size:
        raise FewcapError(f"{path}: already exists; choose another --out, or delete it")


def paired_captions(candidates: Path, references: Path) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Both files' captions under the references' names. A candidate may give a COCO id in place of a name."""
    offered = read_captions(candidates).entries
    wanted: dict[str, list[str]] = defaultdict(list)
    by_id = {}
    for entry in read_captions(references).entries:
        if entry.captions:
            wanted[entry.image] += entry.captions
            by_id[entry.id] = entry.image
    index = NameIndex(wanted)
    found: dict[str, list[str]] = defaultdict(list)
    for entry in offered:
        name = entry.image if entry.image in wanted else by_id.get(entry.image) or index.find(entry.image)
        found[name or entry.image] += entry.captions or [""]
    return found, wanted


def read_pairs(pairs: Path, folder: Path) -> tuple[list[dict[str, Any]], list[Path]]:
    """The lines of a file of image-caption pairs, and each one's image."""
    index, text = NameIndex(find_images(folder)), read_text(pairs)
    records, paths = [], []
    with naming(pairs):
        for where, record in json_lines.records(text):
            if not isinstance(record, dict) or any(type(record.get(key)) is not str for key in ("image", "caption")):
                raise FewcapError(f'{where} needs an "image" and a "caption", both text')
            if (name := index.find(record["image"])) is None:
                raise FewcapError(f"{where} names {record['image']}, which is not in {folder}")
            records.append(record)
            paths.append(folder / name)
    if not records:
        raise FewcapError(f"{pairs}: no usable row")
    return records, paths
