"""The vocabulary of the captioning literature: English words with no punctuation, each in one letter case."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from typing import Self

from fewcap.languages.english import tokens
from fewcap.sources.words.vocabulary import FIRST_WORD, Vocabulary, frequent


class TreebankVocabulary(Vocabulary):
    """Decoding restores each word's usual case, and any usual first capital and full stop, but no other mark."""

    @classmethod
    def build(cls, captions: Sequence[str], min_count: int, extra: Iterable[str] = (), supplied: str = "") -> Self:
        counts = Counter(word for caption in captions for word in tokens.words(caption))
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        for caption in [*captions, f"- {supplied}"]:
            for written in caption.split()[1:]:
                written = written.strip(".,;:!?\"'()").removesuffix("'s")
                spellings[written.lower()][written] += 1
        kept = sorted({*frequent(counts, min_count), *extra})
        return cls(
            [spellings[word].most_common(1)[0][0] if word in spellings else word for word in kept],
            capital=2 * sum(caption.lstrip()[:1].isupper() for caption in captions) > len(captions),
            ending="." * (2 * sum(caption.rstrip().endswith(".") for caption in captions) > len(captions)),
        )

    @cached_property
    def _tokens(self) -> dict[str, int]:
        return {word.lower(): token for token, word in enumerate(self.words, start=FIRST_WORD)}

    def _cut(self, text: str, known: Container[str]) -> list[str]:
        return tokens.words(text)

    def _join(self, found: list[str]) -> str:
        text = tokens.join(found)
        return self._finish(text[:1].upper() + text[1:] if self.capital else text)
