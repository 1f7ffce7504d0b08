"""Choosing the images that are most worth describing: a set that is similar to as many others as possible."""

import heapq
import random
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.data.collection.reading import Item
from fewcap.data.images.validation import look_at
from fewcap.vision.backbone import DEFAULT_BACKBONE
from fewcap.vision.cache import FeatureCache, backbone_for

SAMPLE = 5000  # the most undescribed images to compare, and the most described ones


def suggest_images(folder: Path, items: Sequence[Item], count: int, backbone: str | None, bands: str = "") -> list[str]:
    """Choose among the undescribed training images, leaving out duplicates. The captions' text is not used."""
    taken = {item.picture for item in items if item.captions or item.split != "train"}
    free = list({item.picture: item.name for item in reversed(items) if item.picture not in taken}.values())
    described = [item.name for item in items if item.captions and item.split == "train"]
    free, described = _sample(folder, free, max(SAMPLE, count), bands), _sample(folder, described, SAMPLE, bands)
    if not free:
        return []
    paths = [folder / name for name in free + described]
    summaries = (
        FeatureCache(backbone_for(backbone or DEFAULT_BACKBONE, paths, bands))
        .images(paths)
        .summaries(range(len(paths)))
    )
    return [free[row] for row in cover(similarity(summaries), len(free), count)]


def similarity(summaries: Tensor) -> Tensor:
    unit = F.normalize(summaries, dim=2)
    vectors = F.normalize(F.normalize(unit - unit.mean(0), dim=2).flatten(1), dim=1)
    return (vectors @ vectors.T).clamp_min(0)


def cover(alike: Tensor, free: int, count: int) -> list[int]:
    """Greedy facility location among the first `free` rows of [N, N]; the later ones are chosen already.

    Each pick most raises the sum, over the images, of the similarity to their nearest chosen one. A row's gain only
    falls as others are chosen, so it is computed again only when it comes to the top.
    """
    covered = alike[free:].amax(0) if free < len(alike) else torch.zeros(len(alike))
    waiting, chosen = [(-torch.inf, row) for row in range(free)], list[int]()
    while waiting and len(chosen) < count:
        row = heapq.heappop(waiting)[1]
        entry = -(alike[row] - covered).clamp_min(0).sum().item(), row
        if waiting and entry > waiting[0]:
            heapq.heappush(waiting, entry)
        else:
            chosen.append(row)
            covered = covered.maximum(alike[row])
    return chosen


def _sample(folder: Path, names: list[str], most: int, bands: str) -> list[str]:
    """A random sample of at most `most` names, without the images that cannot be read."""
    names = sorted(random.Random(0).sample(sorted(names), min(most, len(names))))
    return list(look_at({name: folder / name for name in names}, bands)[0])
