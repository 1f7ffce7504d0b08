"""`GraphMatcher`: the image parser, the sentence parser and the graph distance, fitted to one collection."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor

from fewcap.graphs.convolution import fit_convolution
from fewcap.graphs.distance import Clouds, Convolution, Distances, GraphConfig, embed_graphs, wasserstein
from fewcap.graphs.evidence import Evidence
from fewcap.graphs.image_parser import ImageParser, Reading
from fewcap.graphs.neighbourhood import CHAINS, Neighbourhood
from fewcap.graphs.nodes import EmbedTexts, NodeGraph, NodeSpace
from fewcap.languages.generic import Language
from fewcap.languages.graph import GeneralNode
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.storage import section

MAX_EXAMPLES = 1500  # described images that the image parser keeps as evidence
GRAPHS_AT_ONCE, REMEMBERED = 256, 50_000
MATCH_BREADTH = 3  # `match` uses this many times the image nodes, since people's captions vary more widely


def choose_examples(described: int) -> Tensor:
    """The numbers of the described images that will be the image parser's examples."""
    return torch.randperm(described)[:MAX_EXAMPLES].sort().values


@dataclass(frozen=True)
class GraphMatcher:
    space: NodeSpace
    image_parser: ImageParser
    config: GraphConfig
    language: Language
    convolution: Tensor | None = None  # Eq. 3's matrices

    @classmethod
    def fit(
        cls,
        described: Tensor,
        captions: Sequence[Sequence[str]],
        examples: Tensor,
        collection: Tensor,
        general: Mapping[str, GeneralNode],
        embed: EmbedTexts,
        config: GraphConfig,
        language: Language,
    ) -> "GraphMatcher":
        """Fit on the described images' summaries and captions, and on a sample of the collection's summaries."""
        parsed = iter(language.graphs([caption for group in captions for caption in group]))
        graphs = [[next(parsed) for _ in group] for group in captions]
        if not any(graph.nodes for group in graphs for graph in group):
            raise FewcapError("the English parser finds nothing that any caption names; set language = 'generic'")
        space = NodeSpace.fit(graphs, general, embed, config.dimensions, config.whitening)
        graphs, described = [graphs[image] for image in examples.tolist()], described[examples]
        parser = ImageParser.fit(space, described, graphs, collection, general, config.parser, config.fit_steps)
        matcher = cls(space, parser, config, language)
        if config.embedding != "eq3":
            return matcher
        images = parser.graphs(parser.read(described, torch.arange(len(described))), config.image_nodes)
        sentences = [[space.locate(graph) for graph in group] for group in graphs]
        return replace(matcher, convolution=fit_convolution(images, sentences, space, parser.evidence.kinds, config))

    @cached_property
    def node_of(self) -> Callable[[str], int]:
        """Gives the node that a lower-case word names, or -1."""
        numbers, names = self.space.numbers, self.language.node_names
        return lru_cache(REMEMBERED)(lambda word: next((numbers[n] for n in names(word) if n in numbers), -1))

    def nodes_named(self, text: str) -> set[int]:
        """The nodes that the text's words name, found without the parser. A preposition is a node of its own."""
        numbers, words = self.space.numbers, self.language.words(text)
        return {node if (node := self.node_of(word)) >= 0 else numbers.get(word, -1) for word in words} - {-1}

    @property
    def match_nodes(self) -> int:
        return self.config.image_nodes * (1 if self.config.parser == "basic" else MATCH_BREADTH)

    def images(self, reading: Reading) -> Clouds:
        return self.embed(self.image_parser.graphs(reading, self.config.image_nodes), self.space)

    def sentences(self, texts: Sequence[str]) -> Clouds:
        return self.embed(self._locate(texts), self.space)

    def judge(self, reading: Reading, texts: Sequence[str]) -> Distances:
        """W between each image and each of its texts. Every image has as many. Work is chunked to fit CPU caches."""
        images, graphs, group = self.images(reading), self._locate(texts), len(texts) // len(reading.similarity)
        parts = []
        for rows in torch.arange(len(images.mass)).split(max(1, GRAPHS_AT_ONCE // group)):
            sentences = self.embed(graphs[rows[0] * group : (rows[-1] + 1) * group], self.space)
            parts.append(wasserstein(images.select(rows), sentences, self.config.epsilon))
        return Distances(*map(torch.cat, zip(*parts, strict=True)))

    def distances(self, summaries: Tensor, texts: Sequence[str], embed: EmbedTexts) -> list[float]:
        """W between each image and its text, which may hold words that are not among the nodes."""
        return self.distances_from(self.broad_graphs(summaries), texts, embed).tolist()

    def broad_graphs(self, summaries: Tensor) -> list[NodeGraph]:
        """The images' graphs, with enough nodes to be compared with a person's caption."""
        return self.image_parser.graphs(self.image_parser.read(summaries), self.match_nodes)

    def distances_from(self, images: Sequence[NodeGraph], texts: Sequence[str], embed: EmbedTexts) -> Tensor:
        """Like `distances`, from image graphs. Every image has the same number of texts."""
        graphs = self.language.graphs(texts)
        space = self.space.extended(graphs, embed)
        sentences = self.embed([space.locate(graph) for graph in graphs], space)
        return wasserstein(self.embed(images, self.space), sentences, self.config.epsilon).values

    def tensors(self) -> dict[str, Tensor]:
        """What a saved model keeps, besides the nodes' names and the config."""
        evidence = self.image_parser.evidence
        parts: list[tuple[str, Any]] = [
            ("matcher", self),
            ("nodes", self.space),
            ("image_parser", self.image_parser),
            ("image_parser", evidence),
            ("neighbourhood", evidence.neighbourhood),
        ]
        return {
            f"{prefix}.{field.name}": value.contiguous().clone()
            for prefix, part in parts
            for field in (fields(part) if part else ())
            if isinstance(value := getattr(part, field.name), torch.Tensor)
        }

    @classmethod
    def restore(
        cls, names: list[str], tensors: dict[str, Tensor], config: GraphConfig, language: Language
    ) -> "GraphMatcher":
        stored, nearby = section(tensors, "image_parser"), section(tensors, "neighbourhood")
        own = {field.name: stored.pop(field.name) for field in fields(ImageParser) if field.name in stored}
        neighbourhood = Neighbourhood(**nearby) if nearby else None
        evidence = Evidence(**stored, neighbourhood=neighbourhood, chains=CHAINS.get(config.parser))
        space = NodeSpace(names, **section(tensors, "nodes"))
        return cls(space, ImageParser(evidence, **own), config, language, **section(tensors, "matcher"))

    def _locate(self, texts: Sequence[str]) -> list[NodeGraph]:
        """Parse texts into node graphs. Recent ones are cached, since a captioner often repeats itself."""
        known = self._located
        if len(known) > REMEMBERED:
            known.clear()
        new = [text for text in dict.fromkeys(texts) if text not in known]
        known.update(zip(new, map(self.space.locate, self.language.graphs(new)), strict=True))
        return [known[text] for text in texts]

    @cached_property
    def _located(self) -> dict[str, NodeGraph]:
        return {}

    def embed(self, graphs: Sequence[NodeGraph], space: NodeSpace) -> Clouds:
        kinds = self.image_parser.evidence.kinds
        convolution = None if self.convolution is None else Convolution(self.convolution, kinds)
        return embed_graphs(graphs, space, self.config, convolution)
