"""The vector space that the nodes of sentence graphs and image graphs share."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.languages.generic import hashed_vector
from fewcap.languages.graph import ConceptGraph

MAX_NODES = 2000
PROMPT = "a photo of {}"
UNREADABLE, SAME = "\u2a4d", 0.9999  # a rare symbol, and the cosine above which a word embeds like it


class EmbedTexts(Protocol):
    def __call__(self, texts: Sequence[str], /, *, keep: bool = True) -> Tensor:
        """[texts, D]. Without `keep`, they are not added to the cache."""


@dataclass(frozen=True)
class NodeGraph:
    """A graph whose nodes are numbers in a `NodeSpace`."""

    nodes: list[int]
    confidence: list[float]  # for each node: 1 in a sentence, the parser's probability in an image
    edges: list[tuple[int, int]]  # positions in `nodes`
    strengths: list[float]  # for each edge: 1 in a sentence


@dataclass(frozen=True)
class NodeSpace:
    names: list[str]
    embeddings: Tensor  # [nodes, D], the backbone's, of unit length
    rarity: Tensor  # [nodes], inverse document frequency among the described images
    centre: Tensor  # [D]
    axes: Tensor  # [D, dimensions], the principal components, scaled by any whitening

    @classmethod
    def fit(
        cls,
        described: Sequence[Sequence[ConceptGraph]],
        general: Iterable[str],
        embed: EmbedTexts,
        dimensions: int,
        whitening: float,
    ) -> "NodeSpace":
        """Fit on the graphs of each described image's captions, and on the names of the general nodes."""
        captions = Counter(name for graphs in described for graph in graphs for name in graph.nodes)
        images = Counter(name for graphs in described for name in {n for graph in graphs for n in graph.nodes})
        least = 2 if sum(count > 1 for count in captions.values()) >= 20 else 1
        ranked = sorted(captions, key=lambda name: (-captions[name], name))
        names = [name for name in ranked[:MAX_NODES] if captions[name] >= least]
        names = list(dict.fromkeys([*names, *general]))
        embeddings = embed_nodes(names, embed)
        centre = embeddings.mean(0)
        _, spreads, axes = torch.linalg.svd(embeddings - centre, full_matrices=False)
        axes = (axes / spreads[:, None].clamp_min(0.01) ** whitening)[:dimensions].T.contiguous()
        rarity = torch.tensor([math.log((len(described) + 1) / (images[name] + 0.5)) for name in names])
        return cls(names, embeddings, rarity, centre, axes)

    @cached_property
    def vectors(self) -> Tensor:
        """[nodes, dimensions], of unit length."""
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
            embeddings=torch.cat([self.embeddings, embed_nodes(new, embed)]),
            rarity=torch.cat([self.rarity, self.rarity.max().expand(len(new))]),
        )

    def locate(self, graph: ConceptGraph) -> NodeGraph:
        """A sentence's graph in this space, without the nodes that the space lacks."""
        places = {name: n for n, name in enumerate(name for name in graph.nodes if name in self.numbers)}
        edges = sorted((places[a], places[b]) for a, b in graph.edges if a in places and b in places)
        return NodeGraph([self.numbers[name] for name in places], [1.0] * len(places), edges, [1.0] * len(edges))


def prompts(names: list[str]) -> list[str]:
    return [PROMPT.format(name) for name in names]


def embed_nodes(names: list[str], embed: EmbedTexts) -> Tensor:
    """Embed node names. Words in a script that the backbone cannot read all embed alike, so they get added noise."""
    vectors = F.normalize(embed(prompts(names)), dim=1)
    if foreign := [n for n, name in enumerate(names) if not any(map(str.isascii, name))]:
        unread = F.normalize(embed(prompts([UNREADABLE * len(names[n]) for n in foreign])), dim=1)
        for n, other in zip(foreign, unread, strict=True):
            if vectors[n] @ other > SAME:
                vectors[n] = F.normalize(other + F.normalize(hashed_vector(names[n], len(other)), dim=0), dim=0)
    return vectors
