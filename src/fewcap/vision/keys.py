"""The keys under which what is computed from images is stored."""

from collections.abc import Sequence
from pathlib import Path

from fewcap.data.images.digests import Stamp, content_of, stamp_of

DEEP_PIXELS = 2  # the version of how TIFF, JPEG 2000 and 16-bit PNG files become pixels


class ImageKey(str):
    """It knows the file that it was made from, and so whether that still holds the same bytes."""

    path: Path
    stamp: Stamp | None

    def is_current(self) -> bool:
        return self.stamp is not None and self.stamp == stamp_of(self.path)


def keys_of(path: Path, endings: Sequence[str], bands: str = "") -> list[str]:
    """One for each ending, after all that decides the image's pixels."""
    stamp, content = stamp_of(path), content_of(path)
    pixels = content.digest + f"+{DEEP_PIXELS}" * content.deep + f"+{bands}" * bool(bands and content.banded)
    keys = [ImageKey(pixels + ending) for ending in endings]
    for key in keys:
        key.path, key.stamp = path, stamp
    return list(keys)


def image_keys(paths: Sequence[Path], views: int = 1, strong: bool = False, bands: str = "") -> list[str]:
    """In any store of what is computed from images: a key for each view of each one, in turn."""
    endings = [f":{view}{'strong' if strong and view else ''}" for view in range(views)]
    return [key for path in paths for key in keys_of(path, endings, bands)]


def key_to_store(key: str) -> str:
    """If the file has changed since its key was made, one that nothing will look for."""
    return "unknown bytes" if isinstance(key, ImageKey) and not key.is_current() else key
