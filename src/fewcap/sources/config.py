"""The settings that size a captioner and its search."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from fewcap.languages.generic import Language
from fewcap.runtime.config import BelowOne, Config, Count, Natural, Weight

Tokens = Literal["verbatim", "treebank"]


@dataclass(frozen=True, kw_only=True)
class CaptionerConfig(Config):
    width: Count = 128
    layers: Count = 1
    heads: Count = 4
    dropout: BelowOne = 0.4
    grid: Annotated[Count, Field(le=7)] = 3  # it sees the pooled vector and grid x grid cells
    regions: Natural = 0  # or else, up to this many of a detector's regions
    phrasing: Weight = 0.4  # the guided captioner's weight on what everyday English lets follow its last words

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError(f"model.width must be a multiple of heads, not {self.width}")

    @property
    def rows(self) -> int:
        """The regions that it sees, counting the whole image."""
        return 1 + (self.regions or self.grid**2)


@dataclass(frozen=True, kw_only=True)
class SearchConfig(Config):
    beams: Count = 8
    max_length: Natural = 0  # tokens, counting the end; 0 follows the user's captions
    length_penalty: Weight = 1.0  # beams are compared by log-probability / length ** length_penalty
    repeat_cost: Weight = 0.5  # taken from the log-probability of a content word that was said already
    new_phrase_cost: Weight = 0.0  # taken from that of a word that makes a run of three which no caption has

    def __post_init__(self) -> None:
        if self.max_length == 1:
            raise ValueError("decoding.max_length must be at least 2, or 0 to follow the captions")


@dataclass(frozen=True, kw_only=True)
class PretrainedConfig(Config):
    rank: Count = 16  # of LoRA, on every linear layer of the decoder
    retrieved: Natural = 2  # captions of similar described images, in the prompt
    grid: Annotated[Natural, Field(le=7)] = 0  # if set, grid x grid of the backbone's cells replace its image tower
    hints: Natural = 0  # the likeliest nodes of the image's graph, named in the prompt


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of a run that a new captioner is built by."""

    captioner: str
    model: CaptionerConfig
    pretrained: PretrainedConfig
    instruction: str
    context: tuple[str, ...]
    search: SearchConfig
    language: Language
    tokens: Tokens
    min_word_count: int
    words: str  # the user's own, which it may say though no caption does
    side_steps: int  # for any part that is fitted before the first round
