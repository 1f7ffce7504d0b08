"""Writing descriptions into the images' own files, as XMP. Exiv2 moves the bytes, and decodes no pixel."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fewcap.data.authorship.authors import AttributedCaption, Replaces
from fewcap.data.formats.photos.embedded import iptc_block, open_metadata
from fewcap.data.formats.photos.fields import ANY_DESCRIPTION, PhotoField
from fewcap.data.formats.photos.xmp import Description, writable
from fewcap.data.images.decoding import open_image
from fewcap.data.images.files import InMemory, is_tiff, reading
from fewcap.data.outputs.content_credentials import has_credentials
from fewcap.data.outputs.description_plans import Outcome, Plan, plan_for
from fewcap.data.outputs.exif_and_iptc import found_by_exiv2, is_iptc_newer, reconcile, with_digest
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import progress
from fewcap.runtime.storage import rewrite

_WRITABLE = re.compile(rb"\xff\xd8|\x89PNG|RIFF....WEBP|II\*\0|MM\0\*|\0\0\0\x0cjP  ", re.DOTALL)


def exiv2() -> Any:
    try:
        import pyexiv2
    except ImportError:
        raise FewcapError('writing into images needs the embed extra: pip install "fewcap[embed]"') from None
    pyexiv2.set_log_level(3)  # its errors are raised, and its warnings of odd tags would go to standard output
    return pyexiv2


def embed_all(
    images: Mapping[str, Path],
    captions: Mapping[str, AttributedCaption],
    replaces: Replaces,
    field: PhotoField = ANY_DESCRIPTION,
) -> Outcome:
    """Write each caption to the field, and remove fewcap's own from an image that has none."""
    outcome = Outcome()
    with progress("Writing into images", len(images)) as advance, TemporaryDirectory() as work:
        for name, path in images.items():
            caption = captions.get(name)
            plan = Plan(new=caption)
            try:
                present = (metadata := open_metadata(path, "latin-1")).read(field)
                if (plan := plan_for(present, caption, partial(replaces, name))).changes:
                    _check_writable(path, old := path.read_bytes(), metadata.properties())
                    with exiv2().ImageData(old) as image:
                        present = _with_all_places(present, image, path.name)
                        plan = plan_for(present, caption, partial(replaces, name))
                        new = _changed(image, old, present, plan) if plan.changes else old
                    if new != old:
                        _check_whole(path, new, plan, field, Path(work) / "trial")
                        rewrite(path, new, keep_times=True)
            except (FewcapError, RuntimeError, ValueError, OSError) as error:
                outcome.failed(name, plan, error)
            else:
                outcome.done(name, plan, caption)
            advance(1)
    outcome.log("image", field)
    if captions and outcome.failures.keys() >= captions.keys():
        raise FewcapError("no image could be written to")
    return outcome


def _with_all_places(present: Description, image: Any, file_name: str) -> Description:
    """Add the descriptions that only Exiv2 finds, such as in ImageMagick's PNG chunks or a JP2 file's EXIF."""
    found = replace(found_by_exiv2(image), file_name=file_name).read(present.field, present.mark)
    return replace(found, texts=[*present.texts, *found.texts])


def _changed(image: Any, old: bytes, present: Description, plan: Plan) -> bytes:
    packet, block = image.read_raw_xmp().encode(), iptc_block(InMemory("image", old))
    reconcile(image, present, writable(plan.new.texts[0]) if plan.new else None, is_iptc_newer(old, block))
    image.modify_raw_xmp((plan.applied_to(packet, present.field) or b"").decode())
    new = image.get_bytes()
    return with_digest(new, block, iptc_block(InMemory("image", new)))


def _check_whole(path: Path, new: bytes, plan: Plan, field: PhotoField, trial: Path) -> None:
    trial.write_bytes(new)
    found = open_metadata(trial, "latin-1").read(field)
    is_written = found.is_ours(writable(plan.new.texts[0])) if plan.new else not found.mark
    if not is_written or open_image(trial).tobytes() != open_image(path).tobytes():
        raise FewcapError("the file would have been damaged")


def _check_writable(path: Path, data: bytes, properties: Mapping[str, Any]) -> None:
    with reading(path) as (file, head):
        if has_credentials(path, data, properties):
            raise FewcapError("a change would invalidate the C2PA content credentials")
        if not _WRITABLE.match(head):
            raise FewcapError("only JPEG, PNG, WebP, plain TIFF and JP2 files can be written to")
        if not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
            raise FewcapError("read-only")
        if is_tiff(head):
            import tifffile

            with tifffile.TiffFile(file, name="image") as tiff:
                if tiff.pages.is_multipage or tiff.pages.first.subifds:
                    raise FewcapError("a TIFF file of several pages might lose some")
