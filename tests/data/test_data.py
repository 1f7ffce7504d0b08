import csv
import io
import json
import random

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import picture, write_pictures

from fewcap import FewcapError
from fewcap.data.collection.reading import Item, load_collection, read_collection
from fewcap.data.collection.splits import make_split
from fewcap.data.collection.unpacking import image_folder
from fewcap.data.formats import read_captions
from fewcap.data.formats.tables.columns import USUAL, Columns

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
ROWS = [("a.jpg", FIRST), ("a.jpg", SECOND), ("sub/b.png", THIRD)]
RECORDS = [{"Image": image, "Caption": caption} for image, caption in ROWS]


def workbook(*sheets, change=lambda sheet: None):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    change(sheet)
    book.save(file)
    return file.getvalue()


def parquet(records):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), file)
    return file.getvalue()


def merge_and_pad(sheet):
    sheet.merge_cells("B4:B5")
    sheet["C6"].number_format = "000"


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
    "headless.csv": CSV.partition("\n")[2],
    "sep.csv": f"sep=;\nimage;caption\na.jpg;{QUOTED} \na.jpg;{SECOND};;\nb.png;{THIRD}\n",
    "numbered.csv": f"id,name,caption\n1,a.jpg,{QUOTED}\n2,a.jpg,{SECOND}\n3,b.png,{THIRD}\n",
    "kaggle.txt": CSV,
    "bars.csv": "image_name| comment_number| comment\n" + "".join(f"{i}| 0| {c}\n" for i, c in ROWS),
    "Flickr8k.token.txt": "".join(f"{image}#{n}\t{caption}\r\n" for n, (image, caption) in enumerate(ROWS)),
    "results.token": "Captions\n\n" + "\n".join(f"{image}#0\t{caption}" for image, caption in ROWS),
    "resaved.txt": f"a.jpg#0\t{QUOTED}\na.jpg#1\t{SECOND}\nb.png#0\t{THIRD}\t\n",
    "resaved.csv": f"a.jpg#0;{QUOTED}\na.jpg#1;{SECOND}\nb.png#0;{THIRD}\n",
    "headed.tsv": "image\tcaption\tby\n" + "".join(f"{image}#0\t{caption}\tAnn\n" for image, caption in ROWS),
    "results.json": json.dumps([{"image_id": image, "id": 3, "caption": caption} for image, caption in ROWS]),
    "idless.json": json.dumps({"annotations": [{"image_id": image, "caption": caption} for image, caption in ROWS]}),
    "wrapped.json": json.dumps({"version": 1, "images": RECORDS}, indent=1),
    "lines.json": "\n".join(map(json.dumps, [*RECORDS, {"Image": "c.jpg", "Caption": float("nan")}])),
    "list.jsonl": json.dumps(RECORDS, indent=1),
    "twice.json": "{" + ", ".join(f"{json.dumps(image)}: {json.dumps(caption)}" for image, caption in ROWS) + "}",
    "nested.json": json.dumps({"a": {"captions": [FIRST, SECOND]}, "b": {"caption": THIRD}, "c": {}}),
    "pandas.json": json.dumps({key: {n: r[key] for n, r in enumerate(RECORDS)} for key in RECORDS[0]}),
    "clean.xlsx": workbook([("image", "caption"), *ROWS, ("c.jpg", "#N/A")]),
    "sheets.xlsx": workbook([["Notes"]], [("image", "caption"), *ROWS[:2]], [("Text", "File"), ROWS[2][::-1]]),
    "styled.xlsx": workbook(
        [["Our photos"], [], [None, "File name", "Caption"], [None, *ROWS[0]], [None, None, SECOND], [None, "b", 7]],
        change=merge_and_pad,
    ),
    "clean.parquet": parquet(RECORDS),
    "hub.parquet": parquet([{"image": {"bytes": b"x", "path": image}, "text": [caption]} for image, caption in ROWS]),
}


@pytest.fixture
def folder(tmp_path):
    folder = write_pictures(tmp_path / "images", "a.jpg", "sub/b.png", "c.jpg", "__MACOSX/a.jpg", ".trash/d.jpg")
    for name in ("._a.jpg", "Thumbs.db", "._a.txt"):
        (folder / name).write_text("left by a desktop")
    return folder


@pytest.fixture
def load(tmp_path, folder):
    def load(name, content, columns=USUAL):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_collection(folder, tmp_path / name, columns)

    return load


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_collection(load, name, caplog):
    assert load(name, FILES[name]) == WANTED
    named = {"windows.csv": "read as Windows-1252", "utf16.csv": "read as UTF-16"}
    assert named[name] in caplog.text if name in named else not caplog.text


