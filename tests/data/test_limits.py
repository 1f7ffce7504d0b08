"""Input past each limit, given to the command under a cap on its memory and its processor time."""

import json
import os
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from pictures import write_pictures
from PIL import Image

from fewcap import FewcapError
from fewcap.data.checks import limits
from fewcap.data.collection.reading import read_collection
from fewcap.data.images.decoding import check_images

CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000, 1_500_000_000))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from fewcap.cli.main import main
main()
"""


def inspect(*arguments):
    command = [sys.executable, "-c", CAPPED, "inspect", "--json", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"})


def claim_size(path, width, height):
    """A PNG whose header gives this size."""
    Image.new("L", (1, 1)).save(path)
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)


def hollow(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def packed_workbook(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/sharedStrings.xml", " ")
        archive.infolist()[0].file_size = 10**9


def packed_table(path):
    captions = pyarrow.ListArray.from_arrays([0, limits.MAX_CELLS], pyarrow.nulls(limits.MAX_CELLS))
    pyarrow.parquet.write_table(pyarrow.table({"image": ["a.jpg"], "caption": captions}), path)


FILES = {
    "large.csv": (lambda path: hollow(path, 10**10), "limit is 500,000,000"),
    "long.jsonl": (lambda path: path.write_text(json.dumps({"image": "a", "text": "a" * 10_001})), "limit is 10,000"),
    "long.csv": (lambda path: path.write_text("image,caption\na.jpg," + "a " * 2_000_000), "10,000 characters"),
    "deep.json": (lambda path: path.write_text('{"a":' * 1_000_000), "nested over 64"),
    "packed.xlsx": (packed_workbook, "limit is 500,000,000"),
    "packed.parquet": (packed_table, "limit is 20,000,000"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_caption_file_past_a_limit_is_refused(tmp_path, name):
    make, message = FILES[name]
    make(tmp_path / name)
    result = inspect(write_pictures(tmp_path, "a.jpg"), "--captions", tmp_path / name)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2 and name in line and message in line


def test_an_image_past_a_limit_is_skipped(tmp_path):
    for name, size in {"a.png": (16_000, 16_000), "b.png": (10**6, 10**6), "c.png": (100_000, 1)}.items():
        claim_size(tmp_path / name, *size)
    hollow(tmp_path / "d.tif", 10**10)
    result = inspect(write_pictures(tmp_path, "good.jpg"))
    report = json.loads(result.stdout)
    assert report["undescribed"] == ["good.jpg"] and "Warning" not in result.stderr
    found = [problem["reason"].split()[-1] for problem in report["problems"]]
    assert found == ["250,000,000", "250,000,000", "1,000", "2,000,000,000"]


@pytest.mark.filterwarnings("error")
def test_input_at_the_limits_is_read(tmp_path):
    name, caption = "d/" * limits.MAX_NESTING + "a.jpg", "a" * limits.MAX_CAPTION_CHARACTERS
    folder = write_pictures(tmp_path / "images", name)
    for depth in (limits.MAX_NESTING - 1, limits.MAX_NESTING):
        note = "[" * depth + "]" * depth
        (tmp_path / f"{depth}.json").write_text(f'{{"image": "a.jpg", "caption": "{caption}", "note": {note}}}')
    assert read_collection(folder, tmp_path / "63.json").items[0].captions == [caption]
    with pytest.raises(FewcapError, match="JSON is nested over 64"):
        read_collection(folder, tmp_path / "64.json")
    with pytest.raises(FewcapError, match="folders are nested over 64"):
        read_collection(tmp_path)
    claim_size(tmp_path / "phone.png", 16_320, 12_240)
    check_images([tmp_path / "phone.png"])


def test_the_docs_state_every_limit():
    page = (Path(__file__).parents[2] / "docs/inputs.md").read_text("utf-8")
    assert [
        name for name, value in vars(limits).items() if name.startswith("MAX_") and f" {value:,} " not in page
    ] == []
