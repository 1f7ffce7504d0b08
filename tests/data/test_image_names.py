"""From the names that a file writes to the images that they mean."""

import os
from pathlib import Path

import pytest

from fewcap.data.collection import names
from fewcap.data.collection.names import NameIndex

ROOT = Path("/home/me/photos")


@pytest.mark.parametrize(
    ("images", "wanted"),
    [
        (["1.png", "harbour/2.png"], {"harbour/1.png": None}),
        (["1.png", "harbour/2.png"], {"harbour/1940/1.png": None, "C:\\scans\\harbour\\1.png": None}),
        (["1.png", "field/2.png"], {"harbour/1.png": None, "field/2.png": "field/2.png"}),
        (["1.png", "2.png"], {"old/harbour/1.png": None, "old/2.png": "2.png"}),
        (["1.png"], {"/home/me/photos/harbour/1.png": None}),
        (["1.png"], {"/a/1.png": None, "/b/1.png": None}),
        (["harbour/1.png"], {"1.png": None, "harbour/1.png": "harbour/1.png"}),
        (["1.png", "home/2.png"], {"/home/me/photos/1.png": "1.png", "photos/home/2.png": "home/2.png"}),
        (["1.png", "2.png"], {"harbour/1.png": "1.png", "field/2.png": "2.png"}),
        (["a b.png", "é.png"], {"https://x.test/a%20b.png?v=1#z": "a b.png", "https://x.test/2/%C3%A9.png": "é.png"}),
        (["a%20b.png", "a b.png", "c#1.png"], {"a%20b.png": "a%20b.png", "photos/C#1.png": "c#1.png"}),
        (["a.png"], {"20240101-a.png": None, "/data/upload/1/0a1b2c3d-a.png": "a.png"}),
        ([os.fsdecode(b"\xff.png")], {"\\udcff.png": os.fsdecode(b"\xff.png")}),
    ],
)
def test_a_name_finds_its_own_image_or_none(images, wanted):
    assert NameIndex(images).find_all(wanted, ROOT) == {text: name for text, name in wanted.items() if name}


def test_the_work_for_names_that_share_a_leaf_grows_as_their_number_does(monkeypatch):
    """Counted in look-ups, each of which gives the names that fit and no others."""
    find, seen = names._Endings.find, []
    monkeypatch.setattr(names._Endings, "find", lambda *given, **more: seen.append(find(*given, **more)) or seen[-1])
    images = [f"sku{n}/front.jpg" for n in range(2000)]
    assert list(NameIndex(images).find_all((f"shop/{name}" for name in images), ROOT).values()) == images
    assert len(seen) == sum(map(len, seen)) == len(images)
