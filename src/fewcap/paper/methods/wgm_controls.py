"""A control for the graph distance: the backbone's own similarity between an image and a caption."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional as F

from fewcap.graphs.nodes import EmbedTexts
from fewcap.selection.candidates import Candidates
from fewcap.sources.images import ImageBatch

SCALE = 10.0  # brings the spread of its similarities among candidates near W's


@dataclass(frozen=True)
class BackboneDistance:
    embed: EmbedTexts

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        texts = F.normalize(self.embed(candidates.texts), dim=1).unflatten(0, (len(images), -1))
        return SCALE * (1 - texts @ F.normalize(images.summaries()[:, :1], dim=2).mT)[:, :, 0]
