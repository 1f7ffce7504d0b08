"""Two names for one thing in a caption, as in "riding a bike on a bicycle".

The image parser finds both equally likely, so a captioner that names each likely node once says both.
"""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from fewcap.graphs.matcher import GraphMatcher
from fewcap.languages.graph import Kind
from fewcap.selection.candidates import Candidates
from fewcap.sources.images import ImageBatch

ALIKE = 0.75  # the cosine of two nodes' vectors: "cap" and "hat" have 0.78, and "boy" and "man" 0.67


@dataclass(frozen=True)
class Synonyms:
    matcher: GraphMatcher

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        return candidates.each(self.occur_in)

    def occur_in(self, text: str) -> bool:
        nodes = self.matcher.nodes_named(text)
        return any(not self._others[node].isdisjoint(nodes) for node in self._others.keys() & nodes)

    @cached_property
    def _others(self) -> dict[int, set[int]]:
        """For each object that has any: those whose vectors are alike, and which no described caption names with it."""
        evidence, others = self.matcher.image_parser.evidence, dict[int, set[int]]()
        objects = (evidence.kinds == Kind.OBJECT).nonzero()[:, 0]
        vectors = self.matcher.space.vectors[objects]
        for a, b in objects[(vectors @ vectors.T > ALIKE).nonzero()].tolist():
            if a != b and not (evidence.mentions[:, a] & evidence.mentions[:, b]).any():
                others.setdefault(a, set()).add(b)
        return others
