"""Opening and resizing an image for the pretrained model."""

import numpy as np
from PIL import Image

from fewcap.data.images.decoding import open_image
from fewcap.vision.cache import Original
from fewcap.vision.views import strong_view, weak_view

SIDE = 512  # of the square that `square` gives
LONGEST, SHORTEST = 768, 32  # sides, in pixels; Qwen's processor refuses an image that is too thin

View = tuple[Original, int]  # an image and the number of its augmentation; 0 is the image itself


def square(view: View) -> Image.Image:
    """Stretched to a square, so that every image gives the same number of tokens."""
    return _augmented(view, open_image(view[0].source, 2 * SIDE, view[0].bands), (SIDE, SIDE))


def fitted(view: View, longest: int = LONGEST) -> Image.Image:
    """At its own shape, but shrunk if it is large, since most models spend more tokens on more pixels."""
    image = open_image(view[0].source, 2 * longest, view[0].bands)
    width, height = (max(SHORTEST, round(side * min(1, longest / max(image.size)))) for side in image.size)
    return _augmented(view, image, (width, height))


def _augmented(view: View, image: Image.Image, size: tuple[int, int]) -> Image.Image:
    original, number = view
    pixels = np.asarray(image.resize(size, Image.Resampling.LANCZOS))
    return Image.fromarray((strong_view if original.strong else weak_view)(pixels, number))
