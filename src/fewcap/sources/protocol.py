"""What a source of captions does. Each proposes text. Scoring, reading a picture and training are optional."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from fewcap.graphs.image_parser import Reading
from fewcap.graphs.matcher import GraphMatcher
from fewcap.languages.generic import Language
from fewcap.languages.graph import GeneralNode
from fewcap.runtime.batching import chunks
from fewcap.runtime.config import Changes
from fewcap.runtime.errors import FewcapError
from fewcap.sources.config import Recipe, SearchConfig
from fewcap.sources.images import ImageBatch, Images
from fewcap.sources.pairs import Pairs
from fewcap.vision.cache import FeatureCache

CHUNK = 128  # images decoded at once


class Candidate(NamedTuple):
    text: str
    mean_nll: float = 0.0  # of its tokens, as a scorer's `log_probs` would give them
    finished: bool = True  # False if the length limit cut it
    source: str = ""  # this and its rank there are set when the sources' candidates are gathered
    rank: int = 0


class Scored(NamedTuple):
    """For one image."""

    own: list[Candidate]
    nlls: list[float | None]  # of other sources' texts; None for one that it could not have written


class Targets(NamedTuple):
    """A caption to learn for each image."""

    images: ImageBatch
    texts: Sequence[str]


class TokenValues(NamedTuple):
    """A value for each token of some texts, in any order."""

    values: Tensor  # [tokens]
    owners: Tensor  # [tokens], the number of each one's text
    lengths: list[int]  # of each text

    def sums(self) -> Tensor:
        return self.values.new_zeros(len(self.lengths)).index_add(0, self.owners, self.values)


def mean_nlls(log_probs: TokenValues) -> list[float]:
    return (-log_probs.sums().cpu() / torch.tensor(log_probs.lengths)).tolist()


class Guidance(NamedTuple):
    """Makes samples likelier to name the nodes of the images' graphs."""

    matcher: GraphMatcher
    reading: Reading
    strength: float


class Sampling(NamedTuple):
    top_k: int = 0  # 0 for all tokens
    temperature: float = 1.0
    guidance: Guidance | None = None


# Gives the reward of each text, from whether it is finished and the number of its image in the batch.
Reward = Callable[[Sequence[str], Sequence[bool], Sequence[int]], np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Materials:
    """All that a fit may learn from. No hidden or held-out caption is here."""

    described: Pairs  # none, for a method that sees no pairs
    undescribed: Images
    corpus: Sequence[str]
    matcher: GraphMatcher | None  # None if there are no pairs to fit one to
    general: Mapping[str, GeneralNode]
    collection: Tensor  # the summaries of a sample of all the images
    sample: ImageBatch  # some images that are typical of those to be captioned
    cache: FeatureCache

    @property
    def texts(self) -> list[str]:
        return [*self.described.texts, *self.corpus]


class Source(ABC):
    chunk: int = CHUNK  # a good number of images to work on at once

    @abstractmethod
    def propose(self, images: ImageBatch, count: int) -> list[list[Candidate]]:
        """From one to `count` captions for each image, best first."""

    def prefetch(self, images: ImageBatch) -> None:  # noqa: B027
        """Do now whatever slow reading of these images it would do later. Every process must call it."""


class Scorer(Source):
    """It always proposes `count` captions, and can say how likely another source's are."""

    @abstractmethod
    def propose_and_score(self, images: ImageBatch, count: int, texts: Sequence[Sequence[str]]) -> list[Scored]:
        """`propose`, with the mean negative log-likelihood of as many texts for each image. One pass may give both."""


class TextReader(ABC):
    @abstractmethod
    def transcribe(self, images: ImageBatch) -> list[str]:
        """Any writing that it can read in each picture."""


class Captioner(Scorer):
    """A source that can be trained. `network` holds all that training changes, and checkpoints keep it."""

    reads_regions: ClassVar[bool] = False  # whether it can take a detector's, from --regions
    shares_prompt: ClassVar[bool] = False  # whether an image's captions cost less together, so batches are of images
    network: nn.Module

    @classmethod
    def defaults(cls) -> Changes:
        """What it changes in the defaults of `Settings`."""
        return {}

    @classmethod
    def preset(cls, name: str) -> Changes:
        return {}

    @classmethod
    @abstractmethod
    def build(cls, recipe: Recipe, materials: Materials) -> Self:
        """As the first round should find it, on the backbone's device."""

    @abstractmethod
    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """What a saved model keeps of it: entries for model.json, and tensors."""

    @classmethod
    @abstractmethod
    def restore(
        cls, saved: Mapping[str, Any], tensors: Mapping[str, Tensor], search: SearchConfig, language: Language
    ) -> Self:
        """From what `export` gave."""

    @abstractmethod
    def log_probs(self, images: ImageBatch, texts: Sequence[str]) -> TokenValues:
        """Of as many texts for each image, the first image's first. It keeps the gradient."""

    def propose_and_score(self, images: ImageBatch, count: int, texts: Sequence[Sequence[str]]) -> list[Scored]:
        groups = self.propose(images, count)
        if not texts[0]:
            return [Scored(group, []) for group in groups]
        pairs = zip(groups, texts, strict=True)
        scorable = [text if self.can_write(text) else group[0].text for group, some in pairs for text in some]
        with torch.no_grad():
            nlls = chunks(mean_nlls(self.log_probs(images, scorable)), len(texts[0]))
        return [
            Scored(group, [nll if self.can_write(text) else None for text, nll in zip(some, values, strict=True)])
            for group, some, values in zip(groups, texts, nlls, strict=True)
        ]

    def can_write(self, text: str) -> bool:
        """Whether `propose` could give it."""
        return True

    def token_losses(self, targets: Sequence[Targets], smoothing: float) -> TokenValues:
        """The training loss of all the targets' texts, in turn. Override it to share a pass, or to smooth labels."""
        parts = [self.log_probs(*some) for some in targets]
        starts = np.cumsum([0, *(len(part.lengths) for part in parts)])
        return TokenValues(
            -torch.cat([part.values for part in parts]),
            torch.cat([part.owners + start for part, start in zip(parts, starts, strict=False)]),
            [length for part in parts for length in part.lengths],
        )

    def sample(self, images: ImageBatch, count: int, how: Sampling) -> list[list[Candidate]]:
        """`count` captions of each image, drawn at random."""
        raise FewcapError("this captioner cannot sample; set wgm.proposals = 'beams'")

    def explore(self, images: ImageBatch, count: int) -> tuple[list[str], TokenValues]:
        """`count` plain samples for each image, and their tokens' log-probabilities, with the gradient."""
        raise FewcapError("this captioner cannot learn from rewards; set wgm.estimator = 'best-of-n'")

    def self_critical(self, images: ImageBatch, reward: Reward, samples: int) -> Tensor:
        """[tokens]: the losses of RL, where a sample's advantage is its reward less the greedy caption's."""
        raise FewcapError("this captioner cannot learn from rewards; set schedule.rl_rounds = 0")

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.network.named_parameters() if weight.requires_grad}

    def copy(self) -> Self:
        """With weights of its own."""
        other = copy.copy(self)
        # `to` gathers a recurrent layer's weights into one block again, or cuDNN would warn and do so at every call.
        other.network = copy.deepcopy(self.network).to(next(self.network.parameters()).device)
        return other
