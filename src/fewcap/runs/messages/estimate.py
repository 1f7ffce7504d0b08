"""How long a run has left: from the work that it must do, this machine's speed, and how its earlier parts went."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import torch

from fewcap.data.collection.splits import Split
from fewcap.methods.schedule import Schedule
from fewcap.runs.messages.workload import Workload
from fewcap.runtime import processes
from fewcap.runtime.progress import counted
from fewcap.settings.registry import is_pretrained
from fewcap.settings.run_settings import Settings
from fewcap.vision.backbone import Backbone

# Seconds that the default models take on one core that multiplies bfloat16 matrices at REFERENCE operations a second.
REFERENCE = 4e11
VIEW, TOWER, WRITE = 0.06, 0.63, 0.45  # for an image
LEARN_IMAGE, LEARN_WORD = 0.42, 0.007  # in one pass of the pretrained captioner
# These hardly depend on the processor's kind.
LOAD = 8.0  # a fit's start
STEP, DRAFT = 0.025, 0.15  # a word-level captioner's training step; its draft, with the checks
BRIDGED = 0.55  # the share of its time to learn and write that a pretrained captioner needs with `pretrained.grid`
INT8 = 2.0  # times float32's speed
SETTLED = 120.0  # seconds of a run after which its own pace counts as much as the forecast


class Cost(NamedTuple):
    own: float
    pretrained: float  # which is not spent if the pretrained captioner is left out


@dataclass
class Estimate:
    parts: Mapping[str, Cost]  # in order
    has_pretrained: bool = True
    _part: str = ""
    _began: float = 0.0  # when the present part did
    _done: list[tuple[float, float]] = field(default_factory=list)  # each earlier part's forecast, and its real time

    def begin(self, part: str) -> None:
        if self._part:
            self._done.append((self._seconds(self._part), time.monotonic() - self._began))
        self._part, self._began = part, time.monotonic()

    def seconds_left(self, in_step: float = 0.0) -> float:
        """`in_step` is what the present step has left, as its progress shows."""
        names, spent = list(self.parts), time.monotonic() - self._began
        now, *later = map(self._seconds, names[names.index(self._part) :])
        pace = max(_pace(self._done), _pace([*self._done, (now, spent)]))  # the present part counts once it is late
        return max(pace * now - spent, 0.1 * spent, in_step) + pace * sum(later)

    def text(self, in_step: float = 0.0) -> str:
        minutes = round(self.seconds_left(in_step) / 60)
        if minutes >= 120:
            return f"about {round(minutes / 60)} hours left in all"
        return f"about {counted(minutes, 'minute')} left in all" if minutes else "under a minute left in all"

    def _seconds(self, part: str) -> float:
        return self.parts[part].own + self.parts[part].pretrained * self.has_pretrained


def costs(
    final: Split, held_out: int, taught: int, refits: bool, settings: Settings, work: Workload, backbone: Backbone
) -> dict[str, Cost]:
    """Of every part that a run can have. `taught` is the number of a teacher's drafts."""
    slowness = REFERENCE / _speed(backbone) / processes.count
    frozen = slowness / (INT8 if backbone.id.precision == "int8" else 1)
    described, words = len(final.described), settings.recipe.language.words
    drafted = settings.write_captions * (len(final.undescribed) + len(final.unseen))
    each = fmean([sum(len(words(text)) for text in item.captions[:5]) for item in final.described[:200]] or [0])
    learn = slowness * (LEARN_IMAGE + LEARN_WORD * each)
    tower = frozen * TOWER * work.pretrained / max(described + len(final.held_out) + len(final.test) + drafted, 1)
    write = tower + frozen * WRITE
    bridge = 0.0
    if settings.pretrained.grid:
        learn, write, bridge = BRIDGED * learn, BRIDGED * frozen * WRITE, frozen * TOWER * work.pretrained

    def fit(drafts: int) -> Cost:
        if is_pretrained(settings.captioner):
            steps = _steps(settings.schedule, described + drafts, len(final.undescribed))
            return Cost(LOAD, steps * settings.schedule.batch_size * learn + held_out * write)
        captions = drafts + sum(len(item.captions) for item in final.described)
        return Cost(LOAD + STEP * _steps(settings.schedule, captions, len(final.undescribed)), 0.0)

    trial, last = fit(0), fit(taught)
    pooled, half = bool(settings.pool.captioner), LOAD + min(max(described, 40), 600) * learn * settings.pool.passes / 2
    answered = bool(settings.large_model) * min(len(final.undescribed), max(600 - described, 0)) * (learn + tower)
    write = write * (pooled or is_pretrained(settings.captioner))
    return {
        "trial": trial._replace(own=trial.own + bridge + frozen * VIEW * work.views),
        "pool": Cost(0.0, half * (1 if refits else 2) + described * tower + held_out * frozen * WRITE),
        "final": last._replace(pretrained=last.pretrained + pooled * (half + answered)),
        "captions": Cost(DRAFT * drafted, write * drafted),
        "test": Cost(DRAFT * len(final.test), write * len(final.test)),
    }


def _pace(parts: list[tuple[float, float]]) -> float:
    """How many times their forecast these parts took."""
    return (SETTLED + sum(real for _, real in parts)) / (SETTLED + sum(forecast for forecast, _ in parts))


def _steps(schedule: Schedule, examples: int, undescribed: int) -> int:
    return sum(one.rounds * one.passes * schedule.steps(one, examples, undescribed) for one in schedule.stages)


def _speed(backbone: Backbone) -> float:
    """Operations a second, in a few products of a transformer's size."""
    dtype = torch.bfloat16 if backbone.id.precision == "bfloat16" else torch.float32
    matrix, times = torch.ones(768, 768, dtype=dtype, device=backbone.device), []
    for _ in range(6):
        began = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - began)
    return 2 * 768**3 / min(times)
