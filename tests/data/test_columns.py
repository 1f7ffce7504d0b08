"""Tables as users' tools export them: each caption reaches its own image, and no other text is taken for one."""

import csv
import io
import json

import numpy as np
import pytest
from data.test_data import assert_damage_is_survived, parquet, workbook
from hypothesis import given
from hypothesis import strategies as st
from pictures import write_pictures

from fewcap import FewcapError
from fewcap.data.collection.reading import read_collection
from fewcap.data.formats.tables.cells import as_captions
from fewcap.data.formats.tables.columns import USUAL, Columns

WANTED = {"0003.jpg": ["A red kite."], "0001.jpg": ["A blue box."], "my dog.jpg": ["A dog."]}
ROWS = [(n, name, texts[0]) for n, (name, texts) in enumerate(WANTED.items(), start=1)]


def table(*rows):
    csv.writer(file := io.StringIO()).writerows(rows)
    return file.getvalue()


def lines(records):
    return "\n".join(map(json.dumps, records))


def upload(name):
    return f"/data/upload/3/d82c07cd-{name.replace(' ', '_')}"


def task(name, text, **more):
    box = {"type": "textarea", "from_name": "words", "value": {"text": ["A corner."], "x": 1}}
    typed = {"type": "textarea", "from_name": "words", "value": {"text": [text]}}
    return {"id": 1, "data": {"captioning": upload(name)}, "annotations": [{"result": [box, typed], **more}]}


def turns(name, text):
    question = [{"type": "image_url", "image_url": {"url": name}}, {"type": "text", "text": "Describe it."}]
    said = [("system", "Be brief."), ("user", question), ("assistant", text), ("user", "More?"), ("assistant", "No.")]
    return [{"role": role, "content": content} for role, content in said]


def llava(text):
    return [{"from": "human", "value": "<image>\nWhat is it?"}, {"from": "gpt", "value": text}]


SHOP = ["Handle", "Title", "Body (HTML)", *(f"Option {n}" for n in range(12))]
FILES = {
    "numbers.csv": table(["id", "original", "caption"], *ROWS),
    "numbers.xlsx": workbook([["image_id", "scan", "caption"], *ROWS]),
    "numbers.jsonl": lines({"image": n, "asset": name, "text": text} for n, name, text in ROWS),
    "numbers.parquet": parquet([{"id": n, "blob": name, "text": text} for n, name, text in ROWS]),
    "stems.csv": table(["id", "frame", "caption"], *((n, name[:-4], text) for n, name, text in ROWS)),
    "masks.csv": table(["id", "mask", "scan", "caption"], *((n, "0002.jpg", *row) for n, *row in ROWS)),
    "unnamed.csv": table(["Bild", "caption"], *(row[1:] for row in ROWS)),
    "twins.csv": table(["image", "caption", "image"], *((name, text, name) for _, name, text in ROWS)),
    "studio.csv": table(["caption", "captioning", "id"], *((text, upload(name), n) for n, name, text in ROWS)),
    "local.csv": table(
        ["image", "caption"], *((f"/data/local-files/?d=x/{name.replace(' ', '%20')}", t) for _, name, t in ROWS)
    ),
    "studio.json": json.dumps([*(task(*row[1:]) for row in ROWS), task("0002.jpg", "Skipped.", was_cancelled=True)]),
    "shopify.csv": table(
        [*SHOP, "Image Src", "Image Alt Text"],
        *([*SHOP, f"https://shop.test/files/{name.replace(' ', '%20')}?v=17#top", text] for _, name, text in ROWS),
        ["a variant"],
    ),
    "builder.csv": table(
        ["objectid", "image_thumb", "object_location", "image_alt_text"],
        *((n, "/objects/thumbs/th.jpg", f"/objects/{name}", text) for n, name, text in ROWS),
    ),
    "exiftool.csv": table(["SourceFile", "Description"], *((f"images/{name}", text) for _, name, text in ROWS)),
    "answers.jsonl": lines({"image": name, "prompt": "Describe the image.", "answer": t} for _, name, t in ROWS),
    "asked.csv": table(["image", "text", "response"], *((name, "Beschreibe das Bild.", t) for _, name, t in ROWS)),
    "prompts.jsonl": lines({"image": name, "prompt": text, "output": "out.png"} for _, name, text in ROWS),
    "llava.json": json.dumps([{"id": n, "image": name, "conversations": llava(text)} for n, name, text in ROWS]),
    "llava.parquet": parquet([{"image": name, "conversations": llava(text)} for _, name, text in ROWS]),
    "llava.csv": table(["image", "conversations"], *((name, llava(text)) for _, name, text in ROWS)),
    "openai.jsonl": lines({"messages": turns(name, text)} for _, name, text in ROWS),
    "factory.json": json.dumps([{"messages": turns(None, text), "images": [name]} for _, name, text in ROWS]),
    "lists.csv": table(["image", "captions"], *((name, [text]) for _, name, text in ROWS), ("0002.jpg", [])),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("columns") / "images", *WANTED, "0002.jpg")


