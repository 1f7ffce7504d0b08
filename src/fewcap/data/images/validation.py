"""A quick check of every image, which finds the broken and the blank ones before any model loads."""

import os
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from fewcap.data.checks.problems import Kind, Problem
from fewcap.data.images.copies import SIDE
from fewcap.data.images.decoding import BadImage, open_image, thumbnail
from fewcap.runtime.progress import log, progress, some

MAX_THREADS = 4  # each may hold a whole image
FLAT_LEVELS = 8  # an image counts as blank if no colour varies by this many levels


def look_at(images: Mapping[str, Path], bands: str = "") -> tuple[dict[str, np.ndarray], list[Problem]]:
    """A thumbnail of each sound image, and a problem for each one that is broken or flat."""

    def attempt(name: str) -> tuple[np.ndarray | None, Problem | None, bool]:
        try:
            small = thumbnail(images[name], SIDE, bands)
            flat = _is_flat(small) and _is_flat(open_image(images[name], bands=bands))  # fine detail averages out
        except BadImage as error:
            return None, Problem(Kind.BAD_IMAGE, name, error.reason), False
        problem = Problem(Kind.FLAT, name, "it is one flat colour, or nearly") if flat else None
        return np.asarray(small), problem, "bands" in small.info

    thumbnails, problems, banded = {}, [], []
    threads = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS))
    with warnings.catch_warnings(action="ignore"), threads, progress("Checking images", len(images)) as advance:
        for name, (small, problem, has_more) in zip(images, threads.map(attempt, images), strict=True):
            if small is not None:
                thumbnails[name] = small
            problems += [problem] if problem else []
            banded += [name] * has_more
            advance(1)
    if banded:
        log.info("Only the first bands of %s are shown; --bands chooses others", some(banded))
    return thumbnails, problems


def _is_flat(image: Image.Image) -> bool:
    return bool(np.ptp(np.array(image.getextrema()), axis=1).max() < FLAT_LEVELS)
