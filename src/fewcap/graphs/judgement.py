"""The score of `fewcap match`: how well a caption fits its image, by W and the backbone's similarity together.

W sees which things are named, and the backbone reads the caption as a whole. Together they rank better than either.
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from fewcap.graphs.matcher import GraphMatcher
from fewcap.graphs.nodes import EmbedTexts

SIMILARITY = 2.7  # the similarity's weight, chosen on Flickr8k's validation images


class Judgement(NamedTuple):
    score: float  # higher is better
    distance: float  # W alone


def judgements(
    matcher: GraphMatcher, summaries: Tensor, texts: Sequence[str], distances: Sequence[float], embed: EmbedTexts
) -> list[Judgement]:
    """Score each image with its text. The collection's mean image is subtracted before the similarity is taken."""
    similarity = (matcher.image_parser.evidence.centred(summaries) * F.normalize(embed(texts), dim=1)).sum(1).tolist()
    return [Judgement(1 + SIMILARITY * cosine - w, w) for cosine, w in zip(similarity, distances, strict=True)]
