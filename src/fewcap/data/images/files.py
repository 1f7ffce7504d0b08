"""Opening an image's file, and telling its kind from its first bytes."""

import io
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from PIL import Image

from fewcap.data.checks.limits import MAX_IMAGE_BYTES, check_limit, check_size
from fewcap.data.images.jpeg_xl import JpegXlHeader, is_jpeg_xl
from fewcap.runtime.errors import FewcapError

HEAD = 32  # bytes that tell a file's kind
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "JPEG2000", "AVIF")
HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")


@dataclass(frozen=True, eq=False)
class InMemory:
    """The bytes of an image's file."""

    name: str  # for messages
    data: bytes = field(repr=False)

    def __str__(self) -> str:
        return self.name


ImageFile = Path | InMemory


class BadImage(FewcapError):
    """An image that cannot be read. `reason` says why."""

    def __init__(self, name: ImageFile | str, reason: str) -> None:
        super().__init__(str(name), reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.args[0]}: cannot read this image ({self.reason})"


def is_tiff(head: bytes) -> bool:
    return head.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))


def is_jpeg_2000(head: bytes) -> bool:
    return head.startswith((b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  "))


def is_deep_png(head: bytes) -> bool:
    return head.startswith(b"\x89PNG") and head[24:25] == b"\x10"


@contextmanager
def reading(image: ImageFile) -> Iterator[tuple[IO[bytes], bytes]]:
    """Open the file, and give it with its first bytes. Any error while it is open becomes a `BadImage`."""
    with decoding(image):
        size = len(image.data) if isinstance(image, InMemory) else _size(image)
        if not size:
            raise FewcapError("it is empty, or is not a file")
        check_limit(size, MAX_IMAGE_BYTES, "bytes")
        with io.BytesIO(image.data) if isinstance(image, InMemory) else image.open("rb") as file:
            head = file.read(HEAD)
            file.seek(0)
            yield file, head


@contextmanager
def decoding(name: ImageFile | str) -> Iterator[None]:
    try:
        yield
    except (Image.UnidentifiedImageError, SyntaxError):  # Pillow's readers raise the second for a bad header
        raise BadImage(name, "unknown format") from None
    except MemoryError:
        raise BadImage(name, "there is not enough memory for its pixels") from None
    except Exception as error:  # damaged files make the decoders raise errors of many kinds
        raise BadImage(name, getattr(error, "strerror", None) or str(error).strip() or "damaged") from None


def _size(path: Path) -> int:
    status = path.stat()
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


def with_pillow(file: IO[bytes], head: bytes) -> Image.Image:
    """Open an image, reading only its header.

    `Image.open` would apply Pillow's pixel limit, which refuses some phone photos and is the host program's to set.
    """
    file.seek(0)
    image = _heic(file) if head[4:8] == b"ftyp" and head[8:12] in HEIC_BRANDS and b"avif" not in head else None
    if is_jpeg_xl(head):
        image = JpegXlHeader(file)
    elif image is None:
        Image.init()
        readers: Iterator[Any] = (Image.OPEN[kind] for kind in FORMATS if kind in Image.OPEN)
        image = next((read for read, fits in readers if fits and fits(head[:16]) is True), Image.open)(file)
    check_size(*image.size)
    return image


def _heic(file: IO[bytes]) -> Image.Image:
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise FewcapError('HEIC needs the heic extra: pip install "fewcap[heic]"') from None
    return HeifImageFile(file)
