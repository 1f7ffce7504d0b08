"""Print bench.json, the part of Flickr8k that fewcap is measured on, in Karpathy's format.

    python scripts/flickr8k_bench.py FOLDER > FOLDER/bench.json
    python scripts/flickr8k_bench.py FOLDER --whole > FOLDER/dataset.json

FOLDER holds the public Flickr8k.token.txt and Flickr_8k.{train,dev,test}Images.txt.
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path
from typing import Any

SPLITS = {"train": ("train", 2100), "val": ("dev", 500), "test": ("test", 1000)}  # each one's list, and its size


def images(folder: Path, whole: bool) -> list[dict[str, Any]]:
    captions = defaultdict(list)
    for line in (folder / "Flickr8k.token.txt").read_text("utf-8").splitlines():
        name, _, text = line.partition("\t")
        captions[name.partition("#")[0]].append({"raw": text.strip()})
    found = []
    for split, (listed, size) in SPLITS.items():
        names = (folder / f"Flickr_8k.{listed}Images.txt").read_text("utf-8").split()
        random.Random(0).shuffle(shuffled := list(names))
        kept = set(names if whole else shuffled[:size])
        found += [{"filename": name, "split": split, "sentences": captions[name]} for name in names if name in kept]
    return found


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("folder", type=Path)
    options.add_argument("--whole", action="store_true", help="all 8,000 images")
    given = options.parse_args()
    print(json.dumps({"dataset": "flickr8k", "images": images(given.folder, given.whole)}))
