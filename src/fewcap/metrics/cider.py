"""CIDEr-D, on words for a score or on token ids for a reward."""

from collections.abc import Sequence

import numpy as np

from fewcap.metrics.ngrams import ORDERS, Ngrams, References, Tokens

SIGMA = 6.0


class CiderD:
    """Scores captions against fixed references, which also give the document frequencies."""

    def __init__(self, references: References | Sequence[Sequence[Tokens]]) -> None:
        self._references = references if isinstance(references, References) else References(references)
        frequencies = np.append(self._references.frequencies, 0)  # the last is for n-grams that no reference has
        self._idf = np.log(len(self._references.sizes)) - np.log(frequencies.clip(1))
        self._weights, self._norms = self.weigh(self._references.ngrams)

    def scores(self, candidates: Sequence[Tokens], images: Sequence[int] | np.ndarray | None = None) -> np.ndarray:
        """Each caption's score, from 0 to 10, against its image or row of images. By default caption n has image n."""
        images = np.arange(len(candidates)) if images is None else np.asarray(images)
        table, references = images.reshape(len(candidates), -1), self._references
        ours = references.count(candidates)
        (weights, norms), shared = self.weigh(ours), references.shared(ours, table)
        captions, wanted = ours.captions[shared.ours], self._weights[shared.theirs]
        overlaps = np.minimum(weights[shared.ours], wanted) * wanted / (norms[shared.ours] * self._norms[shared.theirs])
        theirs = references.ngrams.lengths[references.ngrams.captions[shared.theirs]]
        overlaps *= np.exp((ours.lengths[captions] - theirs) ** 2 / (-2 * SIGMA**2))
        totals = np.bincount(captions * table.shape[1] + shared.columns, overlaps, table.size)
        return 10 * totals.reshape(images.shape) / (ORDERS * references.sizes[images])

    def weigh(self, ngrams: Ngrams) -> tuple[np.ndarray, np.ndarray]:
        """Each entry's TF-IDF weight, and the norm of its caption's weights of that order."""
        weights, slots = ngrams.counts * self._idf.take(ngrams.grams, mode="clip"), ngrams.slots
        return weights, np.sqrt(np.bincount(slots, weights**2)).clip(1e-100)[slots]
