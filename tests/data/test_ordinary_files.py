"""Files that users' tools write, and that are easy to misread."""

import json
import shutil

import imagecodecs
import numpy as np
import pytest
from data.test_folders import exiftool, needs_exiftool, read
from pictures import picture, write_pictures

from fewcap.data.authorship.authors import AttributedCaption, Author
from fewcap.data.authorship.edits import Edit, edits_file
from fewcap.data.authorship.record import Record
from fewcap.data.checks.boilerplate import is_boilerplate
from fewcap.data.checks.problems import Kind
from fewcap.data.collection.names import NameIndex
from fewcap.data.collection.reading import read_collection
from fewcap.data.collection.splits import make_split
from fewcap.data.formats.sidecars import RECORD
from fewcap.data.formats.tables.columns import Columns
from fewcap.data.images.decoding import BadImage, open_image
from fewcap.data.images.files import reading, with_pillow
from fewcap.data.outputs.text_sidecars import TextSidecars

SHOP = "https://shop.example/w_1,h_2/"
PARAGRAPHS, TAGS = "A ball rests.\n\nThe wall is pale.\n\nNo shadow.", "zxq\nred ball\non table\nsimple background"
WRAPPED = "A red ball rests on a wooden table in front of a pale wall, and\nthe light leaves no shadow."


@pytest.mark.parametrize(
    ("cell", "image"),
    [
        *((f"{SHOP}a.jpg{gap}{SHOP}b.jpg", "a.jpg") for gap in (", ", ",", ";", " | ", " ", "\r\n")),
        (f"{SHOP}a.jpg?v=1, {SHOP}b.jpg?v=2", "a.jpg"),
        (f"{SHOP}a, {SHOP}b", "a.jpg"),
        ("b.jpg,a.jpg", "b.jpg"),
        (f"{SHOP}gone.jpg, {SHOP}b.jpg", None),
        (f"{SHOP}red, b.jpg", "red, b.jpg"),
        ("old/a.jpg, copy.jpg", "a.jpg, copy.jpg"),
    ],
)
def test_a_cell_of_several_images_means_the_first(cell, image):
    assert NameIndex(["a.jpg", "b.jpg", "red, b.jpg", "a.jpg, copy.jpg"]).find(cell) == image


