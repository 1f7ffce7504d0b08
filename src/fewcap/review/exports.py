"""What `fewcap export` writes, as a download or beside the images."""

import logging
import shutil
import threading
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Literal

from fewcap.data.authors import Author
from fewcap.data.cache_root import cache_root
from fewcap.data.drafts import Draft
from fewcap.data.source import Source
from fewcap.errors import FewcapError
from fewcap.progress import log


@dataclass(frozen=True)
class Order:
    format: Literal["csv", "tsv", "xlsx", "jsonl", "json", "txt", "xmp", "embed"]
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


def export(
    order: Order, source: Source, run: Path | None, drafts: dict[str, Draft], backbone: str | None, work: Path
) -> dict[str, Any]:
    """Give the counts, the notices and any file's name in `work`."""
    from fewcap.cli.exporting import audited_collection, whole_collection  # on use, since they are slow to import
    from fewcap.data.outputs.catalogue import Catalogue
    from fewcap.data.outputs.export import check_export, write_export

    xmp, embed, sidecars = order.format == "xmp", order.format == "embed", order.format in ("txt", "xmp")
    in_place = embed or (sidecars and order.beside)
    if in_place and source.folder.resolve().is_relative_to(cache_root().resolve()):
        raise FewcapError("these images are copies in the cache, so nothing is written among them; download a file")
    file = Path(mkdtemp(dir=work)) / ("captions" if sidecars else f"captions.{order.format}")
    out = None if embed else source.folder if in_place else file
    check_export(source, out, xmp, embed)
    log.addHandler(notes := _Notes())
    try:
        if not run or order.drafts == "none":
            catalogue = Catalogue(source)
        elif order.drafts == "audited":
            catalogue = audited_collection(run, source, order.max_error)
        else:
            catalogue = whole_collection(run, source, drafts, backbone, None)
        if not catalogue.captions:
            raise FewcapError("no image has a caption yet")
        write_export(catalogue, out, xmp, embed)
    finally:
        log.removeHandler(notes)
    if sidecars and not in_place:
        file.mkdir(exist_ok=True)
        file = Path(shutil.make_archive(str(file), "zip", file))
    authors = Counter(caption.author for caption in catalogue.captions.values())
    return {
        "counts": {author.value: authors[author] for author in Author},
        "blank": len(catalogue.images) - len(catalogue.captions),
        "notes": [line for line in notes.lines if not line.startswith(f"{source.edits} adds")],
        "file": None if in_place else file.relative_to(work).as_posix(),
    }
