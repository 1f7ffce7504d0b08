"""The share of each English collection's test images that each one's model flags as unfamiliar.

python scripts/unfamiliar.py ../shared/data SUITE

SUITE is the folder of `fewcap study suite`, with the column Guided or Default.
"""

import sys
from pathlib import Path

from fewcap.data.collection.reading import load_collection
from fewcap.model.parts import ModelParts
from fewcap.runs.job import read_features
from fewcap.runtime.devices import best_device
from fewcap.studies.markdown import table
from fewcap.studies.suite import ROWS, runs_of, with_fewer_tests
from fewcap.vision.backbone import Backbone
from fewcap.vision.cache import FeatureCache

NAMES = ["Flickr8k, 60", "UCM", "Textures", "Fashion", "Archive"]


def main(data: Path, suite: Path) -> None:
    tests, lines = [], []
    for row in map(ROWS.get, NAMES):
        images = (data / row.file).parent / "images"
        items = with_fewer_tests(load_collection(images, data / row.file, row.columns))
        tests.append((images, [item for item in items if item.split == "test"]))
    for name in NAMES:
        model = ModelParts.load(str(min(runs_of(name, suite).glob("*/metrics.json")).parent))
        cache = FeatureCache(Backbone.from_id(model.backbone, best_device()))
        flags = (model.checker.familiarity.unfamiliar(model.images(read_features(*test, cache))) for test in tests)
        lines.append([name, *(f"{sum(some) / len(some):.1%}" for some in flags)])
    print(table(["Model", *NAMES], lines))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
