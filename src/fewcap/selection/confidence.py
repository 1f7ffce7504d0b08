"""How far a caption can be trusted: by the graph distance, its likelihood and the captions of similar images."""

from torch import Tensor

DISTANCE, NLL, SUPPORT = 0.5, 0.25, 0.5  # chosen by how they rank validation images' captions


def confidence(distance: Tensor, mean_nll: Tensor, support: Tensor | float) -> Tensor:
    """From 0 to 1, for captions with these W, mean negative log-likelihoods and `Retrieval.support`."""
    return (-DISTANCE * distance - NLL * mean_nll).exp() * support**SUPPORT
