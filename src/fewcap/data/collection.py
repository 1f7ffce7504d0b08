"""A folder of images, joined with its captions."""

from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path

from fewcap.data.authors import Author
from fewcap.data.copies import find_copies
from fewcap.data.doubts import sameness
from fewcap.data.edits import Edit, EditsFile
from fewcap.data.folders import Listing, list_folder
from fewcap.data.formats import read_captions
from fewcap.data.formats.columns import USUAL, Columns
from fewcap.data.formats.entries import CaptionFile
from fewcap.data.formats.folder import read_folder
from fewcap.data.formats.metadata import is_metadata
from fewcap.data.items import Item, has_words, join_entries
from fewcap.data.names import NameIndex
from fewcap.data.problems import Kind, Problem, warn_of
from fewcap.data.survey import look_at
from fewcap.data.unread import unread_files
from fewcap.errors import FewcapError, naming
from fewcap.progress import log, some

__all__ = [
    "Collection",
    "Item",
    "Listed",
    "has_words",
    "is_same",
    "list_collection",
    "load_collection",
    "read_collection",
    "usable",
]


@dataclass(frozen=True)
class Collection:
    items: list[Item]  # in order of name
    problems: list[Problem]


@dataclass(frozen=True)
class Listed(Collection):
    """Before any image is decoded."""

    listing: Listing
    captions: CaptionFile


def load_collection(folder: Path, caption_file: Path | None = None, columns: Columns = USUAL) -> list[Item]:
    return usable(read_collection(folder, caption_file, columns), folder, caption_file).items


def usable(found: Collection, folder: Path, caption_file: Path | None) -> Collection:
    """A run needs at least one described image. Problems become warnings."""
    if not any(item.captions for item in found.items):
        causes = some([f"{problem.path} ({problem.reason})" for problem in found.problems])
        if caption_file and caption_file != folder:
            cause = causes or "each needs an image's name and a caption that a person wrote"
            raise FewcapError(f"{caption_file}: no usable row; {cause}")
        advice = "give --captions FILE, put a .txt file beside each described image, or use `fewcap review`"
        raise FewcapError(f"{folder}: no image has a caption; {advice}" + (f". Skipped: {causes}" if causes else ""))
    warn_of(found.problems)
    return found


def read_collection(
    folder: Path, caption_file: Path | None = None, columns: Columns = USUAL, edits: Path | None = None
) -> Collection:
    """`list_collection`, after a look at every image. Accepted drafts stay out of the splits that judge."""
    listed = list_collection(folder, caption_file, columns, edits)
    thumbnails, broken = look_at({item.name: folder / item.name for item in listed.items}, columns.bands)
    sound, copies = [item for item in listed.items if item.name in thumbnails], find_copies(thumbnails)
    known = {caption for item in listed.items for caption in item.captions}
    for item in sound:
        item.copy_of = copies.get(item.name)
        if item.accepted and item.split != "train":
            item.captions, item.accepted = [], False
    problems = [*broken, *listed.problems, *unread_files(listed.listing, listed.captions, known, edits)]
    problems += sameness([item.captions for item in sound if item.captions], str(listed.captions.path))
    problems += [Problem(Kind.COPY, name, f"a copy of {original}") for name, original in copies.items()]
    return Collection(sound, problems)


def list_collection(
    folder: Path,
    caption_file: Path | None,
    columns: Columns,
    edits: Path | None = None,
    unopened: Container[str] = (),
    edited: bool = True,
) -> Listed:
    """With what `fewcap review` has saved in `edits`. With no caption file, the captions are the folder's own.

    The images in `unopened` are known to have no description in their metadata. Unless `edited`, the items have
    only the captions that the edits would be applied to.
    """
    listing = list_folder(folder, columns.exclude)
    source = (
        folder if not caption_file or is_same(caption_file, edits) or is_same(caption_file, folder) else caption_file
    )
    names, every = listing.images(), listing.every_image()
    if source == folder:
        listed = read_folder(listing, columns, unopened=unopened)
    else:
        listed = read_captions(source, columns, NameIndex(every))
    saved = EditsFile(edits, folder).read() if edits else {}
    _drop_outdated_copies(listed, saved)
    with naming(source):
        items, problems = join_entries(listed, every, folder)
    if listed.complete and (left := sum(name not in items for name in names)):
        log.info("%d images that %s does not list are left out", left, source)
    _warn_of_drafts(listed)
    found = {name: items.get(name) or Item(name) for name in names if name in items or not listed.complete}
    if edits and saved and edited:
        excluded = set(listing.excluded)
        problems += _add_edits(found, {name: edit for name, edit in saved.items() if name not in excluded}, edits)
    return Listed(
        list(found.values()), [*listing.problems, *dict.fromkeys(listed.problems + problems)], listing, listed
    )


def is_same(first: Path | None, second: Path | None) -> bool:
    return bool(first and second and first.exists() and first.resolve() == second.resolve())


def _warn_of_drafts(listed: CaptionFile) -> None:
    if drafts := [entry for entry in listed.entries if entry.captions and entry.author == Author.MODEL]:
        in_rows = not drafts[0].file or is_metadata(drafts[0].file)
        advice = 'set its source to "written", or with no source its confidence to 1' if in_rows else "correct it"
        count = len({entry.image for entry in drafts})
        log.warning("%s: fewcap's own captions of %d images are left out. To keep one, %s", listed.path, count, advice)


def _drop_outdated_copies(listed: CaptionFile, edits: dict[str, Edit]) -> None:
    """What an export wrote for a person counts once, and only where no other file has that person's caption."""
    corrected = {(name, old) for name, edit in edits.items() for old, _ in edit.corrects}
    described = {name for name, edit in edits.items() if not edit.accepted}
    described -= {e.image for e in listed.entries if corrected and any((e.image, c) in corrected for c in e.captions)}
    described |= {e.image for e in listed.entries if e.captions and e.author == Author.WRITTEN and not e.is_copy}
    for number, entry in enumerate(listed.entries):
        if entry.is_copy and entry.author == Author.WRITTEN:
            listed.entries[number] = replace(entry, captions=[]) if entry.image in described else entry
            described.add(entry.image)


def _add_edits(items: dict[str, Item], edits: dict[str, Edit], file: Path) -> list[Problem]:
    accepted, problems = sum(edit.accepted for edit in edits.values()), []
    log.info("%s adds %d written captions and %d accepted drafts", file, len(edits) - accepted, accepted)
    for name, edit in edits.items():
        if not (item := items.get(name)):
            problems.append(Problem(Kind.NO_IMAGE, name, f"{file.name} names it, but there is no such image"))
            continue
        if edit.corrects:
            item.correct(dict(edit.corrects))
        for caption in edit.added:
            if not has_words(caption):
                problems.append(Problem(Kind.NO_WORDS, name, f"the caption {caption!r} has no word"))
            elif item.accepted or caption not in item.captions:
                item.add(caption, edit.accepted)
    return problems
