"""Reading what the user's records already say of each image."""

import json

import pytest
from openpyxl import Workbook
from PIL import Image
from pyarrow import parquet, table

from fewcap import FewcapError
from fewcap.cli.files import known_fields
from fewcap.data.collection.reading import list_collection
from fewcap.data.collection.splits import make_split
from fewcap.data.formats.tables.columns import Columns

ROWS = [
    {"image": "a.png", "caption": "A mill.", "Place": "New  York", "year": 1939.0},
    {"image": "b.png", "caption": None, "Place": "Ohio", "year": None},
    {"image": "c.png", "caption": "A barn.", "Place": None, "year": None},
]
WANTED = {"a.png": {"place": "New York", "year": "1939"}, "b.png": {"place": "Ohio"}, "c.png": {}}
COLUMNS = Columns(context=("place", "year"))


def workbook(path):
    book = Workbook()
    for row in [list(ROWS[0]), *(list(row.values()) for row in ROWS)]:
        book.active.append(row)
    book.save(path)


def as_json(document):
    return lambda path: path.write_text(json.dumps(document))


WRITERS = {
    "a.csv": lambda path: path.write_text(
        "image;caption;Place;year\na.png;A mill.;New York;1939\nb.png;;Ohio\nc.png;A barn.;;"
    ),
    "a.xlsx": workbook,
    "a.parquet": lambda path: parquet.write_table(table({key: [row[key] for row in ROWS] for key in ROWS[0]}), path),
    "list.json": as_json(ROWS),
    "mapping.json": as_json({row["image"]: row for row in ROWS}),
    "karpathy.json": as_json({"images": [row | {"filename": row["image"], "sentences": []} for row in ROWS]}),
    "coco.json": as_json({"images": [row | {"id": n} for n, row in enumerate(ROWS)], "annotations": []}),
}


@pytest.fixture
def folder(tmp_path):
    for name in WANTED:
        Image.new("RGB", (8, 8)).save(tmp_path / name)
    return tmp_path


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_fields(folder, name):
    WRITERS[name](folder / name)
    assert {item.name: item.context for item in list_collection(folder, folder / name, COLUMNS).items} == WANTED
    assert known_fields(folder / name, None, COLUMNS.context, {name: folder / name for name in WANTED}) == WANTED


@pytest.mark.parametrize("name", WRITERS)
def test_a_column_that_is_not_there_is_named(folder, name):
    WRITERS[name](folder / name)
    with pytest.raises(FewcapError, match="county"):
        list_collection(folder, folder / name, Columns(context=("place", "county")))


def test_records_for_new_images_need_no_caption_column(folder):
    (folder / "new.csv").write_text("image,place\na.png,Utah\n")
    images = {str(folder / name): folder / name for name in ("b.png", "a.png")}
    assert known_fields(folder / "new.csv", None, ("place",), images) == {str(folder / "a.png"): {"place": "Utah"}}


def test_two_values_for_one_image_are_refused(folder):
    (folder / "two.csv").write_text("image,caption,place\na.png,A mill.,Utah\na.png,A wheel.,Ohio\n")
    with pytest.raises(FewcapError, match="two values of place"):
        list_collection(folder, folder / "two.csv", Columns(context=("place",)))


def test_an_image_whose_caption_is_hidden_keeps_its_fields(tmp_path):
    for n in range(8):
        Image.new("RGB", (8, 8)).save(tmp_path / f"{n}.png")
    (tmp_path / "a.csv").write_text("image,caption,place\n" + "".join(f"{n}.png,A mill.,P{n}\n" for n in range(8)))
    split = make_split(list_collection(tmp_path, tmp_path / "a.csv", Columns(context=("place",))).items, 4, False, 0)
    assert len(split.undescribed) == 4
    assert all(not item.captions and item.context == {"place": f"P{item.name[0]}"} for item in split.undescribed)
