"""The one vector space in which the nodes of sentence graphs and image graphs lie."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.graphs.concepts import ConceptGraph, node_names

MAX_NODES = 2000
DIMENSIONS = 96
PROMPT = "a photo of {}"

EmbedTexts = Callable[[Sequence[str]], Tensor]


@dataclass(frozen=True)
class NodeGraph:
    """A graph whose nodes are numbers in a `NodeSpace`."""

    nodes: list[int]
    confidence: list[float]  # for each node: 1 in a sentence, the parser's probability in an image
    edges: list[tuple[int, int]]  # positions in `nodes`


@dataclass(frozen=True)
class NodeSpace:
    names: list[str]
    embeddings: Tensor  # [nodes, D], the backbone's, of unit length
    rarity: Tensor  # [nodes], inverse document frequency among the described images
    centre: Tensor  # [D]
    axes: Tensor  # [D, at most DIMENSIONS], the principal components

    @classmethod
    def fit(cls, described: Sequence[Sequence[ConceptGraph]], embed: EmbedTexts) -> "NodeSpace":
        """From the graphs of each described image's captions."""
        captions = Counter(name for graphs in described for graph in graphs for name in graph.nodes)
        images = Counter(name for graphs in described for name in {n for graph in graphs for n in graph.nodes})
        least = 2 if sum(count > 1 for count in captions.values()) >= 20 else 1
        ranked = sorted(captions, key=lambda name: (-captions[name], name))
        names = [name for name in ranked[:MAX_NODES] if captions[name] >= least]
        embeddings = _embed(names, embed)
        centre = embeddings.mean(0)
        axes = torch.linalg.svd(embeddings - centre, full_matrices=False).Vh[:DIMENSIONS].T.contiguous()
        rarity = torch.tensor([math.log((len(described) + 1) / (images[name] + 0.5)) for name in names])
        return cls(names, embeddings, rarity, centre, axes)

    @cached_property
    def vectors(self) -> Tensor:
        """[nodes, DIMENSIONS], of unit length."""
        return F.normalize((self.embeddings - self.centre) @ self.axes, dim=1)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    def extended(self, graphs: Sequence[ConceptGraph], embed: EmbedTexts) -> "NodeSpace":
        """This space with the graphs' unseen nodes added, each as rare as the rarest."""
        new = sorted({name for graph in graphs for name in graph.nodes} - self.numbers.keys())
        if not new:
            return self
        return replace(
            self,
            names=self.names + new,
            embeddings=torch.cat([self.embeddings, _embed(new, embed)]),
            rarity=torch.cat([self.rarity, self.rarity.max().expand(len(new))]),
        )

    def named_by(self, word: str) -> int:
        """The node that a word names, or -1."""
        return next((self.numbers[name] for name in node_names(word.lower()) if name in self.numbers), -1)

    def locate(self, graph: ConceptGraph) -> NodeGraph:
        """A sentence's graph in this space, without the nodes that the space lacks."""
        places = {name: n for n, name in enumerate(name for name in graph.nodes if name in self.numbers)}
        edges = sorted((places[a], places[b]) for a, b in graph.edges if a in places and b in places)
        return NodeGraph([self.numbers[name] for name in places], [1.0] * len(places), edges)


def _embed(names: list[str], embed: EmbedTexts) -> Tensor:
    return F.normalize(embed([PROMPT.format(name) for name in names]), dim=1)
