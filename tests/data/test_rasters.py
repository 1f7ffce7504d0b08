"""Deep, multiband and newer images, against the 8-bit picture that each was made from."""

import subprocess
import sys

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from pictures import picture
from PIL import Image, ImageOps

from fewcap import FewcapError
from fewcap.data.collection.reading import read_collection
from fewcap.data.formats.tables.columns import Columns
from fewcap.data.images.copies import find_copies
from fewcap.data.images.decoding import check_images, open_image

RGB = np.asarray(ImageOps.autocontrast(picture(0, (64, 48)), preserve_tone=False))
GREY, OTHER = RGB[..., 0], np.asarray(picture(1, (64, 48)))
DEEP, EIGHT = RGB.astype(np.uint16), np.dstack([RGB, OTHER, OTHER[..., :2]]).astype(np.uint16) * 8
DRAWING = np.array([0, 225, 230, 255], np.uint8)[GREY // 64]
BANDS = {"photometric": "minisblack", "planarconfig": "contig"}
TIFFS = {
    **{f"{bits} bits": (DEEP << (bits - 8), {}, RGB) for bits in (10, 11, 12, 14, 16)},
    "grey": (DEEP[..., 0] * 16, {"compression": "lzw", "tile": (16, 16)}, GREY),
    "packed": (DEEP[..., 0] * 16, {"bitspersample": 12}, GREY),
    "drawing": (DRAWING.astype(np.uint16) * 8, {}, DRAWING),
    "thermal": (DEEP[..., 0] * 4 + 29_000, {}, GREY),
    "signed": (RGB.astype(np.int16) * 9 - 900, {"photometric": "rgb"}, RGB),
    "float": (RGB / np.float32(255), {"photometric": "rgb"}, RGB),
    "planar": (np.moveaxis(DEEP * 257, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}, RGB),
    "planar bands": (np.moveaxis(EIGHT, 2, 0), BANDS | {"planarconfig": "separate"}, RGB),
    "eight bands": (EIGHT, BANDS, RGB),
    "a plain array": (EIGHT, {}, RGB),
    "channels": (np.moveaxis(EIGHT, 2, 0), {"imagej": True, "metadata": {"axes": "CYX"}}, RGB),
    "pages": (np.stack([GREY, *[OTHER[..., 0]] * 4]), {"metadata": None}, GREY),
    "white is zero": (65535 - DEEP[..., 0] * 257, {"photometric": "miniswhite"}, GREY),
    "8-bit white is zero": (255 - GREY, {"photometric": "miniswhite"}, GREY),
    "bilevel": (GREY < 128, {"photometric": "miniswhite"}, (GREY >= 128) * 255),
    "infrared as alpha": (np.dstack([RGB, OTHER[..., 0]]), {"extrasamples": ["unassalpha"]}, RGB),
    "alpha": (np.dstack([RGB, (GREY > 99) * np.uint8(255)]), {}, np.where(GREY[..., None] > 99, RGB, 255)),
    "jpeg": (RGB, {"compression": "jpeg", "compressionargs": {"level": 98}, "subsampling": (1, 1)}, RGB),
}


def distance(image, wanted):
    return np.abs(np.asarray(image, float) - np.atleast_3d(wanted)).mean()


@pytest.mark.parametrize("kind", TIFFS)
def test_every_kind_of_tiff_gives_its_picture(tmp_path, kind):
    values, options, wanted = TIFFS[kind]
    tifffile.imwrite(path := tmp_path / "a.tif", values, **options)
    check_images([path])
    found = read_collection(tmp_path)
    assert distance(open_image(path), wanted) < 2 and not found.problems and not found.items[0].captions


@pytest.mark.parametrize("rows", [1, 30])
@pytest.mark.parametrize(
    ("kind", "value", "tagged"),
    [
        ("f4", -9999, False),
        ("f4", -3.4e38, True),
        ("f8", np.nan, False),
        ("i2", -32768, False),
        ("u2", 65535, False),
        ("u2", 2500, True),
    ],
)
def test_no_data_leaves_the_rest_its_contrast(tmp_path, kind, value, tagged, rows):
    values = np.vstack([np.full((2 * rows, 64), value, kind), GREY.astype(kind) * 8])
    tifffile.imwrite(tmp_path / "a.tif", values, extratags=[(42113, "s", 0, str(value))] * tagged)
    assert distance(np.asarray(open_image(tmp_path / "a.tif"))[2 * rows :], GREY) < 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_grey_tiff_is_turned_as_a_png_file_is(tmp_path, orientation):
    (exif := Image.Exif())[274] = orientation
    Image.fromarray(GREY).save(tmp_path / "a.png", exif=exif)
    tifffile.imwrite(tmp_path / "a.tif", GREY, extratags=[(274, "H", 1, orientation)])
    with Image.open(tmp_path / "a.png") as stored:
        assert distance(open_image(tmp_path / "a.tif"), ImageOps.exif_transpose(stored)) == 0


def test_bands_are_chosen_by_number_and_an_absent_one_is_named(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", EIGHT, **BANDS)
    assert distance(open_image(path, bands="3,2,1"), RGB[..., ::-1]) == distance(open_image(path, bands="1"), GREY) == 0
    assert "has 8 bands" in read_collection(tmp_path, None, Columns.of(bands=[9, 2, 1])).problems[0].reason
    for bands in ("0", "1,2", "red"):
        with pytest.raises(FewcapError, match="--bands takes"):
            Columns.of(bands=bands)


WRITERS = {
    "a.avif": lambda path: Image.fromarray(RGB).save(path, quality=95, speed=10),
    "a.HEIC": lambda path: pillow_heif.from_pillow(Image.fromarray(RGB)).save(path, quality=95),
    "a.jp2": lambda path: Image.fromarray(RGB).save(path),
    "a.gif": lambda path: Image.fromarray(RGB).save(path, save_all=True, append_images=[Image.fromarray(OTHER)]),
    "deep.png": lambda path: path.write_bytes(imagecodecs.png_encode(DEEP * 16)),
    "deep.jp2": lambda path: path.write_bytes(imagecodecs.jpeg2k_encode(DEEP * 8, level=0, codecformat="jp2")),
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_other_formats_give_their_picture(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert [item.name for item in read_collection(tmp_path).items] == [name]
    assert distance(open_image(tmp_path / name), RGB) < 7


def test_without_its_extra_heic_says_what_to_install(tmp_path, monkeypatch):
    WRITERS["a.HEIC"](tmp_path / "a.heic")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert "fewcap[heic]" in read_collection(tmp_path).problems[0].reason


def test_an_image_that_shows_nothing_is_a_problem_and_fine_detail_is_not(tmp_path):
    Image.fromarray(RGB // 64).save(tmp_path / "dark.png")
    Image.fromarray((np.indices((256, 256)).sum(0) % 2 * 255).astype(np.uint8)).save(tmp_path / "fine.png")
    found = read_collection(tmp_path)
    assert len(found.items) == 2 and [problem.path for problem in found.problems] == ["dark.png"]


def test_pillows_limit_stays_the_host_programs(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    script = """
import pathlib, sys, PIL.Image
PIL.Image.MAX_IMAGE_PIXELS = 100
from fewcap.data.images.decoding import open_image
print(open_image(pathlib.Path(sys.argv[1])).width, PIL.Image.MAX_IMAGE_PIXELS)"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.png"], text=True) == "64 100\n"


def test_the_copies_among_many_like_images_are_those_that_were_made():
    draw, base = np.random.default_rng(0), np.asarray(picture(0, (16, 16))) // 2
    originals = {f"{n}": (base + draw.integers(0, 60, base.shape)).astype(np.uint8) for n in range(1500)}
    copies = {f"copy {n}": originals[f"{n}"] + draw.integers(0, 3, base.shape, np.uint8) for n in range(0, 1500, 10)}
    assert find_copies(originals | copies) == {name: name.removeprefix("copy ") for name in copies}
