"""The bottom-up attention features of Anderson et al. (2018), in the two layouts that researchers hold them in."""

import base64
import hashlib
import re
import zipfile
import zlib
from abc import abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewcap.data.images.decoding import ImageSource, content_digest
from fewcap.data.images.files import reading, with_pillow
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log
from fewcap.vision.detections import RegionsId, RegionSource

FIXED, ADAPTIVE = 36, 100  # the most regions that an image has, in the two kinds of published files
DAMAGE = (ValueError, LookupError, OSError, EOFError, zipfile.BadZipFile, zlib.error)
SAMPLE = 30  # images, which tell the kind
COLUMNS = ["image_id", "image_w", "image_h", "num_boxes", "boxes", "features"]
SCORED_COLUMNS = [
    *"image_id image_h image_w objects_id objects_conf attrs_id attrs_conf".split(),
    *COLUMNS[3:],
]  # LXMERT's


def is_bottom_up(path: Path) -> bool:
    """Whether this is not a detector's folder, or its name on the Hub."""
    return path.is_file() or (path.is_dir() and not (path / "config.json").exists())


def open_bottom_up(path: Path, count: int) -> RegionSource:
    path = path.resolve()
    return Archives(path, count) if any(path.glob("*.npz")) else Tables(path, count)


def usual_count(name: str) -> int:
    """The default for `model.regions`: enough for all of an image's regions, since the files are not sorted."""
    path, counts = Path(name).expanduser(), [0]
    with suppress(*DAMAGE):  # the error is reported later, when the regions are read
        if is_bottom_up(path):
            for file in islice(path.glob("*.npz"), SAMPLE):
                with np.load(file) as archive:
                    counts.append(len(np.atleast_2d(archive["feat"])))
            for file in _tables(path)[:1]:
                with file.open("rb") as lines:
                    rows = (line.split(b"\t") for line in islice(lines, SAMPLE))
                    counts += [int(row[-3]) for row in rows if len(row) > 2 and row[-3].isdigit()]
    return FIXED if max(counts) <= FIXED else ADAPTIVE


def _tables(path: Path) -> list[Path]:
    return [path] if path.is_file() else sorted(filter(Path.is_file, path.rglob("*.tsv*")))


class BottomUp(RegionSource):
    """An image's id is its file's name without the extension, or the number that this ends with."""

    by_name = True

    def __init__(self, path: Path, count: int, entries: Mapping[str, Any]) -> None:
        super().__init__(count)
        self.name, self._entries, self._warned = str(path), entries, False
        if not entries:
            raise FewcapError(f"{path}: holds no bottom-up features, in .tsv or .npz files")
        with self._reading(first := next(iter(entries))):
            self.width = self.features_of(entries[first]).shape[1]
        self.id = RegionsId(self.name, None, f"bottom-up-{self.width}")

    @abstractmethod
    def features_of(self, entry: Any) -> np.ndarray: ...

    @abstractmethod
    def boxes_of(self, entry: Any, image: Path) -> np.ndarray:
        """From 0 to 1."""

    @abstractmethod
    def confidence_of(self, entry: Any) -> np.ndarray | None: ...

    @abstractmethod
    def digest_of(self, entry: Any) -> str: ...

    def keys(self, images: Sequence[ImageSource], bands: str = "") -> list[str]:
        return [self.digest_of(self._entries[self._id(image)]) for image in images]

    def find(self, images: Sequence[ImageSource], bands: str = "") -> Generator[Tensor, None, None]:
        for image in images:
            with self._reading(name := self._id(image)):
                assert isinstance(image, Path)
                entry = self._entries[name]
                boxes, features = (
                    torch.tensor(a).float() for a in (self.boxes_of(entry, image), self.features_of(entry))
                )
                if features.shape != (len(boxes), self.width) or boxes.shape[1] != 4:
                    raise ValueError(f"its boxes are {list(boxes.shape)}, and its features {list(features.shape)}")
                if (confidence := self.confidence_of(entry)) is not None:
                    order = torch.tensor(confidence.reshape(len(boxes))).argsort(descending=True, stable=True)
                    boxes, features = boxes[order], features[order]
                elif len(boxes) > self.count and not self._warned:
                    self._warned = True
                    advice = (
                        f"the file does not say which are the surest, so set model.regions to {ADAPTIVE} to keep all"
                    )
                    log.warning(
                        "%s has %d regions, of which the first %d are kept; %s",
                        image.name,
                        len(boxes),
                        self.count,
                        advice,
                    )
                none = torch.zeros(len(boxes))
                if not (rows := self.pack(boxes, none, none, features)).isfinite().all():
                    raise ValueError("a value is too large, or is not a number")
            yield rows

    def _id(self, image: ImageSource) -> str:
        if not isinstance(image, Path):
            raise FewcapError("this model looks up each image's regions by its file's name, so give it paths")
        for name in (image.stem, re.sub(r"^(.*\D)?0*(?=\d)", "", image.stem)):
            if name in self._entries:
                return name
        raise FewcapError(f"{self.name}: has no regions for {image.name}")

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except DAMAGE as error:
            raise FewcapError(f"{self.name}: cannot read the regions of {name[:80]} ({str(error)[:200]})") from None


