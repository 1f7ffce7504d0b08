"""Which of a raster's bands are shown."""

import re
from collections.abc import Sequence

from fewcap.runtime.errors import FewcapError


def band_numbers(bands: str) -> list[int]:
    """Convert "4,3,2", which counts from 1 as GDAL does, to indices. An empty text gives an empty list."""
    if bands and not re.fullmatch(r"[1-9]\d{0,3}((,[1-9]\d{0,3}){2})?", bands):
        raise FewcapError(f"--bands takes one band's number or three, counted from 1, as 4,3,2; not {bands!r}")
    return [int(number) - 1 for number in bands.split(",") if number]


def checked_bands(bands: str | Sequence[int] | None) -> str:
    """Validate the bands, and spell them as settings and cache keys do."""
    spelt = bands.replace(" ", "") if isinstance(bands, str) else ",".join(map(str, bands or ()))
    band_numbers(spelt)
    return spelt
