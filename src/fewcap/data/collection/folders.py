"""Finding the files of a collection."""

import os
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import translate
from pathlib import Path

from fewcap.data.checks.limits import MAX_NESTING
from fewcap.data.checks.problems import Kind, Problem
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log

SUFFIXES = tuple(".jpg .jpeg .jfif .png .webp .tif .tiff .bmp .gif .avif .heic .heif .hif .jp2 .j2k .jpf .jpx".split())
SUFFIXES += (".jxl",)
OTHER_PICTURES = (".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".psd", ".raf", ".rw2")
VIDEOS = (".3gp", ".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".webm", ".wmv")
DESKTOP_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "#recycle", "System Volume Information", "lost+found"}


@dataclass
class Listing:
    folder: Path
    files: list[str] = field(default_factory=list)  # relative to the folder, and sorted
    problems: list[Problem] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)

    def every_image(self) -> list[str]:
        """The sorted image names. Excluded images are listed too, so that their captions match no other image."""
        return sorted(filter(is_image_name, self.files + self.excluded))

    def images(self, needed: bool = True) -> list[str]:
        """The images' names. If they are `needed`, it is an error to have none."""
        names = [name for name in self.files if is_image_name(name)]
        if needed and not names and self.excluded:
            raise FewcapError(f"{self.folder}: --exclude leaves no image")
        if needed and not names:
            others = f", only such as {self.problems[0].path} ({self.problems[0].reason})" if self.problems else ""
            raise FewcapError(f"{self.folder}: holds no image whose name ends in {', '.join(SUFFIXES)}{others}")
        return names


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def list_folder(folder: Path, exclude: Sequence[str] = ()) -> Listing:
    """List every file in or below a folder, except hidden ones. A linked folder is listed only once."""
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
            listing.problems.append(Problem(Kind.BAD_IMAGE, prefix or ".", f"an unreadable folder: {error.strerror}"))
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
            elif name.lower().endswith(VIDEOS):
                listing.problems.append(Problem(Kind.BAD_IMAGE, name, "a video; save a frame of it as JPEG or PNG"))
            else:
                listing.files.append(name)
    listing.files.sort()
    for pattern in exclude:
        _leave_out(listing, pattern)
    return listing


def _leave_out(listing: Listing, pattern: str) -> None:
    """Exclude the files that match the pattern, by their own name or path or by that of a folder above them."""
    core = pattern.replace("\\", "/").removeprefix("./").removeprefix(f"{listing.folder.as_posix()}/").strip("/")
    fits = re.compile(translate(f"*/{core.removeprefix('**/')}/*"), re.IGNORECASE).match
    gone = {name for name in listing.files + [p.path for p in listing.problems] if fits(f"/{name}/")}
    if not gone and not any(fits(f"/{name}/") for name in listing.excluded):
        log.warning("--exclude %s fits no file in %s", pattern, listing.folder)
    listing.excluded += [name for name in listing.files if name in gone]
    listing.files = [name for name in listing.files if name not in gone]
    listing.problems = [problem for problem in listing.problems if problem.path not in gone]
