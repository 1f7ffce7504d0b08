"""The image parser: a scene graph from an image's embedding, fitted to one collection.

Zero-shot scores alone name an image's contents poorly. A small network therefore weighs several kinds of
evidence for each (image, node) pair, and predicts the share of the image's captions that would hold the node.
It is fitted on the described images, each left out of its own evidence.

Axes: B images, E described examples, N nodes, F kinds of evidence. An image is given as its summary [2, D].
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.graphs.evidence import Evidence, zero_shot_probes
from fewcap.graphs.neighbourhood import CHAINS, Neighbourhood
from fewcap.graphs.nodes import NodeGraph, NodeSpace
from fewcap.languages.graph import ConceptGraph, GeneralNode, Kind
from fewcap.runtime.fitting import descend

HIDDEN = 16
FIT_BATCH = 4096
BATCH = 32
SHRINKAGE = {"basic": 0.004, "full": 0.001, "smooth": 0.001}  # of the covariance that whitens the nodes
EASY_SHARE = 0.05  # easy negatives are sampled at this rate and weighted up, except by the basic parser
EDGE_PRIOR = 0.1  # of the examples' weight is spread over them all when edges are read


class Reading(NamedTuple):
    """The image parser's output for a batch of images."""

    probabilities: Tensor  # [B, N]: for each node, the share of the image's captions that should hold it
    similarity: Tensor  # [B, E], 0 or more: each described example's weight for the image
    place: Tensor  # [B, PLACE]

    def select(self, rows: Tensor | Sequence[int]) -> "Reading":
        return Reading(*(tensor[rows] for tensor in self))

    @staticmethod
    def join(readings: Sequence["Reading"]) -> "Reading":
        return Reading(*map(torch.cat, zip(*readings, strict=True)))


@dataclass(frozen=True)
class ImageParser:
    evidence: Evidence
    edges: Tensor  # [edges, 2], each edge of a described caption's graph
    hidden: Tensor  # [F + 1, HIDDEN]; the last row is the bias
    output: Tensor  # [HIDDEN + 1]
    edge_uses: Tensor  # [uses, 2]: an example and an edge, once for each caption that has the edge

    @classmethod
    def fit(
        cls,
        space: NodeSpace,
        described: Tensor,
        graphs: Sequence[Sequence[ConceptGraph]],
        collection: Tensor,
        general: Mapping[str, GeneralNode],
        form: str,
        steps: int,
    ) -> "ImageParser":
        """Fit on the examples' summaries and caption graphs, and on a sample of the collection's summaries."""
        captions = [(row, space.locate(graph)) for row, group in enumerate(graphs) for graph in group]
        mentions = torch.zeros(len(captions), len(space.names), dtype=torch.bool)
        for row, (_, graph) in enumerate(captions):
            mentions[row, graph.nodes] = True
        uses = Counter(node for group in graphs for graph in group for node in graph.nodes.items())
        uses.update((name, node.kind) for name, node in general.items())
        pooled = F.normalize(collection[:, 0], dim=1)
        evidence = Evidence(
            node_embeddings=space.embeddings,
            kinds=torch.tensor([max(Kind, key=lambda kind: uses[name, kind]) for name in space.names]),
            examples=F.normalize(described[:, 0], dim=1),
            mentions=mentions,
            owners=torch.tensor([owner for owner, _ in captions]),
            centre=pooled.mean(0),
            probes=zero_shot_probes(space.embeddings, pooled, SHRINKAGE[form]),
        )
        counts = torch.tensor([general[name].count if name in general else 0 for name in space.names])
        if chains := CHAINS.get(form):
            neighbourhood = Neighbourhood.fit(collection, chains)
            skews = (((pooled - evidence.centre) @ evidence.probes[1:].mT) ** 3).mean(1)
            evidence = replace(
                evidence,
                traits=torch.stack([counts.log1p() / 2 - 1, *skews.clamp(-4, 4)], dim=1),
                positions=torch.stack(neighbourhood.locate(described)[:2]),
                neighbourhood=neighbourhood,
                chains=chains,
            )
        links = [(owner, (graph.nodes[a], graph.nodes[b])) for owner, graph in captions for a, b in graph.edges]
        edges = {edge: number for number, edge in enumerate(sorted({edge for _, edge in links}))}
        return cls(
            evidence,
            _pairs(list(edges)),
            *_fit_network(evidence, described, counts > 0, form != "basic", steps),
            _pairs([(owner, edges[edge]) for owner, edge in links]),
        )

    @torch.no_grad()
    def read(self, summaries: Tensor, own: Tensor | None = None) -> Reading:
        """Parse images. `own` gives each one's index among the examples, to hide its own captions, or -1."""
        readings = []
        for rows in torch.arange(len(summaries)).split(BATCH):
            evidence, similarity, place = self.evidence.gather(summaries[rows], None if own is None else own[rows])
            readings.append(Reading(self.logits(evidence).sigmoid() + 1e-9, similarity.clamp_min(0), place))
        return Reading.join(readings)

    def logits(self, evidence: Tensor) -> Tensor:
        return _network(evidence, self.hidden, self.output)

    def lift(self, reading: Reading) -> Tensor:
        """[B, N]: the log of how much likelier each node is in this image than in the described ones."""
        return (reading.probabilities / self.evidence.shares.mean(0).clamp_min(1e-4)).log()

    def graphs(self, reading: Reading, size: int) -> list[NodeGraph]:
        """A graph of each image's `size` likeliest nodes. Edge strengths come from similar examples' captions."""
        best = reading.probabilities.topk(min(size, reading.probabilities.shape[1]))
        numbers = self._edge_numbers[best.indices[:, :, None], best.indices[:, None]]
        weights = F.normalize(reading.similarity, p=1, dim=1) + EDGE_PRIOR / reading.similarity.shape[1]
        strengths = torch.sparse.mm(self._edge_counts, weights.T).T
        graphs = [NodeGraph(*nodes, [], []) for nodes in zip(best.indices.tolist(), best.values.tolist(), strict=True)]
        places = (numbers >= 0).nonzero()
        found = strengths[places[:, 0], numbers[numbers >= 0]].tolist()
        for (row, source, target), strength in zip(places.tolist(), found, strict=True):
            graphs[row].edges.append((source, target))
            graphs[row].strengths.append(strength)
        return graphs

    @cached_property
    def _edge_numbers(self) -> Tensor:
        """[N, N], -1 where no described caption has the edge."""
        numbers = torch.full((len(self.evidence.kinds),) * 2, -1)
        numbers[tuple(self.edges.T)] = torch.arange(len(self.edges))
        return numbers

    @cached_property
    def _edge_counts(self) -> Tensor:
        """[edges, E], sparse."""
        uses, shape = self.edge_uses, (len(self.edges), len(self.evidence.examples))
        return torch.sparse_coo_tensor(uses.T.flip(0), torch.ones(len(uses)), shape, check_invariants=True).coalesce()


