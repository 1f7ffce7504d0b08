"""W, the distance between a caption's graph and its image's: the paper's L_inter."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from fewcap.graphs.distance import Distances
from fewcap.graphs.matcher import GraphMatcher
from fewcap.selection.candidates import Candidates
from fewcap.sources.images import ImageBatch

Watch = Callable[[Distances], None]  # is shown each batch of transport problems, for a run's diagnostics


@dataclass(frozen=True)
class GraphDistance:
    matcher: GraphMatcher
    watch: Watch = lambda _: None

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        self.watch(distances := self.matcher.judge(images.reading, candidates.texts))
        return distances.values.view(len(images), -1)
