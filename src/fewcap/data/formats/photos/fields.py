"""The fields of a photo's metadata that can be captions, and where XMP, IPTC, EXIF and PNG keep each."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from fewcap.data.formats.tables.columns import Columns, plain

DC, IPTC_CORE = "http://purl.org/dc/elements/1.1/", "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/"
TIFF, EXIF = "http://ns.adobe.com/tiff/1.0/", "http://ns.adobe.com/exif/1.0/"
PHOTOSHOP, ACDSEE = "http://ns.adobe.com/photoshop/1.0/", "http://ns.acdsee.com/iptc/1.0/"
PREFIXES = {DC: "dc", IPTC_CORE: "Iptc4xmpCore", EXIF: "exif", PHOTOSHOP: "photoshop"}
IMAGE_DESCRIPTION, USER_COMMENT, XP_TITLE, XP_COMMENT, XP_KEYWORDS = 270, 37510, 40091, 40092, 40094  # EXIF's tags

Key = tuple[str, str]  # an XMP property's namespace and name


@dataclass(frozen=True)
class Dataset:
    """One of IPTC's application records."""

    number: int
    name: str  # Exiv2's
    most_bytes: int


@dataclass(frozen=True)
class PhotoField:
    name: str
    keys: tuple[Key, ...]  # best first. The first is written
    container: str = "Alt"  # "Alt" holds a text for each language, "Bag" a set of keywords, and "" one text
    iptc: Dataset | None = None
    exif: tuple[int, ...] = ()
    note: str = ""  # PNG's name for it
    copies: tuple[Key, ...] = ()  # catalogues repeat it in these, though they are no place to read it from
    language: str = ""  # in lower case; empty for the default
    takes_any_language: bool = False  # whether another language stands in for a missing default

    def __str__(self) -> str:
        return f"{self.name}:{self.language}" if self.language else self.name

    @property
    def is_description(self) -> bool:
        return str(self) == DESCRIPTION.name

    @property
    def is_list(self) -> bool:
        return self.container == "Bag"

    def in_language(self, language: str) -> "PhotoField":
        """Only XMP has languages."""
        return PhotoField(self.name, self.keys[:1], language=language.lower())

    def same(self, first: str, second: str) -> bool:
        """Catalogues change a text's spaces, and sort keywords."""
        if self.is_list:
            return set(split_keywords(first)) == set(split_keywords(second))
        return first.split() == second.split()

    def kind(self, file_kind: str) -> str:
        """What a collection's record calls this field of an XMP sidecar or an image."""
        return file_kind if self.is_description else f"{file_kind}:{self}"


TITLE = PhotoField("title", ((DC, "title"),), "Alt", Dataset(5, "ObjectName", 64), (XP_TITLE,), "Title")
HEADLINE = PhotoField("headline", ((PHOTOSHOP, "Headline"),), "", Dataset(105, "Headline", 256))
KEYWORDS = PhotoField("keywords", ((DC, "subject"),), "Bag", Dataset(25, "Keywords", 64), (XP_KEYWORDS,))
ALT_TEXT = PhotoField("alt_text", ((IPTC_CORE, "AltTextAccessibility"),))
COMMENT = PhotoField("UserComment", ((EXIF, "UserComment"),), exif=(USER_COMMENT, XP_COMMENT), note="Comment")
DESCRIPTION = PhotoField(
    "description",
    ((DC, "description"), (TIFF, "ImageDescription")),
    iptc=Dataset(120, "Caption", 2000),
    exif=(IMAGE_DESCRIPTION,),
    note="Description",
    copies=(*COMMENT.keys, (ACDSEE, "notes")),
)
ANY_DESCRIPTION = replace(DESCRIPTION, keys=DESCRIPTION.keys + ALT_TEXT.keys, takes_any_language=True)  # the default
FIELDS = {  # with their names, as `plain` spells them
    DESCRIPTION: ("description", "caption", "captionabstract", "imagedescription"),
    ALT_TEXT: ("alttext", "alt", "alttextaccessibility", "imagealttext"),
    TITLE: ("title", "objectname", "xptitle"),
    HEADLINE: ("headline",),
    KEYWORDS: ("keywords", "subject", "tags", "xpkeywords"),
    COMMENT: ("usercomment", "xpcomment"),
}
# As "title", "title:de", or exiftool's "XMP-dc:Title-de".
_NAME = re.compile(
    r"""(?:(?:xmp(?:-\w+)?|dc|iptc\w*|exif|photoshop):)? (?P<name>.+?)
    (?: (?::x-default) | (?: : | -(?=[a-z]{2}\b)) (?P<language>[a-z]{2,3}(?:[-_][a-z\d]{2,8})*) )?""",
    re.VERBOSE | re.IGNORECASE,
)
_SEPARATORS = ",;|\n\uff0c\u3001\uff1b"
_KEYWORD = re.compile(rf'\s*(?:"((?:[^"]|"")*)"\s*(?![^{_SEPARATORS}])|([^{_SEPARATORS}]+))')


@lru_cache(maxsize=256)
def photo_field(column: str) -> PhotoField | None:
    """The field that a column's name means, if any."""
    if not (parts := _NAME.fullmatch(column.strip())):
        return None
    field = next((field for field, names in FIELDS.items() if plain(parts["name"]) in names), None)
    if field and parts["language"]:
        return field.in_language(parts["language"].replace("_", "-")) if field.container == "Alt" else None
    return field


def photo_fields(columns: Columns) -> list[PhotoField]:
    """The fields that the caption columns name."""
    return list(dict.fromkeys(filter(None, map(photo_field, columns.captions))))


def export_field(columns: Columns) -> PhotoField:
    """The field that an export writes. A column that is no photo's field goes into the description."""
    return next(iter(photo_fields(columns)), ANY_DESCRIPTION)


def split_keywords(text: str) -> list[str]:
    words = (" ".join((quoted.replace('""', '"') or bare).split()) for quoted, bare in _KEYWORD.findall(text))
    return list(dict.fromkeys(filter(None, words)))


def join_keywords(words: Iterable[str]) -> str:
    """A keyword that holds a separator, as "Paris, France" does, is quoted."""
    quoted = {word: '"' + word.replace('"', '""') + '"' for word in words if word}
    return ", ".join(text if re.search(f'^"|[{_SEPARATORS}]', word) else word for word, text in quoted.items())
