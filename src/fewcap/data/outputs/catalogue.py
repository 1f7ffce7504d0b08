"""A whole collection, with a person's caption wherever there is one and a model's elsewhere."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from fewcap.data.authors import Author, Credited
from fewcap.data.collection import Item, list_collection
from fewcap.data.drafts import Draft
from fewcap.data.edits import EditsFile
from fewcap.data.formats.marks import CONFIDENCE, FLAGS, SOURCE
from fewcap.data.names import NameIndex
from fewcap.data.source import Source


class Catalogue:
    def __init__(self, source: Source) -> None:
        """It has only people's captions until `add` is called."""
        self.source = source
        self.listed = list_collection(source.folder, source.captions, source.columns, source.edits)
        self.images = {item.name: source.folder / item.name for item in self.listed.items}
        edits, self.captions = EditsFile(source.edits, source.folder).read(), dict[str, Credited]()
        self.corrections = {name: dict(edit.corrects) for name, edit in edits.items() if edit.corrects}
        for item in filter(lambda item: item.captions, self.listed.items):
            latest = edits[item.name].caption if item.name in edits else None
            texts = sorted(item.captions, key=lambda text: text != latest)
            self.captions[item.name] = Credited(texts, Author.ACCEPTED if item.accepted else Author.WRITTEN)

    def add(self, drafts: Mapping[str, Draft]) -> None:
        for name, draft in drafts.items():
            if name in self.images and draft.caption.strip():
                self.captions.setdefault(name, Credited([draft.caption], Author.MODEL, draft.confidence, draft))

    @cached_property
    def names(self) -> dict[str, str]:
        """The image for each name that the caption file writes."""
        listed = self.listed.captions
        index = listed.index or NameIndex(self.listed.listing.every_image())
        return index.find_all((entry.image for entry in listed.entries), self.source.folder)

    def rows(self, name: str) -> list[dict[str, Any]]:
        """One for each of the image's captions."""
        if not (found := self.captions.get(name)):
            return []
        marks: dict[str, Any] = {SOURCE: found.author.value, CONFIDENCE: found.confidence, FLAGS: []}
        marks |= {key: value for key, value in found.draft.record().items() if key != "caption"} if found.draft else {}
        return [{"caption": text, **marks} for text in found.texts]

    def flags(self, name: str) -> str:
        """For a table's cell."""
        return "; ".join(found.draft.flag_notes()) if (found := self.captions.get(name)) and found.draft else ""

    def facts(self, item: Item) -> dict[str, str]:
        """What else training reads of it."""
        context = {column: item.context.get(column, "") for column in self.source.columns.context}
        return context | ({"split": item.split} if self._has_splits else {})

    def records(self) -> list[dict[str, Any]]:
        """For a file that is not the user's own table. An image with no caption has one too."""
        empty: list[dict[str, Any]] = [{"caption": "", SOURCE: "", CONFIDENCE: None, FLAGS: []}]
        records = []
        for item in self.listed.items:
            for row in self.rows(item.name) or empty:
                record = {"image": item.name, **row}
                records.append(record | {key: value for key, value in self.facts(item).items() if key not in record})
        return records

    @cached_property
    def _has_splits(self) -> bool:
        return any(item.split != "train" for item in self.listed.items)
