import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewcap import FewcapError
from fewcap.data.collection import Item, load_collection
from fewcap.data.formats.delimited import read_delimited
from fewcap.data.splits import make_split

FIRST, SECOND, THIRD = 'A café, and a "dog"; outside.', "A dog.", "007"
WANTED = [Item("a.jpg", [FIRST, SECOND]), Item("c.jpg"), Item("sub/b.png", [THIRD])]
QUOTED = '"A café, and a ""dog""; outside."'
CSV = f"image,caption\na.jpg,{QUOTED}\na.jpg,{SECOND}\nsub/b.png,{THIRD}\nc.jpg,\n"
COCO = {
    "images": [{"id": 7, "file_name": "a.jpg"}, {"id": "x", "file_name": "sub/b.png"}],
    "annotations": [{"image_id": i, "caption": c} for i, c in ((7, FIRST), ("x", THIRD), (7, SECOND))],
}
KARPATHY = {
    "images": [
        {
            "filename": "a.jpg",
            "split": "train",
            "sentences": [{"raw": FIRST, "tokens": ["x"]}, {"raw": SECOND}],
        },
        {"filename": "b.png", "filepath": "sub", "split": "restval", "sentences": [{"tokens": [THIRD]}]},
        {"filename": "c.jpg", "split": "train", "sentences": []},
    ]
}
LINES = [{"image": "a.jpg", "captions": [FIRST, SECOND]}, {"file_name": "sub/b.png", "text": THIRD}]
FILES = {
    "clean.csv": CSV.encode(),
    "bom.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "windows.csv": CSV.replace("/", "\\").encode("cp1252"),
    "utf16.csv": CSV.encode("utf-16"),
    "titled.CSV": f"My photos,\n\n{CSV},\n\n".encode(),
    "semicolons.csv": f"ID;File Name;Description\n1;./a.jpg;{QUOTED}\n2;A.JPG; {SECOND}\n3;b;{THIRD}\n".encode(),
    "wide.csv": f"image,caption,caption\nC:\\me\\a.jpg,{QUOTED},{SECOND}\nb.png,{THIRD}\n".encode(),
    "tabs.tsv": f"image\tCaption 1\tCaption 2\na.jpg\t{FIRST}\t{SECOND}\nsub/b.png\t{THIRD}\t\n".encode(),
    "coco.json": json.dumps(COCO).encode(),
    "karpathy.json": json.dumps(KARPATHY).encode(),
    "mapping.json": json.dumps({"a.jpg": [FIRST, SECOND], "sub/b.png": THIRD}).encode(),
    "mac.jsonl": "\r".join(map(json.dumps, LINES)).encode(),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, LINES)).encode("utf-8-sig"),
}


@pytest.fixture
def load(tmp_path):
    folder = tmp_path / "images"
    (folder / "sub").mkdir(parents=True)
    for name in ("a.jpg", "sub/b.png", "c.jpg", "._a.jpg", "notes.txt"):
        (folder / name).touch()

    def load(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_collection(folder, tmp_path / name)

    return load


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_collection(load, name):
    assert load(name, FILES[name]) == WANTED


@pytest.mark.parametrize(("text", "encoding"), [("A dog€ 😀", "utf-8"), ("A “dog” at 5°", "cp1252")])
def test_a_few_unusual_characters_are_not_misread(load, text, encoding):
    assert load("c.csv", f"image,caption\na.jpg,{text}\n".encode(encoding))[0].captions == [text]


def test_a_karpathy_file_is_a_complete_index(load, caplog):
    caplog.set_level("INFO", "fewcap")
    assert load("k.json", json.dumps({"images": KARPATHY["images"][:1]})) == WANTED[:1]
    assert "2 images" in caplog.text


def test_a_caption_with_no_image_is_named_and_skipped(load, caplog):
    assert load("c.csv", CSV + "gone.jpg,A cat.\nother/b.png,A cat.\n") == WANTED
    assert "gone.jpg, other/b.png" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.csv", "", "no usable row"),
        ("c.csv", "image,caption\na.jpg,\n", "no usable row"),
        ("c.csv", "image,caption\ngone.jpg,A cat\n", "no usable row.*gone.jpg"),
        ("c.csv", "a.jpg,A cat\n", "header"),
        ("c.csv", "image,caption\na.jpg,A cat, asleep\n", "line 2 has more cells"),
        ("c.csv", 'image,caption\nc.jpg,A dog\na.jpg,"A cat\nb.png,A cow\n', "line 3 has a stray quote"),
        ("c.csv", "image,caption,split\na.jpg,A cat,tset\n", "line 2.*tset"),
        ("c.csv", "image,caption,split\na.jpg,A cat,test\na.jpg,A cat,train\n", "a.jpg is in both"),
        ("c.jsonl", '{"image": "a.jpg", "caption": "A cat"}\n{"image"', "line 2 is not valid JSON"),
        ("c.jsonl", '{"image": "a.jpg", "caption": 5}', "not text"),
        ("c.json", '{"images": [3]}', "list of objects"),
        ("c.json", "[" * 100_000, "nested"),
        ("c.doc", "x", "must end in"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_named_with_the_cause(load, name, content, message):
    with pytest.raises(FewcapError, match=f"{name}: .*{message}"):
        load(name, content)


def test_a_name_that_fits_two_images_is_refused(load, tmp_path):
    (tmp_path / "images" / "a.png").touch()
    with pytest.raises(FewcapError, match=r"a\.jpg, a\.png"):
        load("c.csv", "image,caption\na,A cat\n")


@given(
    st.lists(st.text("ab ,;\t\"'\n=é|", min_size=1).map(lambda t: f"x{t}x"), min_size=1),
    st.sampled_from(",;\t"),
)
def test_whatever_a_csv_writer_writes_is_read_back(captions, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([("image", "caption"), *(("a.jpg", c) for c in captions)])
    assert [entry.captions[0] for entry in read_delimited(file.getvalue()).entries] == captions


ITEMS = [
    Item(f"{n:03}", [f"caption {n}"], "train" if n < 100 else "validation" if n < 110 else "test") for n in range(120)
]


@given(st.integers(3, 100), st.booleans(), st.integers(0, 99))
def test_splits_are_disjoint_and_hide_all_other_captions(count, use_validation, seed):
    split = make_split(ITEMS, count, use_validation, seed)
    names = [item.name for item in split.described + split.undescribed + split.held_out + split.test]
    assert len(names) == len(set(names)) == (120 if use_validation else 110)
    assert len(split.undescribed) == 100 - count and not any(item.captions for item in split.undescribed)
    assert {item.split for item in split.held_out} == {"validation" if use_validation else "train"}
    assert split.test == ITEMS[110:] and split == make_split(ITEMS, count, use_validation, seed)


def test_described_may_be_a_share_and_follows_the_seed():
    first, second = (make_split(ITEMS, 0.1, True, seed).described for seed in (0, 1))
    assert len(first) == len(second) == 10 and first != second


@pytest.mark.parametrize(("count", "message"), [(101, "only 100"), (2, "at least 3")])
def test_impossible_counts_are_refused(count, message):
    with pytest.raises(FewcapError, match=message):
        make_split(ITEMS, count, False, 0)
