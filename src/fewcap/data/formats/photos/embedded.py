"""The fields of a photo's own metadata: in its XMP, or else its IPTC, or else its EXIF."""

import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from PIL import ExifTags, Image, IptcImagePlugin

from fewcap.data.checks.boilerplate import is_boilerplate
from fewcap.data.formats.photos.fields import (
    COMMENT,
    DESCRIPTION,
    FIELDS,
    IMAGE_DESCRIPTION,
    TITLE,
    USER_COMMENT,
    XP_COMMENT,
    XP_KEYWORDS,
    XP_TITLE,
    PhotoField,
    join_keywords,
    split_keywords,
)
from fewcap.data.formats.photos.xmp import Description, Mark, Packet
from fewcap.data.formats.tables.cells import is_missing
from fewcap.data.formats.text import is_utf8
from fewcap.data.images.files import ImageFile, is_tiff, reading, with_pillow

MAKE, MODEL, XMP, IPTC = 271, 272, 700, 33723  # tags of EXIF and TIFF
TEXT_TAGS, WINDOWS_TAGS = (IMAGE_DESCRIPTION, MAKE, MODEL), (XP_TITLE, XP_COMMENT, XP_KEYWORDS)
XMP_BOX = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
IPTC_RESOURCE = 0x0404  # among Photoshop's resources
IPTC_FIELDS = {80: "creator", 90: "City", 92: "Location", 95: "State", 101: "Country"}
OLD_ENCODINGS = ("ascii", "mac-roman", "shift-jis", "gbk", *(f"cp{page}" for page in range(1250, 1259)))


class UnknownEncoding(Exception):
    """IPTC or EXIF text that is not UTF-8. One caption is too short to detect its encoding from."""

    def __init__(self, data: bytes) -> None:
        self.data = data


@dataclass(frozen=True)
class Metadata:
    """All that an image or an XMP sidecar holds. Texts outside XMP are bytes, since their encoding is not stated."""

    xmp: bytes | None
    iptc: Mapping[tuple[int, int], Any] = field(default_factory=dict)  # a text, or a list of them
    exif: Mapping[int, Any] = field(default_factory=dict)
    notes: Mapping[str, bytes] = field(default_factory=dict)  # PNG's own texts, and JPEG's comment
    file_name: str = ""
    encoding: str | None = None  # of those that are not UTF-8

    @cached_property
    def _packet(self) -> Packet:
        return Packet(self.xmp)

    @property
    def is_marked(self) -> bool:
        return any(name.endswith("source") for name in self._packet.marks)

    def fields(self) -> list[PhotoField]:
        """Those that it may have a text in."""
        return [*FIELDS, *self._packet.translated()] if self.xmp or self.iptc or self.exif or self.notes else []

    def properties(self) -> dict[str, Any]:
        """Everything that can be a known field, by name."""
        datasets = {name: self.iptc[2, number] for number, name in IPTC_FIELDS.items() if (2, number) in self.iptc}
        in_xmp = self._packet.properties()
        return {n: self._decoded(_joined(value), n in in_xmp) for n, value in datasets.items()} | in_xmp

    def read(self, wanted: PhotoField, mark: Mark | None = None, is_rough: bool = False) -> Description:
        """`mark` is the sidecar's, whose text the image may hold a copy of. With `is_rough`, any encoding will do."""
        found = self._packet.read(wanted)
        found = replace(found, mark=found.mark or mark)
        is_rough = is_rough or bool(found.texts and not found.mark)  # the others only repeat the XMP

        def text(value: Any) -> str:
            if found.mark and is_copy(found, _joined(value)):
                return found.mark[0]
            if wanted.is_list and isinstance(value, list):
                return join_keywords(self._decoded(word, is_rough) for word in value)
            words = self._decoded(_joined(value), is_rough)
            return join_keywords(split_keywords(words)) if wanted.is_list else words

        values = [wanted.iptc and self.iptc.get((2, wanted.iptc.number)), *map(self.exif.get, wanted.exif)]
        older = list(map(text, [*values, self.notes.get(wanted.note)]))
        if wanted in (TITLE, COMMENT):  # Windows and digiKam repeat a description in these
            is_repeated = self._packet.read(DESCRIPTION).is_ours
            older = [text for text in older if not is_repeated(text)]
            if wanted == COMMENT and not found.mark:
                found = replace(found, texts=[text for text in found.texts if not is_repeated(text)])
        make, model = (self._decoded(_joined(self.exif.get(tag)), True).casefold() for tag in (MAKE, MODEL))
        names = () if wanted.is_list else (make, model, f"{make} {model}", self.file_name.casefold())
        return replace(found, texts=[text for text in (*found.texts, *older) if text and text.casefold() not in names])

    def _decoded(self, data: bytes, is_rough: bool) -> str:
        if not (is_utf8(data) or self.encoding or is_rough):
            raise UnknownEncoding(data)
        return data.decode("utf-8" if is_utf8(data) else self.encoding or "cp1252", "replace").strip()


