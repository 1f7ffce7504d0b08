"""How far a caption can be trusted: by the graph distance, its likelihood and the captions of similar images."""

import torch
from torch import Tensor

from fewcap.selection.candidates import Candidates
from fewcap.sources.images import ImageBatch
from fewcap.sources.retrieval import Retrieval

DISTANCE, NLL, SUPPORT = 0.5, 0.25, 0.5  # chosen by how they rank validation images' captions


def confidence(distance: Tensor, mean_nll: Tensor, support: Tensor | float) -> Tensor:
    """From 0 to 1, for captions with these W, mean negative log-likelihoods and `Retrieval.support`."""
    return (-DISTANCE * distance - NLL * mean_nll).exp() * support**SUPPORT


def confidence_of_best(images: ImageBatch, ranked: Candidates, retrieval: Retrieval | None) -> list[float]:
    """For the first of each image's scored candidates."""
    distance, texts = ranked.costs.get("graph", torch.zeros_like(ranked.mean_nll)), ranked.texts[:: ranked.width]
    return confidence(
        distance[:, 0], ranked.mean_nll[:, 0], retrieval.support(images, texts) if retrieval else 1.0
    ).tolist()
