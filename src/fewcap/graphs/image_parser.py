"""The image parser: a scene graph from an image's embedding, fitted to one collection.

Zero-shot scores alone name an image's contents poorly. A small network therefore weighs several kinds of
evidence for each (image, node) pair, and predicts the share of the image's captions that would hold the node.
It is fitted on the described images, each left out of its own evidence.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.graphs.concepts import ConceptGraph, Kind
from fewcap.graphs.nodes import NodeGraph, NodeSpace

HIDDEN = 16
FIT_STEPS, FIT_BATCH = 500, 4096
MAX_EXAMPLES = 1500  # described images kept as evidence
BATCH = 256
SHARPNESS = (2.0, 4.0)  # of the softmax over standardised similarities to captions and to images
RIDGE = 0.7
SHRINKAGE = 0.004  # of the covariance that whitens the nodes
MAX_SCORE = 15.0  # standard deviations; bounds an image that is unlike the whole collection
FLOOR = 0.003  # added to a frequency before its logarithm


@dataclass(frozen=True)
class ImageParser:
    """Axes: E described examples, C their captions, N nodes, D backbone width, F kinds of evidence."""

    node_embeddings: Tensor  # [N, D]
    kinds: Tensor  # [N]
    edges: Tensor  # [edges, 2], each edge of a described caption's graph
    examples: Tensor  # [E, D], of unit length
    mentions: Tensor  # [C, N], True where the caption holds the node
    owners: Tensor  # [C], each caption's example
    centre: Tensor  # [D], the collection's mean image
    probes: Tensor  # [probes, N, D]: each gives a zero-shot score of unit spread across the collection
    hidden: Tensor  # [F + 1, HIDDEN]; the last row is the bias
    output: Tensor  # [HIDDEN + 1]

    @classmethod
    def fit(
        cls, space: NodeSpace, described: Tensor, graphs: Sequence[Sequence[ConceptGraph]], collection: Tensor
    ) -> "ImageParser":
        """From the described images' embeddings and caption graphs, and some of the collection's embeddings."""
        kept = torch.randperm(len(graphs))[:MAX_EXAMPLES].sort().values
        captions = [(row, space.locate(g)) for row, image in enumerate(kept.tolist()) for g in graphs[image]]
        mentions = torch.zeros(len(captions), len(space.names), dtype=torch.bool)
        for row, (_, graph) in enumerate(captions):
            mentions[row, graph.nodes] = True
        uses = Counter(node for group in graphs for graph in group for node in graph.nodes.items())
        edges = sorted({(graph.nodes[a], graph.nodes[b]) for _, graph in captions for a, b in graph.edges})
        collection = F.normalize(collection, dim=1)
        unfitted = cls(
            node_embeddings=space.embeddings,
            kinds=torch.tensor([max(Kind, key=lambda kind: uses[name, kind]) for name in space.names]),
            edges=torch.tensor(edges, dtype=torch.long).reshape(-1, 2),
            examples=F.normalize(described[kept], dim=1),
            mentions=mentions,
            owners=torch.tensor([owner for owner, _ in captions]),
            centre=collection.mean(0),
            probes=_probes(space.embeddings, collection),
            hidden=torch.empty(0),
            output=torch.empty(0),
        )
        rows = torch.arange(len(kept)).split(BATCH)
        evidence = torch.cat([unfitted._evidence(unfitted.examples[own], own) for own in rows])
        hidden, output = _fit_network(evidence.flatten(0, 1), unfitted._shares.flatten())
        return replace(unfitted, hidden=hidden, output=output)

    def probabilities(self, images: Tensor) -> Tensor:
        """[B, N]: for each node, the share of the image's captions that should hold it."""
        return _network(self._evidence(F.normalize(images, dim=1)), self.hidden, self.output).sigmoid() + 1e-9

    def lift(self, images: Tensor) -> Tensor:
        """[B, N]: the log of how much likelier each node is in this image than in the described ones."""
        return (self.probabilities(images) / self._shares.mean(0).clamp_min(1e-4)).log()

    def parse(self, images: Tensor, size: int) -> list[NodeGraph]:
        """The `size` likeliest nodes of each image, joined as the described captions join them."""
        graphs = []
        for batch in images.split(BATCH):
            best = self.probabilities(batch).topk(min(size, len(self.kinds)))
            for nodes, confidence in zip(best.indices.tolist(), best.values.tolist(), strict=True):
                places = list(enumerate(nodes))
                edges = [(i, j) for i, a in places for j, b in places if (a, b) in self._edge_set]
                graphs.append(NodeGraph(nodes, confidence, edges))
        return graphs

    def _evidence(self, images: Tensor, own: Tensor | None = None) -> Tensor:
        """[B, N, F] for unit-length embeddings. `own` numbers the example that each is, and must not see."""
        is_own = torch.arange(len(self.examples)) == (torch.full((len(images),), -1) if own is None else own)[:, None]
        centred = images - self.centre
        direction = F.normalize(centred, dim=1)
        prior = F.normalize((~is_own).float(), p=1, dim=1) @ self._shares
        frequencies = [prior]
        for similarity, hidden, held in (
            (direction @ self._directions.T, is_own, self._shares),
            (centred @ self._caption_vectors.T, is_own[:, self.owners], self.mentions.float()),
        ):
            visible = similarity.masked_fill(hidden, torch.nan)
            spread = (visible - visible.nanmean(1, keepdim=True)).square().nanmean(1, keepdim=True).sqrt() + 1e-6
            for sharpness in SHARPNESS:
                weights = (sharpness * similarity / spread).masked_fill(hidden, -torch.inf).softmax(1)
                frequencies.append(weights.nan_to_num() @ held)

        coefficients, leverage = self._ridge
        if own is None:
            regressed = (direction @ self._directions.T + 1) @ coefficients
        else:  # ridge regression's exact leave-one-out prediction
            regressed = self._shares[own] - coefficients[own] / leverage[own, None]
        scores = (centred @ self.probes.mT).clamp(-MAX_SCORE, MAX_SCORE)
        columns = [
            20 * images @ self.node_embeddings.T,
            *scores,
            (scores[1] - scores[1].amax(1, keepdim=True)) / 2,
            5 * regressed,
            *((frequency + FLOOR).log() / 2 + 2 for frequency in frequencies),
        ]
        kinds = F.one_hot(self.kinds, len(Kind)).expand(len(images), -1, -1)
        return torch.cat([torch.stack(columns, dim=2), kinds], dim=2)

    @cached_property
    def _shares(self) -> Tensor:
        """[E, N]: the share of each example's captions that hold each node."""
        counts = torch.zeros(len(self.examples), len(self.kinds)).index_add(0, self.owners, self.mentions.float())
        return counts / self.owners.bincount()[:, None]

    @cached_property
    def _directions(self) -> Tensor:
        return F.normalize(self.examples - self.centre, dim=1)

    @cached_property
    def _caption_vectors(self) -> Tensor:
        """[C, D]: the sum of a caption's nodes stands in for its embedding, which would cost a text pass."""
        return F.normalize(self.mentions.float() @ (self.node_embeddings - self.node_embeddings.mean(0)), dim=1)

    @cached_property
    def _ridge(self) -> tuple[Tensor, Tensor]:
        kernel = self._directions @ self._directions.T + 1
        inverse = torch.linalg.inv(kernel + RIDGE * torch.eye(len(kernel)))
        return inverse @ self._shares, inverse.diagonal()

    @cached_property
    def _edge_set(self) -> set[tuple[int, int]]:
        return {(source, target) for source, target in self.edges.tolist()}


