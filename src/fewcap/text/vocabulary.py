"""The words that a captioner can say, and how the user writes them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from fewcap.text import ptb
from fewcap.text.articles import fix_articles
from fewcap.text.function_words import FUNCTION_WORDS

END = 0  # ends a caption, and is the decoder's first input
UNKNOWN = 1  # stands for a rare word in training, and is never generated
FIRST_WORD = 2

Caption = list[int]  # token ids; ends with END unless the length limit cut it


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]  # each in its usual letter case
    capital: bool = False  # whether captions begin with one
    full_stop: bool = False

    @classmethod
    def build(
        cls, captions: Sequence[str], min_count: int, extra: Iterable[str] = (), supplied: str = ""
    ) -> "Vocabulary":
        """From the captions that training may see, and `extra` words, spelt as there or in `supplied`.

        Rare words stay if they are a fifth of the text.
        """
        counts = Counter(word for caption in captions for word in ptb.words(caption))
        if sum(count for count in counts.values() if count < min_count) > counts.total() / 5:
            min_count = 1
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        for caption in [*captions, f"- {supplied}"]:
            for written in caption.split()[1:]:
                written = written.strip(".,;:!?\"'()").removesuffix("'s")
                spellings[written.lower()][written] += 1
        kept = sorted({*(word for word, count in counts.items() if count >= min_count), *extra})
        return cls(
            [spellings[word].most_common(1)[0][0] if word in spellings else word for word in kept],
            capital=2 * sum(caption.lstrip()[:1].isupper() for caption in captions) > len(captions),
            full_stop=2 * sum(caption.rstrip().endswith(".") for caption in captions) > len(captions),
        )

    def __len__(self) -> int:
        return FIRST_WORD + len(self.words)

    @cached_property
    def ids(self) -> dict[str, int]:
        """Each word's token, by its lower-case form."""
        return {word.lower(): number for number, word in enumerate(self.words, start=FIRST_WORD)}

    @property
    def is_content(self) -> list[bool]:
        """For each token id, whether it is a word and not a function word."""
        return [False] * FIRST_WORD + [word.lower() not in FUNCTION_WORDS for word in self.words]

    def encode(self, text: str, max_length: int | None = None) -> Caption:
        return ([self.ids.get(word, UNKNOWN) for word in ptb.words(text)] + [END])[:max_length]

    def spell(self, caption: Caption) -> list[str]:
        """Its words, in lower case."""
        return [self.words[token - FIRST_WORD].lower() for token in caption if token >= FIRST_WORD]

    def decode(self, caption: Caption) -> str:
        text = ptb.join(fix_articles([self.words[token - FIRST_WORD] for token in caption if token >= FIRST_WORD]))
        if self.capital:
            text = text[:1].upper() + text[1:]
        return text + "." if self.full_stop and text and not text.endswith(".") else text
