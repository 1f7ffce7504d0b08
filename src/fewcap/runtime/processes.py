"""Sharing one run among the processes that `torchrun` or `accelerate launch` started.

`accelerate` joins them and picks their devices. Inside `together`, every process must make the same calls of these
functions in the same order. Outside it, or with no launcher, there is one process, and they pass their work through.
"""

import atexit
import importlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from fewcap.runtime.devices import best_device
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log

T = TypeVar("T")
R = TypeVar("R")

PATIENCE = timedelta(days=7)  # one process may have far more images left to read; the launcher ends all if one dies

count, rank = 1, 0  # the number of processes that share the current work, and this one's index


@contextmanager
def together() -> Iterator[None]:
    """Join the launcher's other processes. Only the first reports progress."""
    global count, rank
    level = log.level
    joined = distributed.is_available() and distributed.is_initialized()
    if joined or int(os.environ.get("WORLD_SIZE", 1)) > 1:
        from accelerate import PartialState

        # Imported later, as torch's optimisers do, this module keeps the group in its default arguments. The group's
        # threads then outlive the interpreter, and can abort a finished run.
        importlib.import_module("torch.distributed.nn")
        state = PartialState(cpu=best_device().type != "cuda", timeout=PATIENCE)
        count, rank = state.num_processes, state.process_index
        if not joined:
            atexit.register(state.destroy_process_group)
    if rank:
        log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        count, rank = 1, 0
        log.setLevel(level)


@contextmanager
def alone() -> Iterator[None]:
    """Within this block, act as the only process."""
    global count, rank
    before, (count, rank) = (count, rank), (1, 0)
    try:
        yield
    finally:
        count, rank = before


def share(items: Sequence[T]) -> Sequence[T]:
    """This process's part. The parts are in order, and differ in length by at most one."""
    return items[len(items) * rank // count : len(items) * (rank + 1) // count]


def gather(value: T) -> list[T]:
    """Each process's value, once all have given theirs."""
    if count == 1:
        return [value]
    from accelerate.utils import gather_object

    return gather_object([value])


def divide(work: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T]) -> list[R]:
    """The results of `work` for all the items, of which each process does its share."""
    return [result for part in gather(list(work(share(items)))) for result in part]


def on_first(work: Callable[..., T], *arguments: Any) -> T:
    """Only the first process does the work. All get its result, or its error."""
    if count == 1:
        return work(*arguments)
    try:
        outcome: Any = None if rank else work(*arguments)
    except (FewcapError, OSError) as error:
        outcome = FewcapError(str(error))
    if isinstance(outcome := gather(outcome)[0], FewcapError):
        raise outcome
    return outcome


def broadcast(value: T) -> T:
    """The first process's value. Use it where different processors could round differently."""
    return on_first(lambda: value)


def part_of_mean(total: Tensor, terms: int) -> Tensor:
    """This process's contribution to a mean: its `total`, divided by the number of terms in all processes."""
    if count == 1:
        return total / max(terms, 1)
    everyone = total.new_full((), terms)
    distributed.all_reduce(everyone)
    return total / everyone.clamp_min(1)


def sum_gradients(module: nn.Module) -> None:
    if count > 1:
        gradients = [parameter.grad for parameter in module.parameters() if parameter.grad is not None]
        flat = torch.cat([gradient.flatten() for gradient in gradients])
        distributed.all_reduce(flat)
        for gradient, summed in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
            gradient.copy_(summed.view_as(gradient))
