"""Cutting work into batches."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def by_chunks(work: Callable[[Sequence[T]], list[R]], size: int) -> Callable[[Sequence[T]], list[R]]:
    """`work`, which gives a result for each item, made to take any number of items, `size` at a time."""
    return lambda items: [result for chunk in chunks(items, size) for result in work(chunk)]
