"""The n-grams of many captions at once, as arrays, and where candidates share them with their references.

A pair of numbers is packed into one integer, so that sorting and binary search do all the counting and joining.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

ORDERS = 4
SHIFT = 32

Tokens = Sequence[Hashable]  # words, or token ids


class Ngrams(NamedTuple):
    """An entry for each distinct n-gram of each caption."""

    captions: np.ndarray
    grams: np.ndarray  # ORDERS * its number among those of its order + (n - 1)
    counts: np.ndarray
    lengths: np.ndarray  # [captions], in tokens

    @property
    def slots(self) -> np.ndarray:
        """Each entry's place in a flattened table [captions, ORDERS]."""
        return self.captions * ORDERS + self.grams % ORDERS


class Shared(NamedTuple):
    """An entry for each n-gram that a candidate shares with a reference."""

    ours: np.ndarray  # into the candidates' entries
    theirs: np.ndarray  # into the references'
    columns: np.ndarray  # which of the candidate's images the reference is of


class References:
    """The references of some images, indexed."""

    def __init__(self, groups: Sequence[Sequence[Tokens]]) -> None:
        captions = [caption for group in groups for caption in group]
        self._words = dict(zip(dict.fromkeys(chain.from_iterable(captions)), count()))
        self._known: list[np.ndarray] = []  # for each order, sorted: (its first n - 1 tokens' number, its last token)
        self.sizes = np.array([len(group) for group in groups])
        self.owners = np.arange(len(groups)).repeat(self.sizes)

        found = self.count(captions)
        keys = self.owners[found.captions] << SHIFT | found.grams
        order = keys.argsort(kind="stable")
        self.ngrams = Ngrams(found.captions[order], found.grams[order], found.counts[order], found.lengths)
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        self._keys, self._starts = np.append(keys[order[starts]], np.iinfo(np.int64).max), np.append(starts, len(keys))
        self.frequencies = np.bincount(self.ngrams.grams[starts])  # how many images have each n-gram

    def count(self, captions: Sequence[Tokens]) -> Ngrams:
        """Count the captions' n-grams. One that is in no reference gets an unused number."""
        words = defaultdict(count(len(self._words)).__next__, self._words)
        lengths = np.fromiter(map(len, captions), np.int64, len(captions))
        tokens = np.fromiter(map(words.__getitem__, chain.from_iterable(captions)), np.int64, lengths.sum())
        owners, starts = np.arange(len(captions)).repeat(lengths), np.arange(len(tokens))
        room, numbers = lengths.cumsum()[owners] - starts, tokens
        entries = [owners << SHIFT | tokens * ORDERS]
        for order in range(1, ORDERS):
            fits = room[starts] > order
            starts = starts[fits]
            numbers = self._number(numbers[fits] << SHIFT | tokens[starts + order], order)
            entries.append(owners[starts] << SHIFT | numbers * ORDERS + order)
        keys, counts = np.unique(np.concatenate(entries), return_counts=True)
        return Ngrams(keys >> SHIFT, keys & (1 << SHIFT) - 1, counts, lengths)

    def shared(self, ours: Ngrams, images: np.ndarray) -> Shared:
        """The n-grams that each candidate shares with the references of its `images` [candidates, columns]."""
        known = np.flatnonzero(np.append(self.frequencies, 0).take(ours.grams, mode="clip"))  # most long ones are not
        wanted = (images[ours.captions[known]].T << SHIFT | ours.grams[known]).ravel()
        places = self._keys.searchsorted(wanted)
        hits = np.flatnonzero(self._keys[places] == wanted)
        starts = self._starts[places[hits]]
        sizes = self._starts[places[hits] + 1] - starts
        columns, entries = np.divmod(hits.repeat(sizes), max(1, len(known)))
        theirs = (starts - sizes.cumsum() + sizes).repeat(sizes) + np.arange(len(entries))
        return Shared(known[entries], theirs, columns)

    def _number(self, keys: np.ndarray, order: int) -> np.ndarray:
        distinct, inverse = np.unique(keys, return_inverse=True)
        if len(self._known) < order:  # these are the references' own
            self._known.append(np.append(distinct, np.iinfo(np.int64).max))
            return inverse
        known = self._known[order - 1]
        places = known.searchsorted(distinct)
        return np.where(known[places] == distinct, places, len(known) + np.arange(len(distinct)))[inverse]
