"""The described images with their captions: all the pairings that anything in training may see."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from fewcap.captioners.images import ImageBatch, Images


@dataclass(frozen=True)
class Pairs:
    images: Images
    references: Sequence[Sequence[str]]  # of each image

    def __len__(self) -> int:
        return len(self.owners)

    @cached_property
    def owners(self) -> list[int]:
        """Each pair's image."""
        return [image for image, group in enumerate(self.references) for _ in group]

    @cached_property
    def texts(self) -> list[str]:
        """Each pair's caption."""
        return [text for group in self.references for text in group]

    def select(self, pairs: Sequence[int]) -> tuple[ImageBatch, list[str]]:
        """Any view of each pair's image, and its caption."""
        return self.images.any_view([self.owners[pair] for pair in pairs]), [self.texts[pair] for pair in pairs]
