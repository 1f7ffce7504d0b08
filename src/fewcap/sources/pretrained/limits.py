"""Limits on a new caption's length and repetition, learned from the user's captions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Ids = Sequence[int]


@dataclass(frozen=True)
class Limits:
    length: int  # in tokens, counting the end token
    loop: int  # no run of this many tokens may appear twice
    lines: int = 1

    @classmethod
    def of(cls, texts: Sequence[str], encode: Callable[[str], Ids]) -> "Limits":
        captions = list(map(encode, texts))
        repeats = sorted(map(_longest_repeat, captions))
        length, loop = math.ceil(1.25 * max(map(len, captions))) + 2, max(3, repeats[int(0.95 * len(repeats))] + 1)
        return cls(length, loop, max(len(text.splitlines()) for text in texts))

    def looping(self, tokens: Ids) -> set[int]:
        """The next tokens that would repeat too long a run of these."""
        size = self.loop - 1
        return {tokens[n + size] for n in range(len(tokens) - size) if tokens[n : n + size] == tokens[-size:]}


def _longest_repeat(tokens: Ids) -> int:
    size = 1
    while len(runs := [tuple(tokens[n : n + size]) for n in range(len(tokens) - size + 1)]) > len(set(runs)):
        size += 1
    return size - 1
