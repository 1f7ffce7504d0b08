"""`Language`: the rules that work in any language. A subclass overrides those that it can do better."""

import unicodedata
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from fewcap.languages import pieces
from fewcap.languages.graph import SUPPLIED_COUNT, ConceptGraph, GeneralNode, Kind

FORMS = 4  # yes-or-no features of a word
AFFIX_WIDTH = 64
BRACKETS = {"(": ")", "[": "]", "\uff08": "\uff09", "\u300c": "\u300d"}


@dataclass(frozen=True)
class Language:
    name: str
    # For finding names and taking them out:
    counting_words: ClassVar[frozenset[str]] = frozenset()  # that go before a kind of thing, and never before a name
    linking_words: ClassVar[frozenset[str]] = frozenset()  # that lead to a name, and mean nothing without it

    @property
    def everyday_words(self) -> Collection[str]:
        return ()

    def is_everyday(self, word: str) -> bool:
        return word in self.everyday_words

    def is_thing(self, word: str) -> bool:
        """Whether a lower-case word is a common name for something that can be seen."""
        return False

    def may_be_noun(self, word: str) -> bool:
        return self.is_content(word)

    def words(self, text: str) -> list[str]:
        """In lower case, with no punctuation. In a script without spaces, each character is one."""
        return pieces.words(unicodedata.normalize("NFC", text.lower()))

    def is_content(self, word: str) -> bool:
        """Whether a lower-case word is a content word, which a caption is penalised for repeating."""
        return any(map(str.isalnum, word))

    def graphs(self, texts: Sequence[str]) -> list[ConceptGraph]:
        """Each word is a node, and there are no edges. Common words weigh little in the graph distance."""
        return [ConceptGraph(dict.fromkeys(self.words(text), Kind.OBJECT)) for text in texts]

    def node_names(self, word: str) -> list[str]:
        """The nodes that a lower-case word may give, likeliest first."""
        return [word]

    def general_nodes(self, shipped: bool, supplied: str = "") -> dict[str, GeneralNode]:
        """By name: the words of `supplied` and, if `shipped`, any everyday vocabulary that the language has."""
        return {word: GeneralNode(Kind.OBJECT, {word: SUPPLIED_COUNT}, True) for word in self.words(supplied)}

    def word_features(self, words: Sequence[str]) -> tuple[Tensor, Tensor]:
        """For words as they are written: vectors that are alike where their grammar is, and flags [words, FORMS]."""
        vectors = [sum(hashed_vector(affix, AFFIX_WIDTH) for affix in _affixes(word.lower())) for word in words]
        forms = [[word[:1].isupper(), word[:1].isdigit(), len(word) < 4, self.is_content(word)] for word in words]
        return torch.stack(vectors), torch.tensor(forms)  # type: ignore[arg-type]

    def mend(self, text: str) -> str:
        """Correct any slips in generated text that a rule can fix."""
        return text

    def dangles(self, text: str) -> bool:
        """Whether the text clearly ends in mid-phrase."""
        return not self.words(text) or text.rstrip(" .\u3002").endswith((",", "\uff0c", "\u3001"))

    def flaws(self, text: str) -> int:
        """The number of faults of wording that can be found without looking at the image."""
        unpaired = text.count('"') % 2 or any(
            text.count(opening) != text.count(closing) for opening, closing in BRACKETS.items()
        )
        return self.dangles(text) + bool(unpaired)


def hashed_vector(text: str, width: int) -> Tensor:
    """A random vector that is always the same for the same text."""
    return torch.randn(width, generator=torch.Generator().manual_seed(zlib.crc32(text.encode(errors="replace"))))


def _affixes(word: str) -> list[str]:
    return [word, f"{word[:3]}<", *(f">{word[-size:]}" for size in (1, 2, 3))]
