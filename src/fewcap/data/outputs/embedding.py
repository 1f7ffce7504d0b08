"""Writing descriptions into the images' own files, as XMP. Exiv2 moves the bytes, and decodes no pixel."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fewcap.data.authors import Credited
from fewcap.data.formats.embedded import read_embedded
from fewcap.data.formats.xmp import read_xmp, with_description
from fewcap.data.image_files import BadImage, is_tiff, reading
from fewcap.data.images import open_image
from fewcap.data.outputs.xmp_sidecars import gives_way
from fewcap.errors import FewcapError
from fewcap.progress import log, progress, some
from fewcap.storage import rewrite

_WRITABLE = re.compile(rb"\xff\xd8|\x89PNG|RIFF....WEBP|II\*\0|MM\0\*|\0\0\0\x0cjP  ", re.DOTALL)


def exiv2() -> Any:
    try:
        import pyexiv2
    except ImportError:
        raise FewcapError('--embed needs the embed extra: pip install "fewcap[embed]"') from None
    pyexiv2.set_log_level(3)  # its errors are raised, and its warnings of odd tags would go to standard output
    return pyexiv2


def embed_all(images: Mapping[str, Path], captions: Mapping[str, Credited]) -> tuple[list[str], list[str]]:
    """Give the names of the images that keep a person's description, and of those that cannot take one."""
    kept, failed = [], {}
    with progress("Writing into images", len(images)) as advance, TemporaryDirectory() as work:
        for name, path in images.items():
            try:
                data = _described(path, captions[name], Path(work) / "trial")
            except (FewcapError, RuntimeError, UnicodeError) as error:
                failed[name] = error.reason if isinstance(error, BadImage) else str(error).strip().partition("\n")[0]
            else:
                if data is None:
                    kept.append(name)
                elif data != path.read_bytes():
                    rewrite(path, data)
            advance(1)
    if failed:
        causes = some([f"{name} ({reason})" for name, reason in failed.items()])
        log.warning("%d images are left as they are; --xmp can give them sidecars: %s", len(failed), causes)
    return kept, list(failed)


def _described(path: Path, caption: Credited, trial: Path) -> bytes | None:
    """The file's new bytes, or None if its description must stay."""
    if not gives_way(present := read_embedded(path, "latin-1"), caption):
        return None
    _check_writable(path)
    with exiv2().ImageData(path.read_bytes()) as image:
        packet = image.read_raw_xmp().encode()
        # Exiv2 finds metadata in places that Pillow does not, such as ImageMagick's chunks of a PNG file.
        others = [
            image.read_iptc("latin-1").get("Iptc.Application2.Caption"),
            *(read_xmp(packet).texts if packet else []),
        ]
        texts = [text.strip() for text in others if isinstance(text, str)]
        if not (present.mark or gives_way(replace(present, texts=texts), caption)):
            return None
        image.modify_raw_xmp(with_description(packet, caption.texts[0], caption.author, caption.confidence).decode())
        trial.write_bytes(data := image.get_bytes())
    if open_image(trial).tobytes() != open_image(path).tobytes() or not read_embedded(trial, "latin-1").mark:
        raise FewcapError("it would not have come through whole")
    return bytes(data)


def _check_writable(path: Path) -> None:
    with reading(path) as (file, head):
        if not _WRITABLE.match(head):
            raise FewcapError("only JPEG, PNG, WebP, plain TIFF and JP2 files can be written to")
        if not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
            raise FewcapError("it is read-only")
        if is_tiff(head):
            import tifffile

            with tifffile.TiffFile(file, name="image") as tiff:
                if tiff.pages.is_multipage or tiff.pages.first.subifds:
                    raise FewcapError("it has several pages, which Exiv2 may not keep")
