"""Files in an image folder that hold captions which were not read."""

import re
from collections.abc import Set
from contextlib import suppress
from pathlib import Path
from posixpath import basename, dirname

from fewcap.data.authorship.authors import Author
from fewcap.data.authorship.edits import NAME as EDITS_NAME
from fewcap.data.checks.problems import Kind, Problem
from fewcap.data.collection.folders import SUFFIXES, Listing
from fewcap.data.collection.names import NameIndex
from fewcap.data.formats.entries import CaptionFile, Entry
from fewcap.data.formats.file import READERS, read_file
from fewcap.data.formats.folder import read_folder
from fewcap.data.formats.sidecars import KnownLines
from fewcap.data.formats.tables.columns import USUAL, Columns
from fewcap.data.formats.text import silenced
from fewcap.runtime.errors import FewcapError

PACKED = (".xlsx", ".xlsm", ".parquet", ".xls", ".ods", ".numbers", ".tar")  # formats whose bytes cannot be searched
MOST_TRIED, MOST_BYTES = 50, 20_000_000  # files, and the size of each
_AN_IMAGE = re.compile("|".join(map(re.escape, SUFFIXES)).encode(), re.IGNORECASE)


def unread_files(
    listing: Listing, listed: CaptionFile, known: Set[str], edits: Path | None, lines: KnownLines
) -> list[Problem]:
    """Report files that have, or may have, a person's caption that is not among the `known` ones."""

    def is_new(entry: Entry) -> bool:
        return entry.author == Author.WRITTEN and not known >= set(entry.captions)

    done, problems = set(listed.sources), []
    given = {path.resolve() for path in (listed.path, edits or listing.folder / EDITS_NAME)}
    runs = {dirname(name) for name in listing.files if basename(name) == "run.json"}
    with silenced():
        if listed.path.resolve() != listing.folder.resolve():
            with suppress(FewcapError):
                own = read_folder(listing, Columns(encoding=listed.columns.encoding), unopened=None, known=lines)
                files = dict.fromkeys(entry.file for entry in own.entries if is_new(entry))
                done = {entry.file for entry in own.entries}
                reason = "it has captions, but only --captions is read"
                problems += [
                    Problem(Kind.UNREAD, f, reason) for f in files if (listing.folder / f).resolve() not in given
                ]
        names = [name for name in listing.files if name.lower().endswith((*READERS, *PACKED))]
        names = [name for name in names if name not in done and dirname(name) not in runs]
        index = NameIndex(listing.every_image())
        for name in sorted(names, key=lambda name: (name.count("/"), name.endswith(".json")))[:MOST_TRIED]:
            path = listing.folder / name
            entries = _entries(path, index) if path.is_file() and path.resolve() not in given else []
            if entries is None or any(map(is_new, entries)):
                flag = "--edits" if name.endswith(EDITS_NAME) else "--captions"
                problems.append(Problem(Kind.UNREAD, name, f"it may hold captions; to read it, give it with {flag}"))
    return problems


def _entries(path: Path, index: NameIndex) -> list[Entry] | None:
    """The file's entries for the collection's images. None if the file is unreadable but may have some."""
    found = CaptionFile(path, USUAL, index)
    with suppress(FewcapError, OSError):
        if path.stat().st_size <= MOST_BYTES:
            read_file(found)
            return [entry for entry in found.entries if index.find(entry.image)]
    with suppress(OSError), path.open("rb") as file:
        if not (path.suffix.lower() in PACKED or _AN_IMAGE.search(file.read(1 << 20).replace(b"\0", b""))):
            return []
    return None
