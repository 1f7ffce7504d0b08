"""Where the captions of `fewcap caption` go."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from fewcap.data.authorship.authors import AttributedCaption, Author
from fewcap.data.authorship.drafts import Draft
from fewcap.data.authorship.records import Records
from fewcap.data.formats.marks import CONFIDENCE, FLAGS, SOURCE, named_for, spreadsheet_name, spreadsheet_text
from fewcap.data.outputs import coco
from fewcap.data.outputs.places import check_new_file, is_folder
from fewcap.data.outputs.text_sidecars import TextSidecars
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import counted, log, some
from fewcap.runtime.storage import beside, json_line, write_atomically

SUFFIXES = (".jsonl", ".csv", ".json")
UNFINISHED = "fewcap-unfinished"

Authors = Mapping[tuple[str, str], Author]  # of the captions that are not the model's, by image and any field
Drafts = Callable[[], Iterable[tuple[str, Draft]]]  # each call iterates afresh, so none need stay in memory


class Output:
    """Prints JSON Lines. A subclass checks its destination when it is created, before any captioning."""

    work: Path | None = None  # a folder in which to keep the captions until all are there

    def wants(self, name: str) -> bool:
        """Whether the image may be given a model's caption."""
        return True

    def write(self, drafts: Drafts, authors: Authors) -> None:
        for line in _json_lines(drafts, authors):
            print(line, end="", flush=True)


class FileOutput(Output):
    """A new file: JSON Lines, CSV or COCO results. `ids` is a COCO or Karpathy file that numbers the images."""

    def __init__(self, path: Path, images: Mapping[str, Path], ids: Path | None = None) -> None:
        check_new_file(path, SUFFIXES)
        self._path, self.work = path, beside(path, UNFINISHED)
        self._ids = coco.listed_ids(ids, list(images)) if ids else {}

    def write(self, drafts: Drafts, authors: Authors) -> None:
        check_new_file(self._path, SUFFIXES)  # again, since captioning takes a while
        match self._path.suffix.lower():
            case ".jsonl":
                lines = _json_lines(drafts, authors)
            case ".csv":
                lines = _csv(drafts, authors)
            case _:
                lines = coco.results(_records(drafts, authors), self._ids)
        write_atomically(self._path, (line.encode(errors="backslashreplace") for line in lines))


class SidecarOutput(Output):
    """A .txt file for each image, in a folder that may be the images' own."""

    def __init__(self, folder: Path, images: Mapping[str, Path], records: Records) -> None:
        self._folder, self._images, self._records, self._captions = (
            folder,
            images,
            records,
            dict[str, AttributedCaption](),
        )
        sidecars = self._sidecars()
        self.work = folder / f".{UNFINISHED}"
        self._kept = dict.fromkeys(name for name in images if not sidecars.is_free(name))
        if self._kept:
            log.info("Kept a person's caption of %s: %s", counted(len(self._kept), "image"), some(list(self._kept)))

    def wants(self, name: str) -> bool:
        return name not in self._kept

    def write(self, drafts: Drafts, authors: Authors) -> None:
        self._captions = {
            name: AttributedCaption([draft.caption], authors.get((name, ""), Author.MODEL)) for name, draft in drafts()
        }
        self._records.add_sidecars(self._sidecars().write(self._captions), self._folder)

    def _sidecars(self) -> TextSidecars:
        def replaces(name: str, text: str, author: Author) -> bool:
            record, known_as = self._records.of(name)
            return record.may_replace(known_as, text, author, self._captions.get(name))

        def known(name: str, line: str) -> Author | None:
            record, known_as = self._records.of(name)
            return record.sidecar_author(known_as, line)

        return TextSidecars(self._folder, self._images, replaces, known)


def open_output(out: Path | None, images: Mapping[str, Path], records: Records, ids: Path | None = None) -> Output:
    if ids and not (out and out.suffix.lower() == ".json"):
        raise FewcapError("--ids is for COCO results, so --out must end in .json")
    if out is None:
        return Output()
    return SidecarOutput(out, images, records) if is_folder(out) else FileOutput(out, images, ids)


def _records(drafts: Drafts, authors: Authors) -> Iterator[tuple[str, dict[str, Any]]]:
    """A confidence of 1 marks a person's caption, so an accepted draft needs a mark of its own. A field has one too."""
    for name, draft in drafts():
        record: dict[str, Any] = {}
        for field, one in (draft.fields or {"": draft}).items():
            author = authors.get((name, field), Author.MODEL)
            record |= named_for(
                field, one.record() | ({SOURCE: author.value} if field or author == Author.ACCEPTED else {})
            )
        yield name, record


def _json_lines(drafts: Drafts, authors: Authors) -> Iterator[str]:
    return (json_line({"image": name, **record}) + "\n" for name, record in _records(drafts, authors))


def _csv(drafts: Drafts, authors: Authors) -> Iterator[str]:
    fields = next((list(draft.fields) for _, draft in drafts()), [])
    keys = ["caption", CONFIDENCE, FLAGS, *[SOURCE] * bool(fields or Author.ACCEPTED in authors.values())]

    def line(cells: Iterable[object], quoting: Any = csv.QUOTE_ALL) -> str:
        """All are quoted, so that a program that splits at semicolons leaves cells whole."""
        csv.writer(text := io.StringIO(), quoting=quoting).writerow(cells)
        return text.getvalue()

    def lines() -> Iterator[str]:
        names = (name for field in fields or [""] for name in named_for(field, dict.fromkeys(keys)))
        yield line(["image", *map(spreadsheet_text, names)], csv.QUOTE_MINIMAL)
        for name, draft in drafts():
            cells: list[object] = [spreadsheet_name(name)]
            for field, one in (draft.fields or {"": draft}).items():
                author = authors.get((name, field), Author.MODEL).value
                cells += [spreadsheet_text(one.caption), one.confidence, "; ".join(one.flag_notes()), author][
                    : len(keys)
                ]
            yield line(cells)

    yield "" if all(map(str.isascii, lines())) else "\ufeff"  # Excel needs the mark
    yield from lines()
