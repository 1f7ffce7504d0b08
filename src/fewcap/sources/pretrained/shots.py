"""Choosing the described images that a model is shown in its prompt, when it is not fine-tuned."""

import io

from fewcap.sources.pairs import Pairs
from fewcap.sources.pretrained.base import Shot
from fewcap.sources.pretrained.pictures import fitted
from fewcap.sources.pretrained.prompts import Requests
from fewcap.vision.suggestions import cover, similarity

COUNT, LONGEST = 4, 384  # they are few and small, since the model reads them again with every image


def choose_shots(described: Pairs, requests: Requests) -> list[Shot]:
    """The images that together are most like the rest. Each has the request that it would get if it were new."""
    pool = described.images.batch(described.images.examples)
    chosen = described.images.batch([pool.rows[n] for n in cover(similarity(pool.summaries()), len(pool), COUNT)])
    shots = []
    for row, original, request in zip(chosen.rows, chosen.originals, requests(chosen), strict=True):
        fitted((original, 0), LONGEST).save(file := io.BytesIO(), "JPEG", quality=90)
        shots.append(Shot(file.getvalue(), request, described.references[row][0]))
    return shots
