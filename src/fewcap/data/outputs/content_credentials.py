"""Finding C2PA content credentials. They sign a file's bytes, so any change to its metadata invalidates them."""

import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fewcap.data.images.files import HEAD, is_jpeg_2000, is_tiff, with_pillow

TIFF_TAG = 52545
UUID_BOX = b"uuid" + bytes.fromhex("d8fec3d61b0e483c92975828877ec481")
# Archives also use dcterms:provenance, for a sentence about former owners.
_MANIFEST_ADDRESS = re.compile(r"\S*(://|#jumbf|\.c2pa)\S*")


def has_credentials(path: Path, data: bytes, properties: Mapping[str, Any]) -> bool:
    """Whether the image has credentials: in the file, in a file beside it, or at an address that its XMP gives."""
    is_remote = any(map(_MANIFEST_ADDRESS.fullmatch, properties.get("provenance", [])))
    return is_remote or path.with_suffix(".c2pa").exists() or _holds_manifest(data)


def _holds_manifest(data: bytes) -> bool:
    if data.startswith(b"\xff\xd8"):
        segments = with_pillow(io.BytesIO(data), data[:HEAD]).applist  # type: ignore[attr-defined]
        return any(name == "APP11" and b"jumb" in content for name, content in segments)
    if data.startswith(b"\x89PNG"):
        return any(kind.startswith(b"caBX") for kind in _boxes(data, start=8, uncounted=12))
    if is_jpeg_2000(data):
        return any(kind.startswith((b"jumb", UUID_BOX)) for kind in _boxes(data, start=0, uncounted=0))
    if data.startswith(b"RIFF"):
        return b"C2PA" in _riff_chunks(data)
    if is_tiff(data):
        import tifffile

        with tifffile.TiffFile(io.BytesIO(data)) as tiff:
            return any(TIFF_TAG in page.aspage().tags for page in tiff.pages)
    return False


def _boxes(data: bytes, start: int, uncounted: int) -> Iterator[bytes]:
    """The kind and first bytes of each part of a PNG or JP2 file. A part's length leaves out `uncounted` bytes."""
    while start < len(data):
        yield data[start + 4 : start + 24]
        length = int.from_bytes(data[start : start + 4]) + uncounted
        if length == 1:  # a JP2 box whose length follows its kind
            length = int.from_bytes(data[start + 8 : start + 16])
        start += length or len(data)  # a JP2 box of length 0 runs to the end


def _riff_chunks(data: bytes) -> Iterator[bytes]:
    start = 12
    while start < len(data):
        yield data[start : start + 4]
        length = int.from_bytes(data[start + 4 : start + 8], "little")
        start += 8 + length + length % 2
