"""A text file beside each image, with one caption or a caption on each line."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from fewcap.data.authorship.authors import Author
from fewcap.data.collection.names import folded
from fewcap.data.formats.sidecar_layout import lines_of, tidied
from fewcap.data.formats.text import decode, encoding_of, is_utf8, read_bytes
from fewcap.runtime.errors import naming
from fewcap.runtime.storage import parse_versioned, write_json

# Kept in each folder that fewcap writes sidecars to. It tells a person's captions from the model's.
RECORD, FORMAT_VERSION = ".fewcap-sidecars.json", 1
SECTIONS = {Author.MODEL: "captions", Author.ACCEPTED: "accepted", Author.WRITTEN: "written"}
BYTE_ORDER_MARKS = (b"\xff\xfe", b"\xfe\xff")

KnownLines = Callable[[str, str], Author | None]  # from an image's name and a line, to the line's author


def is_sidecar_name(name: str) -> bool:
    return name.lower().endswith((".txt", ".caption"))


def pair_sidecars(sidecars: Iterable[str], images: Iterable[str]) -> dict[str, list[str]]:
    """The images that each sidecar describes: "a.txt" and "a.jpg.txt" both describe "a.jpg"."""
    if not (stems := {name: name.rpartition(".")[0] for name in sidecars}):
        return {}
    exact, alike = defaultdict(list), defaultdict(list)
    for image in images:
        for key in (image, image.rpartition(".")[0]):
            exact[key].append(image)
            alike[folded(key)].append(image)
    return {name: exact.get(stem) or alike.get(folded(stem), []) for name, stem in stems.items()}


def read_sidecars(paths: Iterable[Path], place: Path, encoding: str | None = None) -> dict[Path, str]:
    """Each file's text, `tidied`."""
    contents = {}
    for path in paths:
        with naming(path):
            contents[path] = read_bytes(path)
    return {path: tidied(text) for path, text in decode_all(contents, place, encoding).items()}


def decode_all(contents: Mapping[Path, bytes], place: Path, encoding: str | None) -> dict[Path, str]:
    """Decode files. One caption is too short to detect an encoding from, so all non-Unicode files share one guess."""
    known = {path: "utf-8" for path, data in contents.items() if is_utf8(data)}
    known |= {path: "utf-16" for path, data in contents.items() if data.startswith(BYTE_ORDER_MARKS)}
    if (others := [path for path in contents if path not in known]) and not encoding:
        where = others[0] if len(others) == 1 else f"{len(others)} caption files in {place}"
        encoding = encoding_of(b"\n".join(contents[path] for path in others), where)
    texts = {}
    for path, data in contents.items():
        with naming(path):
            texts[path] = decode(data, known.get(path) or str(encoding))
    return texts


class Authorship:
    """The record of which captions fewcap wrote in sidecars, and their authors. `known` has any that it lacks."""

    def __init__(self, known: KnownLines | None) -> None:
        self._known = known
        self._folders: dict[Path, dict[Author, dict[str, list[str]]]] = {}

    def texts(self, path: Path) -> dict[str, Author]:
        """What fewcap wrote in this file."""
        return {text: by for by, files in self._record(path.parent).items() for text in files.get(path.name, [])}

    def captions(self, path: Path, image: str, content: str, is_whole: bool) -> list[tuple[str, Author | None]]:
        """The file's captions, each with its author if fewcap wrote it. Those are read as they were written."""
        ours = self.texts(path)

        def author_of(text: str) -> Author | None:
            return ours.get(text) or (self._known(image, text) if self._known else None)

        lines = [(line, author_of(line)) for line in lines_of(content)]
        if len(lines) > 1 and (author := author_of(content)):
            return [(content, author)]
        is_whole = (is_whole and len(ours) < 2) or any("\n" in text for text in ours)
        return [(content, None)] if is_whole and lines and not any(author for _, author in lines) else lines

    def claim(self, lines: Mapping[Path, tuple[Sequence[str], Author]], present: Mapping[Path, str]) -> None:
        """Record lines that are about to be written. Present lines stay recorded, in case the writing stops."""
        for path, (new, by) in lines.items():
            held = [content := present.get(path, ""), *lines_of(content)]
            for author, files in self._record(path.parent).items():
                kept = [line for line in files.pop(path.name, []) if line in held and line not in new]
                if kept := kept + list(new) * (author == by):
                    files[path.name] = kept
        for folder in {path.parent for path in lines}:
            folder.mkdir(parents=True, exist_ok=True)
            sections = {SECTIONS[author]: files for author, files in self._record(folder).items()}
            write_json(folder / RECORD, {"format_version": FORMAT_VERSION, **sections})

    def _record(self, folder: Path) -> dict[Author, dict[str, list[str]]]:
        if folder not in self._folders:
            path = folder / RECORD
            saved = parse_versioned(path.read_bytes(), path, FORMAT_VERSION) if path.exists() else {}
            self._folders[folder] = {author: saved.get(key, {}) for author, key in SECTIONS.items()}
        return self._folders[folder]
