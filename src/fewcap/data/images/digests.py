"""Hashes and timestamps that tell whether a file has changed."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from fewcap.data.images.files import HEAD, is_deep_png, is_jpeg_2000, is_tiff
from fewcap.runtime.errors import FewcapError

Stamp = tuple[int, int, int, int]


class Content(NamedTuple):
    digest: str  # the SHA-256 of its bytes
    deep: bool  # whether it is of a kind that can have over 8 bits
    banded: bool  # whether `--bands` applies to it


_deleted: dict[Path, Content] = {}


def content_of(path: Path) -> Content:
    if is_deleted(path):
        return _deleted[path]
    try:
        with path.open("rb") as file:
            head = file.read(HEAD)
            file.seek(0)
            banded = is_tiff(head) or is_jpeg_2000(head)
            return Content(hashlib.file_digest(file, "sha256").hexdigest(), banded or is_deep_png(head), banded)
    except OSError as error:
        raise FewcapError(f"{path}: {error.strerror}") from None


def stamp_of(path: Path) -> Stamp | None:
    """A value that changes whenever the file is written to or replaced."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def allowing_deleted(deleted: Mapping[Path, Content]) -> Iterator[None]:
    """Within this block, deleted files report their old contents, so that a run can find their cached features."""
    _deleted.update(deleted)
    try:
        yield
    finally:
        for path in deleted:
            _deleted.pop(path, None)


def is_deleted(path: Path) -> bool:
    return path in _deleted and not path.exists()
