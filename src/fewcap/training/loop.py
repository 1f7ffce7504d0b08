"""The one training loop: stages of rounds, each round ending with a held-out score and a checkpoint."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from fewcap.methods.base import Method
from fewcap.methods.losses import compute_terms
from fewcap.methods.schedule import Schedule, Stage
from fewcap.runtime import processes
from fewcap.runtime.batching import chunks
from fewcap.runtime.fitting import reseed, some_of
from fewcap.runtime.progress import log, progress
from fewcap.selection.writer import Writer
from fewcap.sources.protocol import Captioner
from fewcap.training.evaluation import GRAPH_WEIGHT, SCORE
from fewcap.training.history import Record, best_round, graph_weight
from fewcap.training.state import TrainingState

RAMP_STEPS = 20  # over which the rate rises when a stage begins
CURVE_POINTS = 20  # in a round


@dataclass
class Trainer:
    schedule: Schedule
    method: Method
    only: Sequence[int] = ()  # the supervised examples to train on, if not all

    def fit(
        self,
        state: TrainingState,
        checkpoint: Path,
        evaluate: Callable[[Writer], Record],
        after_round: Callable[[list[Record]], None] = lambda _: None,
    ) -> None:
        """Train from `state` onward. The best captioner ends up in `state.best`."""
        for stage in self.schedule.stages:
            while not self._is_over(stage, [record for record in state.history if record["stage"] == stage.name]):
                record = self._advance(state, stage, evaluate)
                processes.on_first(state.save, checkpoint)
                after_round(state.history)
                label, is_best = self._label(stage, record["round"]), record is best_round(state.history)
                news = ", the best so far" if is_best and stage.rounds > 1 else ""
                log.info("%s: the score on held-out images is %.1f%s", label, record[SCORE], news)

    def repeat(self, state: TrainingState, checkpoint: Path, rounds: Sequence[Record]) -> None:
        """Repeat another fit's rounds, reusing its held-out scores instead of measuring new ones."""
        stages = {stage.name: stage for stage in self.schedule.stages}
        for record in rounds[len(state.history) :]:
            verdict = {SCORE: record[SCORE], GRAPH_WEIGHT: graph_weight([record])}
            self._advance(state, stages[record["stage"]], lambda _, verdict=verdict: verdict)  # type: ignore[misc]
            processes.on_first(state.save, checkpoint)

    def _advance(self, state: TrainingState, stage: Stage, evaluate: Callable[[Writer], Record]) -> Record:
        number, started = sum(record["stage"] == stage.name for record in state.history), time.monotonic()
        if number == 0:
            state.begin_stage(self.schedule.fresh_student and stage.undescribed and not stage.rewarded)
        record = {"stage": stage.name, "round": number + 1, **self.run_round(state, stage, number)}
        record.update(evaluate(state.averaged), seconds=round(time.monotonic() - started, 1))
        state.history.append(record)
        if record is best_round(state.history):
            state.best.load_weights(state.averaged.weights())
        return record

    def run_round(self, state: TrainingState, stage: Stage, number: int) -> Record:
        """Train for one round, and give its mean losses and the method's diagnostics."""
        schedule, context = self.schedule, self.method.context
        reseed(context.seed, stage.name, number)
        self.method.stage, self.method.round = stage, number
        examples = self.only or range(self.method.supervised_size)
        steps = schedule.steps(stage, len(examples), len(context.undescribed))
        supervised = [[examples[n] for n in batch] for batch in self._batches(len(examples), steps * stage.passes)]
        extra: list[Sequence[int]] = []
        if stage.undescribed and self.method.uses_undescribed and len(context.undescribed):
            seen = some_of(len(context.undescribed), steps * schedule.batch_size)
            extra = [[seen[n] for n in batch] for batch in self._batches(len(seen), steps * stage.passes)]
        steps *= stage.passes

        if processes.rank:  # the batches are drawn alike by all, but dropout and samples must not be
            reseed(context.seed, stage.name, number, processes.rank)

        if state.student.captioner.shares_prompt:
            described = sorted({image for batch in supervised for image in batch})
            state.student.captioner.prefetch(context.described.images.batch(described).each_view())
        losses: list[dict[str, Tensor]] = []  # left on the device, which reading them would stall
        if extra:
            weight = graph_weight([record for record in state.history if record["stage"] != stage.name])
            state.teacher.selector = state.teacher.selector.weighted(graph=weight)
            images = sorted({image for batch in extra for image in batch})
            state.teacher.captioner.prefetch(context.undescribed.batch(images).each_view())
            self.method.begin_round(state.teacher, state.averaged, images)
        with progress(self._label(stage, number + 1), steps) as advance:
            (student := state.student.captioner).network.train()
            for step in range(steps):
                parts = self.find_gradients(student, stage, supervised[step], extra[step] if extra else [])
                taken = number * steps + step + 1
                rate = stage.rate * schedule.rate_decay**number * min(1, taken / RAMP_STEPS)
                state.optimizer.param_groups[0]["lr"] = rate * (1 - step / steps if schedule.annealing else 1)
                torch.nn.utils.clip_grad_norm_(state.trainable.values(), 1.0)
                state.optimizer.step()
                state.update_average(min(schedule.averaging, taken / (taken + 4)))
                losses.append(parts)
                advance(1)
        return {"undescribed": bool(extra), **_summarise(losses), **(self.method.diagnostics() if extra else {})}

    def find_gradients(
        self, student: Captioner, stage: Stage, supervised: Sequence[int], undescribed: Sequence[int]
    ) -> dict[str, Tensor]:
        """Compute one batch's gradients in the student. Return this process's part of each loss term."""
        supervised = supervised[: self.schedule.rewarded_batch_size] if stage.rewarded else supervised
        terms = self.method.supervised_losses(student, processes.share(supervised))
        if undescribed:
            terms.update(self.method.losses(student, processes.share(undescribed)))
        parts = compute_terms(student, terms, self.schedule.label_smoothing)
        student.network.zero_grad()
        torch.stack(list(parts.values())).sum().backward()
        processes.sum_gradients(student.network)
        return {name: part.detach() for name, part in parts.items()}

    def _label(self, stage: Stage, number: int) -> str:
        """What a round does, in the words that the user sees."""
        context = self.method.context
        if stage.rewarded:
            activity = "Tuning for a higher score"
        elif stage.undescribed and self.method.uses_undescribed and len(context.undescribed):
            activity = "Learning from the undescribed images"
        else:
            examples = "the described images" if len(context.described) else "the corpus"
            activity = f"Learning more from {examples}" if stage.undescribed else f"Learning from {examples}"
        return f"{activity} (round {number} of at most {stage.rounds})" if stage.rounds > 1 else activity

    def _is_over(self, stage: Stage, done: list[Record]) -> bool:
        scores = [record[SCORE] for record in done]
        since_best = len(scores) - 1 - scores.index(max(scores)) if scores else 0
        return len(done) >= stage.rounds or since_best >= self.schedule.patience

    def _batches(self, count: int, steps: int) -> list[Sequence[int]]:
        """Batches of numbers below `count`, each number coming once before any comes again."""
        wanted = steps * self.schedule.batch_size
        order = torch.cat([torch.randperm(count) for _ in range(math.ceil(wanted / count))])
        return chunks(order[:wanted].tolist(), self.schedule.batch_size)


def _summarise(steps: Sequence[dict[str, Tensor]]) -> Record:
    """Each term's mean over the round, and over each stretch of it. `steps` holds this process's parts."""
    terms = {
        name: torch.stack(processes.gather(torch.stack([step[name] for step in steps]).cpu())).sum(0)
        for name in steps[0]
    }
    curve = [
        {"step": stretch[-1] + 1, **{name: round(values[stretch].mean().item(), 5) for name, values in terms.items()}}
        for stretch in chunks(list(range(len(steps))), math.ceil(len(steps) / CURVE_POINTS))
    ]
    return {"losses": {name: values.mean().item() for name, values in terms.items()}, "curve": curve}
