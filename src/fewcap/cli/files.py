"""From the files that commands are given to the values that the library takes."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fewcap.data.checks.limits import MAX_CAPTION_CHARACTERS, check_limit
from fewcap.data.checks.problems import warn_of
from fewcap.data.collection.folders import list_folder
from fewcap.data.collection.items import join_entries
from fewcap.data.collection.names import NameIndex
from fewcap.data.collection.unpacking import image_folder
from fewcap.data.formats import json_lines, read_captions
from fewcap.data.formats.tables.columns import USUAL, Columns
from fewcap.data.formats.text import read_text
from fewcap.runtime.errors import FewcapError, naming
from fewcap.runtime.progress import log, some


class NamedImages(Mapping[str, Path]):
    """It makes a path only when asked, since one takes five times the memory of its name."""

    def __init__(self) -> None:
        self._folders: dict[str, Path] = {}

    def add(self, name: str, folder: Path) -> None:
        if (first := self._folders.setdefault(name, folder)) is not folder and first / name != folder / name:
            raise FewcapError(f"{first / name} and {folder / name} would have one name; give their common folder")

    def __getitem__(self, name: str) -> Path:
        return self._folders[name] / name

    def __iter__(self) -> Iterator[str]:
        return iter(self._folders)

    def __len__(self) -> int:
        return len(self._folders)


def named_images(paths: list[Path], columns: Columns) -> tuple[NamedImages, list[Path]]:
    """Each image by its name in the output, as it was given or relative to its folder; and those folders."""
    images = NamedImages()
    paths = [
        image_folder(path, Columns(columns.image) if path.suffix.lower() == ".parquet" else USUAL) for path in paths
    ]
    for path in paths:
        if path.is_dir():
            listing = list_folder(path, columns.exclude)
            for name in listing.images():
                images.add(name, path)
            warn_of(listing.problems)
        elif path.exists():
            images.add(str(path), Path())
        else:
            raise FewcapError(f"{path}: no such file or folder")
    return images, list(dict.fromkeys(path if path.is_dir() else path.parent for path in paths))


def known_fields(
    records: Path | None,
    image_column: str | None,
    columns: tuple[str, ...],
    images: Mapping[str, Path],
    encoding: str | None = None,
) -> dict[str, dict[str, str]]:
    """What the file of records says of the images that it has, in the columns that the model was trained with."""
    if records and not columns:
        advice = "for your captions beside the model's, use `fewcap export`"
        raise FewcapError(
            f"{records}: this model was trained with no --context-column, so it reads no records; {advice}"
        )
    if not records:
        if columns:
            log.warning("This model reads %s; give the images' records with --captions FILE", some(columns))
        return {}
    wanted = Columns(image_column, context=columns, with_captions=False, encoding=encoding)
    listed = read_captions(records, wanted, NameIndex(images))
    with naming(records):
        items, _ = join_entries(listed, list(images), Path())
    if not items:
        raise FewcapError(f"{records}: names none of these images")
    if lacking := [name for name in images if name not in items]:
        log.warning("%s has no row for %s", records, some(lacking))
    return {name: item.context for name, item in items.items()}


def check_drawing(path: Path) -> None:
    """That `explain` can write here. It replaces only a drawing of its own."""
    if path.suffix.lower() not in (".html", ".htm", ".svg"):
        raise FewcapError(f"{path}: --out must end in .html or .svg")
    if not path.parent.is_dir():
        raise FewcapError(f"{path.parent}: no such folder")
    if path.exists() and path.stat().st_size and b'id="fewcap-arrow"' not in path.read_bytes():
        raise FewcapError(f"{path}: already exists; choose another --out, or delete it")


def read_pairs(pairs: Path, folder: Path) -> tuple[list[dict[str, Any]], list[Path]]:
    """The lines of a file of image-caption pairs, and each one's image."""
    folder = image_folder(folder)
    index, text = NameIndex(list_folder(folder).images()), read_text(pairs)
    records, paths = [], []
    with naming(pairs):
        for where, record in json_lines.records(text):
            if not isinstance(record, dict) or any(type(record.get(key)) is not str for key in ("image", "caption")):
                raise FewcapError(f'{where} needs an "image" and a "caption", both text')
            check_limit(len(record["caption"]), MAX_CAPTION_CHARACTERS, "characters in its caption", where)
            if (name := index.find(record["image"])) is None:
                raise FewcapError(f"{where} names {record['image']}, which is not in {folder}")
            records.append(record)
            paths.append(folder / name)
    if not records:
        raise FewcapError(f"{pairs}: no usable row")
    return records, paths
