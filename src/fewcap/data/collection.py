"""A folder of images, joined with its caption file."""

from dataclasses import dataclass, field
from pathlib import Path

from fewcap.data.formats import read_captions
from fewcap.data.images import find_images
from fewcap.data.names import NameIndex
from fewcap.errors import FewcapError, naming
from fewcap.progress import log, some
from fewcap.text import ptb


@dataclass
class Item:
    name: str  # relative to the folder
    captions: list[str] = field(default_factory=list)
    split: str = "train"


def load_collection(folder: Path, caption_file: Path) -> list[Item]:
    """Every image of the collection, in order of name."""
    names = find_images(folder)
    listed = read_captions(caption_file)
    index = NameIndex(names)
    items: dict[str, Item] = {}
    absent, wordless = [], []
    for entry in listed.entries:
        with naming(caption_file):
            name = index.find(entry.image)
        if name is None:
            absent.append(entry.image)
            continue
        item = items.setdefault(name, Item(name, split=entry.split))
        if item.split != entry.split:
            raise FewcapError(f"{caption_file}: {name} is in both the {item.split} and the {entry.split} split")
        for caption in entry.captions:
            if ptb.words(caption):
                item.captions.append(caption)
            else:
                wordless.append(name)

    absent = list(dict.fromkeys(absent))
    if not any(item.captions for item in items.values()):
        reason = f"{folder} lacks {some(absent)}" if absent else "no caption has a word in it"
        raise FewcapError(f"{caption_file}: no usable row; {reason}")
    if absent:
        log.warning("%s names %d images that %s lacks; skipped: %s", caption_file, len(absent), folder, some(absent))
    if wordless:
        log.warning(
            "%s has %d captions with no word in them; skipped: %s",
            caption_file,
            len(wordless),
            some(wordless),
        )
    if listed.complete and len(items) < len(names):
        log.info("%d images that %s does not list are left out", len(names) - len(items), caption_file)
    return [items.get(name) or Item(name) for name in names if name in items or not listed.complete]
