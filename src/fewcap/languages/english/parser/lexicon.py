"""What the sentence parser knows about words, besides its weights."""

import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache

from fewcap.languages.english.inflection import verb_base

UNKNOWN = 1  # word id; 0 is padding
AFFIX_BUCKETS = 4096


@dataclass(frozen=True)
class Lexicon:
    words: list[str]  # those with an embedding of their own
    verbs: list[str]  # base forms
    implied_verbs: list[str]  # can label a relation without being said, as "wear" in "a man in a hat"
    prepositions: list[str]  # what follows a relation's verb; "" for nothing
    object_names: dict[str, str]  # FACTUAL's name for a phrase, where that differs from the phrase
    attribute_names: dict[str, str]

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words, start=UNKNOWN + 1)}

    @cached_property
    def known_verbs(self) -> frozenset[str]:
        return frozenset(self.verbs)

    def encode(self, tokens: list[str]) -> list[tuple[int, ...]]:
        """For each token, its word id and then its affix ids."""
        return [(self.word_ids.get(token, UNKNOWN), *affix_ids(token)) for token in tokens]

    def verb(self, token: str) -> str:
        return token if token in self.known_verbs else verb_base(token, self.known_verbs)


@lru_cache(maxsize=1 << 16)
def affix_ids(token: str) -> tuple[int, ...]:
    """Hashed endings, beginning and shape: all that is known of a word that training never saw."""
    shape = f"{token.isalpha()}{token[0].isdigit()}{'-' in token}{min(len(token), 8)}"
    affixes = [f"{size}>{token[-size:]}" for size in (1, 2, 3, 4)] + [f"<{token[:4]}", shape]
    return tuple(zlib.crc32(affix.encode(errors="replace")) % AFFIX_BUCKETS for affix in affixes)
