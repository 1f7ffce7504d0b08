"""Writing descriptions into the images' own files, as XMP. Exiv2 moves the bytes, and decodes no pixel."""

import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fewcap.data.authors import Author, Credited, Replaces
from fewcap.data.formats.embedded import read_embedded
from fewcap.data.image_files import is_tiff, reading
from fewcap.data.images import open_image
from fewcap.data.outputs.description_plans import Outcome, Plan, plan_for
from fewcap.errors import FewcapError
from fewcap.progress import progress
from fewcap.storage import rewrite

_WRITABLE = re.compile(rb"\xff\xd8|\x89PNG|RIFF....WEBP|II\*\0|MM\0\*|\0\0\0\x0cjP  ", re.DOTALL)


def exiv2() -> Any:
    try:
        import pyexiv2
    except ImportError:
        raise FewcapError('writing into images needs the embed extra: pip install "fewcap[embed]"') from None
    pyexiv2.set_log_level(3)  # its errors are raised, and its warnings of odd tags would go to standard output
    return pyexiv2


def embed_all(images: Mapping[str, Path], captions: Mapping[str, Credited], replaces: Replaces) -> dict[str, Author]:
    """Write each caption, and remove fewcap's own from an image that has none. Give whose caption each image holds."""
    outcome = Outcome()
    with progress("Writing into images", len(images)) as advance, TemporaryDirectory() as work:
        for name, path in images.items():
            caption = captions.get(name)
            plan = Plan(new=caption)
            try:
                plan = plan_for(read_embedded(path, "latin-1"), caption, partial(replaces, name))
                if plan.changes:
                    _check_writable(path)
                    data = _changed(path, plan, Path(work) / "trial")
                    if data != path.read_bytes():
                        rewrite(path, data)
            except (FewcapError, RuntimeError, UnicodeError, OSError) as error:
                outcome.failed(name, plan, error)
            else:
                outcome.done(name, plan, caption)
            advance(1)
    outcome.log("image")
    if captions and outcome.failures.keys() >= captions.keys():
        raise FewcapError("no image could be written to")
    return outcome.authors


def _changed(path: Path, plan: Plan, trial: Path) -> bytes:
    with exiv2().ImageData(path.read_bytes()) as image:
        image.modify_raw_xmp((plan.applied_to(image.read_raw_xmp().encode()) or b"").decode())
        trial.write_bytes(data := image.get_bytes())
    if open_image(trial).tobytes() != open_image(path).tobytes():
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
