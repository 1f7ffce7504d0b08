"""Finding image files and decoding them."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fewcap.errors import FewcapError

SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp"}

ImageSource = Path | Image.Image


def find_images(folder: Path) -> list[str]:
    """Names of the images under a folder, relative to it, sorted, without hidden files."""
    if not folder.is_dir():
        raise FewcapError(f"{folder}: no such folder")
    found = (p.relative_to(folder) for p in folder.rglob("*") if p.suffix.lower() in SUFFIXES and p.is_file())
    names = sorted(p.as_posix() for p in found if not any(part.startswith(".") for part in p.parts))
    if not names:
        raise FewcapError(f"{folder}: holds no image whose name ends in {', '.join(sorted(SUFFIXES))}")
    return names


def open_image(source: ImageSource) -> Image.Image:
    """An upright 8-bit RGB image, with transparent parts on white."""
    if isinstance(source, Image.Image):
        return _as_rgb(source)
    with _opened(source) as image:
        return _as_rgb(image)


def check_images(paths: Iterable[Path]) -> None:
    """Read each file's header, so that most bad files are found before any long work."""
    for path in paths:
        with _opened(path):
            pass


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except FileNotFoundError:
        raise FewcapError(f"{path}: no such file") from None
    except Image.UnidentifiedImageError:
        raise FewcapError(f"{path}: cannot read this image (unknown format)") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise FewcapError(f"{path}: cannot read this image ({error})") from None


def _as_rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def content_digest(path: Path) -> str:
    """The SHA-256 of a file's bytes."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise FewcapError(f"{path}: {error.strerror}") from None
