"""The captions that a folder holds: in metadata files, in sidecars of each kind, and in the images themselves."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from typing import Any

from fewcap.data.authorship.authors import Author
from fewcap.data.checks.problems import Kind, Problem
from fewcap.data.collection.folders import Listing
from fewcap.data.formats.entries import CaptionFile, Entry, context_of
from fewcap.data.formats.json_sidecars import pair_json, with_nested
from fewcap.data.formats.metadata import read_metadata
from fewcap.data.formats.photos.fields import photo_fields
from fewcap.data.formats.photos.reading import Photos
from fewcap.data.formats.sidecar_layout import are_whole, count_words
from fewcap.data.formats.sidecars import Authorship, KnownLines, is_sidecar_name, pair_sidecars, read_sidecars
from fewcap.data.formats.tables.cells import as_captions
from fewcap.data.formats.tables.choice import ignored_columns, sample
from fewcap.data.formats.tables.columns import Columns
from fewcap.data.formats.text import load_json, read_bytes, text_of
from fewcap.runtime.errors import FewcapError, naming
from fewcap.runtime.progress import counted, some


def read_folder(
    listing: Listing,
    columns: Columns,
    beside_images: bool = True,
    unopened: Container[str] | None = (),
    known: KnownLines | None = None,
) -> CaptionFile:
    """Read every caption in a folder. With `beside_images`, a sidecar counts only if its image exists.

    An image's own metadata is read only if no other file describes it. Images in `unopened` are skipped, and all
    are if it is None.
    `known` gives the author of a text that fewcap wrote, for files in which that is no longer marked.
    """
    found, images = CaptionFile(listing.folder, columns), listing.every_image()
    read_metadata(listing, images, found)
    listed = {(entry.image, caption) for entry in found.entries for caption in entry.captions}
    records = list(_json_files(listing, images, found))
    is_column = bool(found.tables) or any(entry.captions for entry in records)
    fields = [] if is_column else photo_fields(columns)
    only_ours = bool(fields) and not any(field.is_description for field in fields)  # a text file is no photo's title
    photos = Photos(listing, found, known)
    texts = _text_files(listing, images, found, beside_images, known, only_ours)
    for entry in (*texts, *records, *photos.sidecars(images)):
        found.entries.append(replace(entry, captions=[c for c in entry.captions if (entry.image, c) not in listed]))
        if not entry.is_copy:
            listed.update((entry.image, caption) for caption in entry.captions)
    if unopened is not None:
        found.entries += photos.images(unopened)
        photos.note_unread()
        if columns.captions and not (is_column or any(entry.captions for entry in found.entries)):
            found.note(Kind.UNREAD, f"no image or sidecar has text under {some(list(map(repr, columns.captions)))}")
    return found


def _text_files(
    listing: Listing,
    images: list[str],
    found: CaptionFile,
    beside_images: bool,
    known: KnownLines | None,
    only_ours: bool,
) -> Iterator[Entry]:
    pairs, authorship = {}, Authorship(known)
    for name, described in pair_sidecars(filter(is_sidecar_name, listing.files), images).items():
        found.sources.add(name)
        if only_ours and not authorship.texts(listing.folder / name):
            continue
        if (listing.folder / name).is_file() and (described or not beside_images):
            pairs[name] = described or [name.rpartition(".")[0]]
        else:
            reason = "no image beside it has its name; if it lists many images' captions, give it with --captions"
            found.problems.append(Problem(Kind.NO_IMAGE, name, reason))
    contents = read_sidecars((listing.folder / name for name in pairs), listing.folder, found.columns.encoding)
    theirs = (text for path, text in contents.items() if not authorship.texts(path))
    is_whole = are_whole(theirs, found.columns, listing.folder)
    for (name, described), (path, content) in zip(pairs.items(), contents.items(), strict=True):
        by_author: dict[Author | None, list[str]] = {} if content else {None: []}
        with naming(path):
            for text, author in authorship.captions(path, described[0], content, is_whole):
                by_author.setdefault(author, []).extend(as_captions(text, "it" if is_whole else "a line"))
        for author, captions in by_author.items():
            entry = Entry(
                "", captions, author=author or Author.WRITTEN, file=name, is_copy=bool(author) and None not in by_author
            )
            yield from (replace(entry, image=image) for image in described)


def _json_files(listing: Listing, images: list[str], found: CaptionFile) -> Iterator[Entry]:
    records: dict[str, dict[str, Any]] = {}
    pairs = pair_json((name for name in listing.files if name not in found.sources), images)
    for name in pairs:
        try:
            record = load_json(text_of(read_bytes(listing.folder / name), name))
        except FewcapError as error:
            found.problems.append(Problem(Kind.UNREAD, name, str(error)))
            found.sources.add(name)
        else:
            records |= {name: record} if isinstance(record, dict) else {}
    if found.columns.captions or found.columns.context:
        records = {name: with_nested(record) for name, record in records.items()}
    _note_unread(records, found)
    ignored = ignored_columns(sample(records.values()), found.columns, titles=False)
    for name, record in records.items():
        found.sources.add(name)
        fields = found.columns.among(key for key in record if key not in ignored)
        try:
            captions = [text for key in fields.captions for text in as_captions(record[key], "it")]
        except FewcapError as error:
            found.problems.append(Problem(Kind.UNREAD, name, str(error)))
        else:
            context = context_of(record, found.columns)
            yield from (Entry(image, captions, context=context, file=name) for image in pairs[name])


def _note_unread(records: Mapping[str, dict[str, Any]], found: CaptionFile) -> None:
    """Name the fields that hold sentences, in the JSON sidecars that have no caption field."""
    columns = found.columns
    unread = {name: record for name, record in records.items() if not columns.among(record, titles=False).captions}
    if not columns.with_captions or (columns.captions and (len(unread) < len(records) or photo_fields(columns))):
        return
    texts = {name: [k for k, v in with_nested(record).items() if _is_sentence(v)] for name, record in unread.items()}
    if fields := [repr(key) for key, _ in Counter(key for keys in texts.values() for key in keys).most_common()]:
        names = [name for name, keys in texts.items() if keys]
        where = f"in {counted(len(names), 'JSON sidecar')}, such as {names[0]}"
        found.note(Kind.UNREAD, f"there is text under {some(fields)} {where}; to read one, give --caption-column")


def _is_sentence(value: Any) -> bool:
    return isinstance(value, str) and count_words(value) > 2
