"""Running a network over a stream of inputs, in such a way that no result depends on the other inputs."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from typing import TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
R = TypeVar("R")

GPU_BATCH = 128
MAX_DECODERS = 8  # threads that prepare a GPU's inputs; each may hold a whole image


def run_through(
    network: Callable[[Sequence[R]], Tensor], prepare: Callable[[T], R], inputs: Iterable[T], device: torch.device
) -> Generator[Tensor, None, None]:
    """A row of the network's output for each input, in order.

    Rounding depends on a batch's size and on how many threads share it. So on a CPU each thread takes one input at a
    time through both steps, which also avoids synchronising threads. A GPU's batches are all of one size.
    """
    threads = torch.get_num_threads()
    if device.type != "cpu":
        yield from in_full_batches(network, prepare, inputs, GPU_BATCH)
        return
    torch.set_num_threads(1)
    try:
        yield from _ahead(lambda one: network([prepare(one)])[0], inputs, threads, 2 * GPU_BATCH)
    finally:
        torch.set_num_threads(threads)


def in_full_batches(
    network: Callable[[Sequence[R]], Tensor], prepare: Callable[[T], R], inputs: Iterable[T], size: int
) -> Generator[Tensor, None, None]:
    """Prepare inputs in worker threads, and run the network in this thread on batches padded to `size`.

    MPS aborts if several threads use it, and a new thread would use the first CUDA device instead of this process's.
    """
    with closing(_ahead(prepare, inputs, MAX_DECODERS, 2 * size)) as prepared:
        while batch := list(islice(prepared, size)):
            yield from network(batch + batch[-1:] * (size - len(batch)))[: len(batch)]


def _ahead(work: Callable[[T], R], inputs: Iterable[T], threads: int, lead: int) -> Generator[R, None, None]:
    """Like `map`, but worker threads compute up to `lead` results in advance."""
    pool, waiting = ThreadPoolExecutor(threads), deque[Future[R]]()
    try:
        for one in inputs:
            waiting.append(pool.submit(work, one))
            if len(waiting) > lead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
