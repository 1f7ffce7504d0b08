import io
import os
import random
import shutil

import numpy as np
import pytest
from pictures import picture, write_pictures
from PIL import Image

from fewcap.data.collection.reading import read_collection
from fewcap.data.images.copies import find_copies
from fewcap.data.images.decoding import BadImage, open_image
from fewcap.data.images.validation import look_at

COLOUR = picture(0)
GREY = COLOUR.convert("L")
LEVELS = np.asarray(GREY)
STRETCHED = ((LEVELS - LEVELS.min()) * (255 / np.ptp(LEVELS))).round().astype(np.uint8)
KINDS = {
    **{f"colour.{suffix}": (COLOUR, COLOUR) for suffix in ("jpg", "JPEG", "png", "webp", "tif", "bmp")},
    **{f"grey.{suffix}": (GREY, GREY) for suffix in ("jpg", "png", "tif", "bmp")},
    **{f"cmyk.{suffix}": (COLOUR.convert("CMYK"), COLOUR) for suffix in ("jpg", "tif")},
    **{f"alpha.{suffix}": (COLOUR.convert("RGBA"), COLOUR) for suffix in ("png", "webp", "tif")},
    **{f"16-bit.{suffix}": (Image.fromarray(LEVELS.astype(np.uint16) * 257), GREY) for suffix in ("png", "tif")},
    "big-endian.tif": (Image.frombytes("I;16B", GREY.size, (LEVELS.astype(int) * 256).astype(">u2").tobytes()), GREY),
    "32-bit.tif": (Image.fromarray(LEVELS.astype(np.int32) * 999 - 5000), Image.fromarray(STRETCHED)),
    "float.tif": (Image.fromarray(LEVELS.astype(np.float32) / 255), Image.fromarray(STRETCHED)),
    "palette.png": (COLOUR.quantize(256), COLOUR.quantize(256).convert("RGB")),
    "clear.png": (Image.new("LA", GREY.size), Image.new("L", GREY.size, 255)),
}


def distance(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second.convert("RGB"))).mean()


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_image_gives_its_picture(tmp_path, name):
    saved, wanted = KINDS[name]
    saved.save(tmp_path / name, quality=95)
    assert distance(open_image(tmp_path / name), wanted) < 6
    assert [item.name for item in read_collection(tmp_path).items] == [name]


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_a_turned_image_is_set_upright(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6  # the top of the picture is stored on the left
    Image.fromarray(np.rot90(np.asarray(COLOUR))).save(path := tmp_path / f"b.{suffix}", exif=exif, quality=95)
    assert distance(open_image(path), COLOUR) < 6
    with Image.open(path) as given:
        assert distance(open_image(given), COLOUR) < 6 and distance(open_image(given), COLOUR) < 6
    COLOUR.save(tmp_path / "a.png")
    assert read_collection(tmp_path).items[1].copy_of == "a.png"


def test_any_name_and_any_linked_folder_is_found_once(tmp_path):
    names = ["-x.jpg", "a b/c, d;'.PNG", "deep/er/犬.webp", "new\nline.bmp", os.fsdecode(b"caf\xe9.jpg"), "x.jpg/y.png"]
    folder = write_pictures(tmp_path / "images", *names)
    (folder / "linked").symlink_to(write_pictures(tmp_path / "elsewhere", "z.jpg"))
    (folder / "again").symlink_to(folder / "deep")
    (folder / "deep" / "up").symlink_to(tmp_path)
    found = read_collection(folder)
    assert [item.name for item in found.items] == sorted([*names, "linked/z.jpg"]) and not found.problems


def test_broken_images_are_named_and_skipped(tmp_path):
    write_pictures(tmp_path, "good.jpg", "cut.jpg", "cut.png")
    (tmp_path / "raw.nef").write_text("raw")
    for path in tmp_path.glob("cut.*"):
        path.write_bytes(path.read_bytes()[:-60])
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "page.jpg").write_text("<html>Not found</html>")
    (tmp_path / "link.jpg").symlink_to("gone.jpg")
    os.mkfifo(tmp_path / "pipe.jpg")
    found = read_collection(tmp_path)
    assert [item.name for item in found.items] == ["good.jpg"]
    assert {problem.path for problem in found.problems} == {path.name for path in tmp_path.iterdir()} - {"good.jpg"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "JPEG2000"])
def test_a_damaged_image_that_passes_the_survey_can_be_opened(tmp_path, kind):
    COLOUR.save(file := io.BytesIO(), kind)
    draw, path, refused = random.Random(kind), tmp_path / "image", 0
    for _ in range(40):
        data = bytearray(file.getvalue())
        data[draw.choice([draw.randrange(16), draw.randrange(len(data)), -1])] ^= 1 << draw.randrange(3)
        path.write_bytes(data[: draw.choice([len(data), draw.randrange(len(data))])])
        if look_at({"image": path})[0]:
            assert open_image(path).mode == "RGB"
        else:
            refused += 1
            with pytest.raises(BadImage):
                open_image(path)
    assert 0 < refused <= 35


def test_copies_are_found_however_they_were_saved(tmp_path):
    write_pictures(tmp_path, *(f"other{n}.png" for n in range(20)))
    large = picture(0, (501, 333))
    large.save(tmp_path / "a.png")
    large.save(tmp_path / "b.jpg", quality=70)
    large.resize((150, 100)).save(tmp_path / "c.webp", quality=90)
    shutil.copy(tmp_path / "other3.png", tmp_path / "z.png")
    for level in (100, 101):
        Image.new("L", (9, 9), level).save(tmp_path / f"flat{level}.png")
    large.paste("white", (100, 100, 150, 150))
    large.save(tmp_path / "edited.png")
    copies = {item.name: item.copy_of for item in read_collection(tmp_path).items if item.copy_of}
    assert copies == {"b.jpg": "a.png", "c.webp": "a.png", "z.png": "other3.png"}


def test_a_chain_of_copies_is_one_picture():
    base = np.asarray(picture(1, (16, 16))) // 2
    chain = {name: base + step for name, step in (("a", 4), ("b", 0), ("c", 2), ("d", 6))}
    assert not find_copies({name: chain[name] for name in "bd"})
    assert find_copies(chain) == dict.fromkeys("bcd", "a")
