"""The captions that a folder holds by itself, and the splits that its folders give."""

import json
import shutil
import subprocess

import pytest
from pictures import picture, write_pictures
from PIL import Image, PngImagePlugin

from fewcap.data.collection.reading import read_collection
from fewcap.data.formats.tables.columns import USUAL, Columns

TEXT = "A café & a <dog>."
needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool on the path")


def exiftool(*arguments):
    return subprocess.check_output(["exiftool", "-q", *map(str, arguments)], text=True)


def read(folder, captions=None, columns=USUAL):
    found = read_collection(folder, captions, columns)
    return {item.name: item.captions for item in found.items if item.captions}, [p.path for p in found.problems]


@needs_exiftool
@pytest.mark.parametrize(
    ("tag", "suffixes"),
    [
        ("XMP-dc:Description", "jpg png webp tif avif jp2"),
        ("IPTC:Caption-Abstract", "jpg tif"),
        ("EXIF:ImageDescription", "jpg png webp tif"),
    ],
)
def test_a_description_that_exiftool_embeds_is_read(tmp_path, tag, suffixes):
    names = [f"{suffix}.{suffix}" for suffix in suffixes.split()]
    exiftool("-overwrite_original", f"-{tag}={TEXT}", "-XMP:City=Oslo", write_pictures(tmp_path, *names))
    assert read(write_pictures(tmp_path, "bare.jpg"))[0] == {name: [TEXT] for name in names}
    assert read_collection(tmp_path, None, Columns(context=("city",))).items[-1].context == {"city": "Oslo"}


@needs_exiftool
def test_xmp_sidecars_are_read_by_either_name_and_come_before_the_images_own(tmp_path):
    exiftool("-overwrite_original", "-Description=Older.", write_pictures(tmp_path, "a.jpg", "b.jpg"))
    exiftool(f"-XMP-dc:Description={TEXT}", "-XMP-dc:Description-de=Ein Hund.", tmp_path / "a.xmp")
    shutil.copy(tmp_path / "a.xmp", tmp_path / "b.jpg.xmp")
    (write_pictures(tmp_path, "c.jpg") / "c.xmp").write_text("<cut")
    assert read(tmp_path) == ({"a.jpg": [TEXT], "b.jpg": [TEXT]}, ["c.xmp"])


def test_what_a_camera_or_a_program_embeds_is_no_caption(tmp_path):
    for number, text in enumerate(["OLYMPUS DIGITAL CAMERA  ", "   ", "Acme Z9", "A dog.", '{"shape": [4, 4]}']):
        (exif := Image.Exif()).update({270: text, 271: "ACME", 272: "Z9"})
        picture(number).save(tmp_path / f"{number}.jpg", exif=exif)
    assert read(tmp_path) == ({"3.jpg": ["A dog."]}, [])


def test_a_png_files_description_is_read_after_its_pixels_too(tmp_path):
    (info := PngImagePlugin.PngInfo()).add_itxt("Description", TEXT)
    picture(0).save(path := tmp_path / "a.png", pnginfo=info)
    data = path.read_bytes()
    text, pixels = data.index(b"iTXt") - 4, data.index(b"IDAT") - 4
    path.write_bytes(data[:text] + data[pixels:-12] + data[text:pixels] + data[-12:])
    assert read(tmp_path) == ({"a.png": [TEXT]}, [])


def test_takeouts_files_find_their_photos_however_their_names_were_cut(tmp_path):
    long = "x" * 47
    files = {
        "a.jpg": "a.jpg.json",
        "b.jpg": "b.jpg.supplemental-metadata.json",
        "b(1).jpg": "b.jpg.supplemental-metadata(1).json",
        "PXL_20240101_123456789.MP.jpg": "PXL_20240101_123456789.MP.jpg.supplemental-met.json",
        f"{long}.jpg": f"{long[:46]}.json",
    }
    write_pictures(tmp_path, *files, "blank.jpg")
    for image, name in {**files, "": "blank.jpg.json"}.items():
        (tmp_path / name).write_text(
            json.dumps({"title": "b.jpg", "description": image and f"Of {image}", "views": "1"})
        )
    (tmp_path / "metadata.json").write_text(
        json.dumps({"title": "Trip", "description": "An album.", "date": {"at": 1}})
    )
    assert read(tmp_path) == ({image: [f"Of {image}"] for image in files}, [])
    assert read_collection(tmp_path, None, Columns(context=("views",))).items[0].context == {"views": "1"}


