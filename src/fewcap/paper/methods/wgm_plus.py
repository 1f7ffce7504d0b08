"""SSIC-WGM+: also W among the image graphs of an image's views.

That term involves no caption, so all that it can train is the image parser. Its gradient reaches the parser's
network through the nodes' masses, which needs Sinkhorn's iterations unrolled. The described examples' loss stays
on beside it, or the parser would give every image one graph.
"""

from dataclasses import replace
from itertools import combinations

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.graphs.distance import squared_distances
from fewcap.graphs.image_parser import ImageParser
from fewcap.graphs.matcher import GraphMatcher
from fewcap.paper.methods.wgm_controls import ControlledWgm
from fewcap.runtime.config import Changes
from fewcap.runtime.fitting import descend, some_of
from fewcap.vision.cache import Features

STEPS, BATCH, RATE = 100, 16, 0.003
ITERATIONS = 20


class WgmPlus(ControlledWgm):
    @classmethod
    def defaults(cls) -> Changes:
        return {"fallback": False}

    @classmethod
    def preset(cls, name: str) -> Changes:
        return {"views": 2}

    @staticmethod
    def refine(matcher: GraphMatcher, examples: Tensor, undescribed: Features) -> GraphMatcher:
        if undescribed.views < 2 or not len(undescribed):
            return matcher
        first = matcher.image_parser
        parser = replace(first, hidden=first.hidden.clone(), output=first.output.clone())

        def loss() -> Tensor:
            own = torch.randperm(len(examples))[:BATCH]
            logits = parser.logits(parser.evidence.gather(examples[own], own).evidence)
            anchor = F.binary_cross_entropy_with_logits(logits, parser.evidence.shares[own], reduction="sum")
            images = some_of(len(undescribed), BATCH)
            views = [undescribed.summaries(images, view) for view in range(undescribed.views)]
            return anchor / len(own) + len(views) * distance_among_views(matcher, parser, views)

        descend([parser.hidden, parser.output], loss, STEPS, RATE)
        return replace(matcher, image_parser=parser)


def distance_among_views(matcher: GraphMatcher, parser: ImageParser, views: list[Tensor]) -> Tensor:
    """The mean W between the nodes that `parser` finds in two views of one image. Each view is [B, 2, D]."""
    clouds = []
    for summaries in views:
        logits = parser.logits(parser.evidence.gather(summaries).evidence)
        best = logits.topk(min(matcher.config.image_nodes, logits.shape[1]))
        mass = F.logsigmoid(best.values) + matcher.space.rarity[best.indices].log()
        clouds.append((matcher.space.vectors[best.indices], mass.log_softmax(1)))
    distances = []
    for (first, a), (second, b) in combinations(clouds, 2):
        cost = squared_distances(first, second)
        plan = -cost / matcher.config.epsilon
        for _ in range(ITERATIONS):
            plan = (plan.log_softmax(2) + a[:, :, None]).log_softmax(1) + b[:, None]
        distances.append((plan.exp() * cost).sum((1, 2)).mean())
    return torch.stack(distances).mean()
