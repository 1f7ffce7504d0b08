"""Reading a collection: a folder of images, joined with its captions."""

from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from fewcap.data.authorship.authors import IMAGE, Author
from fewcap.data.authorship.changes import Changes
from fewcap.data.authorship.edits import Edit, edits_file
from fewcap.data.authorship.present import present_caption
from fewcap.data.authorship.record import Record
from fewcap.data.checks.duplicate_captions import duplicate_problems
from fewcap.data.checks.masks import mask_problems
from fewcap.data.checks.problems import Kind, Problem, warn_of
from fewcap.data.checks.unread import unread_files
from fewcap.data.collection.folders import Listing, list_folder
from fewcap.data.collection.items import Item, has_words, images_of, join_entries
from fewcap.data.collection.names import NameIndex
from fewcap.data.formats import read_captions
from fewcap.data.formats.entries import CaptionFile, Entry, context_of
from fewcap.data.formats.folder import read_folder
from fewcap.data.formats.photos.fields import ANY_DESCRIPTION, export_field, photo_field
from fewcap.data.formats.photos.reading import SIDECAR, Photos
from fewcap.data.formats.sidecar_layout import lines_of
from fewcap.data.formats.sidecars import is_sidecar_name
from fewcap.data.formats.tables.columns import USUAL, Columns
from fewcap.data.formats.text import silenced
from fewcap.data.images.copies import find_copies
from fewcap.data.images.validation import look_at
from fewcap.runtime.errors import FewcapError, naming
from fewcap.runtime.progress import counted, log, some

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
    """A collection as its files list it, before any image is decoded."""

    listing: Listing
    captions: CaptionFile  # with each entry's true author
    images: dict[str, str]  # the image that each name in the caption file means
    changes: Changes
    unedited: dict[str, Item]  # the edited images, as the user's files have them


def load_collection(folder: Path, caption_file: Path | None = None, columns: Columns = USUAL) -> list[Item]:
    return usable(read_collection(folder, caption_file, columns), folder, caption_file).items


def usable(found: Collection, folder: Path, caption_file: Path | None) -> Collection:
    """Refuse a collection that has no described image, and log its problems as warnings."""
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
    folder: Path,
    caption_file: Path | None = None,
    columns: Columns = USUAL,
    edits: Path | None = None,
    keep: bool = False,
) -> Collection:
    """List a collection and check every image. Accepted drafts are dropped from the validation and test splits.

    With `keep`, changes that people have made in their files are saved to the collection's record.
    """
    listed = list_collection(folder, caption_file, columns, edits)
    if keep:
        listed.changes.keep()
    thumbnails, broken = look_at({item.name: folder / item.name for item in listed.items}, columns.bands)
    sound, copies = [item for item in listed.items if item.name in thumbnails], find_copies(thumbnails)
    known = {caption for item in listed.items for caption in item.captions}
    for item in sound:
        item.copy_of = copies.get(item.name)
        if item.accepted and item.split != "train":
            item.captions, item.accepted = [], False
    unread = unread_files(listed.listing, listed.captions, known, edits, listed.changes.record.sidecar_author)
    problems = [*broken, *listed.problems, *unread]
    has_sidecars = any(len(entry.captions) > 1 and is_sidecar_name(entry.file) for entry in listed.captions.entries)
    problems += duplicate_problems([i.captions for i in sound if i.captions], str(listed.captions.path), has_sidecars)
    problems += mask_problems([item.name for item in sound if not item.captions], thumbnails)
    problems += [Problem(Kind.COPY, name, f"a copy of {original}") for name, original in copies.items()]
    return Collection(sound, problems)