@pytest.fixture
def read(folder, tmp_path):
    def read(name, content, columns=USUAL):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        found = read_collection(folder, tmp_path / name, columns)
        return {item.name: item.captions for item in found.items if item.captions}, [p.reason for p in found.problems]

    return read


@pytest.mark.parametrize("name", FILES)
def test_each_export_gives_every_image_its_own_caption(read, name):
    assert read(name, FILES[name]) == (WANTED, [])


@pytest.mark.parametrize("name", ["studio.csv", "studio.json", "shopify.csv", "llava.csv", "openai.jsonl", "lists.csv"])
def test_a_damaged_export_is_read_or_refused(tmp_path, name):
    assert_damage_is_survived(tmp_path / name, FILES[name], "A dog.")


def test_a_row_with_no_file_does_not_fall_back_on_its_number(read):
    described, [problem] = read("c.csv", table(["id", "url", "caption"], (1, "0003.jpg", "A kite."), (2, "", "A cat.")))
    assert described == {"0003.jpg": ["A kite."]} and "names no image" in problem


def test_ids_that_name_the_files_are_kept_beside_addresses_that_do_not(read, folder):
    rows = [("id", "origin", "caption"), (3, "https://a.test/x.jpg", "A kite."), (70, "https://a.test/y.jpg", "A cat.")]
    assert read("c.csv", table(*rows))[0] == {"0003.jpg": ["A kite."]}


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("image,caption,image,caption", "name different images"),
        ("image,caption,image.1,caption.1", "name different images"),
        ("before,caption,after,note", "'before', 'after' all hold images' names"),
    ],
)
def test_two_columns_of_different_images_are_refused(read, header, message):
    with pytest.raises(FewcapError, match=message):
        read("c.csv", f"{header}\n0001.jpg,A box.,0003.jpg,A kite.\n")


@pytest.mark.parametrize("text", ["Describe this image in detail.", "What is shown in this picture?", "Décris l'image"])
def test_a_lone_column_of_instructions_is_refused(read, text):
    with pytest.raises(FewcapError, match="'prompt' holds instructions"):
        read("c.jsonl", lines({"image": name, "prompt": text} for name in WANTED))


@pytest.mark.parametrize(
    "text", "#N/A #VALUE! #REF! #DIV/0! #NAME? #NV #WERT! nan NaN NULL null None <NA> N/A NA".split()
)
def test_what_stands_for_no_value_is_no_caption(read, text):
    assert read("c.csv", f"image,caption\n0001.jpg,{text}\n0003.jpg,A kite.\n") == ({"0003.jpg": ["A kite."]}, [])


@pytest.mark.parametrize(
    "text", ["OLYMPUS DIGITAL CAMERA    ", "SONY DSC", "Exif_JPEG_420", "DCIM\\100GOPRO", "IMG_0042"]
)
def test_a_cameras_boilerplate_is_reported_and_is_no_caption(read, text):
    described, [problem] = read("c.csv", f"image,caption\n0001.jpg,{text}\n0003.jpg,Canon digital camera\n")
    assert described == {"0003.jpg": ["Canon digital camera"]} and text.strip()[:4] in problem


@given(st.lists(st.text("ab ,'\"[]\\é\n", max_size=8).map(lambda text: f"x{text}x"), max_size=3))
def test_a_list_in_a_cell_is_its_captions_whoever_wrote_it(texts):
    for cell in (str(texts), json.dumps(texts), str(np.array(texts, object))):
        assert as_captions(cell, "") == texts