def test_caption_files_and_metadata_json_are_read(tmp_path):
    write_pictures(tmp_path, "a.jpg", "b.jpg")
    (tmp_path / "a.caption").write_text("A dog.\n")
    (tmp_path / "metadata.json").write_text(json.dumps([{"file_name": "b.jpg", "text": "A cat."}]))
    assert read(tmp_path) == ({"a.jpg": ["A dog."], "b.jpg": ["A cat."]}, [])


def test_sidecars_in_another_encoding_are_judged_together(tmp_path, caplog):
    texts = ["Кот", "Собака бежит по полю", "Красный дом у реки", "Ёж"]  # noqa: RUF001
    for number, text in enumerate(texts):
        write_pictures(tmp_path, f"{number}.jpg").joinpath(f"{number}.txt").write_text(
            text, "cp1251" if number < 3 else "utf-8"
        )
    assert read(tmp_path)[0] == {f"{number}.jpg": [text] for number, text in enumerate(texts)}
    assert caplog.text.count("Windows-1251") == 1


def test_caption_files_that_were_not_read_are_problems(tmp_path):
    write_pictures(tmp_path, "a.jpg", "b.jpg")
    files = {
        "a.txt": "A dog.",
        "mine.csv": "image,caption\nb.jpg,A cat.\n",
        "same.tsv": "image\tcaption\nb.jpg\tA cat.\n",
        "odd.csv": "Bild,Titel\nb.jpg,Eine Katze\n",
        "old.xls": "",
        "settings.json": '{"theme": "dark"}',
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert sorted(read(tmp_path)[1]) == ["mine.csv", "odd.csv", "old.xls", "same.tsv"]
    assert sorted(read(tmp_path, tmp_path / "mine.csv")[1]) == ["a.txt", "odd.csv", "old.xls"]


@pytest.mark.parametrize(
    "patterns", [("*-MASK.png", "old"), ("sub/*mask*", "**/old/"), ("a-mask.png", "sub/old/*.jpg")]
)
def test_excluded_images_are_gone_and_give_their_captions_to_no_other(tmp_path, patterns):
    folder = write_pictures(tmp_path / "images", "sub/a.jpg", "sub/a-mask.png", "sub/old/b.jpg", "b.jpg", "older/c.jpg")
    (tmp_path / "c.csv").write_text("image,caption\nsub/old/b.jpg,Old.\nsub/a.jpg,A dog.\n")
    found = read_collection(folder, tmp_path / "c.csv", Columns(exclude=patterns))
    assert {item.name: item.captions for item in found.items} == {
        "b.jpg": [],
        "older/c.jpg": [],
        "sub/a.jpg": ["A dog."],
    }
    assert not found.problems


@pytest.mark.parametrize("layout", ["each", "root", "sidecars", "given"])
@pytest.mark.parametrize(
    "folders",
    ["train val test", "data/train data/dev data/eval", "train2017 val2017 test2017", "train_a valid_a test_a"],
)
def test_folders_give_their_splits(tmp_path, folders, layout):
    splits = dict(zip(folders.split(), ["train", "validation", "test"], strict=True))
    write_pictures(tmp_path, *(f"{folder}/{name}" for folder in splits for name in ("a.jpg", "unlisted.jpg")))
    rows = "file_name,text\n" + "".join(f"{folder}/a.jpg,A dog.\n" for folder in splits)
    for folder in splits:
        name, text = {
            "each": (f"{folder}/metadata.csv", "file_name,text\na.jpg,A dog.\n"),
            "sidecars": (f"{folder}/a.txt", "A dog."),
        }.get(layout, ("metadata.csv", rows))
        (tmp_path / name).write_text(text)
    items = read_collection(tmp_path, tmp_path / "metadata.csv" if layout == "given" else None).items
    assert [item.split for item in items] == [splits[item.name.rpartition("/")[0]] for item in items]


def test_a_folder_that_only_has_such_a_word_gives_no_split(tmp_path):
    for name in ("train station/a", "test site/b", "dev/c"):
        write_pictures(tmp_path, f"{name}.jpg").joinpath(f"{name}.txt").write_text(name)
    assert {item.split for item in read_collection(tmp_path).items} == {"train"}