def list_collection(
    folder: Path,
    caption_file: Path | None,
    columns: Columns,
    edits: Path | None = None,
    unopened: Container[str] = (),
    record: Record | None = None,
) -> Listed:
    """List the images and their captions, with the review page's `edits`. The caption file defaults to the folder.

    The images in `unopened` are known to have no description in their metadata.
    `record` is the collection's, if it is open already.
    """
    listing = list_folder(folder, columns.exclude)
    source = (
        folder if not caption_file or is_same(caption_file, edits) or is_same(caption_file, folder) else caption_file
    )
    names, every = listing.images(), listing.every_image()
    changes = Changes(record or Record(edits_file(folder, edits), folder), with_edits=bool(edits))
    if source == folder:
        listed = read_folder(listing, columns, unopened=unopened, known=changes.record.sidecar_author)
    else:
        listed = _read_with_photos_fields(source, columns, NameIndex(every), changes.record)
    with naming(source):
        images = images_of(listed, every, folder)
    changes.read_audits()
    _keep_known_lines_apart(listed, images, changes, is_export=source != folder)
    if source != folder and changes.record.beside:
        changes.read_captions(_exported_beside(listing, columns, changes.record, unopened), {n: n for n in every})
    changes.read_captions(listed, images, is_image_folder=source == folder)
    _drop_outdated_copies(listed, changes.edits)
    with naming(source):
        items, problems = join_entries(listed, every, folder, images)
    if listed.complete and (left := sum(name not in items for name in names)):
        log.info("Left out %s that %s does not list", counted(left, "image"), source)
    _warn_of_drafts(listed, changes.unknown)
    found = {name: items.get(name) or Item(name) for name in names if name in items or not listed.complete}
    if lacking := tuple(column for column in columns.context if column not in listed.columns.context):
        _add_photos_context(found, listing, replace(columns, context=lacking), source, changes.record)
    unedited = {name: replace(found[name]) for name in changes.edits if name in found}
    if changes.edits:
        excluded = set(listing.excluded)
        wanted = {name: edit for name, edit in changes.edits.items() if name not in excluded}
        problems += _add_edits(found, wanted, changes.record, edits_file(folder, edits))
    problems = [*listing.problems, *dict.fromkeys(listed.problems + problems)]
    return Listed(list(found.values()), problems, listing, listed, images, changes, unedited)


def _read_with_photos_fields(source: Path, columns: Columns, index: NameIndex, record: Record) -> CaptionFile:
    """Read a caption file, without the context columns that it lacks if photos have such fields."""

    def read(without: Container[str]) -> CaptionFile:
        context = tuple(column for column in columns.context if column not in without)
        return read_captions(source, replace(columns, context=context), index, record.sidecar_author)

    if not (optional := set(filter(photo_field, columns.context))):
        return read(())
    with silenced():
        try:
            stated = {column for entry in read(()).entries for column in entry.context}
        except FewcapError:
            names = [name for table in read(optional).tables for name in table.names]
            stated = set(context_of(dict.fromkeys(names), columns))
    return read(optional - stated)


def _add_photos_context(items: dict[str, Item], listing: Listing, columns: Columns, file: Path, record: Record) -> None:
    wanted = Columns(context=columns.context, with_captions=False, encoding=columns.encoding)
    photos = Photos(listing, found := CaptionFile(listing.folder, wanted), record.sidecar_author)
    found.entries += photos.sidecars(listing.every_image())
    found.entries += photos.images(())
    if lacking := set(columns.context).difference(*(entry.context for entry in found.entries)):
        raise FewcapError(f"{file}: neither it nor any photo has {some(sorted(lacking))}, to take the context from")
    for entry in (entry for entry in found.entries if entry.image in items):
        items[entry.image].context |= {column: value for column, value in entry.context.items() if value}


