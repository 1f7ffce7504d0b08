"""Noticing that the scored images were suggested ones, on which a held-out score runs high."""

import random
from collections.abc import Callable

from fewcap.data.collection.items import Item
from fewcap.vision.cache import Features
from fewcap.vision.suggestions import cover, similarity

MOST_SCORED, MOST_OTHERS = 200, 2000
CHANCE = 0.001


def look_suggested(scored: list[Item], others: list[Item], features: Callable[[list[Item]], Features]) -> bool:
    """Whether far more of `scored` are among the images that `suggest` would choose than chance would put there.

    It goes by the images, since nothing records which suggestions a person took up.
    """
    from scipy.stats import hypergeom

    if not others:
        return False
    draw = random.Random(0)
    scored, others = (
        draw.sample(some, min(most, len(some))) for some, most in ((scored, MOST_SCORED), (others, MOST_OTHERS))
    )
    names, items = {item.name for item in scored}, draw.sample(scored + others, len(scored) + len(others))
    chosen = cover(similarity(features(items).summaries(range(len(items)))), len(items), len(scored))
    shared = sum(items[row].name in names for row in chosen)
    return bool(hypergeom.sf(shared - 1, len(items), len(scored), len(scored)) < CHANCE)
