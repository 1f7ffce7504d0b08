"""Parquet and WebDataset files that hold their images."""

import io
import json
import tarfile
from contextlib import suppress

import pytest
from data.test_data import damaged, parquet
from pictures import picture

from fewcap import FewcapError
from fewcap.data.collection.reading import Item, read_collection
from fewcap.data.collection.unpacking import image_folder
from fewcap.data.formats.tables.columns import USUAL, Columns


def png(seed):
    picture(seed).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def held(seed, path=None):
    return {"bytes": png(seed), "path": path}


def tar(files):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as shard:
        for name, data in files.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            shard.addfile(member, io.BytesIO(data))
    return file.getvalue()


def unpack(path, data, columns=USUAL):
    path.write_bytes(data)
    folder = image_folder(path, columns)
    return folder, read_collection(folder, None, columns)


@pytest.mark.parametrize(
    ("names", "asked", "seed"), [("mask image", None, 2), ("label photo_a", None, 2), ("image b", "b", 2)]
)
def test_the_images_come_from_the_right_column(tmp_path, names, asked, seed):
    row = dict(zip(names.split(), [held(1), held(2)], strict=True)) | {"text": "A dog."}
    folder, found = unpack(tmp_path / "a.parquet", parquet([row]), Columns(asked))
    assert [((folder / item.name).read_bytes(), item.captions) for item in found.items] == [(png(seed), ["A dog."])]


@pytest.mark.parametrize(("asked", "message"), [(None, "choose one with --image-column"), ("c", "it has 'a', 'b'")])
def test_a_doubtful_or_absent_column_is_refused(tmp_path, asked, message):
    with pytest.raises(FewcapError, match=message):
        unpack(tmp_path / "a.parquet", parquet([{"a": held(1), "b": held(2), "n": 1}]), Columns(asked))


def test_rows_with_one_picture_are_one_image_with_its_context(tmp_path):
    rows = [{"image": held(n // 5), "text": f"Caption {n}", "place": f"P{n // 5}"} for n in range(6)]
    assert unpack(tmp_path / "eval-0.parquet", parquet(rows), Columns(context=("place",)))[1].items == [
        Item("000001.png", [f"Caption {n}" for n in range(5)], "test", context={"place": "P0"}),
        Item("000006.png", ["Caption 5"], "test", context={"place": "P1"}),
    ]


def test_a_row_with_only_a_path_gives_that_file_as_it_is_now(tmp_path):
    rows = [{"image": held(0), "text": "A dog."}, {"image": {"bytes": None, "path": "pics/a.png"}, "text": "A cat."}]
    folder, found = unpack(tmp_path / "a.parquet", parquet(rows))
    assert [problem.path for problem in found.problems] == ["a.png"] and not (folder / "a.png").exists()
    (tmp_path / "pics").mkdir()
    (tmp_path / "pics/a.png").write_bytes(png(1))
    folder, found = unpack(tmp_path / "a.parquet", parquet(rows))
    assert found.items[1] == Item("a.png", ["A cat."]) and (folder / "a.png").read_bytes() == png(1)


def test_webdatasets_shards_give_their_samples(tmp_path):
    facts = json.dumps({"caption": "From JSON.", "place": "Ohio"}).encode()
    first = {
        "s/0.png": png(0),
        "s/0.mask.png": png(9),
        "s/0.txt": "A café.".encode(),
        "s/0.json": facts,
        "s/._0.png": b"x",
    }
    (tmp_path / "train-0.tar").write_bytes(tar(first | {"1.png": png(1), "1.json": facts, "2.png": png(2)}))
    (tmp_path / "val-0.tar").write_bytes(tar({"0.png": png(3), "0.caption.txt": b"A cow."}))
    (tmp_path / "train-0.parquet").write_bytes(parquet([{"key": "0"}]))
    columns = Columns(context=("place",))
    assert read_collection(image_folder(tmp_path, columns), None, columns).items == [
        Item("0.png", ["A café."], context={"place": "Ohio"}),
        Item("1.png", ["From JSON."], context={"place": "Ohio"}),
        Item("2.png"),
        Item("3-0.png", ["A cow."], "validation"),
    ]


@pytest.mark.parametrize("length", [0, 100, 700])
def test_a_shard_that_was_cut_off_is_refused(tmp_path, length):
    with pytest.raises(FewcapError, match=r"a\.tar: it is damaged"):
        unpack(tmp_path / "a.tar", tar({"0.png": png(0), "0.txt": b"A dog."})[:length])


def test_a_damaged_shard_is_read_or_refused(tmp_path):
    read = 0
    for data in damaged(tar({"0.png": png(0), "0.json": b'{"caption": "A dog."}'})[:5000], 0, 20):
        with suppress(FewcapError):
            (tmp_path / "a.tar").write_bytes(data)
            read += "A dog." in (image_folder(tmp_path / "a.tar") / "metadata.jsonl").read_text()
    assert read >= 3
