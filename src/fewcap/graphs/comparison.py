"""Comparing one caption with one image, node by node, for `explain`."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.graphs.distance import squared_distances, wasserstein
from fewcap.graphs.image_parser import Reading
from fewcap.graphs.matcher import GraphMatcher
from fewcap.graphs.nodes import EmbedTexts, NodeGraph
from fewcap.languages import pieces
from fewcap.languages.generic import Language
from fewcap.languages.graph import Kind
from fewcap.transport import sinkhorn

ALIKE = 0.5  # the cosine from which one node supports another, as "puppy" does "dog"
SUPPORTED = 0.1  # a node is supported if it, or one like it, is this probable in the image
STANDS_OUT = 1.5  # or if the backbone's score for it is this many standard deviations above the collection's mean
MISSED = 0.5  # an image node this probable is reported as left out if the caption has no similar node


class Node(NamedTuple):
    name: str
    kind: str
    probability: float
    marked: bool  # left out, in an image's graph; unsupported, in a caption's


class Graph(NamedTuple):
    nodes: list[Node]
    edges: list[tuple[int, int]]


class Comparison(NamedTuple):
    distance: float
    image: Graph
    sentence: Graph
    plan: list[list[float]]  # [the image's nodes, the caption's]
    pieces: list[tuple[str, bool]]  # the caption's, with their spaces, and whether each is unsupported


def unsupported_nodes(
    matcher: GraphMatcher, reading: Reading, pooled: Tensor, collection: Tensor, caption: str, embed: EmbedTexts
) -> list[str]:
    """The caption's objects and attributes that neither the image parser nor the backbone sees in the one image.

    `pooled` is the image's vector, and `collection` has those of a sample of the collection, of unit length.
    """
    [concepts], [probabilities] = matcher.language.graphs([caption]), reading.probabilities
    space, known = matcher.space.extended([concepts], embed), matcher.space.vectors
    nodes = space.locate(concepts).nodes
    support = ((space.vectors[nodes] @ known.T >= ALIKE) * probabilities).amax(1)
    usual = collection @ (probes := (space.embeddings[nodes] - space.centre).T)
    lead = F.normalize(pooled, dim=0) @ probes - usual.mean(0)
    stands_out = lead > STANDS_OUT * (usual - usual.mean(0)).square().mean(0).sqrt()
    each = zip(nodes, ((support >= SUPPORTED) | stands_out).tolist(), concepts.nodes.values(), strict=True)
    unseen = (space.names[node] for node, is_seen, kind in each if not is_seen and kind != Kind.RELATION)
    return [name for name in unseen if not name.isdigit()]  # neither of them can count


def compare(
    matcher: GraphMatcher, reading: Reading, caption: str, doubts: Sequence[str], embed: EmbedTexts
) -> Comparison:
    """Compare a caption with one image, as `GraphMatcher.distances` does. The words in `doubts` get marked."""
    [concepts], language = matcher.language.graphs([caption]), matcher.language
    doubted = {name for doubt in doubts for word in language.words(doubt) for name in (doubt, word)}
    doubted |= {
        name
        for doubt in doubts
        if doubt not in concepts.nodes
        for word in language.words(doubt)
        for name in language.node_names(word)
    }
    space, kinds = matcher.space.extended([concepts], embed), matcher.image_parser.evidence.kinds
    [seen], said = matcher.image_parser.graphs(reading, matcher.match_nodes), space.locate(concepts)
    first, second = matcher.embed([seen], space), matcher.embed([said], space)
    plan = sinkhorn(
        squared_distances(first.points, second.points), first.mass, second.mass, matcher.config.epsilon
    ).plan

    alike = space.vectors[said.nodes] @ space.vectors[: len(kinds)].T >= ALIKE
    missed = [
        share >= MISSED and int(kinds[node]) != Kind.RELATION and not alike[:, node].any()
        for node, share in zip(seen.nodes, seen.confidence, strict=True)
    ]

    def drawn(graph: NodeGraph, kinds: list[int], marks: list[bool]) -> Graph:
        rows = zip(graph.nodes, kinds, graph.confidence, marks, strict=True)
        nodes = [Node(space.names[node], Kind(kind).name.lower(), share, mark) for node, kind, share, mark in rows]
        return Graph(nodes, graph.edges)

    sentence = drawn(said, list(concepts.nodes.values()), [space.names[node] in doubted for node in said.nodes])
    flows = torch.zeros(len(seen.nodes), 0) if matcher.config.pooled else plan[0, :, : len(said.nodes)]
    return Comparison(
        distance=wasserstein(first, second, matcher.config.epsilon).values.item(),
        image=drawn(seen, kinds[seen.nodes].tolist(), missed),
        sentence=sentence,
        plan=flows.tolist(),
        pieces=[
            (piece, _names(piece, doubted, matcher.language)) for piece in pieces.with_spaces(pieces.split(caption))
        ],
    )


def _names(piece: str, nodes: set[str], language: Language) -> bool:
    """Whether a piece of the caption, as it is written, gave one of these nodes."""
    return any(name in nodes for word in language.words(piece) for name in (word, *language.node_names(word)))
