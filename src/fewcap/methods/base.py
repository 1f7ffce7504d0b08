"""What the training loop asks of a method."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor

from fewcap.captioners.base import Captioner
from fewcap.captioners.decoding import DecodingConfig
from fewcap.config import require
from fewcap.graphs.matcher import GraphMatcher
from fewcap.methods.losses import Targets, Term
from fewcap.text.vocabulary import Caption, Vocabulary
from fewcap.vision.cache import Features

CHUNK = 128  # images decoded at once


@dataclass(frozen=True, kw_only=True)
class WgmConfig:
    estimator: Literal["best-of-n", "reinforce"] = "best-of-n"
    inter: float = 1.0  # the paper's λ1
    intra: float = 0.25  # the paper's λ2
    samples: int = 12  # for each image, shared among its views
    guidance: float = 1.0  # how strongly the image's graph steers best-of-n's samples
    top_k: int = 4  # best-of-n samples from this many likeliest words; 0 for all
    temperature: float = 0.7  # of best-of-n's samples
    likelihood: float = 0.4  # best-of-n's weight on a sample's mean negative log-probability
    shuffle_graphs: bool = False  # a control: each image is given another's graph

    def __post_init__(self) -> None:
        require(self, "0 or more", lambda value: value >= 0, "inter", "intra", "guidance", "top_k", "likelihood")
        require(self, "above 0", lambda value: value > 0, "temperature")
        require(self, "at least 2", lambda value: value >= 2, "samples")


@dataclass(frozen=True, kw_only=True)
class Context:
    """All that a method may use. It holds no caption."""

    undescribed: Features
    vocabulary: Vocabulary
    matcher: GraphMatcher
    decoding: DecodingConfig
    wgm: WgmConfig
    seed: int


class Method:
    """Supervised training, where undescribed images add nothing; and the base of the methods where they do.

    A method keeps nothing from one round to the next, so a run can resume at any round.
    """

    uses_undescribed: ClassVar[bool] = False

    def __init__(self, context: Context) -> None:
        self.context = context

    def begin_round(self, teacher: Captioner, images: Sequence[int]) -> None:
        """Prepare for a round over these undescribed images."""

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        """The named, weighted terms that a batch of the round's images adds to the caption loss."""
        return {}

    def diagnostics(self) -> dict[str, float]:
        """Figures about the round so far, for the run's history."""
        return {}

    def imitate(self, captioner: Captioner, images: Sequence[int], targets: dict[int, Caption]) -> Targets:
        """XE toward each image's target, from one of its views."""
        return Targets(any_view(self.context.undescribed, images, captioner), [targets[i] for i in images])


def any_view(features: Features, images: Sequence[int], captioner: Captioner) -> Tensor:
    """The regions of a view of each image, drawn at random."""
    return features.regions(images, captioner.config.grid, torch.randint(features.views, (len(images),)).tolist())
