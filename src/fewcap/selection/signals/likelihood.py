"""How unlikely the captioner finds a caption. It keeps out lists of nouns, which the graph distance would favour."""

from torch import Tensor

from fewcap.selection.candidates import Candidates
from fewcap.sources.images import ImageBatch


def mean_nll(images: ImageBatch, candidates: Candidates) -> Tensor:
    return candidates.mean_nll
