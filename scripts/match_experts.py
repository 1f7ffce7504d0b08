"""Kendall's tau-c between the ratings of Flickr8k's experts and `fewcap match`'s scores and distances.

python scripts/match_experts.py ../shared/data/flickr8k RUN...

It reads the images through the feature cache, which the command does not, and is otherwise the same.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import kendalltau

from fewcap.graphs.judgement import judgements
from fewcap.model.parts import ModelParts
from fewcap.runtime.batching import chunks
from fewcap.runtime.devices import best_device
from fewcap.vision.backbone import Backbone
from fewcap.vision.cache import FeatureCache

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    captions = dict(line.split("\t") for line in (folder / "Flickr8k.token.txt").read_text("utf-8").splitlines())
    rows = [line.split() for line in (folder / "ExpertAnnotations.txt").read_text("utf-8").splitlines()]
    rows = [row for row in rows if row[1].partition("#")[0] != row[0]]  # as the published figures do
    ratings = [int(rating) for row in rows for rating in row[2:]]
    for run in sys.argv[2:]:
        model, found = ModelParts.load(run), []
        cache = FeatureCache(Backbone.from_id(model.backbone, best_device()))
        for part in chunks(rows, 1024):
            summaries = cache.images([folder / "images" / row[0] for row in part]).summaries(range(len(part)))
            texts = [captions[row[1]] for row in part]
            distances = model.matcher.distances(summaries, texts, cache.texts)
            found += judgements(model.matcher, summaries, texts, distances, cache.texts)
        scores, distances = np.repeat(found, 3, axis=0).T
        by_score, by_distance = (100 * kendalltau(values, ratings, variant="c")[0] for values in (scores, -distances))
        print(f"{run}: the score {by_score:.1f}, and the distance {by_distance:.1f}, on {len(ratings)}")
