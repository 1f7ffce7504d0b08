"""Choosing the writer for a whole collection."""

from pathlib import Path

from fewcap.data.cache_root import cache_root
from fewcap.data.collection import is_same
from fewcap.data.formats.metadata import is_metadata
from fewcap.data.outputs import coco
from fewcap.data.outputs.catalogue import Catalogue
from fewcap.data.outputs.delimited import as_delimited
from fewcap.data.outputs.embedding import embed_all, exiv2
from fewcap.data.outputs.filling import filled_sheets
from fewcap.data.outputs.places import check_new_file, is_folder
from fewcap.data.outputs.text_sidecars import TextSidecars
from fewcap.data.outputs.xmp_sidecars import write_xmp_sidecars
from fewcap.data.source import Source
from fewcap.errors import FewcapError
from fewcap.progress import log
from fewcap.storage import write_atomically, write_json_lines

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".json")


def check_export(source: Source, out: Path | None, xmp: bool, embed: bool) -> None:
    """Refuse what could not be written, before any work."""
    if not (out or embed):
        raise FewcapError("give --out FILE, --out FOLDER or --embed")
    if (xmp and not (out and is_folder(out))) or (out and not is_folder(out) and out.suffix.lower() == ".xmp"):
        raise FewcapError("each image gets an XMP sidecar of its own, so give --xmp with a folder as --out")
    if out and not is_folder(out):
        is_own = is_metadata(out.name) and out.parent.resolve().is_relative_to(source.folder.resolve())
        if is_same(out, source.captions) or (is_own and out.exists()):
            raise FewcapError(
                f"{out}: is the run's own caption file, which is never written over; choose another --out"
            )
        check_new_file(out, SUFFIXES)
    if embed:
        exiv2()
        if source.folder.resolve().is_relative_to(cache_root().resolve()):
            raise FewcapError("this run's images are copies in the cache, so --embed has no file of yours to write to")


def write_export(catalogue: Catalogue, out: Path | None, xmp: bool, embed: bool) -> None:
    check_export(catalogue.source, out, xmp, embed)
    images = {name: path for name, path in catalogue.images.items() if name in catalogue.captions}
    if out and is_folder(out):
        captions = catalogue.captions
        kept = write_xmp_sidecars(out, images, captions) if xmp else TextSidecars(out, images).write(captions)
        if kept:
            log.info("%d images keep the sidecar or the description that a person gave them", len(kept))
    elif out:
        _write_file(catalogue, out)
    if embed:
        kept, failed = embed_all(images, catalogue.captions)
        if failed and len(failed) == len(images):
            raise FewcapError("no image could be written to")
        done = len(images) - len(kept) - len(failed)
        log.info("%d images hold their captions now, and %d keep a person's description", done, len(kept))


def _write_file(catalogue: Catalogue, out: Path) -> None:
    match suffix := out.suffix.lower():
        case ".jsonl":
            write_json_lines(out, catalogue.records())
        case ".json":
            write_atomically(out, coco.annotations(catalogue))
        case ".xlsx":
            from fewcap.data.outputs.workbook import as_workbook  # on use, since openpyxl is slow to import

            write_atomically(out, as_workbook(filled_sheets(catalogue)))
        case _:
            write_atomically(out, as_delimited(filled_sheets(catalogue), suffix))
