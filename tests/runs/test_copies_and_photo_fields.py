"""A run on the titles inside photos, of which some have smaller copies."""

import json

from conftest import quick_train
from data.test_folders import exiftool, needs_exiftool
from pictures import write_pictures
from PIL import Image

from fewcap.data.authorship.draft_files import read_drafts


@needs_exiftool
def test_a_copy_gets_its_originals_title_which_is_exported_and_corrected_as_a_title(tmp_path, cli):
    images = write_pictures(tmp_path / "images", *(f"{number}.png" for number in range(5)))
    Image.open(images / "0.png").save(images / "copy.webp", lossless=True)
    (table := tmp_path / "c.csv").write_text("image,title\n" + "".join(f"{n}.png,Picture {n}\n" for n in range(4)))
    quick_train(images, table, run := tmp_path / "run", caption_column="title", config={"prefix": "Our"})
    draft = read_drafts(run / "captions.jsonl")["copy.webp"]
    assert (draft.caption, draft.copied_from, draft.confidence) == ("Our Picture 0", "0.png", 0.99)
    assert cli("export", run, "--embed").code == 0
    (found,) = json.loads(exiftool("-j", "-XMP-dc:all", images / "copy.webp"))
    assert found["Title"] == "Our Picture 0" and "Description" not in found
    exiftool("-overwrite_original", "-XMP:Title=Mine now", images / "4.png")
    assert cli("export", run, "--out", tmp_path / "out.csv").code == 0
    assert "4.png,Mine now,written" in (tmp_path / "out.csv").read_text()
