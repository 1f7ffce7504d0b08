"""The described images with their captions: all the pairings that anything in training may see."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from fewcap.runtime.fitting import some_of
from fewcap.sources.images import ImageBatch, Images

MOST_CAPTIONS = 5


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

    def of_images(self, images: Sequence[int]) -> tuple[ImageBatch, list[str]]:
        """Any one view of each image, repeated for each of its captions, or for `MOST_CAPTIONS` drawn from them."""
        views, groups = self.images.any_view(images).views, [self.references[image] for image in images]
        chosen = [
            (image, view, group[n])
            for image, view, group in zip(images, views, groups, strict=True)
            for n in some_of(len(group), MOST_CAPTIONS)
        ]
        return self.images.batch([one[0] for one in chosen], [one[1] for one in chosen]), [one[2] for one in chosen]

    def select(self, pairs: Sequence[int]) -> tuple[ImageBatch, list[str]]:
        """Any view of each pair's image, and its caption."""
        return self.images.any_view([self.owners[pair] for pair in pairs]), [self.texts[pair] for pair in pairs]
