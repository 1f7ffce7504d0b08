"""Shards that hold their images are unpacked once, into an image folder in the cache."""

import hashlib
import io
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from filelock import FileLock
from PIL import Image

from fewcap.data.collection.folder_splits import split_among
from fewcap.data.collection.folders import is_image_name
from fewcap.data.collection.shards import Sample, find_shards, read_shard
from fewcap.data.formats.entries import context_of
from fewcap.data.formats.marks import OWN, SOURCE, author_of
from fewcap.data.formats.tables.cells import as_captions, as_split
from fewcap.data.formats.tables.choice import NoColumns, ignored_columns, sample
from fewcap.data.formats.tables.columns import USUAL, Columns
from fewcap.data.images.decoding import content_digest
from fewcap.runtime.cache_root import cache_root
from fewcap.runtime.errors import naming
from fewcap.runtime.progress import log
from fewcap.runtime.storage import write_atomically, write_json_lines

FORMAT_VERSION = 2
MAX_NAME_BYTES = 200
METADATA = "metadata.jsonl"


def image_folder(images: Path, columns: Columns = USUAL) -> Path:
    """The folder to read: `images` itself, or the unpacked copy if it is a shard or a folder of shards."""
    if not (shards := find_shards(images)):
        return images
    content = [(name, content_digest(path)) for name, path in shards.items()]
    asked = columns.image, columns.captions, columns.split, columns.context, columns.encoding
    folder = unpacked_root() / hashlib.sha256(ascii((content, asked)).encode()).hexdigest()[:24]
    with FileLock(folder.with_suffix(".lock")):
        seal = folder.with_suffix(".sha256")  # written last
        if not (seal.exists() and seal.read_bytes() == folder_digest(folder)):
            log.info("Unpacking the images of %s into %s", images, folder)
            if _unpack(shards, folder, columns):
                write_atomically(seal, folder_digest(folder))
    return folder


def unpacked_root() -> Path:
    (root := cache_root() / f"unpacked-v{FORMAT_VERSION}").mkdir(parents=True, exist_ok=True)
    return root


def name_picture(path: str, data: bytes, number: int, taken: set[str]) -> str:
    """Choose a file name that is not in `taken`, and add it there. The image's own name is used if possible."""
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


def _unpack(shards: dict[str, Path], folder: Path, columns: Columns) -> bool:
    """Write the images and a metadata file. Return False if any image came from outside the shards."""
    folder.mkdir(exist_ok=True)
    taken: set[str] = set()
    names: dict[tuple[Any, ...], str] = {}
    records, kept, is_whole = [], {METADATA}, True
    for shard, path in shards.items():
        with naming(path):
            rows = []
            for number, row in enumerate(read_shard(path, columns), start=1):
                name = name_picture(row.path, row.data or b"", number, taken)
                split = columns.among(row.fields).split
                split = as_split(row.fields[split], row.where) if split else split_among(shard)
                if row.data:  # rows that repeat a picture, one for each of its captions, are one image
                    facts = hashlib.sha256(row.data).digest(), split, *context_of(row.fields, columns).items()
                    if (name := names.setdefault(facts, name)) not in kept:
                        _write(folder / name, row.data)
                        kept.add(name)
                is_whole &= not row.is_outside
                rows.append((name, split, row._replace(data=None)))
            records += _records(rows, columns)
    for path in folder.iterdir():
        if path.name not in kept:
            path.unlink()
    write_json_lines(folder / METADATA, records)
    return is_whole


def _write(path: Path, data: bytes) -> None:
    """Leave an identical file untouched, since a run may be reading it."""
    if not path.exists() or path.read_bytes() != data:
        path.write_bytes(data)


def _records(rows: list[tuple[str, str | None, Sample]], columns: Columns) -> list[dict[str, Any]]:
    """One shard's lines of the metadata file, under the column names that `columns` will look for."""
    samples = sample(row.fields for *_, row in rows)
    if rows and columns.captions and not columns.among(samples).captions:
        raise NoColumns(list(samples), columns, samples)
    ignored, records = ignored_columns(samples, columns), []
    for name, split, row in rows:
        fields = columns.among(key for key in row.fields if key not in ignored)
        captions = {key: as_captions(row.fields[key], row.where) for key in fields.captions}
        others = {key: row.fields[key] for key in fields.unread if isinstance(row.fields[key], str)}
        mark = {OWN + SOURCE: author} if (author := author_of(row.fields)) else {}
        place = {columns.image or "file_name": name, columns.split or "split": split}
        records.append(context_of(row.fields, columns) | others | captions | mark | place)
    return records


def _is_plain(name: str) -> bool:
    return is_image_name(name) and name.isprintable() and name[0] != "." and len(name.encode()) <= MAX_NAME_BYTES


def _suffix(data: bytes) -> str:
    with suppress(Exception), Image.open(io.BytesIO(data)) as image:  # a broken image is reported with the others
        if is_image_name(f".{image.format}"):
            return str(image.format).lower()
    return "jpg"
