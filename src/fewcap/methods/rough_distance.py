"""A rough W, read from a caption's words with no parser, which finds the few candidates that are worth parsing.

It knows no edges, and relaxes transport: each node's mass goes whole to the nearest node of the other side. It is the
mean of the two directions.

Axes: B images, n candidates of each, I nodes of an image's graph, T nodes that a candidate names.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from fewcap.graphs.distance import FARTHEST, node_mass
from fewcap.graphs.image_parser import Reading
from fewcap.graphs.matcher import GraphMatcher
from fewcap.text.vocabulary import FIRST_WORD, Caption, Vocabulary


class RoughDistance:
    def __init__(self, matcher: GraphMatcher, vocabulary: Vocabulary) -> None:
        self._space, self._config = matcher.space, matcher.config
        self._nodes = np.full(len(vocabulary), -1)
        for token, word in enumerate(vocabulary.words, start=FIRST_WORD):
            node = self._space.named_by(word)
            self._nodes[token] = node if node >= 0 else self._space.numbers.get(word.lower(), -1)  # a preposition

    def __call__(self, reading: Reading, captions: Sequence[Caption]) -> Tensor:
        """[B, n], for n captions of each image."""
        space, config = self._space, self._config
        confidence, seen = reading.probabilities.topk(min(config.image_nodes, len(space.names)))
        said = self._bags(captions).unflatten(0, (len(seen), -1))
        used, places = said.unique(return_inverse=True)
        table = (2 - 2 * space.vectors[seen] @ space.vectors[used].T).masked_fill_(used < 0, FARTHEST)
        cost = table.gather(2, places.view(len(seen), 1, -1).expand(-1, seen.shape[1], -1)).unflatten(2, said.shape[1:])
        missed = (node_mass(seen, confidence, space, config)[:, None] @ cost.amin(3))[:, 0]
        unsupported = (node_mass(said, (said >= 0).float(), space, config) * cost.amin(1)).sum(2)
        return ((missed + unsupported) / 2).masked_fill((said < 0).all(2), FARTHEST)

    def _bags(self, captions: Sequence[Caption]) -> Tensor:
        """[captions, T]: the distinct nodes of each, padded with -1."""
        lengths = np.fromiter(map(len, captions), np.int64, len(captions))
        bags = np.full((len(captions), lengths.max()), -1)
        bags[np.arange(bags.shape[1]) < lengths[:, None]] = self._nodes[list(chain.from_iterable(captions))]
        bags.sort()
        bags[:, 1:][bags[:, 1:] == bags[:, :-1]] = -1
        bags.sort()
        return torch.from_numpy(bags[:, -max(1, (bags >= 0).sum(1).max()) :])
