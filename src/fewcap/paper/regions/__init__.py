"""Opening what `--regions` names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fewcap.languages.table import ENGLISH
from fewcap.paper.labels import general_objects
from fewcap.paper.regions.bottom_up import is_bottom_up, open_bottom_up
from fewcap.paper.regions.detector import Detector
from fewcap.vision.detections import RegionSource


def open_regions(
    name: str, count: int, revision: str | None = None, hub: Mapping[str, Any] | None = None
) -> RegionSource:
    if is_bottom_up(path := Path(name).expanduser()):
        return open_bottom_up(path, count)
    return Detector(name, revision, count, list(general_objects(ENGLISH)), hub)
