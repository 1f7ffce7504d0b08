"""The captions that a folder holds: in metadata files, in sidecars of each kind, and in the images themselves."""

from collections.abc import Container, Iterator
from dataclasses import replace
from typing import Any

from fewcap.data.authorship.authors import Author
from fewcap.data.checks.problems import Kind, Problem
from fewcap.data.collection.folders import Listing
from fewcap.data.formats.cells import as_captions
from fewcap.data.formats.choice import ignored_columns, sample
from fewcap.data.formats.columns import Columns
from fewcap.data.formats.embedded import UnknownEncoding, best_of, read_embedded
from fewcap.data.formats.entries import CaptionFile, Entry, context_of
from fewcap.data.formats.json_sidecars import pair_json
from fewcap.data.formats.metadata import read_metadata
from fewcap.data.formats.sidecars import Authorship, KnownLines, is_sidecar_name, pair_sidecars, read_sidecars
from fewcap.data.formats.text import encoding_of, load_json, read_bytes, text_of
from fewcap.data.formats.xmp import Description, read_xmp
from fewcap.data.images.files import BadImage
from fewcap.runtime.errors import FewcapError, naming
from fewcap.runtime.progress import progress, some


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
    beside = [_text_files(listing, images, found, beside_images, known), _json_files(listing, images, found)]
    for entry in (entry for entries in (*beside, _xmp_files(listing, images, found, known)) for entry in entries):
        found.entries.append(replace(entry, captions=[c for c in entry.captions if (entry.image, c) not in listed]))
        if not entry.is_copy:
            listed.update((entry.image, caption) for caption in entry.captions)
    if unopened is not None and not columns.captions:
        found.entries += _images_own(listing, found, unopened, known)
    return found


def _text_files(
    listing: Listing, images: list[str], found: CaptionFile, beside_images: bool, known: KnownLines | None
) -> Iterator[Entry]:
    pairs, authorship = {}, Authorship()
    for name, described in pair_sidecars(filter(is_sidecar_name, listing.files), images).items():
        found.sources.add(name)
        if (listing.folder / name).is_file() and (described or not beside_images):
            pairs[name] = described or [name.rpartition(".")[0]]
        else:
            reason = "no image beside it has its name; if it lists many images' captions, give it with --captions"
            found.problems.append(Problem(Kind.NO_IMAGE, name, reason))
    contents = read_sidecars((listing.folder / name for name in pairs), listing.folder, found.columns.encoding)
    for (name, described), (path, lines) in zip(pairs.items(), contents.items(), strict=True):
        by_author: dict[Author | None, list[str]] = {} if lines else {None: []}
        with naming(path):
            for line in lines:
                author = authorship.author_of(path, line) or (known(described[0], line) if known else None)
                by_author.setdefault(author, []).extend(as_captions(line, "a line"))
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


def _xmp_files(listing: Listing, images: list[str], found: CaptionFile, known: KnownLines | None) -> Iterator[Entry]:
    for name, described in pair_sidecars((n for n in listing.files if n.lower().endswith(".xmp")), images).items():
        found.sources.add(name)
        try:
            description = read_xmp(read_bytes(listing.folder / name))
            yield from [_entry(image, description, found.columns, name, known) for image in described]
        except FewcapError as error:
            found.problems.append(Problem(Kind.UNREAD, name, str(error)))
            continue
        if not described and best_of(description):
            if images:
                found.problems.append(Problem(Kind.NO_IMAGE, name, "no image beside it has its name"))
            else:
                yield _entry(name.rpartition(".")[0], description, found.columns, name, None)


def _images_own(
    listing: Listing, found: CaptionFile, unopened: Container[str], known: KnownLines | None
) -> list[Entry]:
    described = {entry.image for entry in found.entries if entry.captions and entry.author == Author.WRITTEN}
    drafted = {entry.image for entry in found.entries if entry.captions}
    lacking = [name for name in found.columns.context if not any(name in entry.context for entry in found.entries)]
    columns, entries = replace(found.columns, context=tuple(lacking)), []
    names = [name for name in listing.images(needed=False) if lacking or not (name in described or name in unopened)]
    unknown: dict[str, bytes] = {}

    def read(name: str, encoding: str | None) -> None:
        try:
            entry = _entry(name, read_embedded(listing.folder / name, encoding), columns, name, known)
            is_wanted = name not in (drafted if entry.author == Author.MODEL else described)
            entries.append(entry if is_wanted else replace(entry, captions=[]))
        except UnknownEncoding as error:
            unknown[name] = error.data
        except BadImage:  # reported later, when the images are checked
            pass
        except FewcapError as error:
            found.problems.append(Problem(Kind.UNREAD, name, str(error)))

    with progress("Reading metadata", len(names)) as advance:
        for name in names:
            read(name, columns.encoding)
            advance(1)
    if unknown:
        encoding = encoding_of(b"\n".join(unknown.values()), f"the descriptions in {some(list(unknown))}")
        for name in unknown:
            read(name, encoding)
    return [entry for entry in entries if entry.captions or entry.context]


def _entry(image: str, description: Description, columns: Columns, file: str, known: KnownLines | None) -> Entry:
    if known and not description.mark:  # a catalogue may have copied fewcap's text without its mark
        marks = ((text, author) for text in description.texts if (author := known(image, text)))
        description = replace(description, mark=next(marks, None))
    text, author = best_of(description) or (None, Author.WRITTEN)
    captions = as_captions(text, "it") if columns.with_captions else []
    context, is_copy = context_of(description.fields, columns), description.is_ours(text or "")
    return Entry(image, captions, context=context, author=author, file=file, is_copy=is_copy)
