"""`Method`: the interface between the training loop and a training method."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from torch import Tensor

from fewcap.graphs.matcher import GraphMatcher
from fewcap.languages.generic import Language
from fewcap.methods.losses import CiderReward, Term, mean
from fewcap.methods.schedule import Schedule
from fewcap.methods.wgm_config import WgmConfig
from fewcap.runtime.config import Changes
from fewcap.selection.writer import Writer
from fewcap.sources.protocol import Captioner, Materials, Targets
from fewcap.vision.cache import Features


@dataclass(frozen=True, kw_only=True)
class Context(Materials):
    """The data and settings that a method may use."""

    examples: Sequence[Sequence[str]]  # the captions of the image parser's examples
    language: Language
    schedule: Schedule
    wgm: WgmConfig
    seed: int


class Method:
    """Supervised training, where undescribed images add nothing; and the base of the methods where they do.

    A batch holds supervised examples, which are the described pairs unless a method has others, and undescribed images.
    A method keeps nothing from one round to the next but what its constructor made, so a run can resume at any round.
    """

    uses_undescribed: ClassVar[bool] = False

    def __init__(self, context: Context, captioner: Captioner) -> None:
        """Fit anything that is needed before the first round. A resumed run does this again."""
        self.context, self._by_image = context, captioner.shares_prompt
        self.stage, self.round = context.schedule.stages[0], 0  # which the loop keeps up to date

    @classmethod
    def defaults(cls) -> Changes:
        """Changes to the captioner's default settings, under any preset. Baselines turn `fallback` off."""
        return {"fallback": False, "wgm": {"shortlist": 0}}

    @classmethod
    def preset(cls, name: str) -> Changes:
        """Changes to the captioner's settings under this preset."""
        return {}

    @staticmethod
    def refine(matcher: GraphMatcher, examples: Tensor, undescribed: Features) -> GraphMatcher:
        """Train the image parser further, before any round. `examples` are its examples' summaries."""
        return matcher

    @property
    def supervised_size(self) -> int:
        return len(self.context.described.images if self._by_image else self.context.described)

    def supervised_losses(self, captioner: Captioner, batch: Sequence[int]) -> dict[str, Term]:
        """The named terms for some supervised examples, in the present stage."""
        described = self.context.described
        images, texts = described.of_images(batch) if self._by_image else described.select(batch)
        if not self.stage.rewarded:
            return {"caption": Targets(images, texts)}
        reward = self._reward.of_images(images.rows)
        return {"caption": mean(captioner.self_critical(images, reward, self.context.schedule.rl_samples))}

    def begin_round(self, teacher: Writer, student: Writer, images: Sequence[int]) -> None:
        """Prepare for a round over these undescribed images. The teacher stays as it was when the stage began."""

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        """The named, weighted terms that a batch of the round's images adds to the caption loss."""
        return {}

    def diagnostics(self) -> dict[str, float]:
        """Figures about the round so far, for the run's history."""
        return {}

    @cached_property
    def _reward(self) -> CiderReward:
        return CiderReward(self.context.described.references, self.context.language)
