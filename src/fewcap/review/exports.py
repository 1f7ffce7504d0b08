"""What `fewcap export` writes, as a download or beside the images."""

import logging
import shutil
import threading
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Literal

from fewcap.data.authorship.authors import Author
from fewcap.data.collection.source import Source
from fewcap.data.outputs.catalogue import Catalogue
from fewcap.review.workbench import Workbench
from fewcap.runtime.cache_root import cache_root
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log


@dataclass(frozen=True)
class Order:
    format: Literal["csv", "tsv", "xlsx", "plain", "jsonl", "json", "txt", "xmp", "embed"]
    drafts: Literal["all", "audited", "none"] = "all"
    max_error: float = 0.1
    beside: bool = False  # whether sidecars go beside the images, and not into a zip file


class _Notes(logging.Handler):
    """What this thread logs."""

    def __init__(self) -> None:
        super().__init__()
        self.lines, self._thread = list[str](), threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.lines.append(record.getMessage())


def export(order: Order, bench: Workbench) -> tuple[dict[str, Any], list[Catalogue]]:
    """Give the counts, the notices and any file's name among the downloads; and each field as it was exported.

    Text sidecars hold one field, so they get the one that the page shows.
    """
    from fewcap.data.outputs.export import check_export, write_export  # on use, since it is slow to import

    source, work = bench.source, Path(bench.downloads.name)
    xmp, embed, sidecars = order.format == "xmp", order.format == "embed", order.format in ("txt", "xmp")
    in_place = embed or (sidecars and order.beside)
    if in_place and source.folder.resolve().is_relative_to(cache_root().resolve()):
        raise FewcapError("these images are copies in the cache, so nothing is written among them; download a file")
    file = Path(mkdtemp(dir=work)) / ("captions" if sidecars else f"captions{_suffix(order, source)}")
    out = None if embed else source.folder if in_place else file
    check_export(source, out, xmp, embed)
    log.addHandler(notes := _Notes())
    try:
        found = bench.collection() if bench.whole else None
        if not found or order.drafts == "none":
            catalogues = [Catalogue(tab.source) for tab in bench.tabs]
        else:
            catalogues = found.catalogues(order.max_error if order.drafts == "audited" else None)
        chosen = [one for one in catalogues if order.format != "txt" or one.source.field == source.field]
        if not (any(one.captions for one in chosen) or in_place):
            raise FewcapError("no image has a caption yet")
        with found.embedding() if found and embed else nullcontext():
            exported = write_export(chosen, out, xmp, embed, is_download=not in_place, plain=order.format == "plain")
    finally:
        log.removeHandler(notes)
    if sidecars and not in_place:
        file.mkdir(exist_ok=True)
        file = Path(shutil.make_archive(str(file), "zip", file))
    return {
        "counts": {author.value: exported.authors[author] for author in Author},
        "blank": exported.images - exported.authors.total(),
        "notes": [
            line for line in notes.lines if not line.startswith(tuple(f"{t.source.edits} adds" for t in bench.tabs))
        ],
        "file": None if in_place else file.relative_to(work).as_posix(),
    }, catalogues


def _suffix(order: Order, source: Source) -> str:
    """A workbook with macros must keep its kind."""
    has_macros = order.format == "xlsx" and source.captions and source.captions.suffix.lower() == ".xlsm"
    return ".xlsm" if has_macros else ".xlsx" if order.format == "plain" else f".{order.format}"
