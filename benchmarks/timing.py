"""Timing, and what a benchmark reports."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch


class Timed(NamedTuple):
    seconds: float
    result: Any


class Check(NamedTuple):
    """Whether the two sides did the same work."""

    finding: str
    passed: bool


@dataclass(frozen=True)
class Row:
    stage: str
    ours: str
    peer: str
    result: str
    check: Check


def faster(stage: str, ours: float, peer: float, check: Check) -> Row:
    """A row that compares each side's seconds."""
    return Row(stage, duration(ours), duration(peer), f"{peer / ours:.1f} times", check)


def within(what: str, gap: float, limit: float) -> Check:
    return Check(f"{what} differ by {gap:.0e}" if gap else f"{what} are equal", gap <= limit)


def duration(seconds: float) -> str:
    if seconds >= 600:
        return f"{seconds / 60:.1f} min"
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def timed(work: Callable[[], Any]) -> Timed:
    started, result = now(), work()
    return Timed(now() - started, result)


def race(works: Sequence[Callable[[], Any]], laps: int) -> list[Timed]:
    """Time each function `laps` times, in turns, and keep its best time, which leaves out loading and compiling."""
    each = zip(*([timed(work) for work in works] for _ in range(laps)), strict=True)
    return [min(runs, key=lambda run: run.seconds) for runs in each]
