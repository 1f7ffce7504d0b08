"""A folder of images, joined with its captions."""

from dataclasses import dataclass, field
from pathlib import Path

import regex

from fewcap.data.copies import find_copies
from fewcap.data.edits import Edit, read_edits
from fewcap.data.folders import list_folder
from fewcap.data.formats import read_captions
from fewcap.data.formats.columns import USUAL, Columns
from fewcap.data.formats.entries import CaptionFile
from fewcap.data.formats.folder import read_folder
from fewcap.data.names import NameIndex
from fewcap.data.problems import Kind, Problem, warn_of
from fewcap.data.survey import look_at
from fewcap.errors import FewcapError, naming
from fewcap.progress import log, some

_SOMETHING = regex.compile(r"[\p{L}\p{N}\p{So}]")  # a letter, a number or an emoji


@dataclass
class Item:
    name: str  # relative to the folder
    captions: list[str] = field(default_factory=list)
    split: str = "train"
    copy_of: str | None = None  # an earlier image that shows the same picture
    accepted: bool = False  # True if its caption is a model's draft, which may train but never judge
    context: dict[str, str] = field(default_factory=dict)  # what the user's records say of it, by column

    def undescribed(self) -> "Item":
        return Item(self.name, context=self.context)

    @property
    def picture(self) -> str:
        """The same for all copies of one image."""
        return self.copy_of or self.name


@dataclass(frozen=True)
class Collection:
    items: list[Item]  # in order of name
    problems: list[Problem]


def load_collection(folder: Path, caption_file: Path | None = None, columns: Columns = USUAL) -> list[Item]:
    return usable(read_collection(folder, caption_file, columns), folder, caption_file).items


def usable(found: Collection, folder: Path, caption_file: Path | None) -> Collection:
    """A run needs at least one described image. Problems become warnings."""
    if not any(item.captions for item in found.items):
        causes = some([f"{problem.path} ({problem.reason})" for problem in found.problems])
        if caption_file and caption_file != folder:
            cause = causes or "each needs an image's name and a caption"
            raise FewcapError(f"{caption_file}: no usable row; {cause}")
        advice = "give --captions FILE, put a .txt file beside each described image, or use `fewcap review`"
        raise FewcapError(f"{folder}: no image has a caption; {advice}" + (f". Skipped: {causes}" if causes else ""))
    warn_of(found.problems)
    return found


def read_collection(
    folder: Path, caption_file: Path | None = None, columns: Columns = USUAL, edits: Path | None = None
) -> Collection:
    """`list_collection`, after a look at every image, and with what `fewcap review` has saved in `edits`."""
    listed = list_collection(folder, None if same_file(caption_file, edits) else caption_file, columns)
    thumbnails, broken = look_at({item.name: folder / item.name for item in listed.items})
    sound, copies = [item for item in listed.items if item.name in thumbnails], find_copies(thumbnails)
    for item in sound:
        item.copy_of = copies.get(item.name)
    problems = [*broken, *listed.problems]
    if edits and (saved := read_edits(edits)):
        problems += _add_edits(listed.items, saved, edits)
    problems += [Problem(Kind.COPY, name, f"a copy of {original}") for name, original in copies.items()]
    return Collection(sound, problems)


def list_collection(folder: Path, caption_file: Path | None, columns: Columns) -> Collection:
    """No image is opened. With no caption file, the captions are the folder's own metadata files and sidecars."""
    listing, source = list_folder(folder), caption_file or folder
    names = listing.images()
    listed = read_folder(listing, columns) if source == folder else read_captions(source, columns)
    with naming(source):
        items, unjoined = join_entries(listed, names, folder)
    if listed.complete and len(items) < len(names):
        log.info("%d images that %s does not list are left out", len(names) - len(items), source)
    if listed.generated:
        log.info("%d sidecars hold fewcap's own captions, unedited; their images are undescribed", listed.generated)
    found = [items.get(name) or Item(name) for name in names if name in items or not listed.complete]
    return Collection(found, [*listing.problems, *dict.fromkeys(listed.problems + unjoined)])


def has_words(caption: str) -> bool:
    return bool(_SOMETHING.search(caption))


def same_file(first: Path | None, second: Path | None) -> bool:
    return bool(first and second and first.exists() and first.resolve() == second.resolve())


def _add_edits(items: list[Item], edits: dict[str, Edit], file: Path) -> list[Problem]:
    """An accepted draft gives way to any caption by a person, and stays out of the splits that judge."""
    accepted = sum(edit.accepted for edit in edits.values())
    log.info("%s adds %d written captions and %d accepted drafts", file, len(edits) - accepted, accepted)
    named, problems = {item.name: item for item in items}, []
    for name, edit in edits.items():
        if not (item := named.get(name)):
            problems.append(Problem(Kind.NO_IMAGE, name, f"{file.name} names it, but there is no such image"))
        elif not has_words(edit.caption):
            problems.append(Problem(Kind.NO_WORDS, name, f"the caption {edit.caption!r} has no word"))
        elif edit.accepted and not item.captions and item.split == "train":
            item.captions, item.accepted = [edit.caption], True
        elif not edit.accepted and edit.caption not in item.captions:
            item.captions.append(edit.caption)
    return problems


def join_entries(listed: CaptionFile, names: list[str], folder: Path) -> tuple[dict[str, Item], list[Problem]]:
    """An item for each image that the file lists."""
    found = NameIndex(names).find_all((entry.image for entry in listed.entries), folder)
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
        if entry.split:
            item.split = splits.setdefault(name, entry.split)
            if item.split != entry.split:
                raise FewcapError(f"{name} is in both the {item.split} and the {entry.split} split")
        for column, value in entry.context.items():
            if value and item.context.setdefault(column, value) != value:
                raise FewcapError(f"{name} has two values of {column}: {item.context[column]!r} and {value!r}")
        for caption in entry.captions:
            if has_words(caption):
                item.captions.append(caption)
            else:
                problems.append(Problem(Kind.NO_WORDS, name, f"the caption {caption!r} has no word"))
    return items, problems
