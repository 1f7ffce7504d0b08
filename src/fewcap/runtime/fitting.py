"""Seeds, and fitting a small network outside the training loop."""

import zlib
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

RATE = 4e-3


def reseed(seed: int, *purpose: object) -> None:
    """Seed the random numbers for one piece of work, so that its result does not depend on what ran before."""
    torch.manual_seed(zlib.crc32(repr((seed, *purpose)).encode()))


@torch.enable_grad()
def descend(tensors: Iterable[Tensor], loss: Callable[[], Tensor], steps: int, rate: float = RATE) -> None:
    """Minimise `loss` over `tensors` in place, at a rate that falls to zero, and leave them frozen."""
    weights = [weight.requires_grad_() for weight in tensors]
    optimizer = torch.optim.AdamW(weights, weight_decay=0.02)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = rate * (1 - step / steps)
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    for weight in weights:
        weight.requires_grad_(False).grad = None


def some_of(total: int, count: int) -> list[int]:
    """At most `count` different numbers below `total`, at random."""
    return torch.randperm(total)[:count].tolist()


def any_of(total: int, count: int) -> list[int]:
    """`count` numbers below `total`, at random."""
    return torch.randint(total, (count,)).tolist()
