"""A rough W, read from a caption's words with no parser, which finds the few candidates that are worth parsing.

It knows no edges, and relaxes transport: each node's mass goes whole to the nearest node of the other side. It is the
mean of the two directions.

Axes: B images, n candidates of each, I nodes of an image's graph, T nodes that a candidate names.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fewcap.graphs.distance import FARTHEST, node_mass
from fewcap.graphs.matcher import GraphMatcher
from fewcap.selection.candidates import Candidates
from fewcap.sources.images import ImageBatch


@dataclass(frozen=True)
class RoughDistance:
    matcher: GraphMatcher

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        space, config, reading = self.matcher.space, self.matcher.config, images.reading
        confidence, seen = reading.probabilities.topk(min(config.image_nodes, len(space.names)))
        said = self._bags(candidates.texts).unflatten(0, (len(seen), -1))
        used, places = said.unique(return_inverse=True)
        table = (2 - 2 * space.vectors[seen] @ space.vectors[used].T).masked_fill_(used < 0, FARTHEST)
        cost = table.gather(2, places.view(len(seen), 1, -1).expand(-1, seen.shape[1], -1)).unflatten(2, said.shape[1:])
        missed = (node_mass(seen, confidence, space, config)[:, None] @ cost.amin(3))[:, 0]
        unsupported = (node_mass(said, (said >= 0).float(), space, config) * cost.amin(1)).sum(2)
        return ((missed + unsupported) / 2).masked_fill((said < 0).all(2), FARTHEST)

    def _bags(self, texts: Sequence[str]) -> Tensor:
        """[texts, T]: the distinct nodes of each, padded with -1."""
        named = {text: sorted(self.matcher.nodes_named(text)) for text in set(texts)}
        most = max(1, *map(len, named.values()))
        return torch.from_numpy(np.array([[-1] * (most - len(named[text])) + named[text] for text in texts]))
