"""Corpus BLEU, by the COCO caption scorer's rules."""

import math
from collections.abc import Sequence

from fewcap.metrics.ngrams import ORDERS, Tokens, count_ngrams

TINY, SMALL = 1e-15, 1e-9  # the only smoothing


def bleu(candidates: Sequence[Tokens], references: Sequence[Sequence[Tokens]]) -> list[float]:
    """BLEU-1 to 4, from 0 to 1."""
    matched, proposed = [0] * ORDERS, [0] * ORDERS
    length = wanted_length = 0
    for candidate, group in zip(candidates, references, strict=True):
        allowed = [count_ngrams(reference) for reference in group]
        for ngram, count in count_ngrams(candidate).items():
            proposed[len(ngram) - 1] += count
            matched[len(ngram) - 1] += min(count, max(counts[ngram] for counts in allowed))
        length += len(candidate)
        wanted_length += min((abs(len(reference) - len(candidate)), len(reference)) for reference in group)[1]
    ratio = (length + TINY) / (wanted_length + SMALL)
    brevity = math.exp(1 - 1 / ratio) if ratio < 1 else 1.0
    precisions = [(hits + TINY) / (total + SMALL) for hits, total in zip(matched, proposed, strict=True)]
    return [brevity * math.prod(precisions[:n]) ** (1 / n) for n in range(1, ORDERS + 1)]
