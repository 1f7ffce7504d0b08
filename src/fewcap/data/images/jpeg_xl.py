"""JPEG XL, which Pillow does not know. `imagecodecs` decodes it, but cannot read only its size or its metadata."""

from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from PIL import Image

CODESTREAM, CONTAINER = b"\xff\x0a", b"\0\0\0\x0cJXL "
FORMAT = "JPEGXL"
RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))
MOST_BYTES = 10_000_000  # of one kind of metadata
HEADER = 16  # bytes of the codestream that hold its size and orientation


class JpegXlHeader(Image.Image):
    """Has a file's size and metadata, and no pixels."""

    format = FORMAT

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__()
        start = file.read(HEADER)
        if not start.startswith(CODESTREAM):
            start = b""
            for kind, length in _boxes(file):
                if kind in (b"jxlc", b"jxlp") and len(start) < HEADER:
                    start += file.read(min(length, HEADER + 4))[4 * (kind == b"jxlp") :]
                elif kind in (b"xml ", b"Exif", b"brob") and length <= MOST_BYTES:
                    self._take(kind, file.read(length))
        if not start.startswith(CODESTREAM):
            raise SyntaxError("no codestream")
        self._mode, self._size = "RGB", _size(start[len(CODESTREAM) :])

    def _take(self, kind: bytes, data: bytes) -> None:
        if kind == b"brob":  # compressed, after the kind of box that it stands for
            import imagecodecs

            kind, packed, data = data[:4], data[4:], b""
            with suppress(imagecodecs.BrotliError):  # damaged metadata leaves the picture sound
                data = bytes(imagecodecs.brotli_decode(packed, out=MOST_BYTES))
        if kind == b"xml ":
            self.info["xmp"] = data
        elif kind == b"Exif":
            self.info["exif"] = data[4 + int.from_bytes(data[:4]) :]


def is_jpeg_xl(head: bytes) -> bool:
    return head.startswith((CODESTREAM, CONTAINER))


def _boxes(file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """Each box's kind and the length of its content, which the file is then at."""
    end, at = file.seek(0, 2), file.seek(0)
    while len(head := file.read(8)) == 8:
        length = int.from_bytes(head[:4])
        at = min(at + (int.from_bytes(file.read(8)) if length == 1 else length or end), end)
        if at < file.tell():
            return
        yield head[4:], at - file.tell()
        file.seek(at)


def _size(header: bytes) -> tuple[int, int]:
    """The width and height, once upright. ISO 18181-1 packs them in bits, from the lowest."""
    bits = int.from_bytes(header, "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def side() -> int:
        return 8 * (take(5) + 1) if is_small else take((9, 13, 18, 30)[take(2)]) + 1

    is_small = take(1)
    height, ratio = side(), take(3)
    width = height * RATIOS[ratio - 1][0] // RATIOS[ratio - 1][1] if ratio else side()
    is_turned = not take(1) and take(1) and take(3) >= 4  # the metadata is not the default, and has an orientation
    return (height, width) if is_turned else (width, height)
