"""The base of the methods that train a student on pseudo-labels."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from fewcap.methods.base import Method
from fewcap.runtime import processes
from fewcap.runtime.batching import by_chunks
from fewcap.runtime.progress import progress
from fewcap.sources.images import ImageBatch, Images
from fewcap.sources.protocol import CHUNK, Targets

T = TypeVar("T")


class PseudoLabelling(Method):
    uses_undescribed = True
    pseudo_labels: dict[int, str]  # of the round's images

    def label(self, images: Sequence[int], choose: Callable[[ImageBatch], list[str]], size: int = CHUNK) -> None:
        """Choose the round's pseudo-labels, `size` images at a time."""
        self.pseudo_labels = choose_for_each(self.context.undescribed, images, choose, size)

    def targets(self, images: Sequence[int]) -> Targets:
        """Each image's pseudo-label, to be learned from any of its views."""
        return Targets(self.context.undescribed.any_view(images), [self.pseudo_labels[image] for image in images])


def choose_for_each(
    source: Images, images: Sequence[int], choose: Callable[[ImageBatch], list[T]], size: int
) -> dict[int, T]:
    """Apply `choose` to the images, `size` at a time, with the work shared among the processes."""
    with progress("Choosing captions to learn from", len(processes.share(images))) as advance:

        def work(some: Sequence[int]) -> list[T]:
            chosen = choose(source.batch(some))
            advance(len(some))
            return chosen

        return dict(zip(images, processes.divide(by_chunks(work, size), images), strict=True))
