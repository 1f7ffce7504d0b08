"""How `fewcap train` grows with the collection. It needs Linux, 11 GB of temporary disk and an hour or two."""

import re
import subprocess
import sys
import time
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from benchmarks.materials import Materials
from benchmarks.timing import Check, Row, duration
from fewcap.data.authorship.draft_files import CAPTIONS
from fewcap.graphs.nodes import embed_nodes, prompts
from fewcap.languages.table import ENGLISH
from fewcap.runtime.devices import best_device
from fewcap.runtime.storage import write_json, write_json_lines
from fewcap.vision.backbone import GRID, Backbone
from fewcap.vision.cache import FeatureCache

SIZES = 12_000, 120_000
MOST_GROWTH, MOST_BYTES = 11, 4e9
# Repeating each search and each pass would only add time that hides any work that grows faster than the collection.
BRIEF = {
    "decoding": {"beams": 2, "candidates": 4},
    "wgm": {"samples": 4},
    "schedule": {"warm_up_passes": 3, "passes": 1},
}


class Cost(NamedTuple):
    seconds: float
    peak: int  # bytes of anonymous memory, which leaves out the mapped cache
    check: Check


class MadeUp(Backbone):
    """A text is a random vector. An image is noise, plus the vectors of what its captions name."""

    contents: Sequence[Tensor]

    def pixels(self, source: Any) -> np.ndarray:
        return np.array(int(source.stem))

    def embed_each_image(self, pixels: Callable[..., Any], images: Sequence[Any]) -> Generator[Tensor, None, None]:
        for number in map(pixels, images):
            vector = self.contents[number % len(self.contents)] + 2 * torch.randn(self.width)
            yield vector.half().expand(1 + GRID**2, -1)

    def embed_each_text(self, texts: Sequence[str]) -> Generator[Tensor, None, None]:
        for text in texts:
            yield torch.randn(self.width, generator=torch.Generator().manual_seed(zlib.crc32(text.encode()))).half()


def size(materials: Materials, share: float = 0.01) -> Iterator[Row]:
    """Whole runs of the command, from checking the files to the last caption, with the features cached."""
    captions = [item.captions for item in materials.items("train", SIZES[0])]
    counts = [materials.count(count) for count in SIZES]
    runs = [(count, max(5, round(share * count))) for count in counts]
    with materials.empty_cache():
        _make_up(materials, captions, counts)
        small, large = (_train(materials, captions, *run) for run in runs)
    stage = " against ".join("{:,} images with {:,} described".format(*run) for run in reversed(runs))
    growth = large.seconds / small.seconds
    check = Check(large.check.finding, small.check.passed and large.check.passed)
    times, peaks = zip(*((duration(c.seconds), f"{c.peak / 1e9:.2f} GB") for c in (large, small)), strict=True)
    yield Row(stage, *times, f"{growth:.1f} times as long", str(MOST_GROWTH), growth <= MOST_GROWTH, check)
    yield Row("The memory that each owns", *peaks, "", "4 GB", large.peak < MOST_BYTES, check)


def size_described(materials: Materials) -> Iterator[Row]:
    """The same, with ten times the described images."""
    return size(materials, 0.1)


def _make_up(materials: Materials, captions: list[list[str]], counts: list[int]) -> None:
    """A folder of tiny, unlike images for each count, and all that the backbone would give for them."""
    torch.manual_seed(0)
    backbone = MadeUp(materials.backbone, device=best_device())
    cache, graphs = FeatureCache(backbone), iter(ENGLISH.graphs([text for group in captions for text in group]))
    named = [[name for _ in group for name in next(graphs).nodes] for group in captions]
    embed_nodes(sorted({*ENGLISH.general_nodes(True), *(name for names in named for name in names)}), cache.texts)
    backbone.contents = [cache.texts(prompts(n)).sum(0) / len(group) for n, group in zip(named, captions, strict=True)]
    for count in counts:
        (folder := materials.work / str(count)).mkdir(exist_ok=True)
        paths = [folder / f"{number}.png" for number in range(count)]
        for number, path in enumerate(paths):
            Image.fromarray(np.random.default_rng(number).integers(0, 256, (4, 4, 3), np.uint8)).save(path)
        cache.images(paths)


def _train(materials: Materials, captions: list[list[str]], count: int, described: int) -> Cost:
    out, file = materials.work / f"run-{count}-{time.time_ns()}", materials.work / "described.jsonl"
    write_json_lines(file, ({"image": f"{n}.png", "captions": captions[n % len(captions)]} for n in range(described)))
    command = [sys.executable, "-m", "fewcap", "train", materials.work / str(count), "--captions", file, "--out", out]
    command += ["--captioner", "guided"]
    write_json(config := materials.work / "brief.json", BRIEF)
    command += ["--config", config, "--backbone", materials.backbone]
    command += ["--preset", materials.preset] if materials.preset else []
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=sys.stderr) as run:
        while run.poll() is None:
            owned = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{run.pid}/status").read_text())
            peak = max(peak, 1024 * int(owned[1]) if owned else 0)
            time.sleep(0.05)
    seconds, written = (
        time.perf_counter() - started,
        0 if run.returncode else (out / CAPTIONS).read_bytes().count(b"\n"),
    )
    return Cost(seconds, peak, Check(f"{written:,} images were captioned", written == count - described))
