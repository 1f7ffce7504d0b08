"""Both parsers and the distance, fitted together to one collection."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor

from fewcap.errors import FewcapError
from fewcap.graphs.concepts import concept_graphs
from fewcap.graphs.distance import Clouds, GraphConfig, embed_graphs, wasserstein
from fewcap.graphs.image_parser import ImageParser
from fewcap.graphs.nodes import EmbedTexts, NodeSpace
from fewcap.storage import section


@dataclass(frozen=True)
class GraphMatcher:
    space: NodeSpace
    image_parser: ImageParser
    config: GraphConfig

    @classmethod
    def fit(
        cls,
        described: Tensor,
        captions: Sequence[Sequence[str]],
        collection: Tensor,
        embed: EmbedTexts,
        config: GraphConfig,
    ) -> "GraphMatcher":
        """From the described images' pooled vectors and captions, and a sample of the collection's vectors."""
        parsed = iter(concept_graphs([caption for group in captions for caption in group]))
        graphs = [[next(parsed) for _ in group] for group in captions]
        if not any(graph.nodes for group in graphs for graph in group):
            raise FewcapError("no caption names anything that the parser, which reads English, can find")
        space = NodeSpace.fit(graphs, embed)
        return cls(space, ImageParser.fit(space, described, graphs, collection), config)

    def images(self, pooled: Tensor) -> Clouds:
        return embed_graphs(self.image_parser.parse(pooled, self.config.image_nodes), self.space, self.config)

    def sentences(self, texts: Sequence[str]) -> Clouds:
        return embed_graphs([self.space.locate(graph) for graph in concept_graphs(texts)], self.space, self.config)

    def distances(self, pooled: Tensor, texts: Sequence[str], embed: EmbedTexts) -> list[float]:
        """W between each image and its text, which may hold words that no described caption does."""
        graphs = concept_graphs(texts)
        space = self.space.extended(graphs, embed)
        sentences = embed_graphs([space.locate(graph) for graph in graphs], space, self.config)
        return wasserstein(self.images(pooled), sentences, self.config.epsilon).values.tolist()

    def tensors(self) -> dict[str, Tensor]:
        """What a saved model keeps, besides the nodes' names and the config."""
        return {
            f"{prefix}.{field.name}": value.contiguous().clone()
            for prefix, part in (("nodes", self.space), ("image_parser", self.image_parser))
            for field in fields(part)
            if isinstance(value := getattr(part, field.name), torch.Tensor)
        }

    @classmethod
    def restore(cls, names: list[str], tensors: dict[str, Tensor], config: GraphConfig) -> "GraphMatcher":
        space = NodeSpace(names, **section(tensors, "nodes"))
        return cls(space, ImageParser(**section(tensors, "image_parser")), config)