@pytest.mark.parametrize(
    ("text", "is_whole"),
    [
        *((text, True) for text in (PARAGRAPHS, TAGS, WRAPPED, "红球\n桌子\n室内")),
        ("A dog.\nA pup.\nA hound.", False),
        ("a dog runs on grass\na brown dog outside\nthe dog is running", False),
        ("一只狗在草地上跑\n棕色的狗在外面玩\n小狗正在奔跑着", False),
        ("a dog\na pup", False),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r\r\n"])
def test_a_sidecar_of_paragraphs_or_tags_is_one_caption(tmp_path, text, is_whole, end):
    (write_pictures(tmp_path, "a.png") / "a.txt").write_bytes(f"{text}\n\n".replace("\n", end).encode())
    forms = {"whole": [text], "lines": list(filter(None, text.split("\n")))}
    assert read(tmp_path)[0] == {"a.png": forms["whole" if is_whole else "lines"]}
    assert {column: read(tmp_path, None, Columns(captions=(column,)))[0]["a.png"] for column in forms} == forms


def test_a_stray_blank_line_among_sidecars_of_lines_changes_nothing(tmp_path):
    write_pictures(tmp_path, "a.png", "b.png", "c.png")
    for name, gap in {"a": "\n", "b": "\n", "c": "\n\n"}.items():
        (tmp_path / f"{name}.txt").write_text(f"A dog.{gap}A pup.")
    assert list(read(tmp_path)[0].values()) == [["A dog.", "A pup."]] * 3


def write(folder, texts, author=Author.MODEL):
    sidecars = TextSidecars(folder, {"a.png": folder / "a.png"}, lambda *_: True, lambda *_: None)
    captions = {"a.png": AttributedCaption(texts, author)} if texts else {}
    sidecars.remove_outdated(captions, sidecars.write(captions), lambda *_: True)


def test_a_draft_of_several_lines_is_written_replaced_removed_and_corrected_whole(tmp_path):
    path = write_pictures(tmp_path, "a.png") / "a.txt"
    for text in (PARAGRAPHS, TAGS):
        write(tmp_path, [text])
        assert path.read_text() == text + "\n" and read(tmp_path)[0] == {}
    write(tmp_path, [])
    assert not path.exists()
    write(tmp_path, [TAGS])
    path.write_text(mine := TAGS.replace("red", "blue"))
    write(tmp_path, [PARAGRAPHS])
    assert read(tmp_path)[0] == {"a.png": [mine]}


def test_what_was_stored_line_by_line_is_still_read_so(tmp_path):
    write(write_pictures(tmp_path, "a.png", "b.png"), TAGS.split("\n"), Author.WRITTEN)
    (tmp_path / "b.txt").write_text(PARAGRAPHS)
    correction = Edit("", corrects=(("No shadow.", "A shadow."),))
    Record(edits := edits_file(tmp_path), tmp_path).save_edits("Corrected", {"b.png": (None, correction)})
    found = [item.captions for item in read_collection(tmp_path, edits=edits).items]
    assert found == [TAGS.split("\n"), ["A ball rests.", "The wall is pale.", "A shadow."]]
    assert json.loads((tmp_path / RECORD).read_text())["format_version"] == 1


def test_paths_and_file_names_are_no_captions():
    texts = [
        r"C:\DCIM\100GOPRO\GOPR0007.JPG",
        r"D:\My photos\a b.jpg",
        "/sdcard/DCIM/Camera",
        "dog.png",
        "binary comment",
    ]
    assert all(map(is_boilerplate, texts))
    assert not any(map(is_boilerplate, ["A printout of cat.jpg", "Black/white cat", "A binary comment on a screen"]))


def test_structured_json_masks_and_videos_are_named(tmp_path):
    write_pictures(tmp_path, "a.png", "b.png", "b_mask.png")  # the last is in colour, as a photo of a mask is
    (tmp_path / "masks").mkdir()
    for number, name in enumerate(["a-masklabel.png", "masks/b.png", "masks/other.png"], start=7):
        picture(number).convert("L").save(tmp_path / name)
    (tmp_path / "clip.MP4").write_bytes(b"video")
    (tmp_path / "a.json").write_text(
        json.dumps({"summary": "A red ball.", "scene": {"wall": "A pale wall."}, "n": "x"})
    )
    found = {(problem.kind, problem.path): problem.reason for problem in read_collection(tmp_path).problems}
    assert "'summary', 'scene.wall' in 1 JSON sidecar" in found.pop((Kind.UNREAD, str(tmp_path)))
    assert "a video" in found.pop((Kind.BAD_IMAGE, "clip.MP4"))
    assert [name for _, name in found] == ["a-masklabel.png", "masks/b.png"]
    advised = [reason.split("'")[1] for reason in found.values()]
    assert read(tmp_path, None, Columns.of(captions="scene.wall", exclude=[*advised, "*.mp4"])) == (
        {"a.png": ["A pale wall."]},
        [],
    )


def test_a_copy_gets_its_originals_caption_unless_that_is_hidden_or_in_doubt(tmp_path):
    write_pictures(tmp_path, *(f"{number}.png" for number in range(6)))
    for number in range(6):
        shutil.copy(tmp_path / f"{number}.png", tmp_path / f"{number}-small.png")
    shutil.copy(tmp_path / "5.png", tmp_path / "6.png")
    rows = (f"{n}.png,Number {n}.,{'test' * (n == 4)}\n" for n in range(7))
    (table := tmp_path / "c.csv").write_text("image,caption,split\n" + "".join(rows))
    items = read_collection(tmp_path, table).items
    drafts = make_split(items, None, True, 0).copied_drafts()
    found = {name: (draft.caption, draft.copied_from) for name, draft in drafts.items()}
    assert found == {f"{n}-small.png": (f"Number {n}.", f"{n}.png") for n in range(4)}
    split = make_split([item for item in items if item.name < "4"], 3, True, 0)
    assert {d.copied_from for d in split.copied_drafts().values()} == {i.name for i in split.described + split.held_out}


@pytest.mark.parametrize("shape", [(48, 64, 3), (64, 64), (33, 700, 4), (600, 21, 3), (90, 160, 3)])
@pytest.mark.parametrize("container", [False, True])
def test_jpeg_xl_is_read_as_png_is(tmp_path, shape, container):
    samples = np.random.default_rng(0).integers(0, 2, shape, np.uint8) * np.uint8(255)
    data = imagecodecs.jpegxl_encode(samples, lossless=True, effort=1, usecontainer=container)
    (path := tmp_path / "a.jxl").write_bytes(data)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(samples))
    assert open_image(path).tobytes() == open_image(tmp_path / "a.png").tobytes()
    with reading(path) as opened:
        assert with_pillow(*opened).size == (shape[1], shape[0])
    for cut in (3, 20, 45, len(data) // 2):
        path.write_bytes(data[:cut])
        with pytest.raises(BadImage):
            open_image(path)


@needs_exiftool
def test_a_photo_packed_as_jpeg_xl_keeps_its_rotation_and_its_description(tmp_path):
    picture(0).resize((64, 40)).save(photo := tmp_path / "a.jpg")
    exiftool("-overwrite_original", "-Orientation#=6", "-XMP:Description=A dog.", photo)
    (path := tmp_path / "b.jxl").write_bytes(imagecodecs.jpegxl_encode_jpeg(photo.read_bytes()))
    with reading(path) as opened:
        assert with_pillow(*opened).size == open_image(path).size == (40, 64)
    assert read(tmp_path)[0]["b.jxl"] == ["A dog."]
