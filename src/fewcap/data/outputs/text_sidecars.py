"""A .txt file for each image."""

from collections.abc import Mapping
from pathlib import Path

from fewcap.data.authors import Author, Credited, may_replace
from fewcap.data.formats.sidecars import Authorship, is_sidecar_name, read_sidecars
from fewcap.data.outputs.places import sidecar_places
from fewcap.storage import rewrite


class TextSidecars:
    """A view of the folder as it is when this is made."""

    def __init__(self, folder: Path, images: Mapping[str, Path]) -> None:
        self._places, self._authorship = sidecar_places(folder, images, ".txt", is_sidecar_name), Authorship()
        present = {path for place in self._places.values() for path in place.present}
        self._lines = read_sidecars(sorted(filter(Path.is_file, present)), folder, "latin-1")  # ours are all UTF-8

    def is_free(self, name: str, author: Author) -> bool:
        """Whether the image's sidecars hold only what fewcap wrote, and what this author may replace."""
        if name not in self._places or any(path not in self._lines for path in self._places[name].present):
            return False
        lines = ((path, line) for path in self._places[name].present for line in self._lines[path])
        return all((old := self._authorship.author_of(*line)) and may_replace(author, old) for line in lines)

    def write(self, captions: Mapping[str, Credited]) -> list[str]:
        """Give the names of the images whose sidecars were left as they are."""
        free = {name: caption for name, caption in captions.items() if self.is_free(name, caption.author)}
        lines = {self._places[name].target: (list(map(_line, c.texts)), c.author) for name, c in free.items()}
        self._authorship.claim(lines, self._lines)
        for path, (texts, _) in lines.items():
            rewrite(path, "".join(f"{text}\n" for text in texts).encode())
        return [name for name in captions if name in self._places and name not in free]


def _line(caption: str) -> str:
    """Each line of a sidecar is a caption of its own."""
    return " ".join(caption.strip().splitlines()).encode(errors="backslashreplace").decode()
