"""How far a caption can be trusted: by the graph distance, its own probability and the captions of like images."""

from torch import Tensor

DISTANCE, SURPRISE, SUPPORT = 0.5, 0.25, 0.5  # chosen by how they rank validation images' captions


def confidence(distance: Tensor, surprise: Tensor, support: Tensor | float) -> Tensor:
    """From 0 to 1, for captions with these W, mean negative log-probabilities and `Precedents.support`."""
    return (-DISTANCE * distance - SURPRISE * surprise).exp() * support**SUPPORT
