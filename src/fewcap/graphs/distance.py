"""Node embedding (the paper's Eq. 4), and the Wasserstein distance W between graphs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.config import require
from fewcap.graphs.nodes import NodeGraph, NodeSpace
from fewcap.transport import sinkhorn

FARTHEST = 4.0  # the greatest squared distance between unit vectors, and W where a graph is empty
TOLERANCE = 1e-3  # of the marginals; enough to rank captions


@dataclass(frozen=True, kw_only=True)
class GraphConfig:
    image_nodes: int = 16
    neighbours: float = 0.3  # weight of the neighbours in Eq. 4; the paper's is 1
    mass: Literal["weighted", "uniform"] = "weighted"
    epsilon: float = 0.1

    def __post_init__(self) -> None:
        require(self, "above 0", lambda value: value > 0, "image_nodes", "epsilon")
        require(self, "0 or more", lambda value: value >= 0, "neighbours")


class Clouds(NamedTuple):
    """Graphs as weighted points, padded with zero mass."""

    points: Tensor  # [graphs, nodes, dimensions]
    mass: Tensor  # [graphs, nodes]

    def select(self, rows: Tensor) -> "Clouds":
        return Clouds(self.points[rows], self.mass[rows])


class Distances(NamedTuple):
    values: Tensor
    converged: Tensor


def embed_graphs(graphs: Sequence[NodeGraph], space: NodeSpace, config: GraphConfig) -> Clouds:
    size = max(1, *(len(graph.nodes) for graph in graphs))
    nodes = torch.tensor([graph.nodes + [0] * (size - len(graph.nodes)) for graph in graphs])
    confidence = torch.tensor([graph.confidence + [0.0] * (size - len(graph.nodes)) for graph in graphs])
    mass = confidence * space.rarity[nodes] if config.mass == "weighted" else (confidence > 0).float()
    points = space.vectors[nodes]
    if config.neighbours:
        edges = [(row, *edge) for row, graph in enumerate(graphs) for edge in graph.edges]
        adjacent = torch.zeros(len(graphs), size, size, dtype=torch.bool)
        adjacent[tuple(torch.tensor(edges, dtype=torch.long).reshape(-1, 3).T)] = True
        points = F.normalize(add_neighbours(points, adjacent | adjacent.mT, config.neighbours), dim=2)
    return Clouds(points, F.normalize(mass, p=1, dim=1))


def add_neighbours(points: Tensor, adjacent: Tensor, weight: float) -> Tensor:
    """Eq. 4: add each node's neighbours to it, each by its share of their squared distances to the node."""
    shares = F.normalize(squared_distances(points, points) * adjacent, p=1, dim=2)
    return points + weight * shares @ points


def squared_distances(first: Tensor, second: Tensor) -> Tensor:
    lengths = first.square().sum(-1)[..., :, None] + second.square().sum(-1)[..., None, :]
    return (lengths - 2 * first @ second.mT).clamp_min(0)


def wasserstein(first: Clouds, second: Clouds, epsilon: float) -> Distances:
    """W between each graph of `first` and the graph in the same row of `second`."""
    cost = squared_distances(first.points, second.points)
    solved = sinkhorn(cost, first.mass, second.mass, epsilon, tolerance=TOLERANCE)
    empty = (first.mass.sum(1) == 0) | (second.mass.sum(1) == 0)
    return Distances(solved.cost.masked_fill(empty, FARTHEST), solved.converged | empty)
