"""Test CIDEr-D of a guided captioner that also learns from the default's drafts of its undescribed images.

python scripts/distil.py DATA ROW RUN OUT

RUN is the default's, for that row of `fewcap study suite`.
"""

import sys
from dataclasses import replace
from pathlib import Path

from fewcap.data.collection import load_collection
from fewcap.devices import best_device
from fewcap.studies.suite import ROWS, SETTINGS, with_fewer_tests
from fewcap.training import drafting
from fewcap.training.job import read_features
from fewcap.training.parts import ModelParts
from fewcap.training.request import Request
from fewcap.training.run import train_into
from fewcap.training.run_folder import read_metrics, settings_of
from fewcap.vision.backbone import Backbone
from fewcap.vision.cache import FeatureCache


def main(data: Path, name: str, run: Path, out: Path) -> None:
    row, teacher = ROWS[name], ModelParts.load(str(run))
    images, cache = (data / row.file).parent / "images", FeatureCache(Backbone.from_id(teacher.backbone, best_device()))
    items = with_fewer_tests(load_collection(images, data / row.file, row.columns))
    split = settings_of(run).split(items).with_held_out_described()
    drafts = drafting.write(teacher, split.undescribed, read_features(images, split.undescribed, cache), cache).drafts
    taught = [replace(item, captions=[drafts[item.name].caption], accepted=True) for item in split.undescribed]
    items = split.described + taught + split.test
    request = Request.of({**SETTINGS, "captioner": "guided", "context": list(row.columns.context)})
    train_into(out, images, items, request.for_collection(items))
    for label, folder in {"The default": run, "Its student": out}.items():
        print(f"{label}: {read_metrics(folder)['test']['CIDEr-D']:.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], *map(Path, sys.argv[3:]))
