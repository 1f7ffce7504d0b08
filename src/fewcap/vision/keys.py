"""Cache keys for anything that is computed from an image."""

from collections.abc import Sequence
from pathlib import Path

from fewcap.data.images.digests import Stamp, content_of, stamp_of

DEEP_PIXELS = 2  # the version of how TIFF, JPEG 2000 and 16-bit PNG files become pixels


class ImageKey(str):
    """A key that remembers its file, so that it can tell whether the file has changed since."""

    path: Path
    stamp: Stamp | None

    def is_current(self) -> bool:
        return self.stamp is not None and self.stamp == stamp_of(self.path)


def keys_of(path: Path, endings: Sequence[str], bands: str = "") -> list[str]:
    """One key for each ending. Each starts with everything that determines the image's pixels."""
    stamp, content = stamp_of(path), content_of(path)
    pixels = content.digest + f"+{DEEP_PIXELS}" * content.deep + f"+{bands}" * bool(bands and content.banded)
    keys = [ImageKey(pixels + ending) for ending in endings]
    for key in keys:
        key.path, key.stamp = path, stamp
    return list(keys)


def image_keys(paths: Sequence[Path], views: int = 1, strong: bool = False, bands: str = "") -> list[str]:
    """A key for each view of each image, image by image."""
    endings = [f":{view}{'strong' if strong and view else ''}" for view in range(views)]
    return [key for path in paths for key in keys_of(path, endings, bands)]


def key_to_store(key: str) -> str:
    """The key itself, or a placeholder that is never looked up if the file changed after the key was made."""
    return "unknown bytes" if isinstance(key, ImageKey) and not key.is_current() else key
