"""Weak views of an image: flips and shifts of its pixels."""

import random
import zlib

import numpy as np

MAX_SHIFT = 0.125  # of the side


def weak_view(pixels: np.ndarray, view: int) -> np.ndarray:
    """View number `view` of uint8 pixels [H, W, 3].

    View 0 is the image. Every other view is shifted, with the edge reflected into the gap, and odd views
    are mirrored too. The shift depends only on the pixels and the number, so a view can be cached.
    """
    if view == 0:
        return pixels
    draw = random.Random(zlib.crc32(pixels.tobytes()) * 1000 + view)
    height, width = pixels.shape[:2]
    reach = max(1, round(MAX_SHIFT * min(height, width)))
    down, right = (draw.choice((-1, 1)) * draw.randint(max(1, reach // 4), reach) for _ in range(2))
    padded = np.pad(pixels, ((reach, reach), (reach, reach), (0, 0)), mode="reflect")
    shifted = padded[reach - down :, reach - right :][:height, :width]
    return shifted[:, ::-1] if view % 2 else shifted