def _pairs(pairs: list[tuple[int, int]]) -> Tensor:
    return torch.tensor(pairs, dtype=torch.long).reshape(-1, 2)


def _network(evidence: Tensor, hidden: Tensor, output: Tensor) -> Tensor:
    return F.gelu(evidence @ hidden[:-1] + hidden[-1]) @ output[:-1] + output[-1]


def _fit_network(
    source: Evidence, described: Tensor, is_general: Tensor, thin: bool, steps: int
) -> tuple[Tensor, Tensor]:
    evidence, shares, weights = [], [], []
    counts = source.shares * source.owners.bincount()[:, None]
    # Skip the nodes that exist only because of the example's own captions, since those would give the answer away.
    fair = is_general | (counts.sum(0) - counts >= 1.5) | ~is_general.any()
    for own in torch.arange(len(described)).split(BATCH):
        found, wanted = source.gather(described[own], own).evidence[fair[own]], source.shares[own][fair[own]]
        easy = (wanted == 0) & (found[:, 3] < 2) & (found[:, 7] < 0.1) & thin  # a low whitened score, and rare nearby
        kept = ~easy | (torch.rand(len(easy)) < EASY_SHARE) if thin else ~easy
        evidence.append(found[kept])
        shares.append(wanted[kept])
        weights.append(torch.where(easy[kept], 1 / EASY_SHARE, 1.0))
    inputs, targets, weight = torch.cat(evidence), torch.cat(shares), torch.cat(weights)
    hidden, output = 0.2 * torch.randn(inputs.shape[1] + 1, HIDDEN), 0.2 * torch.randn(HIDDEN + 1)
    output[-1] = source.shares.mean().logit(1e-4)

    def loss() -> Tensor:
        rows = torch.randint(len(targets), (FIT_BATCH,))
        return F.binary_cross_entropy_with_logits(_network(inputs[rows], hidden, output), targets[rows], weight[rows])

    descend([hidden, output], loss, steps, 0.03)
    return hidden, output
