"""Which columns of a table, or fields of a JSON object, hold the image, the captions and the split."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from fewcap.data.collection.names import folded
from fewcap.data.formats.text import check_encoding
from fewcap.data.images.bands import checked_bands

# Best first, as `plain` spells them.
IMAGE_FIELDS = """sourcefile filename imagefilename imagepath imagefile imagename image filepath file path photo img
    imageid id picture photoname imgname imgpath imageurl cocourl url name photoid cocoid imgid images imagesrc
    productimageurl objectlocation""".split()
CHAT_FIELDS = ["conversation", "message"]
ANSWER_FIELDS = "answer response output completion assistant".split()
CAPTION_FIELDS = """caption imagealttext description text sentence alttext comment imagecaption imagedescription alt
    captionabstract xmpdescription""".split()
CAPTION_FIELDS += [*CHAT_FIELDS, *ANSWER_FIELDS, "prompt"]
TITLE = "title"
_AUXILIARY = re.compile(r"mask|thumb|small|label(?!led)|depth|(?<![a-z])seg|segmentation|condition|annotation|logo")


@dataclass(frozen=True)
class Fields:
    """The column names that one table or object uses for the image, the captions, the split and the context."""

    image: list[str]  # best first
    captions: list[str]
    split: str | None
    unread: list[str]  # these could hold captions too
    context: list[str | None]  # for each that was asked for


@dataclass(frozen=True)
class Columns:
    """The user's options for reading their files. A column that is not named is found by its usual names."""

    image: str | None = None
    captions: tuple[str, ...] = ()
    split: str | None = None
    context: tuple[str, ...] = ()  # the columns of known fields
    with_captions: bool = True  # False where only the context is wanted
    encoding: str | None = None  # of caption files
    exclude: tuple[str, ...] = ()  # patterns of files that are no part of the collection
    bands: str = ""  # of rasters

    def __post_init__(self) -> None:
        check_encoding(self.encoding)

    @classmethod
    def of(
        cls,
        image: str | None = None,
        captions: str | Sequence[str] | None = None,
        split: str | None = None,
        encoding: str | None = None,
        exclude: str | Sequence[str] | None = None,
        bands: str | Sequence[int] | None = None,
    ) -> "Columns":
        """From a command's flags or a function's keywords."""
        names, patterns = ((given,) if isinstance(given, str) else tuple(given or ()) for given in (captions, exclude))
        return cls(image, names, split, encoding=encoding, exclude=patterns, bands=checked_bands(bands))

    def changed_by(self, given: "Columns") -> "Columns":
        """A copy with every option that `given` sets."""
        return replace(self, **{name: value for name, value in vars(given).items() if value != getattr(USUAL, name)})

    @property
    def are_named(self) -> bool:
        return bool(self.image or self.captions or self.split or self.context)

    def are_among(self, names: Iterable[str], image: bool = True, titles: bool = False) -> bool:
        """Whether `names` has every column that is needed. If `image` is False, the image column is not needed."""
        fields = self.among(names, titles)
        captions = fields.captions or not self.with_captions
        return bool(
            (fields.image or not image) and captions and (fields.split or not self.split) and all(fields.context)
        )

    def among(self, names: Iterable[str], titles: bool = True) -> Fields:
        """With `titles`, a title column stands in where there is no caption column."""
        return _fields(self, tuple(names), titles)


USUAL = Columns()


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", folded(name))


def stem(name: str) -> str:
    """The `plain` name without a plural ending or a number, so that "Caption 2" gives "caption"."""
    return re.sub(r"s?\d{0,4}$", "", plain(name))


def is_auxiliary(name: str) -> bool:
    """Whether a column of this name holds masks or the like, and not the images themselves."""
    return bool(_AUXILIARY.search(name.casefold()))


@lru_cache(maxsize=256)
def _fields(columns: Columns, names: tuple[str, ...], titles: bool) -> Fields:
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
        kinds = {name: stem(name) for name in names if name not in context}
        usual = set(kinds.values()).intersection(CAPTION_FIELDS)
        best = min(usual, key=CAPTION_FIELDS.index, default=TITLE if titles else None)
        captions = [name for name, kind in kinds.items() if kind == best]
        unread = [name for name, kind in kinds.items() if kind != best and kind in CAPTION_FIELDS]
    image = called([columns.image] if columns.image else IMAGE_FIELDS)
    return Fields(image, captions, next(iter(called([columns.split or "split"])), None), unread, context)
