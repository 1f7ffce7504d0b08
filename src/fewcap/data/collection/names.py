"""Matching the image names in a caption file to the files in the folder."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from fewcap.data.collection.addresses import as_uploaded, first_of, is_address, path_in
from fewcap.data.collection.folders import is_image_name
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import some

_NUMBERED = re.compile(r"(?:coco_[a-z]+\d{4}_)?0*(0|[1-9]\d*)")

Parts = tuple[str, ...]


class Match(NamedTuple):
    name: str
    folders: Parts  # as they were written
    surplus: Parts  # those at the front that the name lacks
    style: str  # "address", "absolute" or "relative"


class NameIndex:
    """Finds an image by its name or address, despite Windows separators, letter case, or folders or a suffix left off.

    A bare number also finds a zero-padded name, since COCO pads its names and spreadsheets drop the zeros.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._names = {name: name for name in sorted(names)}
        # Bytes that are not UTF-8, as a CSV file spells them.
        self._names |= {name.encode(errors="backslashreplace").decode(): name for name in self._names}

    def find(self, written: str) -> str | None:
        """The one image that `written` can mean, or None. It is an error if several match."""
        return match.name if (match := self._match(written)) else None

    def find_all(self, written: Iterable[str], root: Path) -> dict[str, str]:
        """Map each written name to its image under `root`, leaving out the names that match none.

        Extra leading folders are ignored, unless they tell names apart. Of "train/1.jpg" and "test/1.jpg", only the
        first can mean the "1.jpg" in a folder called "train". They also count if other names have fewer of them.
        """
        matches = {text: match for text in dict.fromkeys(written) if (match := self._match(text))}
        above, spellings = _parts(str(root.resolve())), defaultdict(set)
        starts = {(match.style, match.surplus) for match in matches.values()}
        for match in matches.values():
            spellings[match.name, match.style].add(match.folders)
        longest = {key: max(map(len, group)) for key, group in spellings.items()}

        def is_meant(match: Match) -> bool:
            key = match.name, match.style
            if len(spellings[key]) > 1:
                own = _parts(match.name)[:-1]
                is_cut_short = len(match.folders) < len(own) <= longest[key]
                return _end_alike(match.folders, above + own) and not is_cut_short
            if match.style == "address" or _end_alike(match.surplus, above):
                return True
            shorter = (match.surplus[:length] for length in range(len(match.surplus)))
            return not any(start == above or (match.style, start) in starts for start in shorter)

        return {text: match.name for text, match in matches.items() if is_meant(match)}

    def _match(self, written: str) -> Match | None:
        """A cell that seems to list several images means the first, unless one file has all that in its name."""
        if (first := first_of(written)) == written or written in self._names:
            return self._match_one(written)
        is_one_leaf = not re.search(r"[\\/]", written[len(first) :])
        return (self._match_one(written) if is_one_leaf else None) or self._match_one(first)

    def _match_one(self, written: str) -> Match | None:
        for spelling in (written, written.replace("\\", "/").removeprefix("./")):
            if spelling in self._names:
                return Match(name := self._names[spelling], _parts(name)[:-1], (), "relative")
        style = "address" if is_address(written) else "absolute" if PureWindowsPath(written).root else "relative"
        for spelling in dict.fromkeys([written, path_in(written)]):
            if match := self._nearest(written, _parts(spelling), self._endings, style):
                return match
        return self._nearest(written, _parts(spelling), self._uploaded, style) if style == "address" else None

    def _nearest(self, written: str, parts: Parts, endings: "_Endings", style: str) -> Match | None:
        """The image whose path shares the most trailing folders with the written name."""
        for start in range(max(len(parts) - endings.depth, 0), len(parts)):
            if not (names := endings.find(parts[start:], whole=start > 0)):
                continue
            if len(names) > 1:
                raise FewcapError(f"{written!r} could be any of {some(names)}; give its whole path and suffix")
            surplus = parts[:start]
            places = [surplus[n:] for n in range(max(start - endings.depth, 0), start)]
            if any(place in endings.folders for place in [*places, surplus[: int(style == "relative")]]):
                return None  # it names one of the collection's folders, and the image is not there
            return Match(names[0], parts[:-1], surplus, style)
        return None

    @cached_property
    def _endings(self) -> "_Endings":
        return _Endings((name, name) for name in dict.fromkeys(self._names.values()))

    @cached_property
    def _uploaded(self) -> "_Endings":
        return _Endings((as_uploaded(name), name) for name in dict.fromkeys(self._names.values()))


class _Endings:
    """An index of names by the last parts of their paths."""

    def __init__(self, spellings: Iterable[tuple[str, str]]) -> None:
        self._names: dict[tuple[bool, bool, Parts], list[str]] = defaultdict(list)
        self.folders: set[Parts] = set()
        self.depth = 0
        for spelling, name in spellings:
            *folders, stem = parts = _parts(spelling)
            self.depth, leaves = max(self.depth, len(parts)), [(False, stem)]
            if is_image_name(stem):
                leaves.append((False, stem := stem.rpartition(".")[0]))
            if numbered := _NUMBERED.fullmatch(stem):
                leaves.append((True, numbered[1]))
            self.folders.update(parts[:end] for end in range(1, len(parts)))
            for start in range(len(parts)):
                for by_number, leaf in leaves:
                    self._names[by_number, start == 0, (*folders[start:], leaf)].append(name)

    def find(self, parts: Parts, whole: bool) -> list[str]:
        """The names that equal this path or, unless `whole` is set, that end with it."""
        extents = [True] if whole else [True, False]
        keys = [(by_number, is_all, parts) for by_number in (False, True) for is_all in extents]
        return next((self._names[key] for key in keys if key in self._names), [])


def folded(name: str) -> str:
    """A name normalised for comparison as on Windows and macOS."""
    return unicodedata.normalize("NFC", name).casefold()


def _parts(name: str) -> Parts:
    parts = (part.strip() for part in folded(name).replace("\\", "/").split("/"))
    return tuple(part for part in parts if part not in ("", ".", "..")) or ("",)


def _end_alike(first: Parts, second: Parts) -> bool:
    return all(a == b for a, b in zip(reversed(first), reversed(second), strict=False))
