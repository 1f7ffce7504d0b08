"""The bottom-up attention features of Anderson et al. (2018), in the two layouts that researchers hold them in."""

import base64
import hashlib
import re
import zipfile
import zlib
from abc import abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fewcap.data.images import ImageSource, content_digest
from fewcap.errors import FewcapError
from fewcap.vision.detections import RegionsId, RegionSource


def is_bottom_up(path: Path) -> bool:
    """Whether this is not a detector's folder, or its name on the Hub."""
    return path.is_file() or (path.is_dir() and not (path / "config.json").exists())


def open_bottom_up(path: Path, count: int) -> RegionSource:
    path = path.resolve()
    return Archives(path, count) if any(path.glob("*.npz")) else Tables(path, count)


class BottomUp(RegionSource):
    """An image's id is its file's name without the extension, or the number that this ends with."""

    def __init__(self, path: Path, count: int, entries: Mapping[str, Any]) -> None:
        super().__init__(count)
        self.name, self._entries = str(path), entries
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
        except (ValueError, LookupError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise FewcapError(f"{self.name}: cannot read the regions of {name[:80]} ({str(error)[:200]})") from None


class Tables(BottomUp):
    """A TSV file, or a folder of them: id, width, height, count, and base64 of the float32 boxes and features."""

    def __init__(self, path: Path, count: int) -> None:
        entries = {}
        for file in [path] if path.is_file() else sorted(filter(Path.is_file, path.rglob("*.tsv*"))):
            with file.open("rb") as lines:
                for line in lines:
                    name = line[:200].partition(b"\t")[0].decode("utf-8-sig", "replace").strip()
                    if name not in ("", "image_id"):
                        entries[name] = file, lines.tell() - len(line), hashlib.sha256(line).hexdigest()
        super().__init__(path, count, entries)

    def features_of(self, entry: Any) -> np.ndarray:
        return self._array(self._fields(entry), 5)

    def boxes_of(self, entry: Any, image: Path) -> np.ndarray:
        fields = self._fields(entry)
        return self._array(fields, 4) / np.tile([float(fields[1]), float(fields[2])], 2)

    def digest_of(self, entry: Any) -> str:
        return str(entry[2])

    @staticmethod
    def _fields(entry: Any) -> list[bytes]:
        with entry[0].open("rb") as file:
            file.seek(entry[1])
            fields = file.readline().rstrip().split(b"\t")
        if len(fields) != 6:
            raise ValueError(
                f"its line has {len(fields)} columns, not image_id, image_w, image_h, num_boxes, boxes, features"
            )
        return list(fields)

    @staticmethod
    def _array(fields: list[bytes], column: int) -> np.ndarray:
        text = fields[column].removeprefix(b"b'").removesuffix(b"'")  # as Python 3 runs of the authors' script write it
        return np.frombuffer(base64.b64decode(text, validate=True), "<f4").reshape(int(fields[3]), -1)


class Archives(BottomUp):
    """NAME_att/ID.npz with `feat`, and NAME_box/ID.npy in pixels of the image, as self-critical.pytorch has them."""

    def __init__(self, path: Path, count: int) -> None:
        self._boxes = path.with_name(f"{path.name.removesuffix('_att')}_box")
        super().__init__(path, count, {file.stem: file for file in sorted(path.glob("*.npz"))})

    def features_of(self, entry: Any) -> np.ndarray:
        with np.load(entry) as archive:
            return np.atleast_2d(archive["feat"])

    def boxes_of(self, entry: Any, image: Path) -> np.ndarray:
        with Image.open(image) as opened:
            return np.atleast_2d(np.load(self._boxes / f"{entry.stem}.npy")) / np.tile(opened.size, 2)

    def digest_of(self, entry: Any) -> str:
        return content_digest(entry) + content_digest(self._boxes / f"{entry.stem}.npy")
