import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.mark.parametrize(("file", "flags"), [("bench.json", []), ("dataset.json", ["--whole"])])
def test_the_public_flickr8k_files_give_the_benchmarks_images_and_captions(shared, file, flags):
    def listed(document):
        images = json.loads(document)["images"]
        return [(image["filename"], image["split"], [s["raw"].strip() for s in image["sentences"]]) for image in images]

    made = subprocess.check_output([sys.executable, SCRIPTS / "flickr8k_bench.py", shared / "flickr8k", *flags])
    assert listed(made) == listed((shared / "flickr8k" / file).read_bytes())


def test_a_corpus_holds_only_training_captions_each_on_one_line(tmp_path):
    splits = {"train": "A café\non a hill.", "restval": "A dog.", "val": "No.", "test": "Nor this."}
    images = [
        {"filename": f"{split}.jpg", "split": split, "sentences": [{"raw": raw}]} for split, raw in splits.items()
    ]
    (file := tmp_path / "dataset.json").write_text(json.dumps({"images": images}))
    printed = subprocess.check_output([sys.executable, SCRIPTS / "karpathy_corpus.py", file])
    assert printed.decode() == "A café on a hill.\nA dog.\n"
