"""How long a pretrained captioner's work should take here, from one pass of its tower and of its decoder."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import torch
from PIL import Image

from fewcap.captioners.config import Recipe
from fewcap.captioners.pretrained.base import SIDE, Base
from fewcap.captioners.pretrained.prompts import REQUEST, Template
from fewcap.captioners.pretrained.tower import Tower
from fewcap.progress import seconds_for
from fewcap.vision.cache import Original

TRIED = 256  # tokens
TRAINING, WRITING = 3.0, 2.5  # the cost of a token in each, as a multiple of its cost in a plain pass


class Costs(NamedTuple):
    reading: float  # seconds, for all the images that the cache lacks
    missing: int
    disk_bytes: int
    training: float  # seconds for one image, with its captions
    proposing: float  # for one image


@torch.no_grad()
def costs(recipe: Recipe, captions: Sequence[Sequence[str]], candidates: int, images: Sequence[Original]) -> Costs:
    base = Base(recipe.captioner)
    template, tower = Template(base), Tower(base)
    missing = tower.missing([(image, 0) for image in images])
    reading = missing and missing * seconds_for(lambda: tower.embed(Image.new("RGB", (SIDE, SIDE))))
    tokens = torch.zeros(1, TRIED, dtype=torch.long, device=base.device)
    each = seconds_for(lambda: base.model.get_decoder()(tokens).last_hidden_state.cpu()) / TRIED
    length = fmean(len(template.encode(group[0])) for group in captions[:100])
    prompt = len(template.prompt(recipe.instruction or REQUEST)) + recipe.pretrained.retrieved * length
    training = TRAINING * each * (prompt + fmean(map(len, captions)) * length)
    return Costs(
        reading, missing, missing * tower.store.row_bytes, training, each * (prompt + WRITING * candidates * length)
    )
