"""The stages of training, and how long each may last. Every method follows the same schedule."""

import math
from dataclasses import dataclass

from fewcap.runtime.config import BelowOne, Config, Count, Natural, Rate, Switch, Weight

WARM_UP, XE, RL = "warm-up", "XE", "RL"


@dataclass(frozen=True)
class Stage:
    name: str
    rounds: int  # at most
    passes: int  # in a round
    rate: float
    undescribed: bool  # whether the method's terms are on
    rewarded: bool  # whether the caption loss is self-critical, not XE


@dataclass(frozen=True, kw_only=True)
class Schedule(Config):
    warm_up_rounds: Count = 1
    xe_rounds: Natural = 1
    rl_rounds: Natural = 0
    fresh_student: Switch = True  # whether the XE stage starts from new weights, and not from its teacher's
    patience: Count = 3  # rounds without a better held-out score that end a stage
    batch_size: Count = 32
    warm_up_passes: Count = 11  # over the images in a round of the warm-up
    passes: Count = 6  # in a round of the XE stage; an RL round makes one
    min_steps: Count = 10  # in a pass, so that a tiny collection's warm-up does not end before it can write a sentence
    max_steps: Count = 400  # in a pass
    rate: Rate = 6e-3
    rl_rate: Rate = 1e-4
    rate_decay: Rate = 0.93  # for each round of a stage
    annealing: Switch = True  # whether the rate also falls to nothing within each round
    weight_decay: Weight = 0.1
    label_smoothing: BelowOne = 0.0
    averaging: BelowOne = 0.0  # decay of the moving average of the weights, which is what is scored and kept
    rl_samples: Count = 5
    side_steps: Count = 400  # for each part that a system fits beforehand, such as a matcher; some take a multiple

    def steps(self, stage: Stage, captions: int, undescribed: int) -> int:
        """The number of steps in one pass. It is the same for every method, so that they can be compared."""
        size = max(captions, undescribed if stage.undescribed else 0)
        return min(max(math.ceil(size / self.batch_size), self.min_steps), self.max_steps)

    @property
    def rewarded_batch_size(self) -> int:
        """Each image brings several samples, so fewer images fill the batch."""
        return min(self.batch_size, math.ceil(2 * self.batch_size / self.rl_samples))

    @property
    def stages(self) -> list[Stage]:
        """The warm-up comes first because an untrained captioner's samples have no graphs to judge."""
        return [
            Stage(WARM_UP, self.warm_up_rounds, self.warm_up_passes, self.rate, undescribed=False, rewarded=False),
            Stage(XE, self.xe_rounds, self.passes, self.rate, undescribed=True, rewarded=False),
            Stage(RL, self.rl_rounds, 1, self.rl_rate, undescribed=True, rewarded=True),
        ]
