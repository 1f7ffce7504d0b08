"""Where generated captions go. No writer replaces a caption that a person wrote."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from fewcap.data.drafts import Draft
from fewcap.data.folders import is_image_name
from fewcap.data.formats import read_captions
from fewcap.data.formats.sidecars import Authorship, is_sidecar_name, pair_sidecars, read_sidecar
from fewcap.data.names import NameIndex, folded
from fewcap.errors import FewcapError, naming
from fewcap.progress import log, some
from fewcap.storage import json_line, write_atomically

SUFFIXES = (".jsonl", ".csv", ".json")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")  # what a spreadsheet would run
_COCO_NAME = re.compile(r"(?:COCO_[a-z]+\d{4}_)?(\d{12})")


class Output:
    """Prints JSON Lines. Its subclasses refuse, when they are made, what they could not write."""

    def __init__(self, images: Mapping[str, Path]) -> None:
        self.wanted = dict(images)  # those that need a caption

    def write(self, drafts: Mapping[str, Draft]) -> None:
        print(_json_lines(drafts), end="")


class FileOutput(Output):
    """A new file: JSON Lines, CSV or COCO results. `ids` is a COCO or Karpathy file that numbers the images."""

    def __init__(self, path: Path, images: Mapping[str, Path], ids: Path | None = None) -> None:
        super().__init__(images)
        self._path = path
        self._check()
        self._ids = _listed_ids(ids, list(images)) if ids else {}

    def write(self, drafts: Mapping[str, Draft]) -> None:
        self._check()  # again, since captioning takes a while
        match self._path.suffix.lower():
            case ".jsonl":
                write_atomically(self._path, _json_lines(drafts).encode())
            case ".csv":
                write_atomically(self._path, _csv(drafts))
            case _:
                results = [
                    {"image_id": self._ids.get(name, _coco_id(name)), "file_name": name, **draft.record()}
                    for name, draft in drafts.items()
                ]
                write_atomically(self._path, ("[" + ",\n ".join(map(json.dumps, results)) + "]\n").encode())

    def _check(self) -> None:
        if self._path.suffix.lower() not in SUFFIXES:
            raise FewcapError(f"{self._path}: --out must end in {', '.join(SUFFIXES)}, or be a folder for sidecars")
        if not self._path.parent.is_dir():
            raise FewcapError(f"{self._path.parent}: no such folder")
        if self._path.exists() and self._path.stat().st_size:
            raise FewcapError(f"{self._path}: already exists; choose another --out, or delete it")


class SidecarOutput(Output):
    """A .txt file for each image, in a folder that may be the images' own."""

    def __init__(self, folder: Path, images: Mapping[str, Path]) -> None:
        if folder.exists() and not folder.is_dir():
            raise FewcapError(f"{folder}: is not a folder")
        self._places = {name: _place(folder, name, path) for name, path in images.items()}
        for place, count in Counter(self._places.values()).items():
            if count > 1:
                raise FewcapError(f"{count} images called {place.name} would share a sidecar; give their common folder")
        free = self._free(Authorship())
        super().__init__({name: path for name, path in images.items() if name in free})
        if kept := [name for name in images if name not in free]:
            log.info("%d images keep the captions that a person wrote: %s", len(kept), some(kept))

    def write(self, drafts: Mapping[str, Draft]) -> None:
        authorship = Authorship()
        lines = {  # each line of a sidecar is a caption of its own
            path: " ".join(drafts[name].caption.strip().splitlines())
            for name, path in self._free(authorship).items()
            if name in drafts
        }
        authorship.claim(lines)
        for path, line in lines.items():
            write_atomically(path, f"{line}\n".encode(errors="backslashreplace"))

    def _free(self, authorship: Authorship) -> dict[str, Path]:
        """The sidecar to write for each image that no person's sidecar describes."""
        folders: dict[Path, dict[str, str]] = {}
        for name, place in self._places.items():
            folders.setdefault(place.parent, {})[place.name] = name
        free = {}
        for folder, names in folders.items():
            present = [path.name for path in folder.iterdir()] if folder.is_dir() else []
            images = {*names, *filter(is_image_name, present)}
            stems = Counter(folded(PurePosixPath(image).stem) for image in images) + Counter(map(folded, images))
            targets = {image: PurePosixPath(image).stem for image in names}
            targets = {image: f"{stem if stems[folded(stem)] == 1 else image}.txt" for image, stem in targets.items()}
            for sidecar, described in pair_sidecars(sorted(filter(is_sidecar_name, present)), images).items():
                if not (ours := [image for image in described if image in targets]):
                    continue
                path = folder / sidecar
                if not path.is_file() or ((lines := read_sidecar(path)) and not authorship.is_generated(path, lines)):
                    for image in ours:
                        del targets[image]
                elif len(described) == 1:
                    targets[ours[0]] = sidecar
            free.update({names[image]: folder / sidecar for image, sidecar in targets.items()})
        return free


def open_output(out: Path | None, images: Mapping[str, Path], ids: Path | None = None) -> Output:
    if ids and not (out and out.suffix.lower() == ".json"):
        raise FewcapError("--ids is for COCO results, so --out must end in .json")
    if out is None:
        return Output(images)
    return SidecarOutput(out, images) if out.is_dir() or not out.suffix else FileOutput(out, images, ids)


def _place(folder: Path, name: str, image: Path) -> Path:
    """Where the image is, if that is under the folder; otherwise where it would be if copied there."""
    real, root = image.parent.resolve() / image.name, folder.resolve()
    if real.is_relative_to(root):
        return folder / real.relative_to(root)
    given_alone = Path(name) == image and (image.is_absolute() or ".." in image.parts)
    return folder / (image.name if given_alone else name)


def _json_lines(drafts: Mapping[str, Draft]) -> str:
    return "".join(json_line({"image": name, **draft.record()}) + "\n" for name, draft in drafts.items())


def spreadsheet_text(text: str) -> str:
    """A cell that a spreadsheet shows, and does not run."""
    return f"'{text}" if _FORMULA.match(text) else text


def _csv(drafts: Mapping[str, Draft]) -> bytes:
    file = io.StringIO()
    rows = csv.writer(file, quoting=csv.QUOTE_ALL)  # so that a program that splits at semicolons leaves cells whole
    file.write("image,caption,confidence\r\n")
    for name, draft in drafts.items():
        rows.writerow(
            [f"./{name}" if _FORMULA.match(name) else name, spreadsheet_text(draft.caption), draft.confidence]
        )
    content = file.getvalue()
    return content.encode("ascii" if content.isascii() else "utf-8-sig", "backslashreplace")  # Excel needs the mark


def _coco_id(name: str) -> str | int:
    numbered = _COCO_NAME.fullmatch(PurePosixPath(name).stem)
    return int(numbered[1]) if numbered else name


def _listed_ids(path: Path, names: list[str]) -> dict[str, str | int]:
    listed = {entry.image: entry.id for entry in read_captions(path).entries if entry.id is not None}
    index = NameIndex(listed)
    with naming(path):
        found = {name: index.find(name) for name in names}
        if absent := [name for name, written in found.items() if written is None]:
            raise FewcapError(f"it has no id for {some(absent)}")
    return {name: listed[written] for name, written in found.items() if written}
