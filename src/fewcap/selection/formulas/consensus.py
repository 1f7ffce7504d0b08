"""The CIDEr-D that a caption can expect, estimated phrase by phrase from the captions of similar examples.

Scoring against each example in turn rewards a caption for one example's particulars. Here the examples' n-grams are
pooled first, by a mean of square roots, so a phrase counts for much only if several examples have it. A caption that no
one wrote, but whose every phrase is common, can then score above any that someone did.

Axes: B images, E examples, G n-grams.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fewcap.metrics.cider import SIGMA, CiderD
from fewcap.metrics.ngrams import ORDERS, References, Tokens


class Consensus:
    def __init__(self, captions: Sequence[Sequence[Tokens]]) -> None:
        """From each example's captions."""
        self._references = references = References(captions)
        self._scorer, ngrams = CiderD(references), references.ngrams
        weights, norms = self._scorer.weigh(ngrams)
        owners, shares = references.owners, 1 / references.sizes[references.owners]
        shape = len(references.frequencies) + 1, len(captions)  # the last n-gram is any that no example has
        places = torch.from_numpy(np.stack([ngrams.grams, owners[ngrams.captions]]))
        values = torch.from_numpy(weights / norms * shares[ngrams.captions]).float()
        self._roots = torch.sparse_coo_tensor(places, values, shape, check_invariants=True).coalesce().sqrt()  # [G, E]
        self._lengths = torch.zeros(len(captions), int(ngrams.lengths.max()) + 1)  # each example's share of each
        self._lengths.index_put_(
            (torch.from_numpy(owners), torch.from_numpy(ngrams.lengths)), torch.from_numpy(shares).float(), True
        )

    def scores(self, captions: Sequence[Tokens], images: Tensor, shares: Tensor) -> Tensor:
        """From 0 to 10, for each caption of the numbered `images`, whose examples count by `shares` [B, E]."""
        ours = self._references.count(captions)
        weights, norms = self._scorer.weigh(ours)
        owners, grams = torch.from_numpy(ours.captions), torch.from_numpy(ours.grams).clamp_max(len(self._roots) - 1)
        expected = torch.sparse.mm(self._roots, shares.T)[grams, images[owners]].square()
        once = torch.from_numpy(weights / ours.counts / norms).float()  # saying a thing again earns nothing
        overlaps = torch.zeros(len(captions)).index_add(0, owners, once * expected)
        gaps = torch.from_numpy(ours.lengths)[:, None] - torch.arange(self._lengths.shape[1])
        fits = ((shares @ self._lengths)[images] * (gaps**2 / (-2 * SIGMA**2)).exp()).sum(1)
        return 10 / ORDERS * overlaps * fits
