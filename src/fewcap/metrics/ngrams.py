"""N-gram counts, of words or of token ids."""

from collections import Counter
from collections.abc import Hashable, Sequence

ORDERS = 4

Tokens = Sequence[Hashable]
Ngram = tuple[Hashable, ...]


def count_ngrams(tokens: Tokens) -> Counter[Ngram]:
    items = tuple(tokens)
    return Counter(items[i : i + n] for n in range(1, ORDERS + 1) for i in range(len(items) - n + 1))
