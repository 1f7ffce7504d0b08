"""Matching the names that a file gives to images with the names that they have."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from fewcap.data.images import SUFFIXES
from fewcap.errors import FewcapError
from fewcap.progress import some


class NameIndex:
    """Finds an image by its name, despite Windows separators, letter case, or folders or a suffix left off."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self._by_leaf: dict[str, list[tuple[list[str], str]]] = defaultdict(list)
        for name in sorted(self._names):
            *folders, leaf = _parts(name)
            self._by_leaf[leaf].append((folders, name))
            stem, dot, suffix = leaf.rpartition(".")
            if dot + suffix in SUFFIXES:
                self._by_leaf[stem].append((folders, name))

    def find(self, written: str) -> str | None:
        """The one name that `written` can mean, or None. Several are an error."""
        if (slashed := written.replace("\\", "/")) in self._names or written in self._names:
            return written if written in self._names else slashed
        *folders, leaf = _parts(written)
        matches = defaultdict(list)
        for theirs, name in self._by_leaf.get(leaf, []):
            shared = min(len(folders), len(theirs))
            if folders[len(folders) - shared :] == theirs[len(theirs) - shared :]:
                matches[shared, shared == len(theirs)].append(name)
        best = matches[max(matches)] if matches else [None]
        if len(best) > 1:
            raise FewcapError(f"{written!r} could be any of {some(best)}; give its whole path and suffix")
        return best[0]


def _parts(name: str) -> list[str]:
    folded = unicodedata.normalize("NFC", name).casefold().replace("\\", "/")
    return [part for part in folded.split("/") if part not in ("", ".")] or [""]
