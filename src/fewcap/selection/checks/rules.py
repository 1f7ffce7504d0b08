"""House rules that every draft keeps: its length, and a fixed start and end."""

from dataclasses import dataclass

import regex

from fewcap.languages import pieces
from fewcap.runtime.errors import FewcapError

# No space is put after the first of these, or before the second.
OPEN_END = regex.compile(rf"(?:[\s(\[/\-\u3000-\u303f\uff00-\uffef]|{pieces.CHARACTER.pattern})$", regex.V1)
JOINED_START = regex.compile(rf"[\s,.;:!?)\]\u3000-\u303f\uff00-\uffef]|{pieces.CHARACTER.pattern}", regex.V1)
STOPS = ",.;:!?\u3002\uff0c"


@dataclass(frozen=True)
class Rules:
    """The limits count the prefix and the suffix. A limit of 0 is none."""

    max_characters: int = 0
    max_words: int = 0
    prefix: str = ""
    suffix: str = ""

    def __post_init__(self) -> None:
        if not self.allows("dog"):
            raise FewcapError(
                "--max-characters or --max-words leaves no room for a caption, with any prefix and suffix"
            )

    def allows(self, text: str) -> bool:
        """Whether a text without the prefix and suffix is short enough, once it has them."""
        whole = self.with_affixes(text)
        return not (0 < self.max_characters < len(whole) or 0 < self.max_words < len(pieces.words(whole)))

    def with_affixes(self, text: str) -> str:
        if text and self.suffix:
            text = text.rstrip(" .\u3002") if self.suffix[0] in STOPS else text
            text += self.suffix if JOINED_START.match(self.suffix) else f" {self.suffix}"
        if text and self.prefix:
            text = self.prefix + (text if OPEN_END.search(self.prefix) else f" {text}")
        return text

    def without_affixes(self, text: str) -> str:
        """A source that learned from captions with the prefix or suffix writes them itself, and they must come once."""
        if start := _pattern(self.prefix):
            text = regex.sub(rf"^(?:\s*{start}[\s,:]*)+", "", text, flags=regex.I | regex.V1)
        if end := _pattern(self.suffix):
            text = regex.sub(rf"(?:[\s,]*{end}[\s.]*)+$", "", text, flags=regex.I | regex.V1)
        return text

    @property
    def instruction(self) -> str:
        """What a large model is told, so that its answers fit once they have the prefix and suffix."""
        affixes = self.with_affixes("x")
        room = {
            "characters": self.max_characters and self.max_characters - len(affixes) + 1,
            "words": self.max_words and self.max_words - len(pieces.words(affixes)) + 1,
        }
        limits = " and ".join(f"{count} {unit}" for unit, count in room.items() if count)
        return limits and f"Write at most {limits}."


def _pattern(affix: str) -> str:
    """It matches whole words only, however they are spaced."""
    parts = [regex.escape(piece.strip()) for piece in pieces.split(affix.strip(" ,")) if piece.strip()]
    letter = rf"[\w--{pieces.UNSPACED}]"
    edge = rf"(?:(?<!{letter})|(?!{letter}))"
    return edge + r"\s*".join(parts) + edge if parts else ""
