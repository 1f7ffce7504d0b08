import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[1] / "scripts"


@pytest.mark.parametrize(("file", "flags"), [("bench.json", []), ("dataset.json", ["--whole"])])
def test_the_public_flickr8k_files_give_the_benchmarks_images_and_captions(shared, file, flags):
    def listed(document):
        images = json.loads(document)["images"]
        return [(image["filename"], image["split"], [s["raw"].strip() for s in image["sentences"]]) for image in images]

    made = subprocess.check_output([sys.executable, SCRIPTS / "flickr8k_bench.py", shared / "flickr8k", *flags])
    assert listed(made) == listed((shared / "flickr8k" / file).read_bytes())
