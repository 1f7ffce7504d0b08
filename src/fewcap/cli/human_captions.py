"""People's captions for the images that `fewcap caption --edits` is given."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from fewcap.data.authorship.authors import AttributedCaption
from fewcap.data.authorship.edits import EditsFile, read_edits
from fewcap.data.collection.source import Source
from fewcap.data.formats.columns import Columns
from fewcap.data.outputs.catalogue import Catalogue
from fewcap.runs.draft_store import source_of
from fewcap.runtime.errors import FewcapError


def human_captions(
    model: Path, folders: list[Path], images: Mapping[str, Path], captions: Path | None, columns: Columns, edits: Path
) -> dict[str, AttributedCaption]:
    """From the edits, and from the caption file: that which is given, or the run's, or else the folders' own.

    `folders` has those that the images are in.
    """
    if not edits.is_file():
        raise FewcapError(f"{edits}: no such file")
    if read_edits(edits) and not any(
        EditsFile(edits, folder).read().keys() & _names(folder, images) for folder in folders
    ):
        raise FewcapError(f"{edits}: names none of these images; give the folder that was reviewed")
    trained = source_of(model)
    found: dict[Path, AttributedCaption] = {}
    for source in dict.fromkeys(_source(folder, trained, captions, columns, edits) for folder in folders):
        catalogue, root = Catalogue(source), source.folder.resolve()
        found |= {root / name: caption for name, caption in catalogue.captions.items()}
    places = {name: _place(path, folders) for name, path in images.items()}
    return {name: found[place] for name, place in places.items() if place in found}


def _source(folder: Path, trained: Source | None, captions: Path | None, columns: Columns, edits: Path) -> Source:
    if not captions and trained and folder.resolve().is_relative_to(trained.folder.resolve()):
        return replace(trained, edits=edits)
    return Source(folder, captions, columns, edits)


def _place(image: Path, folders: list[Path]) -> Path:
    """Links below the folder are not followed, since a collection's names do not follow them."""
    folder = next(folder for folder in folders if image.is_relative_to(folder))
    return folder.resolve() / image.relative_to(folder)


def _names(folder: Path, images: Mapping[str, Path]) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in images.values() if path.is_relative_to(folder)}
