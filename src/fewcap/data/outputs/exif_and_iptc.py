"""Keeping an image's EXIF, IPTC and comment from contradicting a field of its XMP.

By the Metadata Working Group's rules, a reader takes EXIF's description unless that is blank. Otherwise it takes XMP's,
unless the stored digest of the IPTC block shows that IPTC was changed later.
"""

import hashlib
import re
from typing import Any

from PIL import ExifTags

from fewcap.data.formats.photos.embedded import TEXT_TAGS, WINDOWS_TAGS, Metadata, is_copy
from fewcap.data.formats.photos.fields import COMMENT, FIELDS, IMAGE_DESCRIPTION, USER_COMMENT, Dataset, split_keywords
from fewcap.data.formats.photos.xmp import Description
from fewcap.data.formats.text import is_utf8

IPTC_CHARSET, UTF_8 = "Iptc.Envelope.CharacterSet", "\x1b%G"
EXIF_KEYS = {tag: f"Exif.Image.{ExifTags.TAGS[tag]}" for tag in (*TEXT_TAGS, *WINDOWS_TAGS)}
EXIF_KEYS[USER_COMMENT] = "Exif.Photo.UserComment"
EXIF_DESCRIPTION = EXIF_KEYS[IMAGE_DESCRIPTION]
EXIF_COMMENTS = ("Exif.Photo.UserComment", "Exif.Image.XPTitle", "Exif.Image.XPComment", "Exif.Image.XPSubject")
DIGEST_RESOURCE = b"8BIM\x04\x25"
# Scientific programs keep an image's scale and axes in the place of its description, and need them to open it.
_DATA = re.compile(rb'ImageJ=|\{"shape":|<\?xml|<OME|Aperio Image Library')

Fields = dict[str, bytes]


def found_by_exiv2(image: Any) -> Metadata:
    iptc, exif = _old_fields(image)
    datasets = {(2, field.iptc.number): iptc.get(_key(field.iptc)) for field in FIELDS if field.iptc}
    tags = {tag: exif.get(key) for tag, key in EXIF_KEYS.items()}
    return Metadata(image.read_raw_xmp().encode(), datasets, tags, encoding="latin-1")


def _old_fields(image: Any) -> tuple[Fields, Fields]:
    """The IPTC and the EXIF of an image that Exiv2 has open. Their encodings are unknown, so the values are bytes."""

    def as_bytes(key: str, value: str | list[str]) -> bytes:
        text = value if isinstance(value, str) else ", ".join(value)
        data = text.encode("utf-8" if ".XP" in key else "latin-1", "replace")  # pyexiv2 decodes Windows' tags itself
        return re.sub(rb"^charset=\w+ ", b"", data)

    iptc, exif = image.read_iptc("latin-1"), image.read_exif("latin-1")
    return {key: as_bytes(key, iptc[key]) for key in iptc}, {key: as_bytes(key, exif[key]) for key in exif}


def reconcile(image: Any, present: Description, new: str | None, iptc_is_newer: bool) -> None:
    """Clear the copies of fewcap's earlier text, and whatever would hide the new one.

    `new` is given only if no person has filled the field.
    """
    field, (iptc, exif) = present.field, _old_fields(image)

    def is_old(value: bytes) -> bool:
        return is_copy(present, value.strip(b"\0 "))

    keys = [EXIF_KEYS[tag] for tag in field.exif] + list(EXIF_COMMENTS) * field.is_description
    cleared = [key for key in keys if is_old(exif.get(key, b""))]
    if new and field.is_description and (value := exif.get(EXIF_DESCRIPTION, b"").strip(b" ")):
        cleared += [] if _DATA.match(value) else [EXIF_DESCRIPTION]
    if cleared:
        # Exiv2 empties a value where it lies. To delete or lengthen one it would move the maker notes.
        image.modify_exif(dict.fromkeys(cleared, ""))
    if field.iptc and new and (_key(field.iptc) in iptc or iptc_is_newer):
        image.modify_iptc(_iptc_values(iptc, field.iptc, split_keywords(new) if field.is_list else [new]), "latin-1")
    elif field.iptc and is_old(iptc.get(_key(field.iptc), b"")):
        image.modify_iptc({_key(field.iptc): None})
    # In a PNG file, the comment is its own description.
    if (field.is_description or field == COMMENT) and is_old(image.read_comment("latin-1").encode("latin-1")):
        image.modify_comment(new or "")


def _iptc_values(iptc: Fields, dataset: Dataset, texts: list[str]) -> dict[str, Any]:
    """The fields to set, one character a byte. The whole block has one encoding, so the other fields decide it."""
    key, text = _key(dataset), "".join(texts)
    others = [value for other, value in iptc.items() if other != key]
    is_unicode = text.isascii() or iptc.get(IPTC_CHARSET) == UTF_8.encode() or all(map(is_utf8, others))
    encoding = "utf-8" if is_unicode else "cp1252"
    if text.encode(encoding, "replace").decode(encoding) != text:
        return {key: None}
    cut = (one.encode(encoding)[: dataset.most_bytes].decode(encoding, "ignore") for one in texts)
    values = [one.encode(encoding).decode("latin-1") for one in cut]
    charset = {IPTC_CHARSET: UTF_8} if is_unicode and not text.isascii() else {}
    return {key: values[0] if len(values) == 1 else values, **charset}


def _key(dataset: Dataset) -> str:
    return f"Iptc.Application2.{dataset.name}"


def is_iptc_newer(file: bytes, iptc_block: bytes) -> bool:
    return bool(iptc_block) and DIGEST_RESOURCE in file and _digest(iptc_block) not in file


def with_digest(file: bytes, old_block: bytes, new_block: bytes) -> bytes:
    """Renew a digest that matched. One that did not stays, since it tells readers of someone's later changes."""
    return file.replace(_digest(old_block), _digest(new_block)) if old_block else file


def _digest(block: bytes) -> bytes:
    return hashlib.md5(block, usedforsecurity=False).digest()
