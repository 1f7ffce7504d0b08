"""Fitting Eq. 3, the learned node embedding of the paper's GCN+.

Trained on W alone it would map every node to one point. So it is anchored on the described pairs: an image's
graph must lie nearer to its own caption's graph than to other images' captions'.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.graphs.distance import Convolution, GraphConfig, embed_graphs, wasserstein
from fewcap.graphs.nodes import NodeGraph, NodeSpace
from fewcap.languages.graph import Kind
from fewcap.runtime.fitting import descend

STEPS, BATCH, RATE = 150, 16, 1e-3
TEMPERATURE = 0.1


def fit_convolution(
    images: Sequence[NodeGraph],
    captions: Sequence[Sequence[NodeGraph]],
    space: NodeSpace,
    kinds: Tensor,
    config: GraphConfig,
) -> Tensor:
    """The matrices of a `Convolution`, from each described image's graph and its captions' graphs."""
    matrices = torch.zeros(len(Kind), space.vectors.shape[1], space.vectors.shape[1])

    def loss() -> Tensor:
        rows = torch.randperm(len(images))[:BATCH].tolist()
        drawn = [captions[row][int(torch.randint(len(captions[row]), ()))] for row in rows]
        first, second = (
            embed_graphs(graphs, space, config, Convolution(matrices, kinds))
            for graphs in ([images[row] for row in rows], drawn)
        )
        own = torch.arange(len(rows))
        distances = wasserstein(first, second.select(own.repeat(len(rows))), config.epsilon).values
        return F.cross_entropy(-distances.view(len(rows), -1) / TEMPERATURE, own)

    descend([matrices], loss, STEPS, RATE)
    return matrices
