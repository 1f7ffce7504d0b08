"""Storing a list of images, or a `datasets` object, as an image folder in the cache."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import islice, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock
from PIL import Image

from fewcap.data.authorship.authors import Author
from fewcap.data.collection.shards import picture_column
from fewcap.data.collection.unpacking import folder_digest, name_picture, unpacked_root
from fewcap.data.formats.entries import context_of
from fewcap.data.formats.marks import author_of
from fewcap.data.formats.tables.cells import as_captions, as_split
from fewcap.data.formats.tables.choice import SAMPLE, NoColumns, ignored_columns, sample
from fewcap.data.formats.tables.columns import Columns
from fewcap.data.images.decoding import open_image
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import progress
from fewcap.runtime.storage import write_json_lines

Row = tuple[Any, list[str], str | None, dict[str, str]]  # an image, its captions, its split and its context
_ABSENT = object()


def store_images(images: Iterable[Any], captions: Iterable[Any] | None, columns: Columns) -> Path:
    """Write the images and a metadata file of captions to a folder that is named by a hash of its contents."""
    is_dataset = hasattr(images, "column_names")
    if is_dataset and captions is not None:
        raise FewcapError("a data set holds its own captions; name their column with caption_column=")
    if not is_dataset and (captions is None or isinstance(captions, str | os.PathLike | Mapping)):
        raise FewcapError("with a list of images, give a list of captions: a text, a list of texts or None for each")
    if not isinstance(images, Iterable) or (isinstance(images, Mapping) and not is_dataset):
        raise FewcapError("images must be a folder, a list of images or a data set")
    parts = dict(images) if isinstance(images, Mapping) else {None: images}
    rows = _listed(images, captions) if captions is not None else _of_datasets(parts, columns)
    total = sum(len(part) for part in parts.values() if isinstance(part, Sized))
    with TemporaryDirectory(dir=unpacked_root()) as work, progress("Storing images", total) as advance:
        (folder := Path(work) / "images").mkdir()
        records, taken = [], set[str]()
        for number, (image, texts, split, context) in enumerate(rows):
            data, path = _encoded(image, number)
            (folder / (name := name_picture(path, data, number, taken))).write_bytes(data)
            records.append({**context, "file_name": name, "caption": texts, "split": split})
            advance(1)
        if not any(record["caption"] for record in records):
            raise FewcapError("no image has a caption")
        write_json_lines(folder / "metadata.jsonl", records)
        kept = unpacked_root() / (digest := folder_digest(folder))[:24].decode()
        with FileLock(kept.with_suffix(".lock")):
            if kept.exists() and folder_digest(kept) != digest:
                kept.rename(Path(work) / "damaged")
            if not kept.exists():
                folder.rename(kept)
    return kept


def _listed(images: Iterable[Any], captions: Iterable[Any]) -> Iterator[Row]:
    for number, (image, texts) in enumerate(zip_longest(images, captions, fillvalue=_ABSENT)):
        if image is _ABSENT or texts is _ABSENT:
            raise FewcapError("there must be as many captions as images; give None for an undescribed image")
        yield image, as_captions(list(texts) if isinstance(texts, tuple) else texts, f"image {number}"), None, {}


def _of_datasets(parts: Mapping[Any, Any], columns: Columns) -> Iterator[Row]:
    import datasets

    for key, part in parts.items():
        features = part.features or {}
        pictures = [name for name, kind in features.items() if isinstance(kind, datasets.Image)]
        first = islice(part.remove_columns(pictures).with_format(None), SAMPLE) if len(pictures) < len(features) else ()
        ignored = ignored_columns(sample(first), columns)
        fields = columns.among(name for name in features if name not in ignored)
        if pictures and not (columns.image and fields.image):
            column = picture_column(pictures, list(features), columns)
        elif not (column := next(iter(fields.image), "")):
            raise NoColumns(list(features), columns)
        if not fields.captions and (columns.captions or len(parts) == 1):
            raise NoColumns(list(features), columns)
        if column in pictures:  # the files' own bytes, which the feature cache may know already
            part = part.cast_column(column, datasets.Image(decode=False))
        for number, row in enumerate(part.with_format(None)):
            where = f"row {number}" if key is None else f"{key}, row {number},"
            texts = [text for name in fields.captions for text in as_captions(row[name], where)]
            yield (
                row[column],
                [] if author_of(row) in (Author.MODEL, Author.ACCEPTED) else texts,
                as_split(row[fields.split] if fields.split else key, where),
                context_of(row, columns),
            )


def _encoded(image: Any, number: int) -> tuple[bytes, str]:
    """The image's encoded bytes, and its file name if it had one."""
    if isinstance(image, Mapping):
        if image.get("bytes"):
            return image["bytes"], image.get("path") or ""
        image = image.get("path")
    if isinstance(image, Image.Image):
        open_image(image).save(file := io.BytesIO(), "PNG", compress_level=1)
        return file.getvalue(), ""
    if not isinstance(image, str | os.PathLike):
        raise FewcapError(f"image {number} is neither a PIL image nor a path")
    try:
        return Path(image).read_bytes(), os.fspath(image)
    except OSError as error:
        raise FewcapError(f"{image}: {error.strerror}") from None