class Tables(BottomUp):
    """A TSV file, or a folder of them: id, width, height, count, and base64 of the float32 boxes and features."""

    def __init__(self, path: Path, count: int) -> None:
        entries = {}
        for file in _tables(path):
            with file.open("rb") as lines:
                for line in lines:
                    name = line[:200].partition(b"\t")[0].decode("utf-8-sig", "replace").strip()
                    if name not in ("", "image_id", "img_id"):
                        entries[name] = file, lines.tell() - len(line), hashlib.sha256(line).hexdigest()
        super().__init__(path, count, entries)

    def features_of(self, entry: Any) -> np.ndarray:
        return self._array(self._fields(entry), "features")

    def boxes_of(self, entry: Any, image: Path) -> np.ndarray:
        fields = self._fields(entry)
        return self._array(fields, "boxes") / np.tile([float(fields["image_w"]), float(fields["image_h"])], 2)

    def confidence_of(self, entry: Any) -> np.ndarray | None:
        return self._array(fields, "objects_conf") if "objects_conf" in (fields := self._fields(entry)) else None

    def digest_of(self, entry: Any) -> str:
        return str(entry[2])

    @staticmethod
    def _fields(entry: Any) -> dict[str, bytes]:
        with entry[0].open("rb") as file:
            file.seek(entry[1])
            fields = file.readline().rstrip().split(b"\t")
        if len(fields) not in (len(COLUMNS), len(SCORED_COLUMNS)):
            raise ValueError(f"its line has {len(fields)} columns, not {', '.join(COLUMNS)}")
        return dict(zip(COLUMNS if len(fields) == len(COLUMNS) else SCORED_COLUMNS, fields, strict=True))

    @staticmethod
    def _array(fields: dict[str, bytes], column: str) -> np.ndarray:
        text = fields[column].removeprefix(b"b'").removesuffix(b"'")  # as Python 3 runs of the authors' script write it
        return np.frombuffer(base64.b64decode(text, validate=True), "<f4").reshape(int(fields["num_boxes"]), -1)


class Archives(BottomUp):
    """NAME_att/ID.npz with `feat`, and NAME_box/ID.npy in pixels of the image, as self-critical.pytorch has them."""

    def __init__(self, path: Path, count: int) -> None:
        self._boxes = path.with_name(f"{path.name.removesuffix('_att')}_box")
        super().__init__(path, count, {file.stem: file for file in sorted(path.glob("*.npz"))})

    def features_of(self, entry: Any) -> np.ndarray:
        with np.load(entry) as archive:
            return np.atleast_2d(archive["feat"])

    def boxes_of(self, entry: Any, image: Path) -> np.ndarray:
        with reading(image) as opened:
            size = with_pillow(*opened).size
        return np.atleast_2d(np.load(self._boxes / f"{entry.stem}.npy")) / np.tile(size, 2)

    def confidence_of(self, entry: Any) -> np.ndarray | None:
        with np.load(entry) as archive:
            return next((archive[name] for name in ("scores", "conf", "objects_conf") if name in archive), None)

    def digest_of(self, entry: Any) -> str:
        with self._reading(entry.stem):
            order = "" if self.confidence_of(entry) is None else "+sorted"
        return content_digest(entry) + content_digest(self._boxes / f"{entry.stem}.npy") + order