@pytest.mark.parametrize(("text", "encoding"), [("A dog€ 😀", "utf-8"), ("A “dog” at 5°", "cp1252")])
def test_a_few_unusual_characters_are_not_misread(load, text, encoding):
    assert load("c.csv", f"image,caption\na.jpg,{text}\n".encode(encoding))[0].captions == [text]


def test_a_karpathy_file_is_a_complete_index(load, caplog):
    caplog.set_level("INFO", "fewcap")
    assert load("k.json", json.dumps({"images": KARPATHY["images"][:1]})) == WANTED[:1]
    assert "2 images" in caplog.text


def test_a_caption_with_no_image_is_named_and_skipped(load, caplog):
    assert load("c.csv", CSV + "gone.jpg,A cat.\nother/b.png,A cat.\n,A cow.\n") == WANTED
    assert all(part in caplog.text for part in ("(3)", "gone.jpg", "other/b.png", "line 8"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.csv", "", "no usable row"),
        ("c.csv", "image,caption\na.jpg,\n", "no usable row"),
        ("c.csv", "image,caption\ngone.jpg,A cat\n", "no usable row.*gone.jpg"),
        ("c.csv", "a.jpg,A cat,Ann\n", "header"),
        ("c.csv", "Bild;Titel\na.jpg;A cat\n", "'Bild', 'Titel'.*--image-column and --caption-column"),
        ("c.jsonl", '{"image": "a.jpg", "label": "A cat"}', "'label', so give --caption-column"),
        ("c.csv", 'image,caption\na.jpg,"A cat\nc.jpg,A sign of 5"\n', "line 2 has a stray quote"),
        ("c.txt", "a.jpg#0\tA cat\nasleep\n", "line 2 does not begin"),
        ("c.json", '{"annotations": [], "images": [{"id": 1, "file_name": "a"}, {"id": 1}]}', "id 1 belongs to both"),
        ("c.xlsx", CSV, "not an .xlsx workbook"),
        ("c.xlsx", workbook([("image", "caption"), ("a.jpg", "=C2")]), "row 2 .* formula"),
        ("c.parquet", CSV, "not a Parquet file"),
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
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_named_with_the_cause(load, name, content, message):
    with pytest.raises(FewcapError, match=f"{name}: .*{message}"):
        load(name, content)


def test_a_name_that_fits_two_images_is_refused(load, tmp_path):
    write_pictures(tmp_path / "images", "a.png")
    with pytest.raises(FewcapError, match=r"a\.jpg, a\.png"):
        load("c.csv", "image,caption\na,A cat\n")


def test_unquoted_tabs_keep_their_quotes(load):
    captions = ['"Stop, says the sign', 'A nail of 5"', '"Go" it says']
    assert load("c.tsv", "image\tcaption\n" + "".join(f"a.jpg\t{c}\n" for c in captions))[0].captions == captions


@pytest.mark.parametrize(
    "caption", ["1.50", "Nan", "#DOG!", "[Untitled]", "[1]", "2020-01-02", "TRUE", "=1+1", "'quoted'", "#1 dog"]
)
def test_text_is_never_retyped(load, caption):
    assert load("c.csv", f"image,caption\na.jpg,{caption}\n")[0].captions == [caption]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx", "parquet"])
def test_columns_can_be_named(load, suffix):
    row = {"image": "c.jpg", "Bild": "a.jpg", "caption": "no", "Kurz": SECOND, "Lang": THIRD, "Teil": "test"}
    content = {
        "csv": f"{','.join(row)}\n{','.join(row.values())}",
        "jsonl": json.dumps(row),
        "xlsx": workbook([list(row), list(row.values())]),
        "parquet": parquet([row]),
    }
    columns = Columns("bild", ("KURZ", "Lang"), "teil")
    assert load(f"c.{suffix}", content[suffix], columns)[0] == Item("a.jpg", [SECOND, THIRD], "test")
    with pytest.raises(FewcapError, match="--caption-column"):
        load(f"c.{suffix}", content[suffix], Columns(captions=("Kurz", "Long")))


@pytest.mark.parametrize(
    ("name", "content", "notice"),
    [
        ("c.csv", "image,caption,description\na.jpg,A dog.,Rex\n", "'description'"),
        ("c.csv", "image|number|caption\na.jpg|0|A dog.\nc.jpg|4 A cat.\n", "line 3 ends before its caption"),
        ("c.csv", "image,caption\na.jpg,A dog.\nc.jpg,--\n", "c.jpg (the caption '--' has no word"),
        (
            "c.xlsx",
            workbook([("image", "caption"), ("a.jpg", "A dog.")], [["Bild"], ["c.jpg", "A cat"]]),
            "sheet 'Sheet2'",
        ),
        ("c.xlsx", workbook([("image", "caption"), ("a.jpg", "A dog.", "Rex")]), "column with no name"),
    ],
    ids=["column", "short row", "no word", "sheet", "cell"],
)
def test_text_that_is_not_read_is_reported(load, caplog, name, content, notice):
    assert [item.captions for item in load(name, content)] == [["A dog."], [], []]
    assert notice in caplog.text


def test_a_number_finds_the_name_that_pads_it(load, folder):
    write_pictures(folder, "COCO_val2014_000000000042.jpg", "007.jpg", "70.jpg")
    found = load("c.json", json.dumps([{"image_id": 42, "caption": "A cat"}, {"image_id": 7, "caption": "A cow"}]))
    described = {item.name: item.captions for item in found if item.captions}
    assert described == {"COCO_val2014_000000000042.jpg": ["A cat"], "007.jpg": ["A cow"]}


def test_a_namesake_in_another_folder_gives_no_caption(load, caplog):
    found = load("c.csv", "image,caption\nimages/a.jpg,A dog.\nothers/a.jpg,A cat.\n")
    assert found[0].captions == ["A dog."] and "others/a.jpg" in caplog.text


def test_sidecars_are_read_with_no_caption_file(folder):
    (folder / "a.txt").write_bytes(f"{FIRST}\r\n{SECOND}\r\n\r\n".encode("utf-8-sig"))
    (folder / "sub/b.png.TXT").write_text(THIRD)
    (folder / "c.txt").write_text("\n")
    (folder / "sub/a.txt").write_text("The image of this one is gone")
    found = read_collection(folder)
    assert found.items == WANTED and [problem.path for problem in found.problems] == ["sub/a.txt"]


@pytest.mark.parametrize("name", ["lines.jsonl", "windows.csv", "clean.parquet"])
def test_a_metadata_file_is_read_with_no_caption_file(folder, name):
    (folder / f"metadata.{name.partition('.')[2]}").write_bytes(FILES[name])
    (folder / "a.txt").write_text(SECOND)
    assert load_collection(folder) == WANTED


def test_metadata_names_are_relative_to_their_split_folder(tmp_path):
    for split in ("train", "test"):
        write_pictures(tmp_path, f"{split}/1.jpg")
        (tmp_path / split / "metadata.csv").write_text(f"file_name,text\n1.jpg,A {split}\n")
    assert load_collection(tmp_path) == [Item("test/1.jpg", ["A test"], "test"), Item("train/1.jpg", ["A train"])]
    (tmp_path / "test" / "metadata.jsonl").touch()
    with pytest.raises(FewcapError, match=r"both test/metadata\.csv and test/metadata\.jsonl"):
        load_collection(tmp_path)


def test_a_folder_with_no_captions_says_where_they_go(folder):
    with pytest.raises(FewcapError, match="no image has a caption; give --captions"):
        load_collection(folder)


def test_parquet_that_holds_its_images_is_unpacked_once(tmp_path):
    def row(seed, path, text):
        picture(seed).save(file := io.BytesIO(), "PNG")
        return {"image": {"bytes": file.getvalue(), "path": path}, "text": text}

    (tmp_path / "train-00000-of-00001.parquet").write_bytes(parquet([row(1, "../a.png", FIRST), row(2, None, None)]))
    (tmp_path / "test-00000-of-00001.parquet").write_bytes(parquet([row(3, "a.png", SECOND)]))
    unpacked = image_folder(tmp_path)
    assert load_collection(unpacked) == [Item("000002.png"), Item("1-a.png", [FIRST]), Item("a.png", [SECOND], "test")]
    assert (unpacked / "a.png").read_bytes() == row(3, None, None)["image"]["bytes"]
    written = (unpacked / "a.png").stat().st_mtime_ns
    assert (image_folder(tmp_path) / "a.png").stat().st_mtime_ns == written
    assert image_folder(unpacked) == unpacked


def as_csv(rows, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([("image", "caption"), *rows])
    return file.getvalue().encode()


WRITERS = {
    "commas.csv": lambda rows: as_csv(rows, ","),
    "semicolons.csv": lambda rows: as_csv(rows, ";"),
    "tabs.tsv": lambda rows: as_csv(rows, "\t"),
    "c.json": lambda rows: json.dumps([{"image": i, "caption": c} for i, c in rows]).encode(),
    "c.jsonl": lambda rows: "\n".join(json.dumps({"file": i, "text": c}, ensure_ascii=False) for i, c in rows).encode(),
    "c.xlsx": lambda rows: workbook([("image", "caption"), *rows]),
    "c.parquet": lambda rows: parquet([{"image": i, "caption": c} for i, c in rows]),
}
TEXTS = st.text("ab ,;\t\"'\n=é|\\{}\u2028\x85😀0", max_size=12).map(lambda text: f"x{text}x")


@pytest.mark.parametrize("name", WRITERS)
@given(rows=st.lists(st.tuples(TEXTS.map(lambda text: text.replace("\n", "") + ".jpg"), TEXTS), min_size=1, max_size=4))
def test_whatever_a_library_writes_is_read_back(tmp_path_factory, name, rows):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(WRITERS[name](rows))
    assert [(entry.image, *entry.captions) for entry in read_captions(path).entries] == rows


def read_or_refuse(path):
    """The captions, or none if the file is refused."""
    try:
        entries = read_captions(path).entries
    except FewcapError as error:
        assert str(error).startswith(f"{path}: ")
        return []
    assert all(isinstance(entry.image, str) for entry in entries)
    assert all(text == text.strip() != "" for entry in entries for text in entry.captions)
    return [text for entry in entries for text in entry.captions]


def damaged(clean, seed, count):
    draw = random.Random(seed)
    for _ in range(count):
        data = bytearray(clean)
        for _ in range(draw.randint(1, 3)):
            at = draw.randrange(len(data))
            data[at : at + draw.choice([1] if clean[:2] == b"PK" else [0, 1, 1, 1, 9])] = [
                draw.choice(b'\0\n\r\t",;#[]{}:1\xff')
            ]
        yield bytes(data)


def assert_damage_is_survived(path, content, caption):
    """Some copies must still give a sound caption, or a reader that refused everything would pass."""
    read = []
    for data in damaged(content if isinstance(content, bytes) else content.encode(), path.name, 25):
        path.write_bytes(data)
        read.append(caption in read_or_refuse(path))
    assert sum(read) >= (1 if path.suffix in (".xlsx", ".parquet", ".json", ".jsonl") else 3)


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_read_or_refused(tmp_path, name):
    assert_damage_is_survived(tmp_path / name, FILES[name], SECOND)


KEYS = st.sampled_from("images annotations sentences raw tokens id image_id filename filepath caption split a".split())
VALUES = st.recursive(
    st.sampled_from([None, True, 1, 1.5, "", "a.jpg", "test"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=150)
@given(st.dictionaries(KEYS, VALUES | st.lists(st.dictionaries(KEYS, VALUES, max_size=4), max_size=2), max_size=2))
def test_json_of_any_shape_is_read_or_refused(tmp_path_factory, document):
    path = tmp_path_factory.getbasetemp() / "shape.json"
    path.write_text(json.dumps(document))
    read_or_refuse(path)
    path.write_text(json.dumps([{"file_name": "a.jpg", "text": SECOND, "extra": document}]))
    assert read_or_refuse(path) == [SECOND]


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


@given(st.lists(st.integers(0, 119), max_size=30), st.booleans(), st.integers(0, 99))
def test_copies_stay_on_one_side_of_the_split(originals, use_validation, seed):
    items = ITEMS + [Item(f"copy {n}", ["a copy"] * (n % 2), copy_of=f"{of:03}") for n, of in enumerate(originals)]
    split, pictures = make_split(items, None, use_validation, seed), {item.name: item.picture for item in items}
    trained = {pictures[item.name] for item in split.described + split.undescribed}
    assert not trained & {item.picture for item in split.held_out + split.test}
    assert {item.name for item in split.undescribed + split.unseen} == {i.name for i in items if not i.captions}


def test_described_may_be_a_share_and_follows_the_seed():
    first, second = (make_split(ITEMS, 0.1, True, seed).described for seed in (0, 1))
    assert len(first) == len(second) == 10 and first != second


@pytest.mark.parametrize(("count", "message"), [(101, "only 100"), (2, "at least 3")])
def test_impossible_counts_are_refused(count, message):
    with pytest.raises(FewcapError, match=message):
        make_split(ITEMS, count, False, 0)
