"""Decoding image files."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fewcap.data.checks.limits import check_size
from fewcap.data.images.bit_depth import to_bytes
from fewcap.data.images.digests import content_of, is_deleted
from fewcap.data.images.files import (
    BadImage,
    ImageFile,
    decoding,
    is_deep_png,
    is_jpeg_2000,
    is_tiff,
    reading,
    with_pillow,
)
from fewcap.data.images.jpeg_xl import is_jpeg_xl

__all__ = ["BadImage", "ImageSource", "check_images", "content_digest", "open_image", "preview", "thumbnail"]

ImageSource = ImageFile | Image.Image


def open_image(source: ImageSource, side: int | None = None, bands: str = "") -> Image.Image:
    """An upright 8-bit RGB image, with transparent parts on white. A JPEG may be decoded at as little as `side`."""
    if isinstance(source, Image.Image):
        with decoding(getattr(source, "filename", "") or "a PIL image"):  # which may not have been read yet
            check_size(*source.size)
            return _as_rgb(source.copy())
    if isinstance(source, Path) and is_deleted(source):  # a deleted image; nothing made from this is kept
        return Image.new("RGB", (1, 1), "grey")
    with _opened(source, bands) as image:
        if side:
            image.draft(None, (side, side))
        return _as_rgb(image)


def thumbnail(path: Path, side: int, bands: str = "") -> Image.Image:
    """What `open_image` gives, as a square. It reads the whole file, but a JPEG at a reduced size."""
    with _opened(path, bands) as image:
        if reduced := image.draft(None, (4 * side, 4 * side)):  # its box leaves out the padding of the last blocks
            return _as_rgb(image.resize((side, side), Image.Resampling.BILINEAR, reduced[1]))
        return _as_rgb(image).resize((side, side), Image.Resampling.BILINEAR)


def preview(source: ImageSource, side: int, bands: str = "") -> bytes:
    """A JPEG file that any browser shows, at most `side` across."""
    image, file = open_image(source, side, bands), io.BytesIO()
    image.thumbnail((side, side))
    image.info.clear()
    image.save(file, "JPEG", quality=85)
    return file.getvalue()


def check_images(paths: Iterable[ImageFile]) -> None:
    """Read each file's header, so that most bad files are found before any long work."""
    for path in paths:
        with reading(path) as (file, head):
            if not is_tiff(head):  # Pillow knows only some kinds
                with_pillow(file, head)


def content_digest(path: Path) -> str:
    """The SHA-256 of a file's bytes."""
    return content_of(path).digest


@contextmanager
def _opened(path: ImageFile, bands: str) -> Iterator[Image.Image]:
    with reading(path) as (file, head):
        if is_tiff(head):
            from fewcap.data.images.rasters import read_tiff  # on use, since its libraries are slow to import

            raster = read_tiff(file, bands)
            yield raster.picture(bands) if raster else with_pillow(file, head)
            return
        image = with_pillow(file, head)
        if is_deep_png(head) or is_jpeg_xl(head) or (is_jpeg_2000(head) and image.mode not in ("P", "PA", "CMYK")):
            from fewcap.data.images.rasters import read_deep

            image = read_deep(file, image).picture(bands if is_jpeg_2000(head) else "")
        yield image


def _as_rgb(image: Image.Image) -> Image.Image:
    """Convert to upright RGB. This may rotate `image` in place."""
    image.load()
    with suppress(Exception):  # damaged EXIF leaves the picture sound, and it is turned before the tags are rewritten
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips at 255
        image = Image.fromarray(to_bytes(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
