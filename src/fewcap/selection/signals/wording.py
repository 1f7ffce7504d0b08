"""What a reader would wince at, whatever the image."""

from dataclasses import dataclass

from torch import Tensor

from fewcap.languages.english import tokens
from fewcap.languages.english.usage import Usage
from fewcap.languages.generic import Language
from fewcap.selection.candidates import Candidates
from fewcap.sources.images import ImageBatch


@dataclass(frozen=True)
class Flaws:
    language: Language

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        return candidates.each(self.language.flaws)


@dataclass(frozen=True)
class UnusualNouns:
    """With 60 described Flickr8k images, it cuts captions such as "wearing a street" from 33% to 9%."""

    usage: Usage

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        return candidates.each(lambda text: self.usage.misfit(tokens.words(text)))
