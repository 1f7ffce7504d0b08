"""What the benchmarks work on: real data and the real backbone where they can be had, or else stand-ins."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

import torch

import fewcap
from fewcap.data.collection.reading import Item, load_collection
from fewcap.demo.scenes import write_scenes
from fewcap.selection.config import USUAL_PARTNER
from fewcap.vision.backbone import DEFAULT_BACKBONE

TOKENISER = Path(__file__).parents[1] / "tests/fixtures/backbone"


@dataclass(frozen=True)
class Materials:
    work: Path  # an empty folder
    data: Path | None  # holds flickr8k/ and coco_scores/; without it, the demo's scenes stand in
    backbone_name: str | None = DEFAULT_BACKBONE  # None for one of that size, with random weights
    scale: float = 1.0  # of every benchmark's size
    preset: str | None = None
    base: str = USUAL_PARTNER  # the pretrained captioner
    run: Path | None = None  # a finished default run, with no context columns
    release: Path | None = None  # a checkout of an earlier fewcap

    def count(self, full: int) -> int:
        return max(3, round(self.scale * full))

    @cached_property
    def backbone(self) -> str:
        if self.backbone_name:
            return self.backbone_name
        import transformers

        folder = shutil.copytree(TOKENISER, self.work / "backbone")
        torch.manual_seed(0)
        transformers.SiglipModel(transformers.SiglipConfig()).save_pretrained(folder)
        preprocessing = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "size": {"height": 224, "width": 224}}
        (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
        return str(folder)

    @cached_property
    def collection(self) -> tuple[Path, Path]:
        """A folder of small images, and a file that describes them all."""
        if self.data:
            return self.data / "flickr8k/images", self.data / "flickr8k/dataset.json"
        images, captions = self.work / "scenes", self.work / "scenes.jsonl"
        write_scenes(images, captions, self.count(800), 0, self.count(200))
        return images, captions

    def items(self, split: str, count: int) -> list[Item]:
        return [item for item in self._items if item.split == split][:count]

    def paths(self, items: list[Item]) -> list[Path]:
        return [self.collection[0] / item.name for item in items]

    @cached_property
    def training(self) -> list[Item]:
        """One in seven is described, as in the published results."""
        items = self.items("train", self.count(700))
        return [item if n < max(5, len(items) // 7) else Item(item.name) for n, item in enumerate(items)]

    def write_folder(self, name: str, items: list[Item]) -> Path:
        """A folder of its own for some images, with their captions in sidecars."""
        (folder := self.work / name).mkdir()
        for item, path in zip(items, self.paths(items), strict=True):
            shutil.copy(path, folder)
            if item.captions:
                (folder / path.name).with_suffix(".txt").write_text("\n".join(item.captions), "utf-8")
        return folder

    @cached_property
    def default(self) -> Path:
        """A run of the default, with the pretrained captioner kept in."""
        if not self.run:
            config = {"write_captions": False, "pool": {"captioner": self.base, "optional": False, "judged": 1}}
            options = {"preset": self.preset, "backbone": self.backbone, "config": config}
            fewcap.train(self.write_folder("pooled", self.training), out=self.work / "default", **options)
        return self.run or self.work / "default"

    @cached_property
    def scored(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        """Candidates and their references, already tokenised."""
        if self.data:
            files = (self.data / f"coco_scores/{name}.json" for name in ("candidates", "references"))
            candidates, references = (json.loads(file.read_bytes()) for file in files)
            return candidates, references
        groups = {item.name: [text.lower().rstrip(".") for text in item.captions] for item in self._items}
        return {name: group[:1] for name, group in groups.items()}, {name: group[1:] for name, group in groups.items()}

    @contextmanager
    def empty_cache(self) -> Iterator[None]:
        with patch.dict(os.environ, FEWCAP_CACHE=mkdtemp(dir=self.work)):
            yield

    @cached_property
    def _items(self) -> list[Item]:
        return load_collection(*self.collection)
