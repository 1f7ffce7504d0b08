"""`Item`, an image with its captions, and building items from a caption file's entries."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import regex

from fewcap.data.authorship.authors import Author
from fewcap.data.checks.boilerplate import is_boilerplate
from fewcap.data.checks.problems import Kind, Problem
from fewcap.data.collection.folder_splits import splits_by_folder
from fewcap.data.collection.names import NameIndex
from fewcap.data.formats.entries import CaptionFile
from fewcap.data.formats.metadata import is_metadata
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import some

_SOMETHING = regex.compile(r"[\p{L}\p{N}\p{So}]")  # a letter, a number or an emoji


@dataclass
class Item:
    name: str  # relative to the folder
    captions: list[str] = field(default_factory=list)
    split: str = "train"
    copy_of: str | None = None  # an earlier image that shows the same picture
    accepted: bool = False  # True if its caption is an accepted draft, which is trained on but never scored against
    context: dict[str, str] = field(default_factory=dict)  # its known fields, by column

    def undescribed(self) -> "Item":
        return Item(self.name, copy_of=self.copy_of, context=self.context)

    @property
    def picture(self) -> str:
        """A name that all copies of one image share."""
        return self.copy_of or self.name

    def add(self, caption: str, accepted: bool) -> None:
        """Add a caption. Any caption by a person replaces an accepted draft."""
        if self.accepted and not accepted:
            self.captions, self.accepted = [], False
        if not accepted:
            self.captions.append(caption)
        elif self.accepted or not self.captions:
            self.captions, self.accepted = [caption], True


def has_words(caption: str) -> bool:
    return bool(_SOMETHING.search(caption))


def images_of(listed: CaptionFile, names: list[str], folder: Path) -> dict[str, str]:
    """Map each name in the caption file to the image that it means."""
    return (listed.index or NameIndex(names)).find_all((entry.image for entry in listed.entries), folder)


def join_entries(
    listed: CaptionFile, names: list[str], folder: Path, found: Mapping[str, str] | None = None
) -> tuple[dict[str, Item], list[Problem]]:
    """An item for each image that the file lists. A model's captions are left out. `found` is from `images_of`."""
    found = images_of(listed, names, folder) if found is None else found
    items: dict[str, Item] = {}
    splits: dict[str, str] = {}
    problems = []
    if lacking := set(listed.columns.context).difference(*(entry.context for entry in listed.entries)):
        raise FewcapError(f"it has no column or field called {some(sorted(lacking))}, to take the context from")
    for entry in listed.entries:
        if (name := found.get(entry.image)) is None:
            problems.append(Problem(Kind.NO_IMAGE, entry.image, f"no such image in {folder}"))
            continue
        item = items.setdefault(name, Item(name))
        if entry.split and splits.setdefault(name, entry.split) != entry.split:
            raise FewcapError(f"{name} is in both the {splits[name]} and the {entry.split} split")
        for column, value in entry.context.items():
            if value and item.context.setdefault(column, value) != value:
                raise FewcapError(f"{name} has two values of {column}: {item.context[column]!r} and {value!r}")
        for caption in [] if entry.author == Author.MODEL else entry.captions:
            if not has_words(caption):
                problems.append(Problem(Kind.NO_WORDS, name, f"the caption {caption!r} has no word"))
            elif is_boilerplate(caption):
                problems.append(Problem(Kind.BOILERPLATE, name, f"{caption[:80]!r} is no description"))
            else:
                item.add(caption, entry.author == Author.ACCEPTED)
    for name, split in (_folders_splits(listed, names, items, bool(splits)) | splits).items():
        if name in items or (listed.columns.with_captions and not listed.complete):
            items.setdefault(name, Item(name)).split = split
    return items, problems


def _folders_splits(listed: CaptionFile, names: list[str], items: dict[str, Item], stated: bool) -> dict[str, str]:
    """Splits from folder names. They count in Hugging Face's layout, or where a "train" folder has captions."""
    splits = splits_by_folder(names)
    described = [splits.get(name) for name, item in items.items() if item.captions]
    if any(is_metadata(name) and "/" in name for name in listed.sources):
        return splits
    if is_metadata(listed.path.name) or any(map(is_metadata, listed.sources)):
        return splits if {"train", None} & {*described} else {}
    return splits if "train" in described and not stated else {}
