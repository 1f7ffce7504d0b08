"""ROUGE-L, by the COCO caption scorer's rules."""

from collections.abc import Hashable, Sequence

from fewcap.metrics.ngrams import Tokens

BETA = 1.2


def rouge_l(candidate: Tokens, references: Sequence[Tokens]) -> float:
    """The F-score of the best precision and the best recall over the references, from 0 to 1."""
    candidate = candidate or [""]  # that scorer splits an empty caption into one empty token
    references = [reference or [""] for reference in references]
    common = [_longest_common_subsequence(candidate, reference) for reference in references]
    precision = max(common) / len(candidate)
    recall = max(length / len(reference) for length, reference in zip(common, references, strict=True))
    return (1 + BETA**2) * precision * recall / (recall + BETA**2 * precision) if precision else 0.0


def _longest_common_subsequence(first: Tokens, second: Tokens) -> int:
    """Its length. A row of the usual table is kept as the bits of one integer; a 0 bit is a step up."""
    positions: dict[Hashable, int] = {}
    for position, token in enumerate(first):
        positions[token] = positions.get(token, 0) | 1 << position
    row = full = (1 << len(first)) - 1
    for token in second:
        matches = row & positions.get(token, 0)
        row = ((row + matches) | (row - matches)) & full
    return len(first) - row.bit_count()
