"""A whole collection, with a person's caption wherever there is one and a model's elsewhere."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any

from fewcap.data.authorship.authors import AttributedCaption, Author
from fewcap.data.authorship.drafts import Draft
from fewcap.data.authorship.record import Record
from fewcap.data.collection.reading import Item, list_collection
from fewcap.data.collection.source import Source
from fewcap.data.formats.marks import CONFIDENCE, FLAGS, SOURCE, named_for
from fewcap.runtime.progress import counted, log, some

EMPTY: dict[str, Any] = {"caption": "", SOURCE: "", CONFIDENCE: None, FLAGS: []}


class Catalogue:
    def __init__(self, source: Source, record: Record | None = None, unopened: Container[str] = ()) -> None:
        """Start with people's captions, and record what they changed in their files. `add` brings in drafts."""
        self.source, self.record = source, record or source.open_record()
        files = source.folder, source.captions, source.columns, source.edits
        self.listed = list_collection(*files, unopened=unopened, record=self.record)
        self.listed.changes.keep()
        self.images = {item.name: source.folder / item.name for item in self.listed.items}
        edits, self.captions = self.listed.changes.edits, dict[str, AttributedCaption]()
        self.corrections = {name: dict(edit.corrects) for name, edit in edits.items() if edit.corrects}
        for item in filter(lambda item: item.captions, self.listed.items):
            latest = edits[item.name].caption if item.name in edits else None
            texts = sorted(item.captions, key=lambda text: text != latest)
            self.captions[item.name] = AttributedCaption(texts, Author.ACCEPTED if item.accepted else Author.WRITTEN)

    def add(self, drafts: Mapping[str, Draft]) -> None:
        for name, draft in drafts.items():
            if self.would_take(name, draft):
                self.captions[name] = AttributedCaption([draft.caption], Author.MODEL, draft.confidence, draft)

    def would_take(self, name: str, draft: Draft) -> bool:
        """Whether the image is in the collection with no caption, and no one has rejected this draft."""
        is_open = name in self.images and name not in self.captions
        return is_open and bool(draft.caption.strip()) and not self.record.is_rejected(name, draft.caption)

    def withdraw_accepted(self, names: Iterable[str]) -> None:
        """Withdraw the accepted drafts of images whose files have been replaced by other pictures."""
        accepted = [name for name in names if name in self.captions and self.captions[name].author == Author.ACCEPTED]
        if not accepted:
            return
        log.info("The accepted drafts of replaced images need another look: %s", some(accepted))
        self.record.add("replaced", {name: {self.captions.pop(name).texts[0]: True} for name in accepted})
        if self.record.is_writable:
            with self.record.edits.lock():
                edits = self.record.edits.read()
                if changes := {
                    name: (edits[name], None) for name in accepted if name in edits and edits[name].accepted
                }:
                    self.record.save_edits(
                        f"Cleared the accepted drafts of {counted(len(changes), 'replaced image')}", changes
                    )

    def replaces(self, name: str, text: str, author: Author) -> bool:
        return self.record.may_replace(name, text, author, self.captions.get(name))

    def rows(self, name: str) -> list[dict[str, Any]]:
        """A record for each of the image's captions."""
        if not (found := self.captions.get(name)):
            return []
        marks: dict[str, Any] = {SOURCE: found.author.value, CONFIDENCE: found.confidence, FLAGS: []}
        marks |= {key: value for key, value in found.draft.record().items() if key != "caption"} if found.draft else {}
        return [{"caption": text, **marks} for text in found.texts]

    def texts(self) -> dict[str, list[str]]:
        """Each image's captions, if it has any."""
        return {name: self.captions[name].texts if name in self.captions else [] for name in self.images}

    def flags(self, name: str) -> str:
        """The draft's flags, as the text of a table cell."""
        return "; ".join(found.draft.flag_notes()) if (found := self.captions.get(name)) and found.draft else ""

    def facts(self, item: Item) -> dict[str, str]:
        """The image's known fields and its split, which an export keeps for later training."""
        context = {column: item.context.get(column, "") for column in self.source.columns.context}
        return context | ({"split": item.split} if self._has_splits else {})

    @cached_property
    def _has_splits(self) -> bool:
        return any(item.split != "train" for item in self.listed.items)


def records_of(catalogues: Sequence[Catalogue], as_cells: bool = False) -> Iterator[dict[str, Any]]:
    """Records for a new file, as opposed to the user's own table. An image with no caption gets one too.

    There is a catalogue for each field. `as_cells` gives the flags as one text, with their details.
    """
    for item in catalogues[0].listed.items:
        for rows in zip_longest(*(one.rows(item.name) or [EMPTY] for one in catalogues), fillvalue=EMPTY):
            record = {"image": item.name}
            for one, row in zip(catalogues, rows, strict=True):
                cells = {key: row[key] for key in EMPTY} | {FLAGS: one.flags(item.name) if row[SOURCE] else ""}
                record |= named_for(one.source.field, cells if as_cells else row)
            yield record | {key: value for key, value in catalogues[0].facts(item).items() if key not in record}
