"""Keeping an image's EXIF, IPTC and comment from contradicting the description in its XMP.

By the Metadata Working Group's rules, a reader takes EXIF's description unless that is blank. Otherwise it takes XMP's,
unless the stored digest of the IPTC block shows that IPTC was changed later.
"""

import hashlib
import re
from typing import Any

from fewcap.data.formats.embedded import MAX_CAPTION_BYTES, is_copy
from fewcap.data.formats.text import is_utf8
from fewcap.data.formats.xmp import Description

IPTC_CAPTION, IPTC_CHARSET, UTF_8 = "Iptc.Application2.Caption", "Iptc.Envelope.CharacterSet", "\x1b%G"
EXIF_DESCRIPTION = "Exif.Image.ImageDescription"
EXIF_COMMENTS = ("Exif.Photo.UserComment", "Exif.Image.XPTitle", "Exif.Image.XPComment", "Exif.Image.XPSubject")
DIGEST_RESOURCE = b"8BIM\x04\x25"
# Scientific programs keep an image's scale and axes in the place of its description, and need them to open it.
_DATA = re.compile(rb'ImageJ=|\{"shape":|<\?xml|<OME|Aperio Image Library')

Fields = dict[str, bytes]


def old_fields(image: Any) -> tuple[Fields, Fields]:
    """The IPTC and the EXIF of an image that Exiv2 has open. Their encodings are unknown, so the values are bytes."""

    def as_bytes(key: str, value: str | list[str]) -> bytes:
        text = value if isinstance(value, str) else ", ".join(value)
        return text.encode("utf-8" if ".XP" in key else "latin-1", "replace")  # pyexiv2 decodes Windows' tags itself

    iptc, exif = image.read_iptc("latin-1"), image.read_exif("latin-1")
    return {key: as_bytes(key, iptc[key]) for key in iptc}, {key: as_bytes(key, exif[key]) for key in exif}


def reconcile(image: Any, present: Description, new: str | None, iptc_is_newer: bool) -> None:
    """Clear the copies of fewcap's earlier text, and whatever would hide the new one.

    `new` is given only if no person has described the image.
    """
    iptc, exif = old_fields(image)

    def is_old(value: bytes) -> bool:
        return is_copy(present, re.sub(rb"^charset=\w+ ", b"", value).strip(b"\0 "))

    cleared = [key for key in (EXIF_DESCRIPTION, *EXIF_COMMENTS) if is_old(exif.get(key, b""))]
    if new and (value := exif.get(EXIF_DESCRIPTION, b"").strip(b" ")) and not _DATA.match(value):
        cleared.append(EXIF_DESCRIPTION)
    if cleared:
        # Exiv2 empties a value where it lies. To delete or lengthen one it would move the maker notes.
        image.modify_exif(dict.fromkeys(cleared, ""))
    if new and (IPTC_CAPTION in iptc or iptc_is_newer):
        image.modify_iptc(_iptc_caption(iptc, new), "latin-1")
    elif is_old(iptc.get(IPTC_CAPTION, b"")):
        image.modify_iptc({IPTC_CAPTION: None})
    if is_old(image.read_comment("latin-1").encode("latin-1")):  # which in a PNG file is its own description
        image.modify_comment(new or "")


def _iptc_caption(iptc: Fields, text: str) -> dict[str, str | None]:
    """The fields to set, one character a byte. The whole block has one encoding, so the other fields decide it."""
    others = [value for key, value in iptc.items() if key != IPTC_CAPTION]
    if text.isascii() or iptc.get(IPTC_CHARSET) == UTF_8.encode() or all(map(is_utf8, others)):
        data = text.encode()[:MAX_CAPTION_BYTES].decode(errors="ignore").encode()
        return {IPTC_CAPTION: data.decode("latin-1"), **({} if text.isascii() else {IPTC_CHARSET: UTF_8})}
    data = text.encode("cp1252", "replace")
    return {IPTC_CAPTION: data[:MAX_CAPTION_BYTES].decode("latin-1") if data.decode("cp1252") == text else None}


def is_iptc_newer(file: bytes, iptc_block: bytes) -> bool:
    return bool(iptc_block) and DIGEST_RESOURCE in file and _digest(iptc_block) not in file


def with_digest(file: bytes, old_block: bytes, new_block: bytes) -> bytes:
    """Renew a digest that matched. One that did not stays, since it tells readers of someone's later changes."""
    return file.replace(_digest(old_block), _digest(new_block)) if old_block else file


def _digest(block: bytes) -> bytes:
    return hashlib.md5(block, usedforsecurity=False).digest()
