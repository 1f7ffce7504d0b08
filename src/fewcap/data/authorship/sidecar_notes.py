"""This user's note of every text sidecar that fewcap has written a model's words into.

A text file has no room for a mark. With this note, a draft is still known when it is copied with its image to a new
folder. It holds only digests: of the image's name and size, and the text.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from platformdirs import user_data_path

from fewcap.data.authorship.authors import Author

SIZE = 8  # bytes in a digest
AUTHORS = Author.ACCEPTED, Author.MODEL


class SidecarNotes:
    def __init__(self) -> None:
        self._path = user_data_path("fewcap") / "sidecars-v1"

    def author_of(self, image: Path, text: str) -> Author | None:
        if not self._known:
            return None
        return next((author for author in AUTHORS if _digest(image, text, author) in self._known), None)

    def add(self, written: Iterable[tuple[Path, str, Author]]) -> None:
        if new := {_digest(*one) for one in written if one[2] in AUTHORS and one[0].exists()} - self._known:
            self._known.update(new)
            with suppress(OSError):  # a user with no home still has the folder's own marks
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with self._path.open("ab") as file:
                    file.write(bytes(-file.tell() % SIZE) + b"".join(new))

    @cached_property
    def _known(self) -> set[bytes]:
        data = self._path.read_bytes() if self._path.exists() else b""
        return {data[start : start + SIZE] for start in range(0, len(data), SIZE)}


def _digest(image: Path, text: str, author: Author) -> bytes:
    size = image.stat().st_size if image.exists() else None
    return hashlib.sha256(ascii((image.name, size, text, author.value)).encode()).digest()[:SIZE]
