"""Reading caption files, with one module for each format."""

from pathlib import Path

from fewcap.data.collection.folders import list_folder
from fewcap.data.collection.names import NameIndex
from fewcap.data.formats.entries import CaptionFile
from fewcap.data.formats.file import read_file
from fewcap.data.formats.folder import read_folder
from fewcap.data.formats.sidecars import KnownLines
from fewcap.data.formats.tables.columns import USUAL, Columns
from fewcap.runtime.errors import naming


def read_captions(
    path: Path, columns: Columns = USUAL, index: NameIndex | None = None, known: KnownLines | None = None
) -> CaptionFile:
    """Read a caption file, or a folder's captions, whoever wrote them. `index` has the images, if they are known."""
    if path.is_dir():
        return read_folder(list_folder(path), columns, beside_images=False, known=known)
    found = CaptionFile(path, columns, index)
    with naming(path):
        read_file(found)
    return found
