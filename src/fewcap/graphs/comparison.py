"""One caption held against one image, node by node."""

import re

import torch
from torch import Tensor

from fewcap.graphs.concepts import Kind, concept_graphs, node_names
from fewcap.graphs.distance import squared_distances, wasserstein
from fewcap.graphs.matcher import GraphMatcher
from fewcap.graphs.nodes import EmbedTexts, NodeGraph
from fewcap.report.explanation import Explanation, Graph, Node
from fewcap.transport import sinkhorn

ALIKE = 0.5  # the cosine from which one node speaks for another, as "puppy" does for "dog"
SUPPORTED = 0.01  # the least probability, in the image, of a supported node or of one like it
MISSED = 0.5  # a node this probable is left out if the caption has none like it


def explain(matcher: GraphMatcher, summary: Tensor, caption: str, embed: EmbedTexts, picture: str) -> Explanation:
    """`summary` [1, 2, D] is the image's. The graphs and the distance are those of `GraphMatcher.distances`."""
    [concepts], reading = concept_graphs([caption]), matcher.image_parser.read(summary)
    space, kinds = matcher.space.extended([concepts], embed), matcher.image_parser.evidence.kinds
    [seen], said = matcher.image_parser.graphs(reading, matcher.match_nodes), space.locate(concepts)
    first, second = matcher.embed([seen], space), matcher.embed([said], space)
    plan = sinkhorn(
        squared_distances(first.points, second.points), first.mass, second.mass, matcher.config.epsilon
    ).plan

    alike = space.vectors[said.nodes] @ space.vectors[: len(kinds)].T >= ALIKE
    support = (alike * reading.probabilities).amax(1).tolist()
    unsupported = [
        share < SUPPORTED and kind != Kind.RELATION
        for share, kind in zip(support, concepts.nodes.values(), strict=True)
    ]
    missed = [
        share >= MISSED and int(kinds[node]) != Kind.RELATION and not alike[:, node].any()
        for node, share in zip(seen.nodes, seen.confidence, strict=True)
    ]

    def drawn(graph: NodeGraph, kinds: list[int], marks: list[bool]) -> Graph:
        rows = zip(graph.nodes, kinds, graph.confidence, marks, strict=True)
        nodes = [Node(space.names[node], Kind(kind).name.lower(), share, mark) for node, kind, share, mark in rows]
        return Graph(nodes, graph.edges)

    sentence = drawn(said, list(concepts.nodes.values()), unsupported)
    doubted = {node.name for node in sentence.nodes if node.marked}
    flows = torch.zeros(len(seen.nodes), 0) if matcher.config.pooled else plan[0, :, : len(said.nodes)]
    return Explanation(
        caption=caption,
        distance=wasserstein(first, second, matcher.config.epsilon).values.item(),
        _picture=picture,
        _image=drawn(seen, kinds[seen.nodes].tolist(), missed),
        _sentence=sentence,
        _plan=flows.tolist(),
        _words=[(word, _names(word, doubted)) for word in caption.split()],
    )


def _names(word: str, nodes: set[str]) -> bool:
    """Whether a word, as it is written, gave one of these nodes."""
    parts = re.findall(r"[\w-]+", word.lower())
    return any(name in nodes for part in parts for name in (part, *node_names(part)))
