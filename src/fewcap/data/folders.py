"""Finding the files of a collection."""

import os
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from fewcap.data.limits import MAX_NESTING
from fewcap.data.problems import Kind, Problem
from fewcap.errors import FewcapError

SUFFIXES = tuple(".jpg .jpeg .jfif .png .webp .tif .tiff .bmp .gif .avif .heic .heif .hif .jp2 .j2k .jpf .jpx".split())
OTHER_PICTURES = (".arw", ".cr2", ".cr3", ".dng", ".jxl", ".nef", ".orf", ".psd", ".raf", ".rw2")
DESKTOP_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "#recycle", "System Volume Information", "lost+found"}


@dataclass
class Listing:
    folder: Path
    files: list[str] = field(default_factory=list)  # relative to the folder, and sorted
    problems: list[Problem] = field(default_factory=list)

    def images(self) -> list[str]:
        """The images' names. There is at least one."""
        names = [name for name in self.files if is_image_name(name)]
        if not names:
            others = f", only such as {self.problems[0].path} ({self.problems[0].reason})" if self.problems else ""
            raise FewcapError(f"{self.folder}: holds no image whose name ends in {', '.join(SUFFIXES)}{others}")
        return names


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def list_folder(folder: Path) -> Listing:
    """Every file in or below a folder, less hidden ones. A folder that links lead to is listed once."""
    if not folder.is_dir():
        raise FewcapError(f"{folder}: {'is not a folder' if folder.exists() else 'no such folder'}")
    listing, seen, waiting = Listing(folder), set(), deque([""])
    above = set(folder.resolve().parents)
    while waiting:
        prefix = waiting.popleft()
        if prefix.count("/") > MAX_NESTING:
            raise FewcapError(f"{folder}: its folders are nested over {MAX_NESTING} deep, which is the limit")
        if (real := (folder / prefix).resolve()) in seen or real in above:
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(folder / prefix), key=lambda entry: entry.name)
        except OSError as error:
            listing.problems.append(Problem(Kind.BAD_IMAGE, prefix or ".", f"a closed folder: {error.strerror}"))
            continue
        for entry in entries:
            name = prefix + entry.name
            if entry.name.startswith(".") or entry.name in DESKTOP_FOLDERS:
                continue
            if entry.is_dir(follow_symlinks=False):
                waiting.appendleft(name + "/")
            elif entry.is_symlink() and os.path.isdir(entry):  # noqa: PTH112 (it never raises)
                waiting.append(name + "/")  # last, so that a folder keeps its own name
            elif name.lower().endswith(OTHER_PICTURES):
                listing.problems.append(Problem(Kind.BAD_IMAGE, name, "not a supported type; save it as JPEG or PNG"))
            else:
                listing.files.append(name)
    listing.files.sort()
    return listing
