"""Node embedding, and the Wasserstein distance W between graphs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.graphs.nodes import NodeGraph, NodeSpace
from fewcap.runtime.config import Config, Count, Positive, Share, Switch, Weight
from fewcap.transport import sinkhorn

FARTHEST = 4.0  # the greatest squared distance between unit vectors, and W where a graph is empty
TOLERANCE = 1e-3  # of the marginals; enough to rank captions


@dataclass(frozen=True, kw_only=True)
class GraphConfig(Config):
    parser: Literal["basic", "full", "smooth"] = "smooth"
    fit_steps: Count = 500  # of the image parser's network
    general_words: Switch = True
    image_nodes: Count = 12
    dimensions: Count = 192
    whitening: Share = 0.5
    embedding: Literal["eq4", "eq3", "roles"] = "roles"
    neighbours: Weight = 0.3  # weight of the neighbours; the paper's is 1
    mass: Literal["weighted", "uniform"] = "weighted"
    pooled: Switch = False  # an ablation: a graph is the mean of its nodes
    epsilon: Positive = 0.1


class Clouds(NamedTuple):
    """Graphs as weighted points, padded with zero mass."""

    points: Tensor  # [graphs, nodes, dimensions]
    mass: Tensor  # [graphs, nodes]

    def select(self, rows: Tensor) -> "Clouds":
        return Clouds(self.points[rows], self.mass[rows])


class Distances(NamedTuple):
    values: Tensor
    converged: Tensor


class Convolution(NamedTuple):
    """Eq. 3's learned part."""

    matrices: Tensor  # [kinds, dimensions, dimensions]
    kinds: Tensor  # [nodes]; a node past its end counts as an object

    def apply(self, points: Tensor, nodes: Tensor, adjacent: Tensor) -> Tensor:
        kinds = torch.where(nodes < len(self.kinds), self.kinds[nodes.clamp_max(len(self.kinds) - 1)], 0)
        messages = sum((points * (kinds == kind)[..., None]) @ matrix for kind, matrix in enumerate(self.matrices))
        return (points + adjacent.float() @ messages).relu()


def embed_graphs(
    graphs: Sequence[NodeGraph], space: NodeSpace, config: GraphConfig, convolution: Convolution | None = None
) -> Clouds:
    sizes = np.array([len(graph.nodes) for graph in graphs])
    real = np.arange(sizes.max(initial=1)) < sizes[:, None]
    nodes, confidence = torch.zeros(real.shape, dtype=torch.long), torch.zeros(real.shape)
    nodes.numpy()[real] = [node for graph in graphs for node in graph.nodes]
    confidence.numpy()[real] = [share for graph in graphs for share in graph.confidence]
    points, mass = F.embedding(nodes, space.vectors), node_mass(nodes, confidence, space, config)
    if config.neighbours or convolution:
        rows = np.arange(len(graphs)).repeat([len(graph.edges) for graph in graphs])
        ends = np.array([end for graph in graphs for edge in graph.edges for end in edge], np.int64).reshape(-1, 2)
        directed = torch.zeros(*real.shape, real.shape[1])
        directed.numpy()[rows, *ends.T] = np.maximum([value for graph in graphs for value in graph.strengths], 1e-9)
        if convolution:
            points = F.normalize(convolution.apply(points, nodes, directed + directed.mT > 0), dim=2)
        elif config.embedding == "roles":
            points = add_roles(points, directed, config.neighbours)
        else:
            points = F.normalize(add_neighbours(points, directed + directed.mT > 0, config.neighbours), dim=2)
    if config.pooled:
        return Clouds(mass[:, None] @ points, mass.sum(1, keepdim=True))
    return Clouds(points, mass)


def node_mass(nodes: Tensor, confidence: Tensor, space: NodeSpace, config: GraphConfig) -> Tensor:
    """Each node's share of its graph, which is the last axis. Padding has no confidence."""
    mass = confidence * space.rarity[nodes] if config.mass == "weighted" else (confidence > 0).float()
    return F.normalize(mass, p=1, dim=-1)


def add_neighbours(points: Tensor, adjacent: Tensor, weight: float) -> Tensor:
    """Eq. 4: add each node's neighbours to it, each by its share of their squared distances to the node."""
    shares = F.normalize(squared_distances(points, points) * adjacent, p=1, dim=2)
    return points + weight * shares @ points


def add_roles(points: Tensor, directed: Tensor, weight: float) -> Tensor:
    """Append to each node the nodes that it points to and, apart from them, those that point to it; and normalise."""
    shares = weight * F.normalize(torch.cat([directed, directed.mT], dim=2), p=1, dim=2)
    size = points.shape[1]
    mixing = torch.cat([torch.eye(size).expand_as(directed), shares], dim=2).view(-1, 3 * size, size)
    roles = (mixing @ points).view(len(points), size, -1)
    return roles.div_(roles.norm(dim=2, keepdim=True).clamp_min(1e-12))


def squared_distances(first: Tensor, second: Tensor) -> Tensor:
    lengths = first.norm(dim=-1).square()[..., :, None] + second.norm(dim=-1).square()[..., None, :]
    return (lengths - 2 * (first @ second.mT)).clamp_min(0)


def wasserstein(first: Clouds, second: Clouds, epsilon: float, together: int = 1) -> Distances:
    """W between each graph of `first` and each graph of its group in `second`, which holds equal groups in order.

    Each run of `together` consecutive graphs in `first` shares one group.
    """
    groups = len(first.mass) // together
    group, nodes = len(second.mass) // groups, second.mass.shape[1]
    cost = squared_distances(*(side.points.reshape(groups, -1, side.points.shape[2]) for side in (first, second)))
    cost = cost.view(len(first.mass), -1, group, nodes).transpose(1, 2).flatten(0, 1)
    mass = first.mass.repeat_interleave(group, dim=0)
    other = second.mass.view(groups, -1).repeat_interleave(together, dim=0).view(-1, nodes)
    solved = sinkhorn(cost, mass, other, epsilon, tolerance=TOLERANCE)
    empty = (mass.sum(1) == 0) | (other.sum(1) == 0)
    return Distances(solved.cost.masked_fill(empty, FARTHEST), solved.converged | empty)
