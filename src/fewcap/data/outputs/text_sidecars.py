"""A .txt file for each image."""

from collections.abc import Container, Mapping
from pathlib import Path

from fewcap.data.authorship.authors import AttributedCaption, Author, Replaces
from fewcap.data.formats.sidecar_layout import is_one_caption, tidied
from fewcap.data.formats.sidecars import Authorship, KnownLines, is_sidecar_name, read_sidecars
from fewcap.data.outputs.places import sidecar_places
from fewcap.runtime.storage import rewrite


class TextSidecars:
    """The sidecars in a folder, as they were when this object was created."""

    def __init__(self, folder: Path, images: Mapping[str, Path], replaces: Replaces, known: KnownLines) -> None:
        self._places, self._authorship = sidecar_places(folder, images, ".txt", is_sidecar_name), Authorship(known)
        present = {path for place in self._places.values() for path in place.present}
        self._texts = read_sidecars(sorted(filter(Path.is_file, present)), folder, "latin-1")  # ours are all UTF-8
        self._replaces = replaces

    def is_free(self, name: str) -> bool:
        """Whether the image's sidecars hold only what fewcap wrote and may replace."""
        if name not in self._places or any(path not in self._texts for path in self._places[name].present):
            return False
        return all(author and self._replaces(name, line, author) for _, line, author in self._present(name))

    def author_of(self, name: str) -> Author | None:
        """Whose caption the image's sidecars held."""
        found = {author or Author.WRITTEN for _, _, author in self._present(name)}
        return next((author for author in Author if author in found), None)

    def write(self, captions: Mapping[str, AttributedCaption]) -> dict[str, tuple[list[str], Author]]:
        """Write each sidecar that may be replaced, and return the lines written for each image."""
        lines = {name: (_as_written(c.texts), c.author) for name, c in captions.items() if self.is_free(name)}
        self._authorship.claim({self._places[name].target: new for name, new in lines.items()}, self._texts)
        for name, (texts, _) in lines.items():
            rewrite(self._places[name].target, "".join(f"{text}\n" for text in texts).encode())
        return lines

    def remove_outdated(
        self, captions: Mapping[str, AttributedCaption], written: Container[str], is_withdrawn: Replaces
    ) -> None:
        """Take fewcap's unwanted lines out of the files that `write` did not replace. A person's lines stay.

        Where an image has a caption, a person may have chosen to keep the line, so it goes only if it `is_withdrawn`.
        """
        for name, place in self._places.items():
            wanted = _spellings(captions[name].texts) if name in captions else set()
            goes, found = is_withdrawn if name in captions else self._replaces, self._present(name)
            for path in set(place.present) - ({place.target} if name in written else set()):
                ours = ((line, author) for at, line, author in found if at == path and author and line not in wanted)
                if gone := [line for line, author in ours if goes(name, line, author)]:
                    self._remove(path, gone)

    def _remove(self, path: Path, gone: list[str]) -> None:
        kept = [line for line in self._texts[path].split("\n") if line not in gone and self._texts[path] not in gone]
        self._texts[path] = tidied("\n".join(kept))
        if self._texts[path]:
            rewrite(path, f"{self._texts[path]}\n".encode())
        else:
            path.unlink()

    def _present(self, name: str) -> list[tuple[Path, str, Author | None]]:
        """Each line of the image's sidecars, with its author if fewcap wrote it."""
        paths = self._places[name].present if name in self._places else ()
        found = {path: self._authorship.captions(path, name, self._texts.get(path, ""), False) for path in paths}
        return [(path, text, author) for path, captions in found.items() for text, author in captions]


def _as_written(captions: list[str]) -> list[str]:
    """Each caption goes on one line, but for a lone one of paragraphs or tags, which is read back whole."""
    whole = tidied("\n".join(captions[0].splitlines())) if len(captions) == 1 else ""
    texts = [whole] if "\n" in whole and is_one_caption(whole) else map(_line, captions)
    return [text.encode(errors="backslashreplace").decode() for text in texts]


def _spellings(captions: list[str]) -> set[str]:
    return {*_as_written(captions), *map(_line, captions)}


def _line(caption: str) -> str:
    return " ".join(caption.strip().splitlines())