def test_captions_that_are_nearly_all_the_same_are_a_problem(read):
    rows = [("image", "caption"), *((name, "Our logo") for name in WANTED), ("0002.jpg", "our  logo")]
    assert "4 of 4 described images have the same caption" in read("c.csv", table(*rows))[1][0]


def test_an_error_lists_the_likely_columns_first(read):
    with pytest.raises(FewcapError, match=r"it has 'Bild', 'Satz', 'Title', 'Handle', .* and 5 more, so give"):
        read("c.csv", table([*SHOP, "Satz", "Bild"], [*"abcdefghijklmno", "A dog on a sofa.", "0001.jpg"]))


@pytest.mark.parametrize("name", ["studio.json", "llava.json", "openai.jsonl"])
def test_the_newer_kinds_of_json_give_their_context(folder, tmp_path, name):
    records = json.loads(FILES[name]) if name.endswith(".json") else list(map(json.loads, FILES[name].splitlines()))
    for record in records:
        record.get("data", record)["place"] = "Ohio"
    (tmp_path / name).write_text(json.dumps(records))
    items = read_collection(folder, tmp_path / name, Columns(context=("place",))).items
    assert [item.context for item in items if item.captions] == [{"place": "Ohio"}] * 3


@pytest.mark.parametrize("name", ["tile_x1024_y2048.jpg", "tile_x0009_y0010.jpg"])
def test_a_name_that_looks_like_excels_escape_is_kept(tmp_path, name):
    (tmp_path / "c.xlsx").write_bytes(workbook([("image", "caption"), (name, "A field._x000D_\nIn May.")]))
    [item] = read_collection(write_pictures(tmp_path / "images", name), tmp_path / "c.xlsx").items
    assert item.captions == ["A field.\nIn May."]


TEXTS = {
    "cp1251": ["Красный дом стоит у реки.", "Собака бежит по полю."],  # noqa: RUF001
    "shift-jis": ["赤い家が川のそばにある。", "犬が野原を走る。"],
    "mac-roman": ["A café by the château.", "The baker\u2019s crème brûlée."],
    "cp1252": ["A café by the château.", "The baker\u2019s crème brûlée."],
    "utf-16-le": ["A café.", "A dog."],
}


@pytest.mark.parametrize("encoding", TEXTS)
def test_another_encoding_is_read_and_named(read, caplog, encoding):
    data = table(["image", "caption"], *(("0001.jpg", text) for text in TEXTS[encoding])).encode(encoding)
    assert read("c.csv", data, Columns(encoding=encoding))[0] == {"0001.jpg": TEXTS[encoding]} and not caplog.text
    assert read("c.csv", data)[0] == {"0001.jpg": TEXTS[encoding]} and "c.csv: not UTF-8, so read as" in caplog.text


def test_a_file_in_two_encodings_or_not_in_the_given_one_is_refused_by_line(read):
    data = "image,caption\n0001.jpg,A café.\n".encode() + "0003.jpg,A naïve kite.\n".encode("cp1252")
    for columns in (USUAL, Columns(encoding="utf-8")):
        with pytest.raises(FewcapError, match=r"(?i)line 3 is not utf-8"):
            read("c.csv", data, columns)
    for name in ("klingon", "rot13"):
        with pytest.raises(FewcapError, match="unknown encoding"):
            Columns(encoding=name)


@pytest.mark.parametrize("name", ["c.csv", "c.jsonl", "c.json", "c.xlsx"])
def test_titles_are_the_captions_only_where_a_table_has_no_other_text(tmp_path, name):
    def read(**more):
        records = [{"id": n, "file": image, "Title": text, "year": "1940", **more} for n, image, text in ROWS]
        rows = [list(records[0]), *(list(record.values()) for record in records)]
        forms = {"c.csv": table(*rows), "c.jsonl": lines(records), "c.json": json.dumps({"data": records})}
        (tmp_path / name).write_bytes(forms[name].encode() if name in forms else workbook(rows))
        found = read_collection(write_pictures(tmp_path / "images", *WANTED), tmp_path / name)
        assert not found.problems
        return {item.name: item.captions for item in found.items if item.captions}

    assert read() == WANTED
    assert read(description="") == {}
    with pytest.raises(FewcapError, match=r"'Title'.*give --caption-column"):
        read(notes="Given by the family in 1950.")
