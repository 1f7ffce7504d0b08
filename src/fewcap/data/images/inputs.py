"""The images that a program hands to a model: paths, bytes, open files and PIL images."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from PIL import Image

from fewcap.data.images.decoding import BadImage, ImageSource, check_images, open_image
from fewcap.data.images.files import InMemory
from fewcap.runtime.errors import FewcapError

AnyImage = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image
TRIED_SIDE = 32


def sources_of(images: Iterable[AnyImage]) -> list[ImageSource]:
    """Convert images to sources. An open file is read from its current position, and only once if given twice."""
    if isinstance(images, str | os.PathLike | bytes | bytearray | memoryview | Image.Image) or hasattr(images, "read"):
        raise FewcapError("give a list of images, even for one")
    given, found = list(images), dict[int, ImageSource]()
    for number, image in enumerate(given):
        if id(image) not in found:
            found[id(image)] = _source(image, f"images[{number}]")
    return [found[id(image)] for image in given]


def checked_sources(images: Iterable[AnyImage]) -> list[ImageSource]:
    """Like `sources_of`, but read each file's header, so that most bad files are found before any long work."""
    sources = sources_of(images)
    check_images({source: None for source in sources if not isinstance(source, Image.Image)})
    return sources


def fault_of(source: ImageSource, bands: str) -> BadImage | None:
    """Decode the whole image, and return the error if that fails."""
    try:
        open_image(source, TRIED_SIDE, bands)
    except BadImage as error:
        return error.with_traceback(None)
    return None


def _source(image: AnyImage, name: str) -> ImageSource:
    if isinstance(image, Image.Image):
        return image
    if isinstance(image, str | os.PathLike):
        return Path(image)
    try:
        data = image.read() if hasattr(image, "read") else image
    except (OSError, ValueError) as error:
        raise FewcapError(f"{name}: cannot read this file, which must be open in binary mode ({error})") from None
    if not isinstance(data, bytes | bytearray | memoryview):
        kinds = "a path, bytes, a file open in binary mode or a PIL image"
        raise FewcapError(f"{name}: an image must be {kinds}, not {type(image).__name__}")
    return InMemory(name, bytes(data))
