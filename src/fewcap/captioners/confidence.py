"""How far a caption can be trusted, from the graph distance and the captioner's own probability."""

from torch import Tensor

DISTANCE, SURPRISE = 0.5, 0.25  # their ratio ranked Flickr8k's validation captions best


def confidence(distance: Tensor, surprise: Tensor) -> Tensor:
    """From 0 to 1, for captions with these W and these mean negative log-probabilities."""
    return (-DISTANCE * distance - SURPRISE * surprise).exp()
