"""An append-only, memory-mapped table of float16 arrays, shared between processes.

`rows.bin` holds the arrays end to end. `index.bin` holds, for each, a 16-byte hash of its key and the CRC-32
of its bytes. A row exists once its index record is whole, and that record is written after the row is on
disk, so a kill or a full disk loses only the current batch. A row that fails its CRC counts as absent.
"""

import hashlib
import math
import os
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from fewcap.runtime.errors import FewcapError
from fewcap.vision.keys import key_to_store

RECORD = struct.Struct("<16sI")


class ArrayStore:
    def __init__(self, folder: Path, shape: tuple[int, ...]) -> None:
        """Nothing is written until something is appended."""
        self.shape = shape
        self.row_bytes = 2 * math.prod(shape)
        self._rows, self._index = folder / "rows.bin", folder / "index.bin"
        self._lock = FileLock(folder / "lock")
        self._latest: dict[bytes, tuple[int, int]] = {}  # each hash's row and CRC
        self._indexed = 0  # how many index records have been read into `_latest`

    def find(self, keys: Sequence[str]) -> np.ndarray:
        """The row of each key in `array()`, or -1 where it is absent or damaged."""
        found = np.full(len(keys), -1)
        if not (count := self._count()):
            return found
        start = self._indexed if self._indexed <= count else 0
        with self._index.open("rb") as index:
            index.seek(start * RECORD.size)
            records = RECORD.iter_unpack(index.read((count - start) * RECORD.size))
        self._latest.update((key, (row, crc)) for row, (key, crc) in enumerate(records, start))
        self._indexed = count
        with self._rows.open("rb") as rows:
            for position, key in enumerate(keys):
                if (entry := self._latest.get(_hash(key))) and entry[0] < count:
                    rows.seek(entry[0] * self.row_bytes)
                    if zlib.crc32(rows.read(self.row_bytes)) == entry[1]:
                        found[position] = entry[0]
        return found

    def append(self, keys: Sequence[str], arrays: np.ndarray) -> np.ndarray:
        """Store one array for each key, and return their rows. `find` skips those whose file had changed."""
        assert arrays.shape == (len(keys), *self.shape)
        blobs = [array.astype("<f2").tobytes() for array in arrays]
        records = [
            RECORD.pack(_hash(key_to_store(key)), zlib.crc32(blob)) for key, blob in zip(keys, blobs, strict=True)
        ]
        self._rows.parent.mkdir(parents=True, exist_ok=True)
        with self._lock:
            self._rows.touch()
            self._index.touch()
            start = self._count()
            self._indexed = min(self._indexed, start)
            _write_at(self._rows, start * self.row_bytes, b"".join(blobs))
            _write_at(self._index, start * RECORD.size, b"".join(records))
        return np.arange(start, start + len(keys))

    def array(self) -> np.ndarray:
        """Every row stored so far, mapped read-only."""
        if not (count := self._count()):
            return np.empty((0, *self.shape), "<f2")
        return np.memmap(self._rows, dtype="<f2", mode="r", shape=(count, *self.shape))

    def _count(self) -> int:
        if not (self._index.exists() and self._rows.exists()):
            return 0
        return min(self._index.stat().st_size // RECORD.size, self._rows.stat().st_size // self.row_bytes)


def _hash(key: str) -> bytes:
    return hashlib.blake2b(key.encode(), digest_size=16).digest()


def _write_at(path: Path, offset: int, data: bytes) -> None:
    try:
        with path.open("r+b") as file:
            file.seek(offset)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        advice = "the features so far are kept, and you can set FEWCAP_CACHE to use another folder"
        raise FewcapError(f"{path.parent}: cannot add to the feature cache ({error.strerror}); {advice}") from None
