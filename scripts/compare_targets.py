"""Compare ways of choosing best-of-N's target, by the CIDEr-D of what each chooses for validation images.

    python scripts/compare_targets.py IMAGES CAPTIONS RUN...

Each RUN is a `--method supervised` run, whose captioner stands in for the teacher. Every way chooses among the
same samples, so this resolves differences that whole runs would lose in their noise. Figures are means over runs.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from fewcap.captioners.decoding import sample
from fewcap.data.collection import Item, load_collection
from fewcap.graphs.concepts import concept_graphs
from fewcap.graphs.distance import embed_graphs, wasserstein
from fewcap.methods.base import WgmConfig
from fewcap.methods.guidance import Guide
from fewcap.metrics.cider import CiderD
from fewcap.model import ModelParts
from fewcap.text.ptb import tokenize
from fewcap.vision.backbone import Backbone, best_device
from fewcap.vision.cache import FeatureCache

GRAPHS: list[dict[str, Any]] = [
    {"mass": mass, "neighbours": weight} for mass in ("weighted", "uniform") for weight in (0.0, 0.3, 1.0)
]


def compare(model: ModelParts, images: Path, items: list[Item]) -> Iterator[tuple[str, float]]:
    config, matcher, rows = WgmConfig(), model.matcher, range(len(items))
    cache = FeatureCache(Backbone.from_id(model.backbone, best_device()))
    features = cache.images([images / item.name for item in items])
    regions, pooled = features.regions(rows, model.captioner.config.grid), features.pooled(rows)
    scorer = CiderD([[tokenize(text) for text in item.captions] for item in items])
    owners = torch.arange(len(items)).repeat_interleave(config.samples)
    guide = Guide(matcher, model.vocabulary).steer(pooled, config.guidance, best_device())

    for label, steer in (("guided", guide), ("unguided", None)):
        captions, totals = sample(
            model.captioner,
            regions,
            config.samples,
            model.decoding.max_length,
            top_k=config.top_k,
            temperature=config.temperature,
            repeat_cost=model.decoding.repeat_cost,
            steer=steer,
        )
        texts = [model.vocabulary.decode(caption) for caption in captions]
        scores = 100 * torch.tensor(list(map(scorer.score, owners.tolist(), map(tokenize, texts)))).view(len(items), -1)
        surprise = -totals / torch.tensor([len(caption) for caption in captions])
        graphs = [matcher.space.locate(graph) for graph in concept_graphs(texts)]
        costs = {"likelihood alone": surprise}
        for changes in GRAPHS:
            changed = replace(matcher, config=replace(matcher.config, **changes))
            clouds = changed.images(pooled).select(owners), embed_graphs(graphs, changed.space, changed.config)
            distances = wasserstein(*clouds, changed.config.epsilon).values
            costs["{mass} mass, neighbours {neighbours}".format(**changes)] = distances + config.likelihood * surprise
        yield f"{label}: at random", scores.mean().item()
        for name, cost in costs.items():
            yield f"{label}: {name}", scores.gather(1, cost.view_as(scores).argmin(1, keepdim=True)).mean().item()


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("images", type=Path)
    options.add_argument("captions", type=Path)
    options.add_argument("runs", nargs="+")
    given = options.parse_args()
    validation = [item for item in load_collection(given.images, given.captions) if item.split == "validation"]
    torch.manual_seed(0)
    figures = defaultdict(list)
    for run in given.runs:
        for way, figure in compare(ModelParts.load(run), given.images, validation):
            figures[way].append(figure)
    for way, values in figures.items():
        print(f"{way:45}{fmean(values):6.1f}")