def _probes(nodes: Tensor, collection: Tensor) -> Tensor:
    """The nodes' embeddings as they are, centred, and whitened, which sets a word apart from its like."""
    centred = nodes - nodes.mean(0)
    covariance = centred.T @ centred / len(nodes)
    whitened = torch.linalg.solve(covariance + SHRINKAGE * torch.eye(len(covariance)), centred.T).T
    probes = (nodes, centred, whitened)
    return torch.stack([p / (p @ collection.T).std(1, keepdim=True, correction=0).clamp_min(1e-6) for p in probes])


def _network(evidence: Tensor, hidden: Tensor, output: Tensor) -> Tensor:
    return F.gelu(evidence @ hidden[:-1] + hidden[-1]) @ output[:-1] + output[-1]


@torch.enable_grad()
def _fit_network(evidence: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    hidden, output = 0.2 * torch.randn(evidence.shape[1] + 1, HIDDEN), 0.2 * torch.randn(HIDDEN + 1)
    output[-1] = shares.mean().logit(1e-4)
    optimizer = torch.optim.AdamW([hidden.requires_grad_(), output.requires_grad_()], weight_decay=0.02)
    for step in range(FIT_STEPS):
        optimizer.param_groups[0]["lr"] = 0.03 * (1 - step / FIT_STEPS)
        rows = torch.randint(len(shares), (FIT_BATCH,))
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(_network(evidence[rows], hidden, output), shares[rows]).backward()
        optimizer.step()
    return hidden.detach(), output.detach()
