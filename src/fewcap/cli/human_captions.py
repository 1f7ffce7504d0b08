"""People's captions for the images that `fewcap caption` is given."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from fewcap.data.authorship.authors import AttributedCaption
from fewcap.data.authorship.edits import EditsFile, edits_file, read_edits
from fewcap.data.collection.source import Source
from fewcap.data.formats import read_captions
from fewcap.data.formats.tables.columns import Columns, plain
from fewcap.data.outputs.catalogue import Catalogue
from fewcap.runs.stored.draft_store import source_of
from fewcap.runtime.errors import FewcapError


def human_captions(
    model: Path,
    folders: list[Path],
    images: Mapping[str, Path],
    captions: Path | None,
    columns: Columns,
    edits: Path | None,
    fields: Sequence[str] = (),
) -> dict[tuple[str, str], AttributedCaption]:
    """By image and any field. They are from the edits, and from the caption file: that which is given, or the run's,
    or else the folders' own. `folders` has those that the images are in.
    """
    if edits and not edits.is_file():
        raise FewcapError(f"{edits}: no such file")
    if (
        edits
        and read_edits(edits)
        and not any(EditsFile(edits, folder).read().keys() & _names(folder, images) for folder in folders)
    ):
        raise FewcapError(f"{edits}: names none of these images; give the folder that was reviewed")
    if not (edits or (fields and captions)):
        return {}
    if fields and captions and (tables := read_captions(captions, replace(columns, with_captions=False)).tables):
        fields = [field for field in fields if any(plain(field) in map(plain, table.names) for table in tables)]
    else:
        fields = fields or [""]
    trained, found = source_of(model), dict[tuple[Path, str], AttributedCaption]()
    sources = (_source(folder, trained, captions, columns, edits_file(folder, edits)) for folder in folders)
    for source, field in product(dict.fromkeys(sources), fields):
        catalogue, root = Catalogue(source.for_field(field) if field else source), source.folder.resolve()
        found |= {(root / name, field): caption for name, caption in catalogue.captions.items()}
    places = ((name, _place(path, folders)) for name, path in images.items())
    return {
        (name, field): found[place, field]
        for (name, place), field in product(places, fields)
        if (place, field) in found
    }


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
