"""What the captioner needs from a way of running its model. `packed.py` and `library.py` each provide one."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from torch import Tensor

from fewcap.sources.images import ImageBatch
from fewcap.sources.pretrained.base import Shot
from fewcap.sources.pretrained.limits import Ids, Limits
from fewcap.sources.protocol import Sampling


class Queries(NamedTuple):
    images: ImageBatch
    requests: Sequence[str]  # the text of each image's prompt
    captions: Sequence[Sequence[Ids]]  # those to score for each image, each with its end token
    shots: Sequence[Shot] = ()  # the examples that come before each prompt
    tokens: Tensor | None = None  # [images, tokens, width], in place of the image tower's


class Hypothesis(NamedTuple):
    """A caption that the model has written, or begun to write."""

    tokens: tuple[int, ...]
    log_prob: float

    @property
    def mean_nll(self) -> float:
        return -self.log_prob / len(self.tokens)


class Runner(Protocol):
    chunk: int  # how many images to give it at once

    def log_probs(self, queries: Queries) -> Tensor:
        """The log-probability of every token of every caption, in order, with the gradient."""

    def writing(self) -> AbstractContextManager[object]:
        """The context for calling `write` with the current adapter. `Lora.disabled` is the one for using none."""

    def write(
        self, queries: Queries, count: int, how: Sampling | None, limits: Limits
    ) -> tuple[list[list[Hypothesis]], Tensor]:
        """Up to `count` captions for each image, sampled or else by beam search, and the queries' `log_probs`."""
