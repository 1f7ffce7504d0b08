"""Reading shards, which are files that contain images: Hugging Face's Parquet files and WebDataset's tar files."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from fewcap.data.checks.limits import MAX_IMAGE_BYTES
from fewcap.data.collection.folders import is_image_name, list_folder
from fewcap.data.formats import webdataset
from fewcap.data.formats.tables.choice import NoColumns
from fewcap.data.formats.tables.columns import Columns, is_auxiliary
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import some


class Sample(NamedTuple):
    where: str
    path: str  # as the shard has it, or empty
    data: bytes | None  # None if the shard only names a file, which is not there
    fields: Mapping[str, Any]
    is_outside: bool = False  # whether the shard only names a file


def find_shards(images: Path) -> dict[str, Path]:
    """The shards that `images` means: the file itself, or the shards in a folder that has no image."""
    kinds = (webdataset.SUFFIXES, (".parquet",))  # beside tar files, Parquet only repeats their fields
    if not images.is_dir():
        return {images.name: images} if any(map(images.name.lower().endswith, kinds)) and images.exists() else {}
    names = list_folder(images).files
    if any(map(is_image_name, names)):
        return {}
    groups = ({name: images / name for name in names if name.lower().endswith(suffixes)} for suffixes in kinds)
    return next(filter(None, groups), {})


def read_shard(path: Path, columns: Columns) -> Iterator[Sample]:
    if path.suffix.lower() != ".parquet":
        yield from (Sample(name, name, data, fields) for name, data, fields in webdataset.samples(path, columns))
        return
    from fewcap.data.formats.tables import parquet  # on use, since pyarrow is slow to import

    with parquet.opened(path) as table:
        names, pictures = table.schema_arrow.names, parquet.picture_columns(table)
        texts = parquet.text_columns(table, columns)
    if not pictures:
        raise FewcapError("it holds no images; give their folder as IMAGES, and this file with --captions")
    column, named = picture_column(pictures, names, columns), columns.among(texts).image if columns.image else []
    for where, row in parquet.rows(path, [column, *texts]):
        picture = row.pop(column)
        data, name = (picture["bytes"], picture["path"]) if isinstance(picture, dict) else (picture, None)
        if not isinstance(data, bytes | None):
            raise FewcapError(f"{where} has an image that is not bytes")
        name = str((row[named[0]] if named else name) or "")
        yield Sample(where, name, data, row) if data else Sample(where, name, _outside(path, name), row, bool(name))


def picture_column(pictures: list[str], names: list[str], columns: Columns) -> str:
    """The column of images: the one asked for, one with a usual name, or the only one that is not of masks."""
    if columns.image and not columns.among(names).image:
        raise NoColumns(pictures + [name for name in names if name not in pictures], columns)
    found = columns.among(pictures).image[:1] or [name for name in pictures if not is_auxiliary(name)] or pictures
    if len(found) > 1:
        raise FewcapError(f"{some(list(map(repr, found)))} all hold images; choose one with --image-column")
    return found[0]


def _outside(shard: Path, name: str) -> bytes | None:
    """Read an image file that a shard only names. Hugging Face's paths start from the folder above the shards."""
    for folder in (shard.parent, shard.absolute().parent.parent, Path()) if is_image_name(name) else ():
        with suppress(OSError, ValueError):
            if (path := folder / name.replace("\\", "/")).is_file() and path.stat().st_size <= MAX_IMAGE_BYTES:
                return path.read_bytes()
    return None
