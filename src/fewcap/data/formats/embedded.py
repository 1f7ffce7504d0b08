"""The description in a photo's own metadata: its XMP, or else its IPTC, or else its EXIF."""

import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from PIL import Image, IptcImagePlugin

from fewcap.data.authorship.authors import Author
from fewcap.data.checks.boilerplate import is_boilerplate
from fewcap.data.formats.cells import is_missing
from fewcap.data.formats.text import is_utf8
from fewcap.data.formats.xmp import Description, read_xmp
from fewcap.data.images.files import ImageFile, is_tiff, reading, with_pillow

DESCRIPTION, MAKE, MODEL, XMP, IPTC = 270, 271, 272, 700, 33723  # tags of EXIF and TIFF
XMP_BOX = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
CAPTION = (2, 120)  # of IPTC
IPTC_RESOURCE = 0x0404  # among Photoshop's resources
IPTC_FIELDS = {5: "title", 25: "subject", 80: "creator", 90: "City", 92: "Location", 95: "State", 101: "Country"}
MAX_CAPTION_BYTES = 2000  # of IPTC
OLD_ENCODINGS = ("ascii", "mac-roman", "shift-jis", "gbk", *(f"cp{page}" for page in range(1250, 1259)))

Parts = tuple[bytes | None, dict[Any, Any], dict[int, Any], list[str]]  # XMP, IPTC, EXIF and PNG's own description


class UnknownEncoding(Exception):
    """IPTC or EXIF text that is not UTF-8. One caption is too short to detect its encoding from."""

    def __init__(self, data: bytes) -> None:
        self.data = data


def read_embedded(path: Path, encoding: str | None, mark: tuple[str, Author] | None = None) -> Description:
    """Read an image's description, or raise `BadImage`. `encoding` is for IPTC and EXIF that are not UTF-8.

    `mark` is the text that fewcap wrote to the image's sidecar, with its author. The image may hold a copy of it.
    """
    with warnings.catch_warnings(action="ignore"), reading(path) as (file, head):
        parts = _of_tiff(file) if is_tiff(head) else _of_image(with_pillow(file, head))
    return description_in(parts, path.name, encoding, mark)


def description_in(parts: Parts, file_name: str, encoding: str | None, mark: tuple[str, Author] | None) -> Description:
    packet, iptc, exif, notes = parts
    found = read_xmp(packet) if packet else Description()
    found = replace(found, mark=found.mark or mark)

    def text(value: Any) -> str:
        data = b", ".join(value) if isinstance(value, list) else value if isinstance(value, bytes) else b""
        data = data.partition(b"\0")[0].strip()
        if found.mark and is_copy(found, data):
            return found.mark[0]
        if is_utf8(data) or encoding:
            return data.decode("utf-8" if is_utf8(data) else str(encoding), "replace")
        if not found.texts or found.mark:
            raise UnknownEncoding(data)
        return data.decode("cp1252", "replace")  # it only repeats the XMP

    camera = {" ".join(text(exif.get(tag)) for tag in tags).casefold() for tags in ([MAKE], [MODEL], [MAKE, MODEL])}
    texts = [*found.texts, text(iptc.get(CAPTION)), text(exif.get(DESCRIPTION)), *notes]
    texts = [text for text in texts if text.casefold() not in camera and text != file_name]
    fields = {name: text(iptc[2, number]) for number, name in IPTC_FIELDS.items() if (2, number) in iptc}
    return replace(found, texts=texts, fields=fields | found.fields)


def best_of(found: Description) -> tuple[str, Author] | None:
    """The best description and its author. A person's comes before any that fewcap wrote."""
    texts = [text for text in found.texts if text and not is_missing(text) and not is_boilerplate(text)]
    text = min(texts, key=found.is_ours, default=None)
    return (text, found.author_of(text)) if text else None


def is_copy(found: Description, data: bytes) -> bool:
    """Whether these bytes are fewcap's text as a catalogue puts it in IPTC or EXIF: in any encoding, or cut short."""
    if not (found.mark and data.strip()):
        return False
    copies = (found.mark[0].encode(encoding, "replace") for encoding in ("utf-8", *OLD_ENCODINGS))
    is_cut = len(data) > MAX_CAPTION_BYTES - 5  # it may have lost part of a character, or a space
    return any(copy.split() == data.split() or (is_cut and copy.startswith(data)) for copy in copies)


def iptc_block(image: ImageFile) -> bytes:
    """The bytes that a JPEG or TIFF file's IPTC digest is made from."""
    with warnings.catch_warnings(action="ignore"), reading(image) as (file, head):
        if is_tiff(head):
            return _tiff_tags(file).get(IPTC, b"")
        return bytes(with_pillow(file, head).info.get("photoshop", {}).get(IPTC_RESOURCE, b""))


def _of_image(image: Image.Image) -> Parts:
    if image.format == "PNG":
        _read_late_text(image)
    elif image.format == "JPEG2000":
        image.info["xmp"] = _xmp_box(image.fp)  # type: ignore[attr-defined]
    exif, iptc = Image.Exif(), None
    with suppress(Exception):  # damage to one kind leaves the others
        exif.load(image.info.get("exif") or b"")
    with suppress(Exception):
        iptc = IptcImagePlugin.getiptcinfo(image)  # type: ignore[arg-type]
    tags = {
        tag: value.encode("latin-1") for tag in (DESCRIPTION, MAKE, MODEL) if isinstance(value := exif.get(tag), str)
    }
    packet, note = image.info.get("xmp"), image.info.get("Description")
    return packet.encode() if isinstance(packet, str) else packet, iptc or {}, tags, [note.strip()] if note else []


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


def _of_tiff(file: IO[bytes]) -> Parts:
    values = _tiff_tags(file)
    return values.get(XMP), _iptc(values.get(IPTC, b"")), values, []


def _tiff_tags(file: IO[bytes]) -> dict[int, bytes]:
    """Pillow opens only some kinds of TIFF, so `tifffile` finds the tags."""
    import tifffile

    values = {}
    with tifffile.TiffFile(file, name="image") as tiff:
        for number in (DESCRIPTION, MAKE, MODEL, XMP, IPTC):
            if tag := tiff.pages.first.tags.get(number):
                file.seek(tag.valueoffset)
                values[number] = file.read(tag.valuebytecount)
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
