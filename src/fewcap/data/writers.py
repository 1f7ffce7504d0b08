"""Where the captions of `fewcap caption` go."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fewcap.data.authors import Author, Credited
from fewcap.data.drafts import Draft
from fewcap.data.formats.marks import FLAGS, SOURCE, spreadsheet_name, spreadsheet_text
from fewcap.data.outputs import coco
from fewcap.data.outputs.places import check_new_file, is_folder
from fewcap.data.outputs.text_sidecars import TextSidecars
from fewcap.errors import FewcapError
from fewcap.progress import log, some
from fewcap.storage import json_line, write_atomically

SUFFIXES = (".jsonl", ".csv", ".json")

Authors = Mapping[str, Author]  # of the captions that are not the model's


class Output:
    """Prints JSON Lines. Its subclasses refuse, when they are made, what they could not write."""

    def __init__(self, images: Mapping[str, Path]) -> None:
        self.wanted = dict(images)  # those that need a model's caption

    def write(self, drafts: Mapping[str, Draft], authors: Authors | None = None) -> None:
        print(_json_lines(_records(drafts, authors or {})), end="")


class FileOutput(Output):
    """A new file: JSON Lines, CSV or COCO results. `ids` is a COCO or Karpathy file that numbers the images."""

    def __init__(self, path: Path, images: Mapping[str, Path], ids: Path | None = None) -> None:
        super().__init__(images)
        self._path = path
        check_new_file(path, SUFFIXES)
        self._ids = coco.listed_ids(ids, list(images)) if ids else {}

    def write(self, drafts: Mapping[str, Draft], authors: Authors | None = None) -> None:
        check_new_file(self._path, SUFFIXES)  # again, since captioning takes a while
        match self._path.suffix.lower():
            case ".jsonl":
                write_atomically(self._path, _json_lines(_records(drafts, authors or {})).encode())
            case ".csv":
                write_atomically(self._path, _csv(drafts, authors or {}))
            case _:
                write_atomically(self._path, coco.results(_records(drafts, authors or {}), self._ids))


class SidecarOutput(Output):
    """A .txt file for each image, in a folder that may be the images' own."""

    def __init__(self, folder: Path, images: Mapping[str, Path]) -> None:
        self._folder, self._images, sidecars = folder, images, TextSidecars(folder, images)
        super().__init__({name: path for name, path in images.items() if sidecars.is_free(name, Author.MODEL)})
        if kept := [name for name in images if name not in self.wanted]:
            log.info("%d images keep the captions that a person wrote: %s", len(kept), some(kept))

    def write(self, drafts: Mapping[str, Draft], authors: Authors | None = None) -> None:
        captions = {name: Credited([d.caption], (authors or {}).get(name, Author.MODEL)) for name, d in drafts.items()}
        TextSidecars(self._folder, self._images).write(captions)


def open_output(out: Path | None, images: Mapping[str, Path], ids: Path | None = None) -> Output:
    if ids and not (out and out.suffix.lower() == ".json"):
        raise FewcapError("--ids is for COCO results, so --out must end in .json")
    if out is None:
        return Output(images)
    return SidecarOutput(out, images) if is_folder(out) else FileOutput(out, images, ids)


def _records(drafts: Mapping[str, Draft], authors: Authors) -> dict[str, dict[str, Any]]:
    """A confidence of 1 marks a person's caption, so an accepted draft needs a mark of its own."""
    marks = {name: {SOURCE: author.value} for name, author in authors.items() if author == Author.ACCEPTED}
    return {name: {**draft.record(), **marks.get(name, {})} for name, draft in drafts.items()}


def _json_lines(records: Mapping[str, Mapping[str, Any]]) -> str:
    return "".join(json_line({"image": name, **record}) + "\n" for name, record in records.items())


def _csv(drafts: Mapping[str, Draft], authors: Authors) -> bytes:
    file, marked = io.StringIO(), Author.ACCEPTED in authors.values()
    rows = csv.writer(file, quoting=csv.QUOTE_ALL)  # so that a program that splits at semicolons leaves cells whole
    file.write(f"image,caption,confidence,{FLAGS}{f',{SOURCE}' * marked}\r\n")
    for name, draft in drafts.items():
        mark = [authors.get(name, Author.MODEL).value] * marked
        rows.writerow(
            [
                spreadsheet_name(name),
                spreadsheet_text(draft.caption),
                draft.confidence,
                "; ".join(draft.flag_notes()),
                *mark,
            ]
        )
    content = file.getvalue()
    return content.encode("ascii" if content.isascii() else "utf-8-sig", "backslashreplace")  # Excel needs the mark