def _exported_beside(listing: Listing, columns: Columns, record: Record, unopened: Container[str]) -> CaptionFile:
    """Read the sidecars and images that an export wrote to. A correction there counts even beside a caption file."""
    field, found = export_field(columns), CaptionFile(listing.folder)

    def was_written(entry: Entry) -> bool:
        kind = IMAGE if entry.file == entry.image else Path(entry.file).suffix.lower()
        return (entry.image, field.kind(kind) if kind in (IMAGE, SIDECAR) else kind) in record.beside

    closed = {n for n in listing.every_image() if n in unopened or (n, field.kind(IMAGE)) not in record.beside}
    wanted = Columns(captions=() if field == ANY_DESCRIPTION else (str(field),), encoding=columns.encoding)
    with suppress(FewcapError):
        found = read_folder(listing, wanted, unopened=closed, known=record.sidecar_author)
    return replace(found, entries=list(filter(was_written, found.entries)))


def _keep_known_lines_apart(listed: CaptionFile, images: dict[str, str], changes: Changes, is_export: bool) -> None:
    """Read a sidecar by its lines if those were corrected or exported as captions, so that the corrections hold."""
    for number, entry in enumerate(listed.entries):
        name, lines = images.get(entry.image, ""), lines_of("\n".join(entry.captions)) if entry.file else []
        if len(lines) > len(entry.captions) and is_sidecar_name(entry.file):
            edit, record = changes.edits.get(name), changes.record
            known = {*dict(edit.corrects if edit else ()), *record.replaced.get(name, ())}
            if known.union(record.written.get(name, ()) if edit or is_export else ()).intersection(lines):
                listed.entries[number] = replace(entry, captions=lines)


def is_same(first: Path | None, second: Path | None) -> bool:
    return bool(first and second and first.exists() and first.resolve() == second.resolve())


def _warn_of_drafts(listed: CaptionFile, unknown: list[str]) -> None:
    if drafts := {entry.image for entry in listed.entries if entry.captions and entry.author == Author.MODEL}:
        log.warning("%s: fewcap's own captions of %s are left out", listed.path, counted(len(drafts), "image"))
    if unknown:
        advice = 'If a person wrote one, set its source to "written", or with no source its confidence to 1'
        log.warning(
            "fewcap has no record of the drafts of %s, so it cannot see a correction. %s", some(unknown), advice
        )


def _drop_outdated_copies(listed: CaptionFile, edits: dict[str, Edit]) -> None:
    """Count an exported copy of a person's caption once, and only if no other file has the original."""
    corrected = {(name, old) for name, edit in edits.items() for old, _ in edit.corrects}
    described = {name for name, edit in edits.items() if not edit.accepted}
    described -= {e.image for e in listed.entries if corrected and any((e.image, c) in corrected for c in e.captions)}
    described |= {e.image for e in listed.entries if e.captions and e.author == Author.WRITTEN and not e.is_copy}
    for number, entry in enumerate(listed.entries):
        if entry.is_copy and entry.author == Author.WRITTEN:
            listed.entries[number] = replace(entry, captions=[]) if entry.image in described else entry
            described.add(entry.image)


def _add_edits(items: dict[str, Item], edits: dict[str, Edit], record: Record, file: Path) -> list[Problem]:
    problems, authors = [], []
    for name, edit in edits.items():
        if not (item := items.get(name)):
            problems.append(Problem(Kind.NO_IMAGE, name, f"{file.name} names it, but there is no such image"))
            continue
        wordless = [caption for caption in edit.added if not has_words(caption)]
        problems += [Problem(Kind.NO_WORDS, name, f"the caption {caption!r} has no word") for caption in wordless]
        own, accepted = ([], item.captions[0]) if item.accepted else (item.captions, "")
        texts, author = present_caption(own, accepted, edit, "", record.rejected(name))
        item.captions = list(filter(has_words, dict.fromkeys(texts) if edit.corrects else texts))
        item.accepted = author == Author.ACCEPTED and bool(item.captions)
        authors += [author] if item.captions and item.accepted == edit.accepted else []
    written, accepted_drafts = authors.count(Author.WRITTEN), authors.count(Author.ACCEPTED)
    log.info("%s adds %s and %s", file, counted(written, "written caption"), counted(accepted_drafts, "accepted draft"))
    return problems
