"""Choosing the writer for a whole collection."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fewcap.data.authorship.authors import IMAGE, AttributedCaption, Author
from fewcap.data.collection.reading import is_same
from fewcap.data.collection.source import Source
from fewcap.data.formats.metadata import is_metadata
from fewcap.data.formats.photos.fields import export_field, photo_field
from fewcap.data.outputs import coco
from fewcap.data.outputs.catalogue import Catalogue, records_of
from fewcap.data.outputs.delimited import as_delimited
from fewcap.data.outputs.description_plans import Outcome
from fewcap.data.outputs.embedding import embed_all, exiv2
from fewcap.data.outputs.filling import Held, filled_sheets
from fewcap.data.outputs.places import check_new_file, is_folder
from fewcap.data.outputs.text_sidecars import TextSidecars
from fewcap.data.outputs.xmp_sidecars import write_xmp_sidecars
from fewcap.runtime.cache_root import cache_root
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import counted, log, some
from fewcap.runtime.storage import write_atomically, write_json_lines

SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".json")


def check_export(source: Source, out: Path | None, xmp: bool, embed: bool, fields: int = 1) -> None:
    """Refuse what could not be written, before any work."""
    if not (out or embed):
        raise FewcapError("give --out FILE, --out FOLDER or --embed")
    if (xmp and not (out and is_folder(out))) or (out and not is_folder(out) and out.suffix.lower() == ".xmp"):
        raise FewcapError("each image gets an XMP sidecar of its own, so give --xmp with a folder as --out")
    if fields > 1 and out and is_folder(out) and not xmp:
        raise FewcapError("a .txt sidecar holds one text; export a table, or one field's folder, as in RUN/title")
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
            raise FewcapError("this run's images are copies in the cache, so there is no file of yours to write into")


@dataclass(frozen=True)
class Exported:
    """What the files hold after an export."""

    images: int  # each counts once for each field
    authors: Counter[Author]  # of those that have a caption


def write_export(
    catalogues: Catalogue | Sequence[Catalogue],
    out: Path | None,
    xmp: bool,
    embed: bool,
    is_download: bool = False,
    plain: bool = False,
) -> Exported:
    """Write a catalogue, or one for each field. With both `out` and `embed`, the counts are of `out`.

    A download's path is not recorded.
    """
    catalogues = [catalogues] if isinstance(catalogues, Catalogue) else catalogues
    check_export(catalogues[0].source, out, xmp, embed, len(catalogues))
    in_photos = _photos_own(catalogues) if xmp or embed else catalogues
    if out and not is_folder(out):
        fields = zip(catalogues, _write_file(catalogues, out, plain), strict=True)
        each = [_write_field(one, held, out, xmp, embed and one in in_photos, is_download) for one, held in fields]
    else:
        each = [_write_field(one, {}, out, xmp, embed, is_download) for one in in_photos]
    return Exported(sum(one.images for one in each), sum((one.authors for one in each), Counter()))


def _photos_own(catalogues: Sequence[Catalogue]) -> Sequence[Catalogue]:
    """The fields that have a place in a photo's metadata. One alone goes into the description if it has none."""
    if len(catalogues) == 1:
        return catalogues
    places = {place: one for one in reversed(catalogues) if (place := photo_field(one.source.field))}
    if not places:
        raise FewcapError("no field is one that a photo has: title, headline, description, keywords or alt text")
    if others := [one.source.field for one in catalogues if one not in places.values()]:
        log.warning("A photo has no place for %s; export a table too", some(others))
    return [one for one in catalogues if one in places.values()]


def _write_field(
    catalogue: Catalogue, held: Held, out: Path | None, xmp: bool, embed: bool, is_download: bool
) -> Exported:
    """Write what goes beside or into the images, and record what was exported. `held` is what a single file holds."""
    images, captions, results = catalogue.images, catalogue.captions, []
    field = export_field(catalogue.source.columns)

    def finish(place: Path, outcome: Outcome, count: int, written: Mapping[str, AttributedCaption]) -> None:
        catalogue.record.add_export(None if is_download else place, written)
        results.append(Exported(count, Counter(outcome.authors.values())))

    def finish_xmp(place: Path, outcome: Outcome, kind: str) -> None:
        first = {name: replace(captions[name], texts=captions[name].texts[:1]) for name in outcome.written}
        lines = {name: (caption.texts, caption.author) for name, caption in first.items()}
        catalogue.record.add_sidecars(lines, field.kind(kind), is_same(place, catalogue.source.folder))
        finish(place, outcome, len(images), first)

    if embed:  # first, since the sidecars' writer names any image that still holds an outdated draft
        finish_xmp(catalogue.source.folder, outcome := embed_all(images, captions, catalogue.replaces, field), IMAGE)
        log.info("Wrote the captions into %s", counted(len(outcome.written), "image"))
    if out and is_folder(out) and xmp:
        finish_xmp(out, write_xmp_sidecars(out, images, captions, catalogue.replaces, field), ".xmp")
    elif out and is_folder(out):
        outcome = _write_text_sidecars(catalogue, out)
        finish(out, outcome, len(images), {name: captions[name] for name in outcome.written})
    elif out:
        written = {
            name: replace(captions[name], texts=list(dict.fromkeys(texts))) for name, texts in held.items() if texts
        }
        finish(out, Outcome({name: caption.author for name, caption in written.items()}), len(held), written)
    return results[-1]


def _write_text_sidecars(catalogue: Catalogue, out: Path) -> Outcome:
    record, captions = catalogue.record, catalogue.captions
    sidecars = TextSidecars(out, catalogue.images, catalogue.replaces, record.sidecar_author)
    record.add_sidecars(written := sidecars.write(captions), ".txt", is_same(out, record.folder))
    sidecars.remove_outdated(captions, written, record.is_withdrawn)
    authors = {name: written[name][1] if name in written else sidecars.author_of(name) for name in catalogue.images}
    kept = [name for name in captions if name not in written and authors[name]]
    outcome = Outcome({name: author for name, author in authors.items() if author}, kept, written=list(written))
    outcome.log("sidecar")
    return outcome


def _write_file(catalogues: Sequence[Catalogue], out: Path, plain: bool) -> list[Held]:
    """Write the file, and return the captions that it holds for each field and image."""
    if (suffix := out.suffix.lower()) == ".jsonl":
        write_json_lines(out, records_of(catalogues))
    elif suffix == ".json":
        write_atomically(out, coco.annotations(catalogues))
    else:
        sheets, held = filled_sheets(catalogues)
        if suffix in (".xlsx", ".xlsm"):
            from fewcap.data.outputs.workbook import as_workbook  # on use, since openpyxl is slow to import

            write_atomically(out, as_workbook(sheets, suffix, plain))
        else:
            write_atomically(out, as_delimited(sheets, suffix))
        return held
    return [one.texts() for one in catalogues]
