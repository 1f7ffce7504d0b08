"""Which columns of a table, or fields of a JSON object, hold the image, the captions and the split."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from fewcap.data.names import folded

# Best first, as `plain` spells them.
IMAGE_FIELDS = """filename imagefilename imagepath imagefile imagename image filepath file path photo img imageid id
    picture photoname imgname imgpath imageurl cocourl url name photoid cocoid imgid""".split()
CAPTION_FIELDS = "caption description text sentence alttext comment imagecaption imagedescription alt prompt".split()


@dataclass(frozen=True)
class Fields:
    """The names that one table or object has for each part."""

    image: list[str]  # best first
    captions: list[str]
    split: str | None
    unread: list[str]  # these could hold captions too
    context: list[str | None]  # for each that was asked for


@dataclass(frozen=True)
class Columns:
    """The user's own names for columns. A part that has none goes by the usual names."""

    image: str | None = None
    captions: tuple[str, ...] = ()
    split: str | None = None
    context: tuple[str, ...] = ()  # of what the user's records already say of an image
    with_captions: bool = True  # False where only the context is wanted

    def among(self, names: Iterable[str]) -> Fields:
        return _fields(self, tuple(names))


USUAL = Columns()


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", folded(name))


@lru_cache(maxsize=256)
def _fields(columns: Columns, names: tuple[str, ...]) -> Fields:
    spellings = defaultdict(list)
    for name in names:
        spellings[plain(name)].append(name)

    def called(wanted: Iterable[str]) -> list[str]:
        return [name for field in wanted for name in spellings.get(plain(field), [])]

    context = [next(iter(called([name])), None) for name in columns.context]
    captions: list[str]
    unread: list[str]
    if not columns.with_captions:
        captions, unread = [], []
    elif columns.captions:
        present = all(called([name]) for name in columns.captions)
        captions, unread = called(dict.fromkeys(columns.captions)) if present else [], []
    else:
        stems = {name: re.sub(r"s?\d{0,4}$", "", plain(name)) for name in names if name not in context}  # "Caption 2"
        best = min(set(stems.values()).intersection(CAPTION_FIELDS), key=CAPTION_FIELDS.index, default=None)
        captions = [name for name, stem in stems.items() if stem == best]
        unread = [name for name, stem in stems.items() if stem != best and stem in CAPTION_FIELDS]
    image = called([columns.image] if columns.image else IMAGE_FIELDS)
    return Fields(image, captions, next(iter(called([columns.split or "split"])), None), unread, context)
