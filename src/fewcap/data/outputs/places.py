"""Where output may go: a new file, or each image's sidecar in a folder that may be the images' own."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from fewcap.data.collection.folders import is_image_name
from fewcap.data.collection.names import folded
from fewcap.data.formats.sidecars import pair_sidecars
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log

MAX_NAME_BYTES = 255


class Place(NamedTuple):
    target: Path  # the sidecars that describe the image now
    present: list[Path]  # those that describe the image now


def check_new_file(path: Path, suffixes: Sequence[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise FewcapError(f"{path}: --out must end in {', '.join(suffixes)}, or be a folder for sidecars")
    if not path.parent.is_dir():
        raise FewcapError(f"{path.parent}: no such folder")
    if path.exists() and path.stat().st_size:
        raise FewcapError(f"{path}: already exists; choose another --out, or delete it")


def is_folder(out: Path) -> bool:
    return out.is_dir() or not out.suffix


def sidecar_places(
    folder: Path, images: Mapping[str, Path], suffix: str, is_sidecar: Callable[[str], bool]
) -> dict[str, Place]:
    """Choose each image's sidecar. A new one is "a.txt" for "a.jpg", or "a.jpg.txt" if there is an "a.png" too."""
    if folder.exists() and not folder.is_dir():
        raise FewcapError(f"{folder}: is not a folder")
    groups: dict[Path, dict[str, str]] = defaultdict(dict)
    for name, path in images.items():
        spot = _spot(folder, name, path)
        if groups[spot.parent].setdefault(spot.name, name) != name:
            raise FewcapError(f"two images called {spot.name} would share a sidecar; give their common folder")
    places = {}
    for parent, names in groups.items():
        files = sorted(path.name for path in parent.iterdir()) if parent.is_dir() else []
        beside = {*names, *filter(is_image_name, files)}
        stems = Counter(folded(PurePosixPath(image).stem) for image in beside) + Counter(map(folded, beside))
        present, own = defaultdict(list), {}
        for sidecar, described in pair_sidecars(filter(is_sidecar, files), beside).items():
            for image in described:
                present[image].append(parent / sidecar)
            if len(described) == 1 and sidecar.lower().endswith(suffix):
                own[described[0]] = sidecar
        for image, name in names.items():
            stem = PurePosixPath(image).stem
            target = own.get(image) or (stem if stems[folded(stem)] == 1 else image) + suffix
            if len(os.fsencode(target)) > MAX_NAME_BYTES:
                log.warning("%s gets no sidecar, whose name would be too long", name)
            else:
                places[name] = Place(parent / target, present[image])
    return places


def _spot(folder: Path, name: str, image: Path) -> Path:
    """Where the image is, if that is under the folder; otherwise where it would be if copied there."""
    real, root = image.parent.resolve() / image.name, folder.resolve()
    if real.is_relative_to(root):
        return folder / real.relative_to(root)
    given_alone = Path(name) == image and (image.is_absolute() or ".." in image.parts)
    return folder / (image.name if given_alone else name)
