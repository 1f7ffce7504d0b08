"""Kendall's tau-c between `fewcap match`'s distances and the ratings of Flickr8k's experts, for each model.

python scripts/match_experts.py ../shared/data/flickr8k RUN...

It reads the images through the feature cache, which the command does not, and is otherwise the same.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import kendalltau

from fewcap.batching import chunks
from fewcap.training.parts import ModelParts
from fewcap.vision.backbone import Backbone, best_device
from fewcap.vision.cache import FeatureCache

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    captions = dict(line.split("\t") for line in (folder / "Flickr8k.token.txt").read_text("utf-8").splitlines())
    rows = [line.split() for line in (folder / "ExpertAnnotations.txt").read_text("utf-8").splitlines()]
    rows = [row for row in rows if row[1].partition("#")[0] != row[0]]  # as the published figures do
    ratings = [int(rating) for row in rows for rating in row[2:]]
    for run in sys.argv[2:]:
        model, distances = ModelParts.load(run), []
        cache = FeatureCache(Backbone.from_id(model.backbone, best_device()))
        for part in chunks(rows, 1024):
            summaries = cache.images([folder / "images" / row[0] for row in part]).summaries(range(len(part)))
            distances += model.matcher.distances(summaries, [captions[row[1]] for row in part], cache.texts)
        print(f"{run}: {100 * kendalltau(-np.repeat(distances, 3), ratings, variant='c')[0]:.1f} on {len(ratings)}")
