"""Which nouns a preposition or verb takes: "on the beach" and "wearing a hat", but not "wearing a street".

A few dozen captions cannot teach that. Counts from FACTUAL's phrases do, with the user's own captions added.
"""

import json
import math
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fewcap.languages.english import tokens
from fewcap.languages.english.inflection import singular

USAGE = Path(__file__).parent / "weights/usage.json"
ARTICLES = frozenset(["a", "an", "the", "his", "her", "its", "their"])
NEW_CLAUSE = frozenset(["is", "are", "while", "as", "that", "who", "which"])
JOINERS = frozenset(["and", ","])
NO_NOUNS, PHRASE_ENDS = ARTICLES | JOINERS, NEW_CLAUSE | JOINERS
OWN_WEIGHT = 3  # a use in the user's captions counts as this many of FACTUAL's
DOUBT = 0.5  # added to both counts, so that a rare word is never held to be misused


def governed(words: Sequence[str], governors: Container[str]) -> Iterator[tuple[str, str]]:
    """Each governor (a preposition or verb) with the last word of its phrase, and of each part joined by "and"."""
    governor = None
    for before, word, after in zip(["", *words], words, [*words[1:], "and"], strict=False):
        if word in governors:
            governor = word
        elif word in NEW_CLAUSE or (word in ARTICLES and before not in governors):
            governor = None
        elif governor and word not in NO_NOUNS and (after in governors or after in PHRASE_ENDS):
            yield governor, word


@dataclass(frozen=True)
class Usage:
    uses: dict[str, dict[str, int]]  # for each governor, how often it takes each noun that a captioner can say
    shares: dict[str, float]  # each governor's share of all uses

    @classmethod
    def fit(cls, captions: Sequence[str], others: Iterable[str]) -> "Usage":
        """Add the captions' counts to FACTUAL's. Only nouns in the captions or in `others` are kept."""
        uses = {governor: Counter(nouns) for governor, nouns in json.loads(USAGE.read_bytes()).items()}
        for caption in captions:
            for governor, word in governed(tokens.words(caption), uses):
                uses[governor][singular(word)] += OWN_WEIGHT
        sayable = {singular(word) for word in {*others, *(word for text in captions for word in tokens.words(text))}}
        total = sum(map(Counter.total, uses.values()))
        return cls(
            {governor: {noun: n for noun, n in nouns.items() if noun in sayable} for governor, nouns in uses.items()},
            {governor: nouns.total() / total for governor, nouns in uses.items()},
        )

    def misfit(self, words: Sequence[str]) -> float:
        """How unusual the caption's (governor, noun) pairs are: the summed log of how much rarer than chance."""
        pairs = [(governor, singular(word)) for governor, word in governed(words, self.uses)]
        counts = [(self._totals[noun] * self.shares[first], self.uses[first].get(noun, 0)) for first, noun in pairs]
        return sum(max(0.0, math.log((by_chance + DOUBT) / (found + DOUBT))) for by_chance, found in counts)

    @cached_property
    def _totals(self) -> Counter[str]:
        return sum(map(Counter, self.uses.values()), Counter[str]())
