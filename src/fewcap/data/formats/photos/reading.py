"""The captions and known fields in a folder's XMP sidecars, and in the images themselves."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from fewcap.data.authorship.authors import IMAGE, Author
from fewcap.data.checks.problems import Kind, Problem
from fewcap.data.collection.folders import Listing
from fewcap.data.formats.entries import CaptionFile, Entry, context_of
from fewcap.data.formats.photos.embedded import Metadata, UnknownEncoding, best_of, open_metadata
from fewcap.data.formats.photos.fields import ANY_DESCRIPTION, COMMENT, PhotoField, photo_field, photo_fields
from fewcap.data.formats.sidecars import KnownLines, pair_sidecars
from fewcap.data.formats.tables.cells import as_captions, as_context
from fewcap.data.formats.text import encoding_of, read_bytes
from fewcap.data.images.files import BadImage
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import counted, progress, some

SIDECAR = ".xmp"


class Photos:
    """`known` gives the author of a text that fewcap wrote, and that has lost its mark."""

    def __init__(self, listing: Listing, found: CaptionFile, known: KnownLines | None) -> None:
        self._listing, self._found, self._known = listing, found, known
        self._corrected: list[str] = []  # files whose exported description a person has changed
        self._columns, self._named = found.columns, photo_fields(found.columns)
        self._others: dict[PhotoField, dict[str, str]] = defaultdict(dict)  # people's texts, by field and image

    def sidecars(self, images: list[str]) -> Iterator[Entry]:
        names = (name for name in self._listing.files if name.lower().endswith(SIDECAR))
        for name, described in pair_sidecars(names, images).items():
            self._found.sources.add(name)
            try:
                metadata = Metadata(read_bytes(self._listing.folder / name))
                for image in described:
                    yield from self._entries(image, metadata, name, SIDECAR, self._columns.context)
                if not described and any(best_of(metadata.read(field)) for field in self._named or [ANY_DESCRIPTION]):
                    if images:
                        self._found.problems.append(Problem(Kind.NO_IMAGE, name, "no image beside it has its name"))
                    else:
                        yield from self._entries(
                            name.rpartition(".")[0], metadata, name, SIDECAR, self._columns.context
                        )
            except FewcapError as error:
                self._found.problems.append(Problem(Kind.UNREAD, name, str(error)))

    def images(self, unopened: Container[str]) -> list[Entry]:
        """An image is opened only for what no other file says of it."""
        earlier, entries = self._found.entries, list[Entry]()
        described = {entry.image for entry in earlier if entry.captions and entry.author == Author.WRITTEN}
        drafted = {entry.image for entry in earlier if entry.captions}
        stated = {(entry.image, column) for entry in earlier for column in entry.context}
        anywhere = {column for _, column in stated if not photo_field(column)}
        has_captions = self._columns.with_captions and bool(self._named or not self._columns.captions)
        unknown: dict[str, bytes] = {}

        def lacking(name: str) -> list[str]:
            return [c for c in self._columns.context if c not in anywhere and (name, c) not in stated]

        def read(name: str, encoding: str | None) -> None:
            try:
                metadata = open_metadata(self._listing.folder / name, encoding)
                for entry in self._entries(name, metadata, name, IMAGE, lacking(name)):
                    is_wanted = has_captions and name not in (drafted if entry.author == Author.MODEL else described)
                    entries.append(entry if is_wanted else replace(entry, captions=[]))
            except UnknownEncoding as error:
                unknown[name] = error.data
            except BadImage:  # reported later, when the images are checked
                pass
            except FewcapError as error:
                self._found.problems.append(Problem(Kind.UNREAD, name, str(error)))

        names = self._listing.images(needed=False)
        names = [n for n in names if lacking(n) or (has_captions and n not in described and n not in unopened)]
        with progress("Reading metadata", len(names)) as advance:
            for name in names:
                read(name, self._columns.encoding)
                advance(1)
        if unknown:
            encoding = encoding_of(b"\n".join(unknown.values()), f"the descriptions in {some(list(unknown))}")
            for name in unknown:
                read(name, encoding)
        return [entry for entry in entries if entry.captions or entry.context]

    def note_unread(self) -> None:
        """Name the other fields that hold text, where the user may have meant one of those."""
        captions: dict[str, list[str]] = defaultdict(list)
        for entry in self._found.entries:
            captions[entry.image] += entry.captions
        is_empty, read = not any(captions.values()), self._named or [ANY_DESCRIPTION]
        if self._corrected:
            advice = f"if it is meant as the {read[0]}, copy it there"
            self._found.note(Kind.UNREAD, f"the description in {some(self._corrected)} has been corrected; {advice}")
        for field, texts in self._others.items():
            if field.language:  # a translation matters only where it is all that an image has
                is_near = any(field.name == other.name for other in read)
                names = [name for name in texts if not captions[name] and (is_near or is_empty)]
            elif is_empty or not (self._columns.captions or field.is_list):
                names = [name for name, text in texts.items() if text not in captions[name]]
            else:
                continue
            if names:
                where = f"{counted(len(names), 'image')}, such as {names[0]}"
                self._found.note(
                    Kind.UNREAD, f"{field} has text for {where}; to read it, give --caption-column {field}"
                )

    def _entries(self, image: str, metadata: Metadata, file: str, kind: str, context: Sequence[str]) -> list[Entry]:
        fields, entries = self._named or [ANY_DESCRIPTION], []
        facts = self._context(metadata, context)
        for field in fields if self._columns.with_captions else ():
            found = metadata.read(field)
            if self._known and not metadata.is_marked:  # a catalogue may have copied fewcap's text without its mark
                marks = ((text, author) for text in found.texts if (author := self._known(image, text)))
                found = replace(found, mark=next(marks, None))
            text, author = best_of(found) or ("", Author.WRITTEN)
            entry = Entry(image, as_captions(text, "it"), context=facts, author=author, file=file)
            entries.append(replace(entry, is_copy=found.is_ours(text)))
        if entries:
            self._keep_others(image, metadata, {*map(str, fields), *map(str, map(photo_field, self._columns.context))})
        if (
            self._found.tables
            and kind == SIDECAR
            and not any(f.is_description or metadata.read(f).mark for f in fields)
        ):
            found = metadata.read(ANY_DESCRIPTION)  # where earlier releases exported any column of a table
            self._corrected += [file] * bool(found.mark and (best := best_of(found)) and not found.is_ours(best[0]))
        return entries or [Entry(image, [], context=facts, file=file)]

    def _context(self, metadata: Metadata, columns: Sequence[str]) -> dict[str, str]:
        """A model's draft is no known fact, so it leaves the field empty."""
        if not columns:
            return {}
        facts = context_of(metadata.properties(), replace(self._columns, context=tuple(columns)))
        for column in columns:
            if (field := photo_field(column)) and (best := best_of(metadata.read(field))):
                facts[column] = "" if best[1] == Author.MODEL else as_context(best[0])
            elif field:
                facts.pop(column, None)
        return facts

    def _keep_others(self, image: str, metadata: Metadata, used: Container[str]) -> None:
        for field in (field for field in metadata.fields() if str(field) not in used):
            found = metadata.read(field, is_rough=True)
            text = best[0] if (best := best_of(found)) and not found.is_ours(best[0]) else ""
            if text and (field != COMMENT or " " in text or not text.isascii()):  # programs leave their names there
                self._others[field][image] = text