def open_metadata(path: Path, encoding: str | None) -> Metadata:
    """Read an image's metadata, or raise `BadImage`. `encoding` is for IPTC and EXIF that are not UTF-8."""
    with warnings.catch_warnings(action="ignore"), reading(path) as (file, head):
        found = _of_tiff(file) if is_tiff(head) else _of_image(with_pillow(file, head))
    return replace(found, file_name=path.name, encoding=encoding)


def best_of(found: Description) -> Mark | None:
    """The best text and its author. A person's comes before any that fewcap wrote."""
    texts = [text for text in found.texts if found.field.is_list or not (is_missing(text) or is_boilerplate(text))]
    if not (text := min(texts, key=found.is_ours, default=None)):
        return None
    return found.mark if found.field.is_list and found.is_ours(text) else (text, found.author_of(text))


def is_copy(found: Description, data: bytes) -> bool:
    """Whether these bytes are fewcap's text as a catalogue puts it in IPTC or EXIF: in any encoding, or cut short."""
    if not (found.mark and data.strip()):
        return False
    most = found.field.iptc.most_bytes if found.field.iptc else len(found.mark[0]) * 4

    def fits(text: str, held: bytes) -> bool:
        copies = (text.encode(encoding, "replace") for encoding in ("utf-8", *OLD_ENCODINGS))
        is_cut = len(held) > most - 5  # it may have lost part of a character, or a space
        return any(copy.split() == held.split() or (is_cut and copy.startswith(held)) for copy in copies)

    if not found.field.is_list:
        return fits(found.mark[0], data)
    ours = [part for word in split_keywords(found.mark[0]) for part in re.split("[,;]", word)]
    theirs = [part.strip() for part in re.split(b"[,;]", data)]
    return len(ours) == len(theirs) and all(any(fits(word.strip(), held) for word in ours) for held in theirs)


def _joined(value: Any) -> bytes:
    data = b", ".join(filter(None, value)) if isinstance(value, list) else value if isinstance(value, bytes) else b""
    return data.partition(b"\0")[0].strip()


def iptc_block(image: ImageFile) -> bytes:
    """The bytes that a JPEG or TIFF file's IPTC digest is made from."""
    with warnings.catch_warnings(action="ignore"), reading(image) as (file, head):
        if is_tiff(head):
            return _tiff_tags(file).get(IPTC, b"")
        return bytes(with_pillow(file, head).info.get("photoshop", {}).get(IPTC_RESOURCE, b""))


