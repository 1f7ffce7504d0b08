"""Converting between text and token ids. Any described caption decodes to exactly what was written.

A token is a piece of text: a word in one letter case, a character of a script without spaces, or a mark. A first
capital and a last full stop are left out where most captions have them, so that "Dogs" and "dogs" are one word.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import regex

from fewcap.languages import pieces

END = 0  # ends a caption, and is the decoder's first input
UNKNOWN = 1  # stands for a rare word in training, and is never generated
FIRST_WORD = 2

AS_IT_IS = ""  # the piece that begins a caption without the usual capital, or ends one without the usual ending
USUAL_CASE = 0.75  # the share of longer words in Title Case or in CAPITALS from which that is the house style
_ENDING = regex.compile(r"\s?\p{Sentence_Terminal}$")

Caption = list[int]  # token ids; ends with END unless the length limit cut it


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]  # the pieces that a captioner can say
    rare: list[str] = field(default_factory=list)  # the described captions' other pieces, whose ids follow those
    capital: bool = False  # whether captions usually begin with one
    ending: str = ""  # what they usually end with

    @classmethod
    def build(cls, captions: Sequence[str], min_count: int, extra: Iterable[str] = (), supplied: str = "") -> Self:
        """Build from the training captions. `extra` words are lower-case, and are spelt as there or in `supplied`."""
        within = Counter(word for caption in captions for word in pieces.words(caption)[1:])
        case = _usual_case(within)
        spellings = {lookup_form(word): word for word in [*pieces.words(supplied), *dict(within.most_common()[::-1])]}
        added = {spellings.get(word) or (case or str)(word) for word in extra if pieces.words(word) == [word]}

        [(ending, endings)] = Counter("".join(_ENDING.findall(text.strip())) for text in captions).most_common(1)
        capital = not case and 2 * sum(text.lstrip()[:1].isupper() for text in captions) > len(captions)
        empty, known = cls([], [], capital, ending if 2 * endings > len(captions) else ""), {*within, *added}
        counts = Counter(piece for caption in captions for piece in empty._cut(caption, known))
        kept = {*frequent(counts, min_count), *added}
        words, rare = (sorted(some, key=lambda word: (word.lower(), word)) for some in (kept, counts.keys() - kept))
        return replace(empty, words=words, rare=rare)

    def __len__(self) -> int:
        """How many tokens a captioner has."""
        return FIRST_WORD + len(self.words)

    @cached_property
    def forms(self) -> list[str]:
        """Each token's `lookup_form`; empty if it is no word."""
        return [""] * FIRST_WORD + [lookup_form(word) for word in self.words]

    @cached_property
    def ids(self) -> dict[str, int]:
        """A token for each `lookup_form`: the lower-case one, if there are several."""
        return {form: token for token, form in enumerate(self.forms) if form}

    def encode(self, text: str) -> Caption:
        """A piece that no described caption has is UNKNOWN."""
        return [*(self._tokens.get(piece, UNKNOWN) for piece in self._cut(text, self._tokens)), END]

    def decode(self, caption: Caption) -> str:
        return self._join([self._pieces[token - FIRST_WORD] for token in caption if token >= FIRST_WORD])

    def target(self, text: str, max_length: int | None = None) -> Caption:
        """The training target for a text: its tokens with rare words as UNKNOWN, cut to `max_length`."""
        size = len(self)
        return [token if token < size else UNKNOWN for token in self.encode(text)[:max_length]]

    @cached_property
    def _pieces(self) -> list[str]:
        return self.words + self.rare

    @cached_property
    def _tokens(self) -> dict[str, int]:
        return {piece: token for token, piece in enumerate(self._pieces, start=FIRST_WORD)}

    def _cut(self, text: str, known: Container[str]) -> list[str]:
        text = text.strip()
        body = text.removesuffix(self.ending)
        found = pieces.split(body) if self._finish(body) == text else [*pieces.split(text), AS_IT_IS]
        if self.capital and found:
            if _capitalise(first := found[0]) != first:
                return [AS_IT_IS, *found]
            if first.lower() in known and _capitalise(first.lower()) == first:
                found[0] = first.lower()
        return found

    def _join(self, found: list[str]) -> str:
        written = [piece for piece in found if piece != AS_IT_IS]
        if self.capital and written and found[0] != AS_IT_IS:
            written[0] = _capitalise(written[0])
        text = pieces.join(written)
        return text.strip() if found[-1:] == [AS_IT_IS] else self._finish(text)

    def _finish(self, text: str) -> str:
        text = text.strip()
        return text if not text or text.endswith(self.ending.strip()) else text + self.ending


def lookup_form(piece: str) -> str:
    """The form in which a language looks a word up: in lower case, with no space."""
    return unicodedata.normalize("NFC", piece.strip().lower()).replace("\u2019", "'")


def frequent(counts: Counter[str], least: int) -> list[str]:
    """The pieces seen at least `least` times. All are kept if the rarer ones are over a fifth of the words."""
    words = [count for piece, count in counts.items() if any(map(str.isalnum, piece))]
    keep_all = sum(count for count in words if count < least) > sum(words) / 5
    return [word for word, count in counts.items() if keep_all or count >= least]


def _capitalise(piece: str) -> str:
    """A word with a capital of its own, such as "iPhone", stays as it is."""
    return piece[0].upper() + piece[1:] if piece.islower() else piece


def _usual_case(words: Counter[str]) -> Callable[[str], str] | None:
    longer = Counter({word: count for word, count in words.items() if len(word) > 3 and word.lower() != word.upper()})
    for case, has_it in ((str.upper, str.isupper), (str.capitalize, lambda word: word[0].isupper())):
        if sum(count for word, count in longer.items() if has_it(word)) > USUAL_CASE * longer.total():
            return case
    return None
