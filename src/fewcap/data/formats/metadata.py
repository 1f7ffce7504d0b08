"""Hugging Face's image folders, where a metadata file names the images in and below its own folder."""

from bisect import bisect_left
from dataclasses import replace
from posixpath import basename, dirname

from fewcap.data.checks.problems import Kind, Problem
from fewcap.data.collection.folders import Listing
from fewcap.data.collection.names import NameIndex
from fewcap.data.formats.entries import CaptionFile
from fewcap.data.formats.file import read_file
from fewcap.data.formats.tables.choice import NoColumns
from fewcap.runtime.errors import FewcapError, naming

METADATA = ("metadata.jsonl", "metadata.csv", "metadata.parquet")
SIDECARS = (".txt", ".caption", ".json", ".xmp")
PERHAPS = "metadata.json"  # many programs use this name for other things


def read_metadata(listing: Listing, images: list[str], found: CaptionFile) -> None:
    """Add the captions in the folder's metadata files to `found`. `images` must be sorted."""
    files: dict[str, str] = {}
    for name in listing.files:
        if basename(name).lower() in METADATA and files.setdefault(dirname(name), name) != name:
            both = f"{files[dirname(name)]} and {name}"
            raise FewcapError(f"{listing.folder}: holds both {both}; choose one with --captions")
    files = {dirname(name): name for name in listing.files if basename(name).lower() == PERHAPS} | files
    has_sidecars = any(name.lower().endswith(SIDECARS) and not is_metadata(name) for name in listing.files)
    for folder, name in files.items():
        prefix, is_sure = folder and folder + "/", basename(name).lower() in METADATA
        below = images[bisect_left(images, prefix) : bisect_left(images, folder + "0")] if folder else images
        index = NameIndex(image.removeprefix(prefix) for image in below)
        part = CaptionFile(listing.folder / name, found.columns, index)
        try:
            with naming(part.path):
                try:
                    read_file(part, titles=not has_sidecars)
                except NoColumns as error:  # it may hold labels, and leave the captions to sidecars
                    part.note(Kind.UNREAD, str(error))
                within = index.find_all((entry.image for entry in part.entries), listing.folder / folder)
        except FewcapError:
            if is_sure:
                raise
            continue
        if not (is_sure or within):
            continue
        for entry in part.entries:
            image = prefix + within.get(entry.image, entry.image)
            if images and entry.image not in within:
                found.problems.append(Problem(Kind.NO_IMAGE, image, f"{name} names it, but there is no such image"))
            else:
                found.entries.append(replace(entry, image=image, file=name))
        found.problems += part.problems
        found.tables += part.tables
        found.sources.add(name)


def is_metadata(name: str) -> bool:
    return basename(name).lower() in (*METADATA, PERHAPS)