def _of_image(image: Image.Image) -> Metadata:
    if image.format == "PNG":
        _read_late_text(image)
    elif image.format == "JPEG2000":
        image.info["xmp"] = _xmp_box(image.fp)  # type: ignore[attr-defined]
    exif, iptc, tags = Image.Exif(), None, dict[int, Any]()
    with suppress(Exception):  # damage to one kind leaves the others
        exif.load(image.info.get("exif") or b"")
        tags = {tag: value.encode("latin-1") for tag in TEXT_TAGS if isinstance(value := exif.get(tag), str)}
        tags |= {tag: _from_utf16(bytes(exif[tag])) for tag in WINDOWS_TAGS if tag in exif}
        if comment := exif.get_ifd(ExifTags.IFD.Exif).get(USER_COMMENT):
            tags[USER_COMMENT] = _user_comment(comment)
    with suppress(Exception):
        iptc = IptcImagePlugin.getiptcinfo(image)  # type: ignore[arg-type]
    notes = {one.note: text.encode() for one in FIELDS if isinstance(text := image.info.get(one.note), str)}
    notes |= {COMMENT.note: image.info["comment"]} if isinstance(image.info.get("comment"), bytes) else {}
    packet = image.info.get("xmp")
    return Metadata(packet.encode() if isinstance(packet, str) else packet, iptc or {}, tags, notes)


def _user_comment(value: bytes | str) -> bytes:
    """Its first eight bytes name its encoding. Programs write UTF-16 in either byte order, whatever the file's."""
    data = value.encode("latin-1", "replace") if isinstance(value, str) else value
    if data.startswith(b"UNICODE\0"):  # text has fewer kinds of high byte than of low
        return _from_utf16(data[8:], is_big_endian=len(set(data[8::2])) < len(set(data[9::2])))
    return data[8:] if data.startswith((b"ASCII\0", b"JIS\0", bytes(8))) else data


def _from_utf16(data: bytes, is_big_endian: bool = False) -> bytes:
    return data.decode("utf-16-be" if is_big_endian else "utf-16-le", "ignore").removeprefix("\ufeff").encode()


def _read_late_text(image: Any) -> None:
    """Pillow reads the chunks that follow the pixels only once it has decoded those, which is slow."""
    image.fp.seek(8)
    with suppress(Exception):
        while (chunk := image.png.read())[0] != b"IEND":
            if chunk[0] in (b"iTXt", b"tEXt", b"zTXt", b"eXIf"):
                image.png.call(*chunk)
            image.fp.seek(chunk[1] + chunk[2] + 4)
    image.info.update(image.png.im_info)


def _xmp_box(file: IO[bytes]) -> bytes | None:
    """Find the XMP in a JP2 file, which Pillow does not read. Each box begins with its length and its kind."""
    at = file.seek(0)
    while len(head := file.read(24)) >= 12 and (length := int.from_bytes(head[:4])) >= 8:
        if head[4:] == b"uuid" + XMP_BOX and length > len(head):
            return file.read(length - len(head))
        at = file.seek(at + length)
    return None


def _of_tiff(file: IO[bytes]) -> Metadata:
    values = _tiff_tags(file)
    return Metadata(values.get(XMP), _iptc(values.get(IPTC, b"")), values)


def _tiff_tags(file: IO[bytes]) -> dict[int, bytes]:
    """Pillow opens only some kinds of TIFF, so `tifffile` finds the tags."""
    import tifffile

    values = {}
    with tifffile.TiffFile(file, name="image") as tiff:
        for number in (*TEXT_TAGS, *WINDOWS_TAGS, XMP, IPTC):
            if tag := tiff.pages.first.tags.get(number):
                file.seek(tag.valueoffset)
                data = file.read(tag.valuebytecount)
                values[number] = _from_utf16(data) if number in WINDOWS_TAGS else data
        with suppress(Exception):
            values[USER_COMMENT] = _user_comment(tiff.pages.first.tags[ExifTags.IFD.Exif].value["UserComment"])
    return values


def _iptc(data: bytes) -> dict[tuple[int, int], list[bytes]]:
    """Each field is 0x1C, its record, its number, two bytes of length, and its value."""
    fields: dict[tuple[int, int], list[bytes]] = {}
    at = 0
    while len(head := data[at : at + 5]) == 5 and head[0] == 0x1C:
        end = at + 5 + int.from_bytes(head[3:])
        fields.setdefault((head[1], head[2]), []).append(data[at + 5 : end])
        at = end
    return fields
