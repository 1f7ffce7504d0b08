"""Hugging Face's Parquet data sets hold their images. They are unpacked once, into an image folder in the cache."""

import hashlib
import io
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from filelock import FileLock
from PIL import Image

from fewcap.data.cache_root import cache_root
from fewcap.data.folders import is_image_name, list_folder
from fewcap.data.formats.columns import USUAL, Columns
from fewcap.data.formats.entries import SPLITS, NoColumns, as_captions, as_split
from fewcap.data.images import content_digest
from fewcap.errors import FewcapError, naming
from fewcap.progress import log
from fewcap.storage import write_atomically, write_json_lines

FORMAT_VERSION = 1
MAX_NAME_BYTES = 200
NO_CONTEXT = ", context=(), with_captions=True"  # which version 1 leaves out of a folder's key


def image_folder(images: Path, columns: Columns = USUAL) -> Path:
    """The folder to read: `images` itself, unless that is a Parquet file or a folder that has those and no image."""
    shards = _shards(images)
    if not shards:
        return images
    content = [(name, content_digest(path)) for name, path in shards.items()]
    digest = hashlib.sha256(ascii((content, columns)).replace(NO_CONTEXT, "").encode()).hexdigest()[:24]
    folder = unpacked_root() / digest
    with FileLock(folder.with_suffix(".lock")):
        seal = folder.with_suffix(".sha256")  # written last
        if not (seal.exists() and seal.read_bytes() == folder_digest(folder)):
            log.info("Unpacking the images of %s into %s", images, folder)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            taken: set[str] = set()
            records = [row for name, path in shards.items() for row in _unpack(name, path, folder, columns, taken)]
            write_json_lines(folder / "metadata.jsonl", records)
            write_atomically(seal, folder_digest(folder))
    return folder


def unpacked_root() -> Path:
    (root := cache_root() / f"unpacked-v{FORMAT_VERSION}").mkdir(parents=True, exist_ok=True)
    return root


def name_picture(path: str, data: bytes, number: int, taken: set[str]) -> str:
    """Its own file's name where that is usable, and not among `taken`, which it joins."""
    name = PureWindowsPath(path).name
    if not _is_plain(name):
        name = f"{number:06}.{_suffix(data)}"
    while name.casefold() in taken:
        name = f"{len(taken)}-{name}"
    taken.add(name.casefold())
    return name


def folder_digest(folder: Path) -> bytes:
    files = sorted((path.name, content_digest(path)) for path in folder.glob("[!.]*"))
    return hashlib.sha256(ascii(files).encode()).hexdigest().encode()


def _shards(images: Path) -> dict[str, Path]:
    if not images.is_dir():
        return {images.name: images} if images.suffix.lower() == ".parquet" and images.exists() else {}
    names = list_folder(images).files
    if any(map(is_image_name, names)):
        return {}
    return {name: images / name for name in names if name.lower().endswith(".parquet")}


def _unpack(shard: str, path: Path, folder: Path, columns: Columns, taken: set[str]) -> Iterator[dict[str, Any]]:
    """Write a shard's images, and give their lines of the metadata file, under the names that `columns` will seek."""
    from fewcap.data.formats import parquet

    with naming(path):
        with parquet.opened(path) as table:
            names, pictures = table.schema_arrow.names, parquet.picture_column(table)
        if pictures is None:
            raise FewcapError("it holds no images; give their folder as IMAGES, and this file with --captions")
        fields = columns.among(names)
        if columns.captions and not fields.captions:
            raise NoColumns(names, columns)
        split = next((SPLITS[word] for word in re.split(r"[^a-z]+", shard.lower()) if word in SPLITS), None)
        wanted = [name for name in (pictures, *fields.captions, fields.split) if name]
        for number, (where, row) in enumerate(parquet.rows(path, wanted), start=1):
            picture = row[pictures] or {}
            data = picture.get("bytes") or b""
            if not isinstance(data, bytes):
                raise FewcapError(f"{where} has an image that is not bytes")
            name = name_picture(str(picture.get("path") or ""), data, number, taken)
            (folder / name).write_bytes(data)
            yield {
                columns.image or "file_name": name,
                **{column: as_captions(row[column], where) for column in fields.captions},
                columns.split or "split": as_split(row[fields.split], where) if fields.split else split,
            }


def _is_plain(name: str) -> bool:
    return is_image_name(name) and name.isprintable() and name[0] != "." and len(name.encode()) <= MAX_NAME_BYTES


def _suffix(data: bytes) -> str:
    with suppress(Exception), Image.open(io.BytesIO(data)) as image:  # a broken image is reported with the others
        if is_image_name(f".{image.format}"):
            return str(image.format).lower()
    return "jpg"
