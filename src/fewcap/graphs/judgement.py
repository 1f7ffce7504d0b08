"""A caption's fit to its image, by the graph distance and the backbone's similarity together.

W sees which things are named, and the backbone reads the caption whole. On Flickr8k's validation images, the two rank
captions by their CIDEr-D with Kendall's τ of 40 and 38, and together with 43.
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from fewcap.graphs.matcher import GraphMatcher
from fewcap.graphs.nodes import EmbedTexts

SIMILARITY = 2.7  # its weight, chosen there


class Judgement(NamedTuple):
    score: float  # higher is better
    distance: float  # W alone


def judgements(
    matcher: GraphMatcher, summaries: Tensor, texts: Sequence[str], distances: Sequence[float], embed: EmbedTexts
) -> list[Judgement]:
    """For each image and its text. The similarity is to how the image differs from the collection's mean."""
    similarity = (matcher.image_parser.evidence.centred(summaries) * F.normalize(embed(texts), dim=1)).sum(1).tolist()
    return [Judgement(1 + SIMILARITY * cosine - w, w) for cosine, w in zip(similarity, distances, strict=True)]
