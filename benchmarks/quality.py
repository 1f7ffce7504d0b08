"""Comparing two sets of captions of the same images."""

from collections.abc import Sequence

import numpy as np

from fewcap.data.collection.reading import Item
from fewcap.metrics.cider import CiderD
from fewcap.metrics.tokens import tokenize


def scores_of(captions: Sequence[str], items: Sequence[Item]) -> np.ndarray:
    """Each one's CIDEr-D."""
    return 100 * CiderD([list(map(tokenize, item.captions)) for item in items]).scores(list(map(tokenize, captions)))


def paired_gain(new: np.ndarray, old: np.ndarray) -> tuple[float, float]:
    """And its standard error, both as shares of the old mean."""
    return (new - old).mean() / old.mean(), (new - old).std(ddof=1) / len(old) ** 0.5 / old.mean()
